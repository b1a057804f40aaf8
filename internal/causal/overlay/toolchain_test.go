package overlay

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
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
	for tool, want := range map[toolchain]string{
		{GOVERSION: "go1.23.4 X:rangefunc"}:                       "go1.23.4 is too old",
		{GOVERSION: "go1.26.0", GOOS: "plan9", GOHOSTOS: "linux"}: "unset GOOS",
		{GOVERSION: "go1.28.0"}:                                   "never tested on go1.28.0",
		{GOVERSION: "go1.28rc1"}:                                  "never tested on go1.28rc1",
		{GOVERSION: "go1.28-devel_1a2b3c Mon Jan 4"}:              "never tested on go1.28-devel",
		{GOVERSION: "devel go1.28-1a2b3c"}:                        "never tested on devel go1.28",
	} {
		wantError(t, tool.check(), want)
	}
	for _, release := range []string{"go1.24.0", "go1.26.99", "go1.27.99", "go1.27.1-X:nodwarf5"} {
		testenv.Must(t, (&toolchain{GOVERSION: release}).check())
	}
}

// The toolchain may be a downloaded one, which is run through a link.
func TestRuntimeFunctionsAreFoundInTheirSource(t *testing.T) {
	b := subject(t)
	for _, name := range append(collectorFunctions(), allocator) {
		if _, err := os.Stat(resolve(t, b, name).File); err != nil || inFolder(resolve(t, b, name).File, b.work.path) {
			t.Errorf("%s is in %s: %v", name, resolve(t, b, name).File, err)
		}
	}
	for name := range b.symbols.functions {
		if sizedAllocator.MatchString(name) {
			t.Errorf("%s is a target apart from %s", name, allocator)
		}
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
			changed++
			if bytes.Count(stock, []byte("\n")) != bytes.Count(content, []byte("\n")) {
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
	_, err := patchPackage(listedPackage{ImportPath: "runtime", Dir: folder, GoFiles: []string{"time.go"}})
	wantError(t, err, "runtime.timeSleep", "runtime.nanotime", "runtime.netpoll")
}
