package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// maxProblems is how many problems are shown. Later ones are only counted.
const maxProblems = 100

// A place is the path of keys to a value, such as routes[2].match.host.
type place string

func (p place) key(name string) place {
	switch {
	case name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == '.' || r == '[' }):
		return p + place("["+strconv.Quote(name)+"]")
	case p == "":
		return place(name)
	}
	return p + "." + place(name)
}

func (p place) index(i int) place { return p + place("["+strconv.Itoa(i)+"]") }

func (p place) parent() place { return p[:max(0, strings.LastIndexAny(string(p), ".["))] }

type position struct{ line, column int }

// A source remembers where in a file each value of a Config stood.
type source struct {
	file      string
	positions map[place]position
}

// locate finds a value, or else the nearest mapping that should have held it.
func (s *source) locate(at place) position {
	for ; at != ""; at = at.parent() {
		if found, ok := s.positions[at]; ok {
			return found
		}
	}
	return position{1, 1}
}

type problem struct {
	position
	text string
}

// A report gathers what is wrong with a Config, so that all of it can be shown at once.
type report struct {
	source   *source // nil for a Config built in Go
	problems []problem
	// unread holds the values that could not be read. That they now seem absent is no second problem.
	unread map[place]bool
	files  TLSFiles
}

func (r *report) addf(at place, format string, args ...any) {
	switch {
	case r.isUnread(at):
	case r.source == nil:
		r.problems = append(r.problems, problem{text: string(at) + ": " + fmt.Sprintf(format, args...)})
	default:
		r.addAt(r.source.locate(at), fmt.Sprintf(format, args...))
	}
}

func (r *report) addAt(at position, text string) {
	r.problems = append(r.problems, problem{at, fmt.Sprintf("%s:%d:%d: %s", r.source.file, at.line, at.column, text)})
}

// addError reports each of the errors joined in err, which may be nil, at the key that it names.
func (r *report) addError(at place, err error) {
	var joined interface{ Unwrap() []error }
	var keyed keyError
	switch {
	case errors.As(err, &joined):
		for _, one := range joined.Unwrap() {
			r.addError(at, one)
		}
	case errors.As(err, &keyed):
		r.addf(at.key(keyed.key), "%v", err)
	case err != nil:
		r.addf(at, "%v", err)
	}
}

func (r *report) isUnread(at place) bool {
	for len(r.unread) > 0 && at != "" && !r.unread[at] {
		at = at.parent()
	}
	return r.unread[at]
}

// written reports whether the file has the key, which tells an empty value from an absent one.
func (r *report) written(at place) bool {
	if r.source == nil {
		return false
	}
	_, found := r.source.positions[at]
	return found
}

// hint suggests a word, or lists them all if they are few. Each costs a pass over the candidates,
// so those for problems that will not be shown are left out.
func (r *report) hint(word string, candidates []string) string {
	if len(r.problems) >= maxProblems {
		return ""
	}
	if hint := suggest.Hint(word, candidates); hint != "" || len(candidates) == 0 || len(candidates) > 12 {
		return hint
	}
	return "; expected one of " + strings.Join(candidates, ", ")
}

// lines lists the problems in the order of the file. One behind an anchor counts once.
func (r *report) lines() []string {
	slices.SortStableFunc(r.problems, func(a, b problem) int { return cmp.Or(a.line-b.line, a.column-b.column) })
	var lines []string
	seen := map[string]bool{}
	for _, p := range r.problems {
		if !seen[p.text] && len(lines) < maxProblems {
			lines = append(lines, printable.Line(p.text))
		}
		seen[p.text] = true
	}
	if len(seen) > len(lines) {
		lines = append(lines, fmt.Sprintf("and %d more", len(seen)-len(lines)))
	}
	return lines
}

func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(r.lines(), "\n"))
}

// hasUnread reports whether a key of the mapping could not be read, so that the mapping only seems to lack it.
func (r *report) hasUnread(mapping place) bool {
	if len(r.unread) > maxProblems {
		return true
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.unread)), func(at place) bool { return at.parent() == mapping })
}
