// Package overlay builds a Go program with a runtime that can make any of its code seem faster, and runs
// experiments on it. This is a virtual speed-up: whenever the target runs, all other threads are delayed, and the
// program's clock leaves out that delay. The runtime is the user's own, patched with the hooks of hooks.go and the files
// in _std. _std/runtime/delay.go explains the accounting.
//
// The order of calls is Build, Binary.Start, Program.Profile, any number of Program.Run, Program.Stop, Binary.Close.
// Errors name the cause and what to try, and those that are the caller's fault are marked with exit.BadInput.
package overlay

import (
	"context"
	"os"
	"path"
	"path/filepath"

	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// A Source says what to build.
type Source struct {
	// Package is one main package, as "go build" takes it, or with Benchmark any package that has tests.
	Package string
	// Benchmark selects a benchmark as "go test -bench" does. The first that matches is run for as long as is
	// needed, and is a Point of kind Iterations.
	Benchmark string
	// Dir is where go runs, or empty for the working directory.
	Dir string
}

// A Binary is a built program and its symbols.
type Binary struct {
	// GoVersion is that of the toolchain, such as "go1.26.1".
	GoVersion string

	// path stays for as long as the Binary, since a program may start itself again.
	path      string
	work      *workFolder
	symbols   *symbols
	benchmark string
	pkg       listedPackage
}

// Check reports whether this system and the source's Go toolchain can run experiments. It builds nothing.
func Check(ctx context.Context, source Source) error {
	if err := Supported(); err != nil {
		return err
	}
	_, err := findToolchain(ctx, source.fromItsFolder().Dir)
	return err
}

// Build builds the program, and fails as Check does. The first build with a toolchain compiles the standard library
// again, which takes up to a minute.
func Build(ctx context.Context, source Source) (*Binary, error) {
	if err := Supported(); err != nil {
		return nil, err
	}
	source = source.fromItsFolder()
	tool, err := findToolchain(ctx, source.Dir)
	if err != nil {
		return nil, err
	}
	b := &Binary{GoVersion: tool.GOVERSION, benchmark: source.Benchmark}
	b.pkg, err = tool.findPackage(ctx, source)
	if err != nil {
		return nil, err
	}
	b.work, err = newWorkFolder()
	if err != nil {
		return nil, err
	}
	b.path = filepath.Join(b.work.path, "bin", path.Base(b.pkg.ImportPath))
	err = tool.build(ctx, source, b.work.path, b.path)
	if err != nil {
		b.Close()
		return nil, err
	}
	b.symbols, err = readSymbols(b.path, tool.truePath)
	if err != nil {
		b.Close()
		return nil, exit.BadInputf("cannot read the symbols of %s: %w; take -s and -w out of GOFLAGS", b.pkg.ImportPath, err)
	}
	return b, nil
}

// Close removes the binary.
func (b *Binary) Close() { b.work.remove() }

// fromItsFolder makes go run in the package's folder, if Package names one. That works from outside its module too.
func (s Source) fromItsFolder() Source {
	folder := s.Package
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(s.Dir, folder)
	}
	if info, err := os.Stat(folder); err == nil && info.IsDir() {
		s.Dir, s.Package = folder, "."
	}
	return s
}
