package diagnose

import (
	"context"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/escape"
	"github.com/fullbore-go/fullbore/internal/diagnose/sourcetree"
)

const (
	excerptRadius = 4
	compileLimit  = 2 * time.Minute
)

// annotate adds a source excerpt to each finding, and to an allocation the compiler's reason why the value escapes.
func (a *analysis) annotate(found []*candidate, options Options) {
	tree := sourcetree.New(options.Source)
	logs := map[string]*escape.Log{}
	for _, c := range found {
		file := sourcetree.AsNamed(c.File)
		if a.program.Author(c.Frame) >= callstack.Dependency { // net/http's server.go is not the tree's
			file = tree.Find(c.File)
		}
		lines := sourcetree.Lines(file)
		if c.Line < 1 || c.Line > len(lines) {
			if options.Source != "" && c.File != "" && a.program.Author(c.Frame) == callstack.Own {
				a.note("%s has no line %d of %s. Is it the source of this build?", options.Source, c.Line, c.File)
			}
			continue
		}
		for n := max(1, c.Line-excerptRadius); n <= min(len(lines), c.Line+excerptRadius); n++ {
			c.Source = append(c.Source, SourceLine{n, lines[n-1], fraction(ratio(c.samples.totalAtLine(c.File, n), c.samples.total()))})
		}
		if options.Source != "" && c.is(Allocation, GC, HeapGrowth) && a.program.Author(c.Frame) == callstack.Own {
			a.explainEscape(c, filepath.Dir(file), logs)
		}
	}
}

func (a *analysis) explainEscape(c *candidate, dir string, logs map[string]*escape.Log) {
	log, tried := logs[dir]
	if !tried {
		ctx, cancel := context.WithTimeout(context.Background(), compileLimit)
		defer cancel()
		var err error
		log, err = escape.Analyse(ctx, dir)
		if err != nil {
			a.note("The compiler's escape analysis is missing: %v", err)
		}
		logs[dir] = log
	}
	if log == nil {
		return
	}
	var callers []escape.Position
	for _, f := range c.Stack {
		callers = append(callers, escape.Position{File: path.Base(f.File), Line: f.Line})
	}
	reasons := log.Why(escape.Position{File: path.Base(c.File), Line: c.Line}, callers)
	if len(reasons) > 0 && a.allocatesItself(c) {
		c.Escape = strings.Join(reasons[:min(len(reasons), 2)], "; ")
		if c.is(Allocation) {
			c.Advice += " The compiler's reason: " + c.Escape + "."
		}
	}
}

// allocatesItself reports whether the finding's line allocates directly. If a library allocates for it, the escape
// analysis of the line does not explain those bytes.
func (a *analysis) allocatesItself(c *candidate) bool {
	for _, f := range c.Stack {
		if a.program.Author(f) != callstack.Runtime {
			return f == c.Frame
		}
	}
	return false
}
