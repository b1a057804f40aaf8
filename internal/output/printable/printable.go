// Package printable makes text from users and peers safe to show on a terminal or in a log line.
package printable

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns text as one line that cannot steer a terminal: control characters, line breaks, marks that reorder
// text and bytes that are not UTF-8 are spelled out as Go escapes, such as \x1b.
func Line(text string) string {
	var line strings.Builder
	line.Grow(len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			quoted := strconv.QuoteToASCII(text[:size])
			line.WriteString(quoted[1 : len(quoted)-1])
		} else {
			line.WriteString(text[:size])
		}
		text = text[size:]
	}
	return line.String()
}

// Clip returns Line(text), cut to at most limit characters with an ellipsis in the place of the rest.
func Clip(text string, limit int) string {
	limit = max(limit, 1)
	runes := []rune(Line(text[:min(len(text), (limit+2)*utf8.UTFMax)]))
	if len(runes) > limit {
		runes = append(runes[:limit-1], '…')
	}
	return string(runes)
}
