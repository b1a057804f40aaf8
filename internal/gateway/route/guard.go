package route

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// evades reports whether some server could take the request for one of a guarded rule other than matched.
func (q *query) evades(path []byte, matched int) bool {
	return q.evadesGuard(path, matched) || matched >= 0 && (q.evadesByMethod(path, matched) || q.evadesByType(path, matched))
}

// evadesGuard reports whether some server could read path as that of a guarded rule other than matched.
func (q *query) evadesGuard(path []byte, matched int) bool {
	if q.anyVariantGuarded(nil, path, matched) {
		return true
	}
	if matched < 0 {
		return false
	}
	// Behind a stripped prefix ".." stops at the server's own root: /v1/..%2Fadmin reads as /v1/admin.
	r := &q.table.rules[matched]
	if !r.StripPrefix || r.replaced == "" || !ambiguous(path) {
		return false
	}
	q.variants.prefix = appendDecoded(q.variants.prefix[:0], path[:r.prefixEnd(path)])
	q.text = append(q.text[:0], path...)
	q.variants.stripped = append(q.variants.stripped[:0], q.table.StripPrefix(matched, q.text)...)
	return q.anyVariantGuarded(q.variants.prefix, q.variants.stripped, matched)
}

// evadesByType is evadesGuard for servers that take a call to a gRPC service in other content types
// too: Application/GRPC, gRPC-Web or JSON.
func (q *query) evadesByType(path []byte, matched int) bool {
	if !q.table.guardsGRPC || q.head.IsGRPC() {
		return false
	}
	q.table.attributeIndex.observe(q.listener, q.head, q.Scratch)
	q.attributes = slices.Insert(q.attributes, 0, isGRPC) // the lowest attribute
	q.observed = true
	return q.evadesGuard(path, matched)
}

func (q *query) anyVariantGuarded(prefix, path []byte, matched int) bool {
	if !ambiguous(path) {
		return q.variantGuarded(prefix, path, matched)
	}
	r := &q.variants
	r.start(path)
	for i := 0; i < r.count(); i++ {
		if q.variantGuarded(prefix, r.at(i), matched) {
			return true
		}
		if !r.derive(i) || i+1 < r.count() && len(r.text) > q.table.maxVariantBytes {
			r.guard = -1
			return true // there are too many variants to check, so refuse the request
		}
	}
	return false
}

// variantGuarded tries one variant both with and without regard to case.
func (q *query) variantGuarded(prefix, variant []byte, matched int) bool {
	q.path = appendDecoded(append(q.path[:0], prefix...), variant)
	q.regexWon = false
	q.judged += len(variant)
	q.variants.guard = q.guardOf(q.path, matched)
	if q.variants.guard < 0 {
		q.folded = appendFolded(q.folded[:0], q.path)
		q.variants.guard = q.foldedGuardOf(q.folded, matched)
	}
	return q.variants.guard >= 0
}

// guardOf returns the guarded rule other than matched that path picks, with or without a final
// slash, or -1.
func (q *query) guardOf(path []byte, matched int) int {
	q.toggled = appendToggled(q.toggled[:0], path)
	toggled := q.toggled
	for _, virtualHost := range q.virtualHosts {
		if guard, decided := q.guardAmong(matched, virtualHost.exact.find(path)); decided {
			return guard
		}
		if guard, _ := q.guardAmong(matched, virtualHost.exact.find(toggled)); guard >= 0 {
			return guard
		}
		if virtualHost.patterns != nil {
			if guard, decided := q.patternGuardOf(virtualHost.patterns, path, toggled, matched); decided {
				return guard
			}
		}
		for n := range prefixesOf(&virtualHost.prefixes, path) {
			if guard, decided := q.guardAmong(matched, n); decided {
				return guard
			}
		}
	}
	return -1
}

// foldedGuardOf is guardOf with the case of rules and path ignored.
func (q *query) foldedGuardOf(path []byte, matched int) int {
	q.foldedToggled = appendToggled(q.foldedToggled[:0], path)
	toggled := q.foldedToggled
	for _, virtualHost := range q.virtualHosts {
		if nodes := virtualHost.foldedExact.find(path); nodes != nil {
			if guard, decided := q.guardAmong(matched, *nodes...); decided {
				return guard
			}
		}
		if nodes := virtualHost.foldedExact.find(toggled); nodes != nil {
			if guard, _ := q.guardAmong(matched, *nodes...); guard >= 0 {
				return guard
			}
		}
		if virtualHost.patterns != nil {
			if guard, decided := q.foldedPatternGuardOf(virtualHost.patterns, path, toggled, matched); decided {
				return guard
			}
		}
		for nodes := range prefixesOf(&virtualHost.foldedPrefixes, path) {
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
		if !q.counts(&q.table.rules[index], matched) {
			continue
		}
		decided = true
		if q.isEvaded(index, matched) && !q.losesToRegex(&q.table.rules[index], matched) {
			guard = index
		}
	}
	return guard, decided
}

// isEvaded reports whether rule index has a guard that a request to matched does not pass.
func (q *query) isEvaded(index, matched int) bool {
	r := &q.table.rules[index]
	return r.Guarded && index != matched && (matched < 0 || !q.table.rules[matched].covers(r))
}

// takesOtherTypes reports whether matched was written for the very path of a gRPC rule that the request
// does not meet. That is how an operator routes gRPC-Web, say, on purpose.
func (q *query) takesOtherTypes(matched, index int) bool {
	r := &q.table.rules[index]
	return r.GRPCService != "" && matched >= 0 && q.table.rules[matched].path == r.path && len(q.table.rules[matched].regexes) == 0 && !q.head.IsGRPC()
}

// appendToggled appends a path with a final slash if it has none, and else without.
func appendToggled(dst, path []byte) []byte {
	if last := len(path) - 1; path[last] == '/' {
		return append(dst, path[:last]...)
	}
	return append(append(dst, path...), '/')
}

func (s *virtualHost) addFolded(r *rule, n *node) {
	folded := &s.foldedPrefixes
	if r.whole {
		folded = &s.foldedExact
	}
	folded.expected = s.pathsFor(r).expected
	nodes := folded.at(foldPath(r.path))
	*nodes = append(*nodes, n)
}

func foldPath(path string) string {
	var buffer [128]byte
	if lower := appendFolded(buffer[:0], []byte(path)); string(lower) != path { // most paths need no copy
		return string(lower)
	}
	return path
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
