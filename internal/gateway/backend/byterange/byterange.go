// Package byterange reads Range headers, and frames the parts of a 206 response.
package byterange

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxRanges is the most ranges that a request gets. One that asks for more gets the whole body.
const maxRanges = 64

// A Part is a stretch of a body, behind any text that goes before it in the response.
type Part struct {
	Lead           []byte
	Offset, Length int64
}

// Skip drops the first n bytes of the stretch.
func (p *Part) Skip(n int) {
	p.Offset += int64(n)
	p.Length -= int64(n)
}

// Append reads a Range header (RFC 9110 §14.2). The status is 206 with parts, 416, or 200 for a header that
// is ignored. That is so for ranges that add up to more than the body, or a small request could cause a huge response.
func Append(parts []Part, header []byte, size int64) ([]Part, int) {
	unit, list, found := bytes.Cut(header, []byte{'='})
	if !found || !message.EqualFold(unit, "bytes") || size == 0 {
		return parts, http.StatusOK
	}
	var total int64
	for spec := range message.Members(list) {
		p, ok := parseRange(spec, size)
		switch {
		case !ok:
			return parts, http.StatusRequestedRangeNotSatisfiable
		case p.Length <= 0:
			continue
		case len(parts) == maxRanges, p.Length > size-total:
			return parts, http.StatusOK
		}
		total += p.Length
		parts = append(parts, p)
	}
	if len(parts) == 0 {
		return parts, http.StatusRequestedRangeNotSatisfiable
	}
	return parts, http.StatusPartialContent
}

// parseRange gives a range that lies outside the body no length.
func parseRange(spec []byte, size int64) (p Part, ok bool) {
	from, to, found := bytes.Cut(spec, []byte{'-'})
	first, hasFirst := parsePosition(from)
	last, hasLast := parsePosition(to)
	switch {
	case !found:
		return Part{}, false
	case len(from) == 0 && hasLast:
		return Part{Offset: size - min(last, size), Length: min(last, size)}, true
	case hasFirst && len(to) == 0:
		return Part{Offset: first, Length: size - first}, true
	case hasFirst && hasLast && first <= last:
		return Part{Offset: first, Length: min(last, size-1) - first + 1}, true
	}
	return Part{}, false
}

// parsePosition takes a number of any size (RFC 9110 §14.1.1).
func parsePosition(text []byte) (n int64, ok bool) {
	text = message.TrimSpace(text)
	for _, c := range text {
		switch {
		case c < '0' || c > '9':
			return 0, false
		case n >= math.MaxInt64/10:
			n = math.MaxInt64
		default:
			n = n*10 + int64(c-'0')
		}
	}
	return n, len(text) > 0
}

// AppendContentRange appends the value of the header that describes the part of a body of a size.
func (p Part) AppendContentRange(dst []byte, size int64) []byte {
	dst = strconv.AppendInt(append(dst, "bytes "...), p.Offset, 10)
	dst = strconv.AppendInt(append(dst, '-'), p.Offset+p.Length-1, 10)
	return strconv.AppendInt(append(dst, '/'), size, 10)
}

// Multipart frames several ranges (RFC 9110 §14.6), and returns the type of the whole.
func Multipart(parts []Part, partType []byte, size int64) (framed []Part, contentType []byte) {
	boundary := rand.Text()
	for i, p := range parts {
		parts[i].Lead = fmt.Appendf(nil, "\r\n--%s\r\nContent-Type: %s\r\nContent-Range: %s\r\n\r\n",
			boundary, partType, p.AppendContentRange(nil, size))
	}
	closing := Part{Lead: fmt.Appendf(nil, "\r\n--%s--\r\n", boundary)}
	return append(parts, closing), []byte("multipart/byteranges; boundary=" + boundary)
}
