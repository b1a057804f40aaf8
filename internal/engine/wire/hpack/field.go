// Package hpack compresses and expands HTTP/2 header blocks (RFC 7541) without allocating. Its
// tables remember what each field is and whether it is well formed, so a repeated field is checked once.
package hpack

import (
	"bytes"
	"encoding/hex"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// FieldOverhead is what a field counts for beyond its text, in tables and in header lists.
const FieldOverhead = 32

// A Role tells the pseudo-header fields from the others.
type Role uint8

// The roles of a field. Illegal is that of a name that HTTP/2 does not allow.
const (
	Regular Role = iota
	Method
	Scheme
	Authority
	Path
	Status
	Illegal
)

// A Field is one decoded line.
type Field struct {
	message.Field
	Role Role
	// WellFormed says that the name is legal, and the value is one that such a field may have
	// (RFC 9113 §8.2.1, §8.3).
	WellFormed bool
}

var pseudoNames = [Illegal]string{Method: ":method", Scheme: ":scheme", Authority: ":authority", Path: ":path", Status: ":status"}

func (f *Field) classifyName() {
	f.Role, f.Kind = Illegal, message.Other
	if isLowerToken(f.Name) {
		f.Role, f.Kind = Regular, message.KindOf(f.Name)
		return
	}
	for role := Method; role < Illegal; role++ {
		if string(f.Name) == pseudoNames[role] {
			f.Role = role
		}
	}
}

func isLowerToken(name []byte) bool {
	for _, c := range name {
		if c != message.Lower(c) {
			return false
		}
	}
	return message.IsToken(name)
}

func (f *Field) checkValue() {
	v := f.Value
	switch f.Role {
	case Regular:
		f.WellFormed = message.IsValue(v) && len(message.TrimSpace(v)) == len(v)
	case Method:
		f.WellFormed = message.IsToken(v)
	case Scheme:
		f.WellFormed = message.EqualFold(v, "http") || message.EqualFold(v, "https")
	case Authority:
		f.WellFormed = len(v) > 0 && (message.IsAuthority(v) || isEscapedAuthority(v))
	case Path:
		f.WellFormed = message.IsTarget(v) || string(v) == "*"
	case Status:
		n, ok := message.ParseDecimal(v)
		f.WellFormed = ok && len(v) == 3 && n >= 100
	default:
		f.WellFormed = false
	}
}

// escapable is the ASCII punctuation that no authority has. An escape of anything else could be
// another spelling of a routed host, to a server that decodes it.
const escapable = "!\"#$&'()*+,/;<=>?[\\]^`{|}"

// isEscapedAuthority reports whether v is an authority but for escaped punctuation (RFC 3986 §3.2.2).
// gRPC clients make one such as svc%2Fusers from the name of their target.
func isEscapedAuthority(v []byte) bool {
	name, port, _ := bytes.Cut(v, []byte(":"))
	for {
		plain, rest, escaped := bytes.Cut(name, []byte("%"))
		if bytes.HasPrefix(plain, []byte("[")) || !message.IsAuthority(plain) {
			return false
		}
		if !escaped {
			_, numeric := message.ParseDecimal(port)
			return v[0] != ':' && (numeric || len(port) == 0)
		}
		var c [1]byte
		if n, _ := hex.Decode(c[:], rest[:min(2, len(rest))]); n == 0 || strings.IndexByte(escapable, c[0]) < 0 {
			return false
		}
		name = rest[2:]
	}
}
