package escape

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const program = `package main

var sink []byte

func fresh() []byte { return make([]byte, 64) }

func send(w interface{ Write([]byte) }) {
	b := make([]byte, 4096)
	w.Write(b)
	sink = fresh()
}

func main() {}
`

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestReasonsComeFromTheCompiler(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "main.go", program)
	for _, run := range []string{"outside a module", "inside one", "again, with the build cached"} {
		log, err := Analyse(t.Context(), dir)
		if err != nil {
			t.Fatalf("%s: %v", run, err)
		}
		check := func(want string, line int, callers ...Position) {
			if got := log.Why(Position{"main.go", line}, callers); len(got) != 1 || !strings.HasSuffix(got[0], want) {
				t.Errorf("%s: line %d: got %q, want %q", run, line, got, want)
			}
		}
		check("make([]byte, 4096) escapes to heap: w.Write(b) (call parameter), at main.go:9", 8)
		check("(return), at main.go:5", 5)
		check("(assign), at main.go:10", 5, Position{"main.go", 10})
		write(t, dir, "go.mod", "module example\n")
	}
}

func TestSourceThatDoesNotCompile(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "main.go", "package main\nfunc main() { missing() }\n")
	if _, err := Analyse(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "undefined: missing") {
		t.Errorf("got %v", err)
	}
}
