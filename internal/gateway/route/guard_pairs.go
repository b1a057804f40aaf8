package route

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// Servers disagree on which parameters and cookies a request has: on the separators, on escapes and case,
// and on which of two with one name counts. An attribute on which they may disagree is doubtful, and the
// request must evade no guard whether it holds or not.

const (
	// maxDoubts bounds the doubtful attributes of a request, since each doubles the work.
	maxDoubts = 4
	// maxSightings bounds the distinct parameters or cookies of a request that have a name which some rule asks for.
	maxSightings = 64
	// manyPairs is where servers start to drop the rest of a list. Tomcat has 200 for cookies, PHP 1000.
	manyPairs = 200
)

// A sighting is a pair, as some server may read it, with a name that a rule asks for.
type sighting struct {
	name  *index[[]attribute]
	alike *[]attribute // nil if no rule asks for such a value
}

// evadesByPairs is evades for each other reading of the request's query and cookies.
func (q *query) evadesByPairs(path []byte, matched int) bool {
	if !q.findDoubts() {
		q.variants.guard = -1
		return true // there are too many readings to check
	}
	q.judged = 0
	evades := false
	for subset := 1; subset < 1<<len(q.doubts) && !evades; subset++ {
		q.flipped = q.flipped[:0]
		for i, f := range q.doubts {
			if subset&(1<<i) != 0 {
				q.flipped = append(q.flipped, f)
			}
		}
		q.observed = false
		evades = q.evades(path, matched)
		if !evades && q.judged > q.table.maxVariantBytes { // all readings together get the budget of one
			q.variants.guard = -1
			evades = true
		}
	}
	q.flipped = q.flipped[:0]
	q.observed = false
	return evades
}

// flip adds each attribute of s.flipped that the request lacks, and removes each that it has.
func (s *Scratch) flip() {
	for _, f := range s.flipped {
		i, found := slices.BinarySearch(s.attributes, f)
		if found {
			s.attributes = slices.Delete(s.attributes, i, i+1)
		} else {
			s.attributes = slices.Insert(s.attributes, i, f)
		}
	}
}

// findDoubts fills in q.doubts, and reports whether they stayed within bounds.
func (q *query) findDoubts() bool {
	v := &q.table.attributeIndex
	v.observe(q.listener, q.head, q.Scratch)
	q.doubts = q.doubts[:0]
	if v.query.loose.entries != nil {
		query := queryOf(q.head)
		q.sightings = q.sightings[:0]
		q.sight(&v.query, query, "&", "&;")
		if !q.noteDoubts(bytes.Count(query, []byte{'&'}) >= manyPairs) {
			return false
		}
	}
	if v.cookies.loose.entries == nil {
		return true
	}
	q.sightings = q.sightings[:0]
	pairs, malformed := 0, false
	for i := range q.head.Fields {
		if f := &q.head.Fields[i]; f.Kind == message.Cookie {
			q.sight(&v.cookies, f.Value, ";", ";,", ";, \t")
			pairs += 1 + bytes.Count(f.Value, []byte{';'})
			malformed = malformed || hasOpenQuote(f.Value)
		}
	}
	return q.noteDoubts(malformed || pairs > manyPairs)
}

// hasOpenQuote reports whether a quoted string may run over a semicolon, and so hide the cookies behind it.
func hasOpenQuote(cookies []byte) bool {
	for cookie := range bytes.SplitSeq(cookies, []byte{';'}) {
		if (bytes.Count(cookie, []byte{'"'})-bytes.Count(cookie, []byte(`\"`)))%2 != 0 {
			return true
		}
	}
	return false
}

// sight notes the pairs of a list, as it reads with each set of separators.
func (s *Scratch) sight(x *pairIndex, list []byte, separatorSets ...string) {
	for _, separators := range separatorSets {
		for rest := list; len(rest) > 0 && len(s.sightings) <= maxSightings; {
			var name, value []byte
			name, value, rest = cutPair(rest, separators)
			values := x.loose.find(s.looseName(name))
			if values == nil {
				continue
			}
			seen := sighting{values, values.find(s.looseValue(value))}
			if !slices.Contains(s.sightings, seen) {
				s.sightings = append(s.sightings, seen)
			}
		}
	}
}

// noteDoubts adds each attribute that was sighted but does not hold, or whose name has another value too.
func (s *Scratch) noteDoubts(mayBeDropped bool) bool {
	for _, seen := range s.sightings {
		if seen.alike == nil {
			continue
		}
		disputed := slices.ContainsFunc(s.sightings, func(other sighting) bool { return other.name == seen.name && other != seen })
		for _, f := range *seen.alike {
			if disputed || mayBeDropped || !slices.Contains(s.attributes, f) {
				s.doubts = append(s.doubts, f)
			}
		}
	}
	return len(s.doubts) <= maxDoubts && len(s.sightings) <= maxSightings
}

// looseName gives one form to all that servers take for one name. They decode it and ignore its case. PHP
// also trims it, ends it at NUL, reads a dot or space as an underscore, and takes a[] for a list named a.
func (s *Scratch) looseName(name []byte) []byte {
	name = trimBlanks(s.unescapeQuery(name))
	if len(name) > 2 && name[0] == '[' { // Rack and qs read [a] as a
		name = name[1:]
	}
	if end := bytes.IndexAny(name, "[]\x00"); end > 0 {
		name = name[:end]
	}
	s.folded = appendFolded(s.folded[:0], name)
	for i, c := range s.folded {
		if c == '.' || c == ' ' {
			s.folded[i] = '_'
		}
	}
	return s.folded
}

// looseValue does the same for a value, which servers decode, unquote, trim, and may compare in any case.
func (s *Scratch) looseValue(value []byte) []byte {
	value, _, _ = bytes.Cut(unescapeQuoted(s.unescapeQuery(value)), []byte{0})
	s.folded = appendFolded(s.folded[:0], trimBlanks(bytes.Trim(trimBlanks(value), `"`)))
	return s.folded
}

// unescapeQuoted undoes, in place, the \x and \ooo that Python reads in a quoted cookie.
func unescapeQuoted(value []byte) []byte {
	out := value[:0]
	for i := 0; i < len(value); i++ {
		c := value[i]
		if c == '\\' && i+1 < len(value) {
			i++
			c = value[i]
			octal, err := strconv.ParseUint(string(value[i:min(i+3, len(value))]), 8, 8)
			if err == nil && i+3 <= len(value) {
				c = byte(octal)
				i += 2
			}
		}
		out = append(out, c)
	}
	return out
}
