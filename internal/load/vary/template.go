// Package vary fills the {{placeholders}} of a request with values from a CSV file, a counter or a
// random source. Every value is a function of the request's number, so loops share no state, and a
// request that is sent again is the same.
package vary

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// A Place is where a template's text goes, which decides how values are escaped.
type Place uint8

// The places.
const (
	Plain Place = iota
	URL
	Header
	JSON
	Form

	jsonString // a placeholder between quotes
	rawURL     // one that may hold a whole path and query
)

// Values is what placeholders may draw on. It is not safe for concurrent use, though its templates are.
type Values struct {
	// Table is nil without a CSV file.
	Table *Table
	// Literal turns placeholders off.
	Literal bool
}

// A Template is text with placeholders.
type Template struct {
	parts []part
	tail  string
}

type part struct {
	before string
	value  source
}

// A source appends its value for a request.
type source func(dst []byte, number uint64) []byte

var placeholder = pattern.Lazy(`\{\{[^{}"\r\n]+\}\}`)

// findPlaceholders returns where each starts and ends. Bytes that are not text hold none.
func findPlaceholders(text string) [][]int {
	if !strings.Contains(text, "{{") || !utf8.ValidString(text) {
		return nil
	}
	return placeholder().FindAllStringIndex(text, -1)
}

func nameOf(placeholder string, place Place) string {
	name := strings.Trim(placeholder, "{}")
	if unescaped, err := url.PathUnescape(name); place == URL && err == nil {
		name = unescaped
	}
	return strings.TrimSpace(name)
}

// Parse reads a template.
func (v *Values) Parse(text string, place Place) (*Template, error) {
	t := &Template{tail: text}
	if v.Literal {
		return t, nil
	}
	end, quoted := 0, false
	for _, match := range findPlaceholders(text) {
		before := text[end:match[0]]
		name := nameOf(text[match[0]:match[1]], place)
		here := place
		if place == JSON {
			quoted = endsInString(before, quoted)
			if quoted {
				here = jsonString
			}
		}
		value, err := v.source(name, here, rand.Uint64())
		if err != nil {
			return nil, fmt.Errorf("{{%s}}: %w", printable.Clip(name, 60), err)
		}
		t.parts = append(t.parts, part{before, value})
		end = match[1]
	}
	t.tail = text[end:]
	return t, nil
}

func endsInString(json string, quoted bool) bool {
	for i := 0; i < len(json); i++ {
		switch {
		case json[i] == '"':
			quoted = !quoted
		case json[i] == '\\' && quoted:
			i++
		}
	}
	return quoted
}

// Varies reports whether the template has a placeholder.
func (t *Template) Varies() bool { return len(t.parts) > 0 }

// Append appends the text for a request.
func (t *Template) Append(dst []byte, number uint64) []byte {
	for _, p := range t.parts {
		dst = p.value(append(dst, p.before...), number)
	}
	return append(dst, t.tail...)
}
