package route

import (
	"bytes"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// MethodOverride returns, in upper case, the method that a framework could take a request for because a
// header or the parameter _method says so. It is empty if there is none, and valid until the next call.
// If the request names several, ok is false.
func (s *Scratch) MethodOverride(h *message.Head) (method []byte, ok bool) {
	s.override = s.override[:0]
	for i := range h.Fields {
		if f := &h.Fields[i]; message.OverridesMethod(f.Name) && !s.noteOverride(f.Value) {
			return nil, false
		}
	}
	for rest := h.Target[pathLen(h.Target):]; len(rest) > 0; {
		pair := rest[1:]
		if end := bytes.IndexAny(pair, "&;"); end >= 0 {
			pair = pair[:end]
		}
		rest = rest[1+len(pair):]
		name, value, _ := bytes.Cut(pair, []byte{'='})
		if s.isMethodParameter(name) && !s.noteOverride(s.unescapeQuery(value)) {
			return nil, false
		}
	}
	return s.override, true
}

// noteOverride reports whether the methods in a list agree with each other, and with those before.
func (s *Scratch) noteOverride(list []byte) bool {
	for method := range message.Members(list) {
		// Frameworks trim and fold by Unicode's rules, under which poſt is POST.
		method = bytes.ToUpper(trimBlanks(method))
		if len(s.override) == 0 {
			s.override = append(s.override, method...)
		}
		if !bytes.Equal(method, s.override) {
			return false
		}
	}
	return true
}

// isMethodParameter also knows the list _method[], and that PHP drops leading spaces, reads a dot as an
// underscore, and ends a name at NUL.
func (s *Scratch) isMethodParameter(name []byte) bool {
	const parameter = "_method"
	if len(name) < len(parameter) {
		return false
	}
	name = message.TrimSpace(s.unescapeQuery(name))
	if end := bytes.IndexAny(name, "[\x00"); end > 0 {
		name = name[:end]
	}
	return message.Alike(name, parameter)
}

// unescapeQuery decodes a name or value into s.text.
func (s *Scratch) unescapeQuery(escaped []byte) []byte {
	s.text = append(s.text[:0], escaped...)
	for i, c := range s.text {
		if c == '+' {
			s.text[i] = ' '
		}
	}
	return unescape(s.text)
}

// evadesByMethod is evadesGuard for servers that ignore the case of a method, or obey an override.
func (q *query) evadesByMethod(path []byte, matched int) bool {
	if q.table.attributeIndex.methods.entries == nil {
		return false
	}
	method := q.head.Method
	hasLowerCase := bytes.ContainsFunc(method, func(c rune) bool { return 'a' <= c && c <= 'z' })
	if hasLowerCase && q.evadesAs(bytes.ToUpper(method), path, matched) {
		return true
	}
	override, ok := q.MethodOverride(q.head)
	if !ok {
		q.variants.guard = -1
		return true
	}
	return len(override) > 0 && q.evadesAs(override, path, matched)
}

// evadesAs is evadesGuard as if the request had another method.
func (q *query) evadesAs(method, path []byte, matched int) bool {
	sent := q.head.Method
	q.head.Method = method
	q.observed = false
	evades := q.evadesGuard(path, matched)
	q.head.Method = sent
	q.observed = false
	return evades
}
