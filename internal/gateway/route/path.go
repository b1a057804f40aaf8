package route

import (
	"bytes"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// pathLen is the length of a target without its query.
func pathLen(target []byte) int {
	if i := bytes.IndexByte(target, '?'); i >= 0 {
		return i
	}
	return len(target)
}

// segmentEnd finds the end of the segment whose slash is at start.
func segmentEnd(path []byte, start int) int {
	if i := bytes.IndexByte(path[start+1:], '/'); i >= 0 {
		return start + 1 + i
	}
	return len(path)
}

// unescapeAt reads one byte of a path, and says how many spell it. A stray % stands for itself.
func unescapeAt(path []byte, i int) (c byte, width int) {
	if path[i] == '%' && i+2 < len(path) {
		if high, low := unhex(path[i+1]), unhex(path[i+2]); high|low < 16 {
			return high<<4 | low, 3
		}
	}
	return path[i], 1
}

func unhex(c byte) byte {
	c = message.Lower(c)
	switch {
	case '0' <= c && c <= '9':
		return c - '0'
	case 'a' <= c && c <= 'f':
		return c - 'a' + 10
	}
	return 16
}

// appendDecoded gives all spellings of a path one form. An escaped slash stays escaped, since it
// separates nothing (RFC 3986 §2.2), and so must the percent sign.
func appendDecoded(dst, path []byte) []byte {
	for i := 0; i < len(path); {
		c, width := unescapeAt(path, i)
		i += width
		switch {
		case c == '%':
			dst = append(dst, "%25"...)
		case c == '/' && width > 1:
			dst = append(dst, "%2F"...)
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

// dots returns 1 for the segment "." and 2 for "..", however they are spelled, and otherwise 0.
func dots(segment []byte) (n int) {
	for i := 0; i < len(segment); n++ {
		c, width := unescapeAt(segment, i)
		if c != '.' || n == 2 {
			return 0
		}
		i += width
	}
	return n
}

// resolveDots removes dot segments in place (RFC 3986 §5.2.4).
func resolveDots(path []byte) []byte {
	out := path[:0]
	for start := 0; start < len(path); {
		end := segmentEnd(path, start)
		n := dots(path[start+1 : end])
		if n == 2 {
			out = out[:max(0, bytes.LastIndexByte(out, '/'))]
		}
		if n == 0 {
			out = append(out, path[start:end]...)
		} else if end == len(path) {
			out = append(out, '/')
		}
		start = end
	}
	return out
}

// resolveTarget removes a target's dot segments in place, and returns it and its path.
func resolveTarget(target []byte) (resolved, path []byte) {
	n := pathLen(target)
	path = target[:n]
	if !bytes.Contains(path, []byte("/.")) && bytes.IndexByte(path, '%') < 0 {
		return target, path
	}
	path = resolveDots(path)
	if len(path) < n {
		target = append(path, target[n:]...)
	}
	return target, path
}

// IsPath reports whether a rule with this path or prefix can match: requests have their dot segments
// resolved, and their queries are no part of the path.
func IsPath(path string) bool {
	b := []byte(path)
	return len(b) > 0 && b[0] == '/' && !bytes.ContainsAny(b, "?#") && len(resolveDots(b)) == len(path)
}

// prefixEnd finds where the rest of a path starts. Counting segments is right for every spelling.
func (r *rule) prefixEnd(path []byte) (start int) {
	for i := range len(r.replaced) {
		if r.replaced[i] == '/' && start < len(path) {
			start = segmentEnd(path, start)
		}
	}
	return start
}

// StripPrefix removes the prefix of rule index from a target that Match gave to it, in place.
//
// Many servers read //name/x and /\name/x as the host name and the path /x, which is not what was
// routed. So slashes that would lead the path become one, and a backslash behind it is escaped.
func (t *Table) StripPrefix(index int, target []byte) []byte {
	r := &t.rules[index]
	if r.replaced == "" {
		return target
	}
	path := target[:pathLen(target)]
	start := r.prefixEnd(path)
	for start < len(path) && path[start] == '/' {
		start++
	}
	lead := "/"
	if start < len(path) && path[start] == '\\' {
		lead = "/%5C" // the prefix and its slash leave room for this
		start++
	}
	start -= len(lead)
	copy(target[start:], lead)
	return target[start:]
}

// appendHost gives a host without case, port or final dot.
func appendHost(dst, authority []byte) []byte {
	for i := len(authority) - 1; i >= 0 && authority[i] != ']'; i-- {
		if authority[i] == ':' {
			authority = authority[:i]
			break
		}
	}
	return message.AppendLower(dst, bytes.TrimRight(authority, "."))
}
