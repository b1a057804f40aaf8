// Package variable puts parts of a request, such as {{client_ip}} or {{param id}}, into a header, a path or
// a host. A template is compiled once, and all loops may share it. Expanding one allocates nothing, escapes each
// value for its place, and never reads a value as a template.
package variable

import (
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A kind is where the text of a part comes from.
type kind uint8

// The kinds from param on take a name.
const (
	literal kind = iota
	quoted       // {{{{host}} stands for the text {{host}}
	clientIP
	scheme
	host
	method
	path
	query
	pathAndQuery
	requestID
	param
	header
	cookie
)

var kindNames = []string{
	clientIP: "client_ip", scheme: "scheme", host: "host", method: "method", path: "path", query: "query",
	pathAndQuery: "path_and_query", requestID: "request_id", param: "param", header: "header", cookie: "cookie",
}

// A part is a variable, or the text between two.
type part struct {
	kind kind
	// text is a literal's own, or the name that a variable takes.
	text     string
	param    route.Param
	escaping escaping
}

// maxVariable is the most that stands between the braces of a variable.
const maxVariable = 300

// parse splits a template. Whatever is not exactly a variable is literal.
func parse(text string) (parts []part) {
	literalStart := 0
	for at := 0; at < len(text); {
		variable, length := parseVariable(text[at:])
		if length == 0 {
			at++
			continue
		}
		if literalStart < at {
			parts = append(parts, part{text: text[literalStart:at]})
		}
		parts = append(parts, variable)
		at += length
		literalStart = at
	}
	if literalStart < len(text) {
		parts = append(parts, part{text: text[literalStart:]})
	}
	return parts
}

// parseVariable reads the variable that text starts with. Its length is 0 if there is none.
func parseVariable(text string) (variable part, length int) {
	if strings.HasPrefix(text, "{{{{") {
		if _, length := parseBraces(text[2:]); length > 0 {
			return part{kind: quoted, text: text[2 : 2+length]}, 2 + length
		}
	}
	return parseBraces(text)
}

func parseBraces(text string) (variable part, length int) {
	rest, opened := strings.CutPrefix(text, "{{")
	if !opened {
		return part{}, 0
	}
	inside, _, closed := strings.Cut(rest[:min(len(rest), maxVariable)], "}}")
	word, name, hasName := strings.Cut(inside, " ")
	index := slices.Index(kindNames, word)
	if !closed || index < int(clientIP) || hasName != (kind(index) >= param) || hasName && !message.IsToken([]byte(name)) {
		return part{}, 0
	}
	return part{kind: kind(index), text: name}, len("{{") + len(inside) + len("}}")
}

// compile is parse with the params looked up in rule, the table of one route.
func compile(text string, rule *route.Table) []part {
	parts := parse(text)
	for i := range parts {
		if parts[i].kind == param {
			parts[i].param, _ = rule.Param(0, parts[i].text)
		}
	}
	return parts
}

func uses(parts []part, kinds ...kind) bool {
	return slices.ContainsFunc(parts, func(p part) bool { return slices.Contains(kinds, p.kind) })
}

func isFixed(parts []part) bool {
	return !slices.ContainsFunc(parts, func(p part) bool { return p.kind != literal })
}

// In reports whether a text has a variable.
func In(text string) bool { return strings.Contains(text, "{{") && !isFixed(parse(text)) }

// UsesRequestID reports whether a text needs its request to be given an id.
func UsesRequestID(text string) bool { return In(text) && uses(parse(text), requestID) }

// Params lists the names in a text's {{param x}} variables.
func Params(text string) (names []string) {
	if !In(text) {
		return nil
	}
	for _, p := range parse(text) {
		if p.kind == param {
			names = append(names, p.text)
		}
	}
	return names
}

// Sample returns a text with a harmless value for each variable, so that the rest of it can be checked.
func Sample(text string) string {
	if !In(text) {
		return text
	}
	var sample strings.Builder
	for _, p := range parse(text) {
		switch p.kind {
		case literal:
			sample.WriteString(p.text)
		case path, pathAndQuery:
			sample.WriteString("/x")
		default:
			sample.WriteString("x")
		}
	}
	return sample.String()
}

// Quote returns the template that stands for a text.
func Quote(text string) string {
	var template strings.Builder
	for at := range len(text) {
		if _, length := parseBraces(text[at:]); length > 0 {
			template.WriteString("{{")
		}
		template.WriteByte(text[at])
	}
	return template.String()
}

// Lead returns the text before the first variable.
func Lead(text string) string {
	parts := parse(text)
	if len(parts) == 0 || parts[0].kind != literal {
		return ""
	}
	return parts[0].text
}
