package route

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"
)

// Limits on the variants of one path. Ordinary paths have a few dozen at most.
const (
	maxVariants     = 256
	maxVariantBytes = 256 << 10
	// maxSearchedBytes takes the place of maxVariantBytes in a table with regexes, which are slow to run.
	maxSearchedBytes = 64 << 10
)

// normalizations are the ways in which servers and proxies change a path. Each works in place on
// a path that starts with a slash, and leaves one that does.
var normalizations = [...]func(path []byte) []byte{
	unescape, replaceBackslashes, dropParameters, mergeSlashes, resolveDots, cutAtDelimiter, trimSegments, dropBlanks, dropHost,
}

// ambiguous reports whether any normalization could change a path.
func ambiguous(path []byte) bool {
	for i, c := range path {
		switch c {
		case '%', '\\', ';':
			return true
		case '/':
			if i > 0 && (path[i-1] == '/' || path[i-1] == '.') {
				return true
			}
		default:
			if c >= utf8.RuneSelf {
				return true
			}
		}
	}
	return path[len(path)-1] == '.'
}

// variants holds the distinct paths that normalizations make of one, in any number and order.
type variants struct {
	text             []byte
	bounds           []int  // variant i is text[bounds[i]:bounds[i+1]]
	prefix, stripped []byte // the two parts of a path whose prefix the server does not see
	guard            int    // the rule that the last variant picked, or -1
}

func (r *variants) start(path []byte) {
	r.text = append(r.text[:0], path...)
	r.bounds = append(r.bounds[:0], 0, len(path))
}

func (r *variants) count() int { return len(r.bounds) - 1 }

func (r *variants) at(i int) []byte { return r.text[r.bounds[i]:r.bounds[i+1]] }

// derive adds what each normalization makes of variant i, and reports whether all stayed within bounds.
func (r *variants) derive(i int) bool {
	for _, normalization := range normalizations {
		end := len(r.text)
		r.text = append(r.text, r.at(i)...)
		variant := normalization(r.text[end:])
		if r.contains(variant) {
			r.text = r.text[:end]
			continue
		}
		r.text = append(r.text[:end], variant...)
		r.bounds = append(r.bounds, len(r.text))
		if r.count() > maxVariants || len(r.text) > maxVariantBytes {
			return false
		}
	}
	return true
}

func (r *variants) contains(variant []byte) bool {
	for i := range r.count() {
		if bytes.Equal(r.at(i), variant) {
			return true
		}
	}
	return false
}

func unescape(path []byte) []byte {
	out := path[:0]
	for i := 0; i < len(path); {
		c, width := unescapeAt(path, i)
		out = append(out, c)
		i += width
	}
	return out
}

func replaceBackslashes(path []byte) []byte {
	for i, c := range path {
		if c == '\\' {
			path[i] = '/'
		}
	}
	return path
}

func mergeSlashes(path []byte) []byte {
	out := path[:1]
	for _, c := range path[1:] {
		if c != '/' || out[len(out)-1] != '/' {
			out = append(out, c)
		}
	}
	return out
}

// dropParameters does what servlet containers do: /admin;x is /admin.
func dropParameters(path []byte) []byte {
	return shortenSegments(path, func(segment []byte) []byte {
		segment, _, _ = bytes.Cut(segment, []byte{';'})
		return segment
	})
}

// trimSegments does what Windows does, where a name ends before its final spaces and dots.
func trimSegments(path []byte) []byte {
	return shortenSegments(path, func(segment []byte) []byte {
		segment = bytes.TrimRight(segment, " ")
		if dots(segment) > 0 {
			return segment
		}
		return bytes.TrimRight(segment, ". ")
	})
}

// dropBlanks trims segments, as Express, Flask and Spring have done, and like URL
// parsers skips tabs and line breaks anywhere.
func dropBlanks(path []byte) []byte {
	path = slices.DeleteFunc(path, func(c byte) bool { return c == '\t' || c == '\r' || c == '\n' })
	return shortenSegments(path, trimBlanks)
}

// trimBlanks cuts what any language's trim does, whether it reads the bytes as UTF-8 or as Latin-1.
func trimBlanks(text []byte) []byte {
	for len(text) > 0 {
		c, width := utf8.DecodeRune(text)
		if !isBlank(c, text[:width]) {
			break
		}
		text = text[width:]
	}
	for len(text) > 0 {
		c, width := utf8.DecodeLastRune(text)
		if !isBlank(c, text[len(text)-width:]) {
			break
		}
		text = text[:len(text)-width]
	}
	return text
}

func isBlank(c rune, spelling []byte) bool {
	const byteOrderMark, vowelSeparator = '\ufeff', '\u180e' // spaces to JavaScript, the second in older versions
	if len(spelling) == 1 {
		c = rune(spelling[0])
	}
	return unicode.IsSpace(c) || unicode.IsControl(c) || c == byteOrderMark || c == vowelSeparator
}

func shortenSegments(path []byte, shorten func(segment []byte) []byte) []byte {
	out := path[:0]
	for start := 0; start < len(path); {
		end := segmentEnd(path, start)
		out = append(append(out, '/'), shorten(path[start+1:end])...)
		start = end
	}
	return out
}

// cutAtDelimiter does what happens when a decoded path is parsed again, or passed to C.
func cutAtDelimiter(path []byte) []byte {
	if i := bytes.IndexAny(path, "?#\x00"); i >= 0 {
		return path[:i]
	}
	return path
}

// dropHost parses a target as a URL reference: //x/admin is /admin on the host x.
func dropHost(path []byte) []byte {
	if len(path) < 2 || path[1] != '/' {
		return path
	}
	if end := segmentEnd(path, 1); end < len(path) {
		return path[end:]
	}
	return path[:1]
}
