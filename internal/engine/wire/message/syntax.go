package message

import (
	"bytes"
	"encoding/binary"
	"iter"
	"net/netip"
)

const alphanumeric = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

var (
	tokenBytes = byteSet(alphanumeric + "!#$%&'*+-.^_`|~") // RFC 9110 §5.6.2
	hostBytes  = byteSet(alphanumeric + "-._~")
	hexBytes   = byteSet("0123456789abcdefABCDEF")
)

func byteSet(members string) (set [256]bool) {
	for _, c := range []byte(members) {
		set[c] = true
	}
	return set
}

// TokenLen returns how many leading bytes of b may stand in a method or a field name.
func TokenLen(b []byte) int {
	for i, c := range b {
		if !tokenBytes[c] {
			return i
		}
	}
	return len(b)
}

// IsToken reports whether b is a valid method or field name.
func IsToken(b []byte) bool { return len(b) > 0 && TokenLen(b) == len(b) }

// ValueLen returns how many leading bytes of b may stand in a field value: all but the control
// characters, of which only tab is allowed (RFC 9110 §5.5).
func ValueLen(b []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	i := 0
	for ; i+8 <= len(b); i += 8 {
		word := binary.LittleEndian.Uint64(b[i:])
		del := word ^ ones*0x7f
		if ((word-ones*' ')&^word|(del-ones)&^del)&highs != 0 {
			break
		}
	}
	for ; i < len(b); i++ {
		if c := b[i]; c < ' ' && c != '\t' || c == 0x7f {
			break
		}
	}
	return i
}

// IsValue reports whether b is a valid field value, spaces at its ends aside.
func IsValue(b []byte) bool { return ValueLen(b) == len(b) }

// IsTarget reports whether b may be a request's path and query. Recipients disagree on whether a
// fragment is part of the path, and on what a broken escape in the path means, so both are refused.
func IsTarget(b []byte) bool {
	for i, c := range b {
		if !plainTargetBytes[c] {
			return b[0] == '/' && isEscapedTarget(b, i)
		}
	}
	return len(b) > 0 && b[0] == '/'
}

// isEscapedTarget checks a target from its first byte that is not plain.
func isEscapedTarget(b []byte, from int) bool {
	path, _, _ := bytes.Cut(b, []byte{'?'})
	for i := from; i < len(b); i++ {
		switch c := b[i]; {
		case plainTargetBytes[c]:
		case c != '%':
			return false
		case i < len(path) && !startsWithHexPair(path[i+1:]):
			return false
		}
	}
	return true
}

func startsWithHexPair(b []byte) bool { return len(b) >= 2 && hexBytes[b[0]] && hexBytes[b[1]] }

// plainTargetBytes may stand anywhere in a target.
var plainTargetBytes = func() (set [256]bool) {
	for c := '!'; c <= 0xff; c++ {
		set[c] = c != 0x7f && c != '#' && c != '%'
	}
	return set
}()

// IsAuthority reports whether b is a host name or address with an optional port.
func IsAuthority(b []byte) bool {
	end := 0
	if len(b) > 0 && b[0] == '[' {
		end = bytes.IndexByte(b, ']') + 1
		if end == 0 {
			return false
		}
		if addr, err := netip.ParseAddr(string(b[1 : end-1])); err != nil || !addr.Is6() || addr.Zone() != "" {
			return false
		}
	} else {
		for end < len(b) && hostBytes[b[end]] {
			end++
		}
	}
	if end == len(b) {
		return true
	}
	_, numeric := ParseDecimal(b[end+1:])
	return end > 0 && b[end] == ':' && (numeric || end+1 == len(b))
}

// ParseDecimal reads a number of 1 to 18 digits with no sign or space.
func ParseDecimal(b []byte) (n int64, ok bool) {
	for _, c := range b {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, len(b) > 0 && len(b) <= 18
}

// Lower folds one ASCII letter.
func Lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c | 0x20
	}
	return c
}

// AppendLower appends text with its ASCII letters folded.
func AppendLower(dst, text []byte) []byte {
	start := len(dst)
	dst = append(dst, text...)
	for i := start; i < len(dst); i++ {
		dst[i] = Lower(dst[i])
	}
	return dst
}

// EqualFold compares in ASCII only: Unicode folding would let the Kelvin sign pass for a k.
func EqualFold[Text string | []byte](a []byte, b Text) bool {
	if len(a) != len(b) {
		return false
	}
	for i, c := range a {
		if c != b[i] && Lower(c) != Lower(b[i]) {
			return false
		}
	}
	return true
}

// TrimSpace cuts spaces and tabs from both ends.
func TrimSpace(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t') {
		b = b[1:]
	}
	for len(b) > 0 && (b[len(b)-1] == ' ' || b[len(b)-1] == '\t') {
		b = b[:len(b)-1]
	}
	return b
}

// Members yields the trimmed, non-empty members of a comma-separated value.
func Members(value []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(value) > 0 {
			var member []byte
			member, value, _ = bytes.Cut(value, []byte{','})
			member = TrimSpace(member)
			if len(member) > 0 && !yield(member) {
				return
			}
		}
	}
}

// Alike reports whether two field names are the same to CGI, WSGI and similar interfaces. They ignore case and read any
// punctuation as an underscore, so X_User and x.user would pass for X-User.
func Alike(a []byte, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i, c := range a {
		if c != b[i] && Lower(c) != Lower(b[i]) && (IsAlphanumeric(c) || IsAlphanumeric(b[i])) {
			return false
		}
	}
	return true
}

// IsAlphanumeric reports whether c is an ASCII letter or digit.
func IsAlphanumeric(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' }
