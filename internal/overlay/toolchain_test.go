package overlay

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestBuildErrors(t *testing.T) {
	needSupport(t)
	for source, want := range map[Source]string{
		{Package: "testdata/broken"}:                 "main.go:3:15: undefined: missing",
		{Package: "./nowhere"}:                       "cannot build the program",
		{Package: "sort"}:                            "not a main package",
		{Package: "container/..."}:                   "matches 3 packages",
		{Package: "testdata/broken", Benchmark: "X"}: "has no test files",
	} {
		_, err := Build(t.Context(), source)
		wantError(t, err, want)
	}
	t.Setenv("PATH", t.TempDir())
	_, err := Build(t.Context(), Source{Package: "."})
	wantError(t, err, "no go command")
}

func TestUnfitToolchains(t *testing.T) {
	cache := filepath.FromSlash("/home/go/pkg/mod")
	for tool, want := range map[toolchain]string{
		{GOVERSION: "go1.23.4 X:rangefunc"}:                                                     "go1.23.4 is too old",
		{GOVERSION: "go1.26.0", GOOS: "plan9", GOHOSTOS: "linux"}:                               "unset GOOS",
		{GOVERSION: "go1.26.0", GOMODCACHE: cache, GOROOT: filepath.Join(cache, "toolchain@v")}: "module cache",
	} {
		wantError(t, tool.check(), want)
	}
}

func TestHooksKeepLineNumbers(t *testing.T) {
	needSupport(t)
	packages, err := (&toolchain{}).list(t.Context(), "runtime")
	if err != nil {
		t.Fatal(err)
	}
	files, err := patchPackage(packages[0])
	if err != nil {
		t.Fatal(err)
	}
	changed := 0
	for name, content := range files {
		if stock, err := os.ReadFile(name); err == nil {
			if changed++; bytes.Count(stock, []byte("\n")) != bytes.Count(content, []byte("\n")) {
				t.Errorf("the lines of %s have moved", name)
			}
		}
	}
	if changed == 0 {
		t.Error("no file was changed")
	}
}

func TestMissingHooksAreNamed(t *testing.T) {
	const source = "package runtime\n\nfunc timeSleep() {}\n\nfunc nanotime() int64 { return clock() }\n"
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "time.go"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := patchPackage(listed{ImportPath: "runtime", Dir: folder, GoFiles: []string{"time.go"}})
	wantError(t, err, "runtime.timeSleep", "runtime.nanotime", "runtime.netpoll")
}
