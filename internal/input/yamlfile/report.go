package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// MaxProblems is how many problems are shown. Later ones are only counted.
const MaxProblems = 100

// A Problem is one thing that is wrong with a value.
type Problem struct {
	// File and Position are zero for a value that did not come from a file.
	File string
	Position
	Path    Path
	Message string
}

// String gives the place and the message in one line that is safe to print.
func (p Problem) String() string {
	if p.Line == 0 {
		return printable.Line(string(p.Path) + ": " + p.Message)
	}
	return printable.Line(fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message))
}

// Problems is an error with a line for each problem.
type Problems []Problem

// Lines describes the first MaxProblems problems, and counts the rest.
func (problems Problems) Lines() []string {
	var lines []string
	for _, p := range problems[:min(len(problems), MaxProblems)] {
		lines = append(lines, p.String())
	}
	if len(problems) > MaxProblems {
		lines = append(lines, fmt.Sprintf("and %d more", len(problems)-MaxProblems))
	}
	return lines
}

func (problems Problems) Error() string { return strings.Join(problems.Lines(), "\n") }

// A Report gathers problems, so that all of them can be shown at once.
type Report struct {
	source   *Source
	problems Problems
	// unread holds the values that could not be read. That they now seem absent is no second problem.
	unread map[Path]bool
	// relocate is nil unless Relocate has set it.
	relocate func(Path) Path
}

// NewReport starts a report on the values from source, which is nil for values built in Go.
func NewReport(source *Source) *Report { return &Report{source: source} }

// Source is nil for values built in Go.
func (r *Report) Source() *Source { return r.source }

// Addf reports a problem with the value at a path, unless that value could not be read.
func (r *Report) Addf(at Path, format string, args ...any) {
	if r.IsUnread(at) {
		return
	}
	place := r.Locate(at)
	r.problems = append(r.problems, Problem{File: place.File, Position: place.Position, Path: r.actual(at), Message: fmt.Sprintf(format, args...)})
}

// Locate is Source.Locate, and zero for values built in Go.
func (r *Report) Locate(at Path) Place {
	if r.source == nil {
		return Place{}
	}
	return r.source.Locate(r.actual(at))
}

// Relocate is for checks of a value that was rearranged after it was read. From now on, each path that the
// Report is given stands for the one that relocate returns.
func (r *Report) Relocate(relocate func(Path) Path) { r.relocate = relocate }

func (r *Report) actual(at Path) Path {
	if r.relocate == nil || at == Untracked {
		return at
	}
	return r.relocate(at)
}

func (r *Report) addAt(position Position, at Path, message string) {
	r.problems = append(r.problems, Problem{File: r.source.File, Position: position, Path: at, Message: message})
}

// IsUnread reports whether the value, or one that holds it, could not be read.
func (r *Report) IsUnread(at Path) bool {
	if len(r.unread) == 0 {
		return false
	}
	at = r.actual(at)
	for at != Root && !r.unread[at] {
		at = at.parent()
	}
	return r.unread[at]
}

// HasUnread reports whether a key of the mapping could not be read, so that the mapping only seems to lack it.
func (r *Report) HasUnread(mapping Path) bool {
	if len(r.unread) > MaxProblems {
		return true
	}
	mapping = r.actual(mapping)
	for at := range r.unread {
		if at.parent() == mapping {
			return true
		}
	}
	return false
}

// Written reports whether the file has the key, which tells an empty value from an absent one.
func (r *Report) Written(at Path) bool {
	if r.source == nil {
		return false
	}
	_, found := r.source.positions[r.actual(at)]
	return found
}

// Hint suggests a word, or lists the candidates if they are few. Each hint costs a pass over the
// candidates, so problems that will not be shown get none.
func (r *Report) Hint(word string, candidates []string) string {
	const maxListed = 12
	if len(r.problems) >= MaxProblems {
		return ""
	}
	hint := suggest.Hint(word, candidates)
	if hint != "" || len(candidates) == 0 || len(candidates) > maxListed {
		return hint
	}
	return "; expected one of " + strings.Join(candidates, ", ")
}

// Failed reports whether there is any problem.
func (r *Report) Failed() bool { return len(r.problems) > 0 }

// Problems lists the problems in the order of the files, the main one first. One behind an anchor counts once.
func (r *Report) Problems() Problems {
	included := func(p Problem) string {
		if r.source == nil || p.File == r.source.File {
			return ""
		}
		return p.File
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int {
		return cmp.Or(strings.Compare(included(a), included(b)), a.Line-b.Line, a.Column-b.Column)
	})
	var distinct Problems
	seen := map[Problem]bool{}
	for _, p := range r.problems {
		identity := p
		if p.Line > 0 {
			identity.Path = Root
		}
		if !seen[identity] {
			seen[identity] = true
			distinct = append(distinct, p)
		}
	}
	return distinct
}

// Err returns the [Problems], or nil if there are none.
func (r *Report) Err() error {
	if !r.Failed() {
		return nil
	}
	return r.Problems()
}
