package vary

import (
	"encoding/json"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func appendEscaped(dst, value []byte, place Place) []byte {
	switch place {
	case URL, Form:
		return appendPercent(dst, value, func(c byte) bool {
			return message.IsAlphanumeric(c) || strings.IndexByte("-._~", c) >= 0
		})
	case rawURL:
		return appendPercent(dst, value, func(c byte) bool { return ' ' < c && c < 0x7f && c != '#' })
	case JSON:
		if json.Valid(value) {
			return append(dst, value...)
		}
		return append(appendEscaped(append(dst, '"'), value, jsonString), '"')
	case jsonString:
		quoted, _ := json.Marshal(string(value))
		return append(dst, quoted[1:len(quoted)-1]...)
	}
	return append(dst, value...)
}

func appendPercent(dst, value []byte, safe func(byte) bool) []byte {
	const digits = "0123456789ABCDEF"
	for _, c := range value {
		if safe(c) {
			dst = append(dst, c)
		} else {
			dst = append(dst, '%', digits[c>>4], digits[c&15])
		}
	}
	return dst
}

// unescaped is the place for a value that is meant as syntax. It still cannot break the request's framing.
func unescaped(place Place) Place {
	switch place {
	case URL:
		return rawURL
	case Header:
		return Header
	}
	return Plain
}
