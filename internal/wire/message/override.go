package message

import (
	"bytes"
	"net/url"
)

var overrideHeaders = newNameIndex("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override")

// OverridesMethod reports whether frameworks read a field in place of the request's method.
func OverridesMethod(name []byte) bool { return overrideHeaders.has(name) }

// MethodOverride returns the method that a framework could take a request for, because a header or the
// parameter _method says so, or nil. If those name several methods, ok is false.
func (h *Head) MethodOverride() (method []byte, ok bool) {
	ok = true
	note := func(value []byte) {
		for named := range Members(value) {
			ok = ok && (method == nil || EqualFold(named, method))
			method = named
		}
	}
	for i := range h.Fields {
		if OverridesMethod(h.Fields[i].Name) {
			note(h.Fields[i].Value)
		}
	}
	_, query, _ := bytes.Cut(h.Target, []byte{'?'})
	for pair := range bytes.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := bytes.Cut(pair, []byte{'='})
		if isMethodParameter(name) {
			note(unescapeQuery(value))
		}
	}
	return method, ok
}

// isMethodParameter also knows the spellings of PHP, which drops leading spaces and reads a dot as an
// underscore, and _method[], which is a list.
func isMethodParameter(name []byte) bool {
	const parameter = "_method"
	if len(name) < len(parameter) {
		return false
	}
	name = TrimSpace(unescapeQuery(name))
	return len(name) >= len(parameter) && Alike(name[:len(parameter)], parameter) &&
		(len(name) == len(parameter) || name[len(parameter)] == '[' || name[len(parameter)] == 0)
}

// unescapeQuery leaves text with a broken escape as it is.
func unescapeQuery(text []byte) []byte {
	if !bytes.ContainsAny(text, "%+") {
		return text
	}
	plain, err := url.QueryUnescape(string(text))
	if err != nil {
		return text
	}
	return []byte(plain)
}
