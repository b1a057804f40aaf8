package variable

import (
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A Header is the template of a header's value.
type Header struct {
	field message.Field
	parts []part
	url   *location // in place of parts
}

// NewHeader compiles a value. rule is the table of its route alone.
func NewHeader(name, value string, rule *route.Table) *Header {
	t := &Header{field: message.NewField(name, ""), parts: compile(value, rule)}
	// These may hold a client's secrets, and the connection to the server is shared with other clients.
	t.field.Sensitive = uses(t.parts, header, cookie, query, pathAndQuery)
	if strings.EqualFold(name, "Location") || strings.EqualFold(name, "Content-Location") {
		t.url = newLocation(value, rule)
	}
	holdsCookies := t.field.Kind == message.Cookie || strings.EqualFold(name, "Set-Cookie")
	quoted := false
	for i := range t.parts {
		p := &t.parts[i]
		switch {
		case p.kind == literal:
			quoted = quoted != ((strings.Count(p.text, `"`)-strings.Count(p.text, `\"`))%2 == 1)
		case t.field.Kind == message.Cookie && p.kind == header && strings.EqualFold(p.text, name):
		case holdsCookies:
			p.escaping = escaping{place: inCookie}
		case quoted:
			p.escaping = escaping{place: inQuotes, decodes: p.kind == param}
		default:
			p.escaping = escaping{place: inHeader, decodes: p.kind == param}
		}
	}
	return t
}

// Expand returns the header for a request, with its value appended to text. A header whose value is empty
// is to be left out.
func (t *Header) Expand(text []byte, r Request) (f message.Field, longer []byte) {
	start := len(text)
	if t.url != nil {
		text = t.url.appendTo(text, r)
	} else {
		text = expand(text, t.parts, r)
	}
	return t.field.With(message.TrimSpace(text[start:len(text):len(text)])), text
}

// A location is a header's value that is a URL. It is escaped like a redirect, which it may well be.
type location struct {
	scheme []part // with its ://, or nil with host
	host   *Host
	target *Target // may be nil
}

// newLocation returns nil unless a value starts with a scheme or a path.
func newLocation(value string, rule *route.Table) *location {
	l := new(location)
	before, rest, found := strings.Cut(value, "//")
	switch {
	case found && (before == "" || before == "http:" || before == "https:" || before == "{{scheme}}:"):
		l.scheme = parse(before + "//")
	case strings.HasPrefix(Sample(value), "/"):
		return &location{target: newLocationTarget(value, rule)}
	default:
		return nil
	}
	end := len(rest)
	for _, opening := range []string{"/", "?", "{{path"} {
		if at := strings.Index(rest[:end], opening); at >= 0 {
			end = at
		}
	}
	l.host = NewHost(rest[:end], rule)
	if end < len(rest) {
		l.target = newLocationTarget(rest[end:], rule)
	}
	return l
}

// newLocationTarget has the request's query only where the value asks for it.
func newLocationTarget(text string, rule *route.Table) *Target {
	t := NewRedirectTarget(text, rule)
	t.keepsQuery = t.keepsQuery && strings.HasSuffix(text, "{{path_and_query}}")
	return t
}

// appendTo appends nothing if the request's values do not fit.
func (l *location) appendTo(dst []byte, r Request) []byte {
	start, ok := len(dst), true
	if l.host != nil {
		dst, ok = l.host.Append(expand(dst, l.scheme, r), r)
	}
	if ok && l.target != nil {
		dst, ok = l.target.Append(dst, r)
	}
	if !ok {
		return dst[:start]
	}
	return dst
}
