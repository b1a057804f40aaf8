package overlay

import (
	"cmp"
	"slices"
	"sort"
)

// symbols maps a program's addresses to its source, and back.
type symbols struct {
	text, textSize uint64
	functions      map[string]*function
	files          map[string]bool
	// bodies and rows are in the order of their addresses.
	bodies []body
	rows   []row
}

type function struct {
	name string
	// file is filled in when it is first needed.
	file string
	line int
	// code has all of its copies, and is empty for a mere wrapper.
	code []span
}

// A span is the addresses from the first up to the second.
type span = [2]uint64

// A body is a compiled function, which is its first scope, and what was inlined there. A scope comes after its parent.
type body struct {
	span
	scopes []scope
}

// A scope is one copy of a function's code.
type scope struct {
	function *function
	code     []span
	parent   int
	// file and line are the call that it replaces.
	file string
	line int
}

// A row gives the source of the code from its address up to that of the next.
type row struct {
	pc   uint64
	file string
	line int
}

// A frame is a line that is being run.
type frame struct {
	function *function
	file     string
	line     int
}

func (f frame) target() Target {
	return Target{Function: f.function.name, File: f.file, Line: f.line, IsLine: true}
}

// frames returns the line at an address, and then the calls by which it was inlined there.
func (s *symbols) frames(pc uint64) (frames []frame) {
	b := sort.Search(len(s.bodies), func(i int) bool { return s.bodies[i].span[0] > pc }) - 1
	r := sort.Search(len(s.rows), func(i int) bool { return s.rows[i].pc > pc }) - 1
	if b < 0 || r < 0 || pc >= s.bodies[b].span[1] {
		return nil
	}
	scopes := s.bodies[b].scopes
	inner := len(scopes) - 1
	for inner > 0 && !slices.ContainsFunc(scopes[inner].code, func(c span) bool { return c[0] <= pc && pc < c[1] }) {
		inner--
	}
	for file, line := s.rows[r].file, s.rows[r].line; inner >= 0; inner = scopes[inner].parent {
		frames = append(frames, frame{scopes[inner].function, file, line})
		file, line = scopes[inner].file, scopes[inner].line
	}
	return frames
}

func (s *symbols) target(f *function) Target {
	if f.file == "" {
		for _, at := range s.frames(f.code[0][0]) {
			if at.function == f {
				f.file, f.line = at.file, cmp.Or(f.line, at.line)
			}
		}
	}
	return Target{Function: f.name, File: f.file, Line: f.line}
}

// ranges returns a target's code in order, with no address twice.
func (s *symbols) ranges(target Target) []span {
	var code []span
	if target.IsLine {
		code = s.codeOfLine(target.File, target.Line)
	} else if f := s.functions[target.Function]; f != nil {
		code = slices.Clone(f.code)
	}
	slices.SortFunc(code, func(a, b span) int { return cmp.Compare(a[0], b[0]) })
	merged := code[:0]
	for _, c := range code {
		if last := len(merged) - 1; last >= 0 && c[0] <= merged[last][1] {
			merged[last][1] = max(merged[last][1], c[1])
		} else if c[0] < c[1] {
			merged = append(merged, c)
		}
	}
	return merged
}

func (s *symbols) codeOfLine(file string, line int) (code []span) {
	for i := 1; i < len(s.rows); i++ {
		if r := s.rows[i-1]; r.line == line && r.file == file {
			code = append(code, span{r.pc, s.rows[i].pc})
		}
	}
	for _, b := range s.bodies {
		for _, inlined := range b.scopes {
			if inlined.line == line && inlined.file == file {
				code = append(code, inlined.code...)
			}
		}
	}
	return code
}
