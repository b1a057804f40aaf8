package route

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// evadesGuard reports whether some server could read path as that of a guarded rule other than matched.
func (q *query) evadesGuard(path []byte, matched int) bool {
	if q.anyReadingGuarded("", path, matched) {
		return true
	}
	if matched < 0 {
		return false
	}
	// Behind a stripped prefix ".." stops at the server's own root: /v1/..%2Fadmin reads as /v1/admin.
	r := &q.table.rules[matched]
	if !r.StripPrefix || r.path == "" || !ambiguous(path) {
		return false
	}
	q.text = append(q.text[:0], path...)
	q.readings.stripped = append(q.readings.stripped[:0], q.table.StripPrefix(matched, q.text)...)
	return q.anyReadingGuarded(r.path, q.readings.stripped, matched)
}

// evadesByType is evadesGuard for servers that take a call to a gRPC service in other content types
// too: Application/GRPC, gRPC-Web or JSON.
func (q *query) evadesByType(path []byte, matched int) bool {
	if !q.table.guardsGRPC || q.head.IsGRPC() {
		return false
	}
	q.table.vocabulary.observe(q.listener, q.head, q.Scratch)
	q.facts = slices.Insert(q.facts, 0, isGRPC) // the lowest fact
	q.observed = true
	return q.evadesGuard(path, matched)
}

func (q *query) anyReadingGuarded(prefix string, path []byte, matched int) bool {
	if !ambiguous(path) {
		return q.readingGuarded(prefix, path, matched)
	}
	r := &q.readings
	r.start(path)
	for i := 0; i < r.count(); i++ {
		if q.readingGuarded(prefix, r.at(i), matched) {
			return true
		}
		if !r.derive(i) {
			r.guard = -1
			return true // a guard that cannot decide refuses
		}
	}
	return false
}

// readingGuarded tries one reading as servers that mind case would, and as those that do not.
func (q *query) readingGuarded(prefix string, reading []byte, matched int) bool {
	q.path = appendDecoded(append(q.path[:0], prefix...), reading)
	q.readings.guard = q.guardOf(q.path, matched)
	if q.readings.guard < 0 {
		q.folded = appendFolded(q.folded[:0], q.path)
		q.readings.guard = q.foldedGuardOf(q.folded, matched)
	}
	return q.readings.guard >= 0
}

// guardOf returns the guarded rule other than matched that path picks, with or without a final
// slash, or -1.
func (q *query) guardOf(path []byte, matched int) int {
	toggled := q.toggleSlash(path)
	for _, site := range q.sites {
		if guard, decided := q.guardAmong(matched, site.exact.find(path)); decided {
			return guard
		}
		if guard, _ := q.guardAmong(matched, site.exact.find(toggled)); guard >= 0 {
			return guard
		}
		for n := range prefixesOf(&site.prefixes, path) {
			if guard, decided := q.guardAmong(matched, n); decided {
				return guard
			}
		}
	}
	return -1
}

// foldedGuardOf is guardOf with the case of rules and path ignored.
func (q *query) foldedGuardOf(path []byte, matched int) int {
	toggled := q.toggleSlash(path)
	for _, site := range q.sites {
		if nodes := site.foldedExact.find(path); nodes != nil {
			if guard, decided := q.guardAmong(matched, *nodes...); decided {
				return guard
			}
		}
		if nodes := site.foldedExact.find(toggled); nodes != nil {
			if guard, _ := q.guardAmong(matched, *nodes...); guard >= 0 {
				return guard
			}
		}
		for nodes := range prefixesOf(&site.foldedPrefixes, path) {
			if guard, decided := q.guardAmong(matched, *nodes...); decided {
				return guard
			}
		}
	}
	return -1
}

// guardAmong judges nodes whose paths differ only in case; decided is false if no rule there is met.
// An operator who routes both /a and /A has said that they differ, so each keeps its own requests.
func (q *query) guardAmong(matched int, nodes ...*node) (guard int, decided bool) {
	guard = -1
	for _, n := range nodes {
		index := q.winner(n)
		if index < 0 {
			continue
		}
		if index == matched || q.takesOtherTypes(matched, index) {
			return -1, true
		}
		decided = true
		if r := &q.table.rules[index]; r.Guarded && (matched < 0 || !q.table.rules[matched].covers(r)) {
			guard = index
		}
	}
	return guard, decided
}

// takesOtherTypes reports whether matched was written for the very path of a gRPC rule that the request
// does not meet. That is how an operator routes gRPC-Web, say, on purpose.
func (q *query) takesOtherTypes(matched, index int) bool {
	r := &q.table.rules[index]
	return r.GRPCService != "" && matched >= 0 && q.table.rules[matched].path == r.path && !q.head.IsGRPC()
}

func (q *query) toggleSlash(path []byte) []byte {
	if last := len(path) - 1; path[last] == '/' {
		return path[:last]
	}
	q.toggled = append(append(q.toggled[:0], path...), '/')
	return q.toggled
}

func (s *site) addFolded(r *rule, n *node) {
	folded := &s.foldedPrefixes
	if r.exact {
		folded = &s.foldedExact
	}
	nodes := folded.at(string(appendFolded(nil, []byte(r.path))))
	*nodes = append(*nodes, n)
}

// appendFolded folds by Unicode's rules, as Java and Windows do: to them the Kelvin sign is a k.
func appendFolded(dst, path []byte) []byte {
	for i := 0; i < len(path); {
		r, width := utf8.DecodeRune(path[i:])
		if width == 1 {
			dst = append(dst, message.Lower(path[i]))
		} else {
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
		}
		i += width
	}
	return dst
}
