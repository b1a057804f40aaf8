// Package escape asks the Go compiler why the values of a package live on the heap.
package escape

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A Position is a line of a file. One package's files share a folder, so the base name is enough.
type Position struct {
	File string
	Line int
}

type record struct {
	// at is the value's source line. compiledAt is the call into which that line was inlined, or else equal to at.
	at, compiledAt Position
	reason         string
}

// A Log is what the compiler said about one package.
type Log struct{ records []record }

// Analyse compiles the package in a folder. It runs none of its code, and writes nothing there.
func Analyse(ctx context.Context, dir string) (*Log, error) {
	// The folder's name is part of the flags, so a new one also keeps the build cache from answering without a log.
	out, err := os.MkdirTemp("", "fullbore-escape-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(out)
	// go list -export compiles without linking.
	args := []string{"list", "-export", "-trimpath=false", "-buildvcs=false", "-gcflags=-json=0," + fileURL(out)}
	cmd := exec.CommandContext(ctx, "go", append(args, packageIn(ctx, dir)...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("compiling %s: %w: %.300s", dir, err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	log := &Log{}
	return log, filepath.WalkDir(out, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(name)
		return errors.Join(err, log.read(text))
	})
}

func fileURL(name string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(name), "/")}).String()
}

// packageIn names the package: by its files where it belongs to no module.
func packageIn(ctx context.Context, dir string) []string {
	cmd := exec.CommandContext(ctx, "go", "env", "GOMOD")
	cmd.Dir = dir
	if gomod, err := cmd.Output(); err != nil || strings.TrimSpace(string(gomod)) != os.DevNull {
		return []string{"."}
	}
	files, _ := fs.Glob(os.DirFS(dir), "*.go") // the pattern is sound
	for i, name := range files {
		files[i] = "./" + name
	}
	return files
}

// An entry is the header of a file's log, or one diagnostic. The form is that of the language server protocol,
// except that lines count from 1.
type entry struct {
	File, Code, Message string
	Range               span
	RelatedInformation  []struct {
		Message  string
		Location struct {
			URI   string
			Range span
		}
	}
}

type span struct{ Start struct{ Line int } }

func (l *Log) read(text []byte) error {
	var file string
	entries := json.NewDecoder(bytes.NewReader(text))
	for {
		var e entry
		err := entries.Decode(&e)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the compiler's log: %w", err)
		}
		if e.File != "" {
			file = filepath.Base(e.File)
		}
		if strings.HasPrefix(e.Code, "escape") && e.Message != "" { // each comes a second time, without words
			l.records = append(l.records, e.record(file))
		}
	}
}

func (e *entry) record(file string) record {
	r := record{compiledAt: Position{file, e.Range.Start.Line}, reason: e.Message}
	r.at = r.compiledAt
	flowing, last := false, ""
	for _, related := range e.RelatedInformation {
		name, _ := url.PathUnescape(path.Base(related.Location.URI))
		at := Position{name, related.Location.Range.Start.Line}
		step, isStep := strings.CutPrefix(related.Message, "escflow:")
		flowing = flowing || isStep
		if !flowing {
			r.at = at
		}
		if step, ok := strings.CutPrefix(strings.TrimSpace(step), "from "); ok {
			last = fmt.Sprintf(": %s, at %s:%d", step, at.File, at.Line)
		}
	}
	r.reason += last // the last step of the flow is the one that lets the value out
	return r
}

// Why returns the reasons why a line's values escape. The compiler analyses an inlined function again at each call, so
// callers, the lines below it on the stack, selects the reasons that apply.
func (l *Log) Why(at Position, callers []Position) []string {
	var inlined, plain []string
	for _, r := range l.records {
		switch {
		case r.at != at || slices.Contains(inlined, r.reason):
		case r.compiledAt == at && !slices.Contains(plain, r.reason):
			plain = append(plain, r.reason)
		case slices.Contains(callers, r.compiledAt):
			inlined = append(inlined, r.reason)
		}
	}
	if inlined != nil {
		return inlined
	}
	return plain
}
