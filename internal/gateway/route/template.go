package route

import (
	"cmp"
	"slices"
	"strings"
)

// anySegment stands for a {name} segment in a rule's path. No decoded path holds it: see appendDecoded.
const anySegment = "%*"

// segmentName returns the name in a segment such as {id}. Any other braces are plain text.
func segmentName(segment string) (name string, ok bool) {
	if len(segment) < 3 || segment[0] != '{' || segment[len(segment)-1] != '}' {
		return "", false
	}
	name = segment[1 : len(segment)-1]
	for i, c := range name {
		isLetter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		isInner := i > 0 && (c == '-' || '0' <= c && c <= '9')
		if !isLetter && !isInner {
			return "", false
		}
	}
	return name, true
}

// SegmentNames lists the names of a path's {name} segments.
func SegmentNames(path string) (names []string) {
	if !strings.Contains(path, "{") {
		return nil
	}
	for segment := range strings.SplitSeq(path, "/") {
		if name, ok := segmentName(segment); ok {
			names = append(names, name)
		}
	}
	return names
}

// SamplePath returns a path in which text stands in place of each {name} segment.
func SamplePath(path, text string) string {
	for _, name := range SegmentNames(path) {
		path = strings.Replace(path, "/{"+name+"}", "/"+text, 1)
	}
	return path
}

// compilePath decodes a rule's path, and puts anySegment for each {name}.
func compilePath(path string) string {
	if !strings.Contains(path, "{") {
		return decodePath(path)
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = decodePath(segment)
		if _, ok := segmentName(segment); ok {
			segments[i] = anySegment
		}
	}
	return strings.Join(segments, "/")
}

// meetsTemplate reports whether a decoded path meets a compiled one, as a whole or as its prefix.
func meetsTemplate(template string, whole bool, path []byte) bool {
	for template != "" {
		if len(path) == 0 {
			return false
		}
		wanted, _, _ := strings.Cut(template[1:], "/")
		end := segmentEnd(path, 0)
		met := string(path[1:end]) == wanted || wanted == anySegment && end > 1
		if !met {
			return false
		}
		template = template[1+len(wanted):]
		path = path[end:]
	}
	return len(path) == 0 || !whole
}

// A Path is a whole path or a prefix, as a Rule spells it.
type Path struct {
	Text  string
	Whole bool
}

func (p Path) segments() []string {
	if p.Whole {
		return strings.Split(p.Text, "/")
	}
	return strings.Split(strings.TrimRight(p.Text, "/"), "/")
}

// Within returns the Path that is met where both p and outer are, if anything meets both.
func (p Path) Within(outer Path) (both Path, ok bool) {
	isPlain := !strings.Contains(outer.Text, "{") && !outer.Whole
	if isPlain && strings.HasPrefix(p.Text, outer.Text) && strings.HasPrefix(p.Text[len(outer.Text):], "/") {
		return p, true // the usual case, which a reload meets for each route of a group
	}
	long, short := p.segments(), outer.segments()
	shortIsWhole := outer.Whole
	if len(long) < len(short) {
		long, short = short, long
		shortIsWhole = p.Whole
	}
	if shortIsWhole && len(long) > len(short) {
		return Path{}, false
	}
	for i, segment := range short {
		a, b := compilePath(long[i]), compilePath(segment)
		switch {
		case a == b, b == anySegment && a != "":
		case a == anySegment && b != "":
			long[i] = segment
		default:
			return Path{}, false
		}
	}
	return Path{Text: cmp.Or(strings.Join(long, "/"), "/"), Whole: p.Whole || outer.Whole}, true
}

// A leaf holds the rules that share a host and a compiled path.
type leaf struct {
	node
	// regexes are those that a regex narrows further. They rank before the others.
	regexes regexList
}

// A segmentTrie holds compiled paths by their segments. A search visits only the branches that a path
// meets, however many there are.
type segmentTrie struct {
	literals index[segmentTrie]
	any      *segmentTrie
	leaves   []*leaf // several only in a trie of folded paths
}

// at returns the branch for a compiled path, which it adds if need be.
func (t *segmentTrie) at(path string) *segmentTrie {
	if path == "" {
		return t
	}
	for segment := range strings.SplitSeq(path[1:], "/") {
		if segment != anySegment {
			t = t.literals.at(segment)
			continue
		}
		if t.any == nil {
			t.any = new(segmentTrie)
		}
		t = t.any
	}
	return t
}

// A branch is a part of a segmentTrie that a path has reached, with the length of what is left of it.
type branch struct {
	*segmentTrie
	rest int
}

// appendBranches appends the branches with leaves that a decoded path meets, as a whole or as their prefix.
// Where two first differ, the one with a literal segment comes first.
func (t *segmentTrie) appendBranches(found []branch, path []byte, whole bool) []branch {
	if len(t.leaves) > 0 && (len(path) == 0 || !whole) {
		found = append(found, branch{t, len(path)})
	}
	if len(path) == 0 {
		return found
	}
	end := segmentEnd(path, 0)
	if next := t.literals.find(path[1:end]); next != nil {
		found = next.appendBranches(found, path[end:], whole)
	}
	if t.any != nil && end > 1 {
		found = t.any.appendBranches(found, path[end:], whole)
	}
	return found
}

// branches returns those that a decoded path meets, the best first. They are valid until the next call.
func (s *Scratch) branches(t *segmentTrie, path []byte, whole bool) []branch {
	s.found = t.appendBranches(s.found[:0], path, whole)
	if !whole {
		slices.SortStableFunc(s.found, func(a, b branch) int { return a.rest - b.rest })
	}
	return s.found
}

// compareTemplates is positive if a has a literal segment where it first differs in kind from b.
func compareTemplates(a, b string) int {
	for a != "" && b != "" {
		var segmentA, segmentB string
		segmentA, a, _ = strings.Cut(a, "/")
		segmentB, b, _ = strings.Cut(b, "/")
		if order := count(segmentB == anySegment) - count(segmentA == anySegment); order != 0 {
			return order
		}
	}
	return 0
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}
