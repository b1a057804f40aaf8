package yamlfile

import (
	"strconv"
	"strings"
)

// A Path is the chain of keys that leads to a value, such as routes[2].match.host.
type Path string

const (
	// Root is the path of the whole file.
	Root Path = ""
	// Untracked is a path that stays the same however it is extended. Building paths is most of the cost
	// of a check, so a first pass that only asks whether anything is wrong starts from it.
	Untracked Path = "?"
)

// Key is the path of a value in the mapping at p.
func (p Path) Key(name string) Path {
	if p == Untracked {
		return p
	}
	return p.join(name)
}

func (p Path) join(name string) Path {
	switch {
	case name == "" || strings.ContainsFunc(name, needsQuotes):
		return p + Path("["+strconv.Quote(name)+"]")
	case p == Root:
		return Path(name)
	}
	return p + "." + Path(name)
}

func needsQuotes(r rune) bool { return r <= ' ' || r > '~' || r == '.' || r == '[' }

// Index is the path of an item in the list at p.
func (p Path) Index(i int) Path {
	if p == Untracked {
		return p
	}
	return p + Path("["+strconv.Itoa(i)+"]")
}

// CutIndex splits a path that leads into the list at list, into the index and what follows it.
func (p Path) CutIndex(list Path) (index int, rest Path, ok bool) {
	inner, inList := strings.CutPrefix(string(p), string(list)+"[")
	digits, after, _ := strings.Cut(inner, "]")
	index, err := strconv.Atoi(digits)
	return index, Path(after), inList && err == nil
}

func (p Path) parent() Path { return p[:max(0, strings.LastIndexAny(string(p), ".["))] }

// A Position is a place in a file. Both numbers count from 1.
type Position struct{ Line, Column int }

var startOfFile = Position{Line: 1, Column: 1}

// A Source remembers where in a file each value stood.
type Source struct {
	// File is empty if only some values came from files, and the rest from Go.
	File string
	// Includes holds each pattern whose files were merged in, with those files.
	Includes  map[string][]string
	positions map[Path]Place
}

// A Place is a Position in one of a Source's files.
type Place struct {
	File string
	Position
}

func (s *Source) note(at Path, position Position) { s.positions[at] = Place{s.File, position} }

// Locate finds a value, or else the nearest mapping that should have held it. It is zero for a value from Go.
func (s *Source) Locate(at Path) Place {
	for ; at != Root; at = at.parent() {
		if found, ok := s.positions[at]; ok {
			return found
		}
	}
	if s.File == "" {
		return Place{}
	}
	return Place{s.File, startOfFile}
}

// Holds reports whether inner is p, or the path of a value within it.
func (p Path) Holds(inner Path) bool {
	rest, ok := strings.CutPrefix(string(inner), string(p))
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}
