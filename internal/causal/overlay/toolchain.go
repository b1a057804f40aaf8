package overlay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// The releases of Go that the hooks were tested on. Hooks can fit a later runtime and still be wrong there.
const oldestGo, newestGo = "go1.24", "go1.27"

// listedPackage is a package as go list describes it.
type listedPackage struct {
	ImportPath, Name, Dir              string
	GoFiles, TestGoFiles, XTestGoFiles []string
	Module                             struct{ Dir string }
}

// A toolchain is the go command, as it works in one folder.
type toolchain struct {
	dir string
	// tempDir is where go works, if set. A go that is killed leaves its files behind.
	tempDir string
	// linkedRoot, if set, is a link to GOROOT that go is run from.
	linkedRoot string

	GOROOT, GOVERSION, GOMODCACHE, GOFLAGS string
	GOOS, GOARCH, GOHOSTOS, GOHOSTARCH     string
}

func findToolchain(ctx context.Context, dir string) (*toolchain, error) {
	if _, err := exec.LookPath("go"); err != nil {
		return nil, errors.New("the program is built from its source, and there is no go command in PATH; install Go from https://go.dev/dl/")
	}
	t := &toolchain{dir: dir}
	out, err := t.run(ctx, "env", "-json", "GOROOT", "GOVERSION", "GOMODCACHE", "GOFLAGS", "GOOS", "GOARCH", "GOHOSTOS", "GOHOSTARCH")
	if err == nil {
		err = json.Unmarshal(out, t)
	}
	if err != nil {
		return nil, fmt.Errorf("go env failed: %w", err)
	}
	return t, t.check()
}

func (t *toolchain) check() error {
	release, _, _ := strings.Cut(t.GOVERSION, " ")
	switch {
	case t.GOOS != t.GOHOSTOS || t.GOARCH != t.GOHOSTARCH:
		return fmt.Errorf("go is set to build for %s/%s, and the program must run here; unset GOOS and GOARCH", t.GOOS, t.GOARCH)
	case !version.IsValid(release), version.Compare(version.Lang(release), newestGo) > 0:
		return fmt.Errorf("causal profiling was never tested on %s; use a Go from %s to %s, for example with GOTOOLCHAIN=%s.0, or a newer fullbore",
			t.GOVERSION, oldestGo, newestGo, newestGo)
	case version.Compare(release, oldestGo) < 0:
		return fmt.Errorf("%s is too old for causal profiling; install %s or later from https://go.dev/dl/", release, oldestGo)
	}
	return nil
}

// linkGOROOT makes overlays work with a toolchain that GOTOOLCHAIN downloaded. go refuses to overlay files in the
// module cache, so later commands run through a link to GOROOT in the given folder.
func (t *toolchain) linkGOROOT(folder string) error {
	if !inFolder(t.GOROOT, t.GOMODCACHE) {
		return nil
	}
	t.linkedRoot = filepath.Join(folder, "goroot")
	return os.Symlink(t.GOROOT, t.linkedRoot)
}

// truePath undoes linkGOROOT in the name of a source file.
func (t *toolchain) truePath(file string) string {
	if inFolder(file, t.linkedRoot) {
		return t.GOROOT + file[len(t.linkedRoot):]
	}
	return file
}

func inFolder(file, folder string) bool {
	return folder != "" && strings.HasPrefix(file, filepath.Clean(folder)+string(filepath.Separator))
}

// run runs the go command and returns its stdout. If it fails, its stderr becomes the error.
func (t *toolchain) run(ctx context.Context, args ...string) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", args...)
	if t.linkedRoot != "" {
		cmd = exec.CommandContext(ctx, filepath.Join(t.linkedRoot, "bin", "go"), args...)
	}
	cmd.Dir, cmd.Stderr = t.dir, &stderr
	if t.linkedRoot != "" {
		cmd.Env = append(cmd.Environ(), "GOROOT="+t.linkedRoot, "GOTOOLCHAIN=local")
	}
	if t.tempDir != "" {
		cmd.Env = append(cmd.Environ(), "GOTMPDIR="+t.tempDir)
	}
	isolate(cmd)
	cmd.Cancel = func() error { return killGroup(cmd.Process) }
	out, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && stderr.Len() > 0:
		return nil, errors.New(strings.TrimSpace(stderr.String()))
	}
	return out, err
}

