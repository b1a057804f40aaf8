// Package sourcetree finds on this machine the source files that another program's profiles name.
package sourcetree

import (
	"bufio"
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"

	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

const (
	maxFileSize = 8 << 20
	maxFiles    = 200_000
)

// A Tree is a folder of source files. With an empty folder name, a file is found only at the path that a profile gives.
type Tree struct {
	dir    string
	byName map[string][]string
}

// New returns the tree in dir. The folder is not read until the first Find.
func New(dir string) *Tree {
	if abs, err := filepath.Abs(dir); err == nil && dir != "" {
		dir = abs
	}
	return &Tree{dir: dir}
}

// Find returns the file here that a profile's path means, or "". In the tree that is the file whose path has the
// longest ending in common with it, unless two tie. Only Go files are found: the path comes from another
// program, and what is found ends up in a report.
func (t *Tree) Find(name string) string {
	want := strings.Split(filepath.ToSlash(name), "/")
	best, longest := "", 0
	for _, candidate := range t.filesNamed(want[len(want)-1]) {
		n := t.matchLength(candidate, want)
		switch {
		case n > longest:
			best, longest = candidate, n
		case n == longest:
			best = ""
		}
	}
	return cmp.Or(best, AsNamed(name))
}

// AsNamed returns a profile's path if it is that of a Go file here, and otherwise "".
func AsNamed(name string) string {
	if strings.HasSuffix(name, ".go") && filepath.IsAbs(name) && readable(name) {
		return name
	}
	return ""
}

// isRelease tells a folder such as shop@v1.2.0 from one such as ci@vm.
func isRelease(element string) bool {
	_, version, _ := strings.Cut(strings.ReplaceAll(element, "!", ""), "@")
	return semver.IsValid(version) && strings.Count(version, ".") >= 2
}

// matchLength returns how many trailing elements two paths share. It is 0 unless they share all below the candidate's module
// or the tree, so that a/main.go does not match b/main.go. A path in a module's release matches only that module.
func (t *Tree) matchLength(candidate string, want []string) int {
	root, module := moduleOf(candidate)
	if versioned := slices.IndexFunc(want, isRelease); versioned >= 0 {
		// The module cache writes a capital as "!" and its small letter.
		named := strings.ReplaceAll(path.Join(want[:versioned+1]...), "!", "")
		named = named[:strings.LastIndexByte(named, '@')]
		if module == "" || !strings.HasSuffix(strings.ToLower(named), strings.ToLower(module)) {
			return 0
		}
	}
	if len(root) < len(t.dir) {
		root = t.dir
	}
	below, err := filepath.Rel(root, candidate)
	if err != nil {
		return 0
	}
	inside := strings.Split(filepath.ToSlash(below), "/")
	if commonSuffix(inside, want) < min(len(inside), len(want)) {
		return 0
	}
	trimmed := append(strings.Split(module, "/"), inside...) // as -trimpath writes it
	return max(commonSuffix(strings.Split(filepath.ToSlash(candidate), "/"), want), commonSuffix(trimmed, want))
}

func commonSuffix(a, b []string) (n int) {
	for n < len(a) && n < len(b) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}

func (t *Tree) filesNamed(base string) []string {
	if t.byName == nil && t.dir != "" {
		t.byName = map[string][]string{}
		seen := 0
		// The separator makes the walk follow a root that is a link. A folder that cannot be read has no source for us.
		_ = filepath.WalkDir(t.dir+string(filepath.Separator), func(file string, entry fs.DirEntry, err error) error {
			seen++
			switch {
			case seen > maxFiles:
				return fs.SkipAll
			case err != nil:
			case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"):
				return fs.SkipDir
			case strings.HasSuffix(file, ".go") && entry.Type().IsRegular():
				t.byName[entry.Name()] = append(t.byName[entry.Name()], file)
			}
			return nil
		})
	}
	return t.byName[base]
}

// moduleOf returns the folder and the path of the module that holds a file, or nothing.
func moduleOf(file string) (dir, module string) {
	for dir = filepath.Dir(file); ; dir = filepath.Dir(dir) {
		if text, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil {
			return dir, modfile.ModulePath(text)
		}
		if dir == filepath.Dir(dir) {
			return "", ""
		}
	}
}

func readable(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode().IsRegular() && info.Size() <= maxFileSize
}

// Lines reads a file that Find returned. It returns nil if it cannot. As for the compiler, only LF ends a line.
func Lines(file string) (lines []string) {
	if !readable(file) {
		return nil
	}
	text, err := textfile.Read(file, maxFileSize)
	if err != nil {
		return nil
	}
	scanner := bufio.NewScanner(bytes.NewReader(text))
	scanner.Buffer(nil, maxFileSize+1)
	for scanner.Scan() {
		lines = append(lines, scanner.Text())
	}
	return lines
}
