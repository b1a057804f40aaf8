package variable

import (
	"encoding/hex"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// An escaping fits a value to its place.
type escaping struct {
	place place
	// decodes says that the value is percent-encoded for a path, and is wanted for another place.
	decodes bool
}

// A place decides which bytes of a value stand as they are.
type place uint8

const (
	asWritten    place = iota
	inHeader           // anything but control characters
	inQuotes           // a quoted string in a header
	inCookie           // one cookie, or one of its attributes
	inSegment          // one segment of a path
	asPath             // text from the request's path, which is already encoded
	inQueryValue       // one name or value
	inLabel            // one label of a host name
	inDomain           // any number of labels
)

func (p place) keeps(c byte) bool {
	switch p {
	case inHeader, inQuotes:
		return c >= ' ' && c != 0x7f || c == '\t'
	case inCookie:
		return c != ';'
	case inSegment:
		return isUnreserved(c) || strings.IndexByte("$&+=:@", c) >= 0
	case asPath:
		return c != '\\' // browsers and some servers read it as a slash
	case inQueryValue:
		return isUnreserved(c) || c == '/'
	case inLabel:
		return isUnreserved(c) && c != '.'
	case inDomain:
		return isUnreserved(c)
	case asWritten:
	}
	return true
}

func isUnreserved(c byte) bool {
	return message.IsAlphanumeric(c) || c == '-' || c == '.' || c == '_' || c == '~'
}

// expand appends the parts, each escaped.
func expand(dst []byte, parts []part, r Request) []byte {
	for i := range parts {
		p := &parts[i]
		start := len(dst)
		dst = p.appendValue(dst, r)
		if p.escaping.place == asWritten {
			continue
		}
		if p.escaping.decodes {
			dst = dst[:start+decode(dst[start:])]
		}
		end := len(dst)
		dst = p.escaping.place.appendEscaped(dst, dst[start:end])
		dst = append(dst[:start], dst[end:]...)
	}
	return dst
}

// decode undoes percent-encoding in place, and returns the new length. A stray % stands for itself.
func decode(text []byte) (length int) {
	for i := 0; i < len(text); i++ {
		c := [1]byte{text[i]}
		if c[0] == '%' && i+2 < len(text) {
			n, _ := hex.Decode(c[:], text[i+1:i+3])
			i += 2 * n
		}
		text[length] = c[0]
		length++
	}
	return length
}

func (p place) appendEscaped(dst, value []byte) []byte {
	const digits = "0123456789ABCDEF"
	for i, c := range value {
		// A recipient would trim it, and take " admin" for "admin".
		isOuterBlank := (c == ' ' || c == '\t') && (i == 0 || i == len(value)-1)
		switch {
		case isOuterBlank || !p.keeps(c):
			dst = append(dst, '%', digits[c>>4], digits[c&15])
		case p == inQuotes && (c == '"' || c == '\\'):
			dst = append(dst, '\\', c)
		default:
			dst = append(dst, c)
		}
	}
	return dst
}
