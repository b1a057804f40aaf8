package route

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// A Param is a part of the paths that meet a rule: a {name} segment, or a group of a regex.
type Param struct {
	segment int // counts from 1
	regex   *Regex
	groups  []int // several may have one name, as in (?P<x>a)|(?P<x>b)
}

// InRegex reports whether p is a regex's group, whose value may hold slashes.
func (p Param) InRegex() bool { return p.regex != nil }

// Param finds a parameter of a rule by its name, or by the number of a group of its innermost regex. Where
// several have the name, the innermost counts.
func (t *Table) Param(index int, name string) (Param, bool) {
	return t.rules[index].param(name)
}

func (r *Rule) param(name string) (Param, bool) {
	numbered := true
	for _, source := range slices.Backward(r.ParamSources) {
		if source.Regex == nil {
			segment := slices.Index(strings.Split(source.Path, "/"), "{"+name+"}")
			if _, isName := segmentName("{" + name + "}"); isName && segment > 0 {
				return Param{segment: segment}, true
			}
			continue
		}
		var groups []int
		for i, groupName := range source.Regex.asWritten.compiled.SubexpNames() {
			if groupName != "" && groupName == name || numbered && strconv.Itoa(i) == name {
				groups = append(groups, i)
			}
		}
		if len(groups) > 0 {
			return Param{regex: source.Regex, groups: groups}, true
		}
		numbered = false
	}
	return Param{}, false
}

// A ParamSource is a path or a regex, as a route or one of its groups wrote it.
type ParamSource struct {
	Path  string
	Regex *Regex
}

// ParamNames lists, in order, the names that Param finds for a rule with these sources.
func ParamNames(sources []ParamSource) (names []string) {
	numbered := true
	for _, source := range slices.Backward(sources) {
		if source.Regex == nil {
			names = append(names, SegmentNames(source.Path)...)
			continue
		}
		for i, name := range source.Regex.asWritten.compiled.SubexpNames() {
			if name != "" {
				names = append(names, name)
			}
			if numbered {
				names = append(names, strconv.Itoa(i))
			}
		}
		numbered = false
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ParamValue returns the part of a target that p stands for, with the client's own escapes. The target is
// one that Match gave to p's rule, and has not been changed since. A group that matched nothing gives nil.
func (s *Scratch) ParamValue(p Param, target []byte) []byte {
	path := target[:pathLen(target)]
	if len(path) == 0 || path[0] != '/' {
		return nil
	}
	if p.regex == nil {
		return segmentAt(path, p.segment)
	}
	bounds := s.submatches(p.regex, path)
	for _, group := range p.groups {
		if bounds != nil && bounds[2*group] >= 0 {
			return path[spelledOffset(path, bounds[2*group]):spelledOffset(path, bounds[2*group+1])]
		}
	}
	return nil
}

func segmentAt(path []byte, number int) []byte {
	for start := 0; start < len(path); number-- {
		end := segmentEnd(path, start)
		if number == 1 {
			return path[start+1 : end]
		}
		start = end
	}
	return nil
}

// A lastSearch spares a request a search for each group that it uses.
type lastSearch struct {
	regex  *Regex
	path   []byte
	bounds []int
}

func (s *Scratch) submatches(re *Regex, path []byte) []int {
	last := &s.lastSearch
	if last.regex != re || !bytes.Equal(last.path, path) {
		s.path = appendDecoded(s.path[:0], path)
		last.regex = re
		last.path = append(last.path[:0], path...)
		last.bounds = re.asWritten.compiled.FindSubmatchIndex(s.subject(s.path))
	}
	return last.bounds
}

// spelledOffset turns an offset in a regex's subject into one in the path that it was decoded from. One inside
// an escaped slash moves to its end, or a group could end in a bare % that the text behind it completes.
func spelledOffset(path []byte, offset int) (spelled int) {
	for offset > 0 {
		c, width := unescapeAt(path, spelled)
		spelled += width
		if c == '/' { // an escaped slash has the same three bytes in both
			offset -= width
		} else {
			offset--
		}
	}
	return spelled
}