func (t *toolchain) list(ctx context.Context, patterns ...string) (packages []listedPackage, err error) {
	const fields = "-json=ImportPath,Name,Dir,GoFiles,TestGoFiles,XTestGoFiles,Module"
	out, err := t.run(ctx, append([]string{"list", fields, "--"}, patterns...)...)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(out))
	for {
		var pkg listedPackage
		err := decoder.Decode(&pkg)
		if errors.Is(err, io.EOF) {
			return packages, nil
		}
		if err != nil {
			return nil, err
		}
		packages = append(packages, pkg)
	}
}

func (t *toolchain) findPackage(ctx context.Context, source Source) (listedPackage, error) {
	packages, err := t.list(ctx, source.Package)
	switch {
	case err != nil:
		return listedPackage{}, exit.BadInputf("cannot build the program:\n%w", err)
	case len(packages) != 1:
		return listedPackage{}, exit.BadInputf("%s matches %d packages; name one", source.Package, len(packages))
	}
	pkg := packages[0]
	switch {
	case source.Benchmark == "" && pkg.Name != "main":
		err = exit.BadInputf("%s is not a main package; name one that is, or one of its benchmarks with --bench", pkg.ImportPath)
	case source.Benchmark != "" && len(pkg.TestGoFiles)+len(pkg.XTestGoFiles) == 0:
		err = exit.BadInputf("%s has no test files, and so no benchmark", pkg.ImportPath)
	}
	return pkg, err
}

func (t *toolchain) build(ctx context.Context, source Source, work, program string) error {
	if err := t.linkGOROOT(work); err != nil {
		return err
	}
	overlay, err := t.writeOverlay(ctx, work)
	if err != nil {
		return err
	}
	args := []string{"build"}
	if source.Benchmark != "" {
		args = []string{"test", "-c", "-vet=off"}
	}
	if !strings.Contains(t.GOFLAGS, "-ldflags") {
		args = append(args, "-ldflags=-compressdwarf=false") // which is quicker to write and to read
	}
	// With the true paths and fixed addresses, the file's symbols are those of the running program.
	args = append(args, "-overlay", overlay, "-trimpath=false", "-buildmode=exe", "-o", program, source.Package)
	t.tempDir = work
	_, err = t.run(ctx, args...)
	switch {
	case err == nil:
		return nil
	case strings.HasPrefix(err.Error(), "# runtime\n") || strings.Contains(err.Error(), addedPrefix):
		return t.unsupportedError(fmt.Errorf("the hooks do not compile:\n%w", err))
	}
	return exit.BadInputf("cannot build the program:\n%w", err)
}

// writeOverlay returns the file for go's -overlay. The build cache goes by content, so the folder's name does no harm.
func (t *toolchain) writeOverlay(ctx context.Context, folder string) (string, error) {
	packages, err := t.list(ctx, "runtime", "sync", "syscall", "testing")
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for _, pkg := range packages {
		files, err := patchPackage(pkg)
		if err != nil {
			return "", t.unsupportedError(err)
		}
		for name, content := range files {
			replace[name] = filepath.Join(folder, strconv.Itoa(len(replace))+"_"+path.Base(name))
			if err := os.WriteFile(replace[name], content, 0o600); err != nil {
				return "", err
			}
		}
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	name := filepath.Join(folder, "overlay.json")
	return name, os.WriteFile(name, text, 0o600)
}

func (t *toolchain) unsupportedError(cause error) error {
	return fmt.Errorf("this fullbore cannot profile with %s; use a Go from %s to %s, or a newer fullbore: %w",
		t.GOVERSION, oldestGo, newestGo, cause)
}
