package h2

import (
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/wire/hpack"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var (
	nameContentLength = []byte("content-length")
	nameTE            = []byte("te")
	valueTrailers     = []byte("trailers")
	schemeHTTP        = []byte("http")
	schemeHTTPS       = []byte("https")
)

// An Encoder writes the HEADERS and CONTINUATION frames of one connection. What it appends must
// be sent, and in that order. Its zero value is ready, for a connection without TLS.
type Encoder struct {
	// Secure makes the :scheme of requests https.
	Secure bool

	table  hpack.Encoder
	digits [20]byte
	cached cachedRequest
}

// A cachedRequest is the block of the latest constant request, which a load tester sends over and over.
type cachedRequest struct {
	head    *message.Head
	block   []byte // empty until the table has settled
	changes uint64
}

// SetTableSize obeys the peer's SETTINGS_HEADER_TABLE_SIZE.
func (e *Encoder) SetTableSize(size uint32) { e.table.SetLimit(size) }

// FieldsSize counts fields as SETTINGS_MAX_HEADER_LIST_SIZE does.
func FieldsSize(fields []message.Field) int {
	n := len(fields) * hpack.FieldOverhead
	for i := range fields {
		n += len(fields[i].Name) + len(fields[i].Value)
	}
	return n
}

// HeadSize is never less than what a head counts for under SETTINGS_MAX_HEADER_LIST_SIZE, and at
// most a few fields more.
func HeadSize(h *message.Head) int {
	const implied = len(":method:schemehttps:authority:pathtetrailerscontent-length") + 19 + 6*hpack.FieldOverhead
	return implied + len(h.Method) + len(h.Authority) + len(h.Target) + FieldsSize(h.Fields)
}

// RequestSize is exactly what a request's head counts for under SETTINGS_MAX_HEADER_LIST_SIZE.
func (e *Encoder) RequestSize(h *message.Head) int {
	size := 0
	count := func(sent bool, name string, value int) {
		if sent {
			size += len(name) + value + hpack.FieldOverhead
		}
	}
	count(true, ":method", len(h.Method))
	count(len(h.Target) > 0, ":scheme", len(e.scheme()))
	count(len(h.Target) > 0, ":path", len(h.Target))
	count(len(h.Authority) > 0, ":authority", len(h.Authority))
	count(h.AcceptsTrailers, "te", len(valueTrailers))
	count(h.Length != message.UnknownLength, "content-length", len(strconv.AppendInt(e.digits[:0], h.Length, 10)))
	for _, f := range h.Fields {
		count(!f.Kind.HopByHop() && f.Kind != message.Host && f.Kind != message.ContentLength, "", len(f.Name)+len(f.Value))
	}
	return size
}

func (e *Encoder) scheme() []byte {
	if e.Secure {
		return schemeHTTPS
	}
	return schemeHTTP
}

// FramedSize bounds the bytes that are appended for fields of the given size.
func FramedSize(size int) int { return size + 8 + (size/MaxPayload+2)*HeaderLen }

// AppendRequest appends a request's head.
func (e *Encoder) AppendRequest(dst []byte, stream uint32, h *message.Head, end bool) []byte {
	start := len(dst)
	r := &e.cached
	changes := e.table.Changes()
	if r.head == h && r.changes == changes && len(r.block) > 0 {
		return frameBlock(append(e.begin(dst), r.block...), start, stream, end)
	}
	dst = e.table.AppendPseudo(e.begin(dst), hpack.Method, h.Method)
	if len(h.Target) > 0 {
		dst = e.table.AppendPseudo(e.table.AppendPseudo(dst, hpack.Scheme, e.scheme()), hpack.Path, h.Target)
	}
	if len(h.Authority) > 0 {
		dst = e.table.AppendPseudo(dst, hpack.Authority, h.Authority)
	}
	dst = e.appendFields(dst, h, h.Length)
	if h.AcceptsTrailers {
		dst = e.table.Append(dst, nameTE, valueTrailers, false)
	}
	if h.Constant {
		// Fields enter the table on their second sighting, so the first block is not the one to keep.
		r.block = r.block[:0]
		if r.head == h && e.table.Changes() == changes {
			r.block = append(r.block, dst[start+HeaderLen:]...)
		}
		r.head, r.changes = h, changes
	}
	return frameBlock(dst, start, stream, end)
}

// AppendResponse appends a response's head, interim or final.
func (e *Encoder) AppendResponse(dst []byte, stream uint32, h *message.Head, end bool) []byte {
	start, length := len(dst), h.Length
	if h.Status < 200 || h.Status == 204 { // RFC 9110 §8.6
		length = message.UnknownLength
	}
	status := append(e.digits[:0], byte('0'+h.Status/100), byte('0'+h.Status/10%10), byte('0'+h.Status%10))
	dst = e.table.AppendPseudo(e.begin(dst), hpack.Status, status)
	return frameBlock(e.appendFields(dst, h, length), start, stream, end)
}

// AppendTrailers appends trailers, which end the stream.
func (e *Encoder) AppendTrailers(dst []byte, stream uint32, fields []message.Field) []byte {
	start := len(dst)
	dst = e.begin(dst)
	for i := range fields {
		if f := &fields[i]; f.Kind.AllowedInTrailer() {
			dst = e.table.Append(dst, f.Name, f.Value, f.Sensitive)
		}
	}
	return frameBlock(dst, start, stream, true)
}

// begin leaves room for the frame's header.
func (e *Encoder) begin(dst []byte) []byte {
	return e.table.Begin(append(dst, make([]byte, HeaderLen)...))
}

func (e *Encoder) appendFields(dst []byte, h *message.Head, length int64) []byte {
	fields := h.Fields
	for i := range fields {
		switch f := &fields[i]; {
		case f.Kind == message.ContentLength:
			dst = e.appendLength(dst, length)
			length = message.UnknownLength
		case f.Kind.HopByHop(), f.Kind == message.Host && h.Status == 0:
		case h.Constant && !f.Sensitive:
			dst = e.table.AppendConstant(dst, f.Name, f.Value)
		default:
			dst = e.table.Append(dst, f.Name, f.Value, f.Sensitive)
		}
	}
	return e.appendLength(dst, length)
}

func (e *Encoder) appendLength(dst []byte, length int64) []byte {
	if length == message.UnknownLength {
		return dst
	}
	return e.table.Append(dst, nameContentLength, strconv.AppendInt(e.digits[:0], length, 10), false)
}

// frameBlock turns the block behind the header's room at start into frames, in place.
func frameBlock(dst []byte, start int, stream uint32, end bool) []byte {
	length := len(dst) - start - HeaderLen
	if length <= MaxPayload {
		putHeader(dst[start:], length, Headers, flagIf(end, flagEndStream)|flagEndHeaders, stream)
		return dst
	}
	last := (length - 1) / MaxPayload
	dst = append(dst, make([]byte, last*HeaderLen)...)
	for i := last; i > 0; i-- {
		from, to := start+HeaderLen+i*MaxPayload, start+i*(HeaderLen+MaxPayload)
		n := min(length-i*MaxPayload, MaxPayload)
		copy(dst[to+HeaderLen:], dst[from:from+n])
		putHeader(dst[to:], n, Continuation, flagIf(i == last, flagEndHeaders), stream)
	}
	putHeader(dst[start:], MaxPayload, Headers, flagIf(end, flagEndStream), stream)
	return dst
}
