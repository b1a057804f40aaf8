package files

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxRanges is the most ranges that a request gets. One that asks for more gets the whole file.
const maxRanges = 64

// A part is a stretch of a file, behind any text that goes before it in the response.
type part struct {
	lead           []byte
	offset, length int64
}

// appendRanges reads a Range header (RFC 9110 §14.2). The status is 206 with parts, 416, or 200 for a header that
// is ignored. That is so for ranges that add up to more than the file, or a small request could cause a huge response.
func appendRanges(parts []part, header []byte, size int64) ([]part, int) {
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
		case p.length <= 0:
			continue
		case len(parts) == maxRanges, p.length > size-total:
			return parts, http.StatusOK
		}
		total += p.length
		parts = append(parts, p)
	}
	if len(parts) == 0 {
		return parts, http.StatusRequestedRangeNotSatisfiable
	}
	return parts, http.StatusPartialContent
}

// parseRange gives a range that lies outside the file no length.
func parseRange(spec []byte, size int64) (p part, ok bool) {
	from, to, found := bytes.Cut(spec, []byte{'-'})
	first, hasFirst := parsePosition(from)
	last, hasLast := parsePosition(to)
	switch {
	case !found:
		return part{}, false
	case len(from) == 0 && hasLast:
		return part{offset: size - min(last, size), length: min(last, size)}, true
	case hasFirst && len(to) == 0:
		return part{offset: first, length: size - first}, true
	case hasFirst && hasLast && first <= last:
		return part{offset: first, length: min(last, size-1) - first + 1}, true
	}
	return part{}, false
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

func (p part) appendContentRange(dst []byte, size int64) []byte {
	dst = strconv.AppendInt(append(dst, "bytes "...), p.offset, 10)
	dst = strconv.AppendInt(append(dst, '-'), p.offset+p.length-1, 10)
	return strconv.AppendInt(append(dst, '/'), size, 10)
}

// multipart frames several ranges (RFC 9110 §14.6), and returns the type of the whole.
func multipart(parts []part, partType []byte, size int64) (framed []part, contentType []byte) {
	boundary := rand.Text()
	for i, p := range parts {
		parts[i].lead = fmt.Appendf(nil, "\r\n--%s\r\nContent-Type: %s\r\nContent-Range: %s\r\n\r\n",
			boundary, partType, p.appendContentRange(nil, size))
	}
	closing := part{lead: fmt.Appendf(nil, "\r\n--%s--\r\n", boundary)}
	return append(parts, closing), []byte("multipart/byteranges; boundary=" + boundary)
}
