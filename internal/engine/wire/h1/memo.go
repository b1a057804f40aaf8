package h1

import (
	"bytes"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	maxMemo = 2 << 10
	// rememberEvery keeps a Memo nearly free where heads never repeat.
	rememberEvery = 32
)

// A Memo remembers the last response head that was read and the last constant request that was written,
// for the connections of one loop. A server that is asked the same thing sends the same head until
// its Date changes, and comparing bytes is many times cheaper than reading them (BenchmarkMemo).
type Memo struct {
	raw      []byte // the head as it came
	text     []byte // what response points into
	response message.Head
	after    Decoder // as it was after that head
	toHEAD   bool
	misses   uint

	request *message.Head
	chunked bool
	encoded []byte
}

// ReadResponse is d.ReadResponse, except that h may point into the Memo, whose bytes must not be changed.
func (m *Memo) ReadResponse(d *Decoder, p []byte, h *message.Head, toHEAD bool) (used int, err *Error) {
	if len(m.raw) > 0 && toHEAD == m.toHEAD && bytes.HasPrefix(p, m.raw) {
		fields := h.Fields[:0]
		*h = m.response
		*d = m.after
		m.misses = 0
		h.Fields = append(fields, m.response.Fields...)
		return len(m.raw), nil
	}
	used, err = d.ReadResponse(p, h, toHEAD)
	if used > 0 && used <= maxMemo {
		if m.misses%rememberEvery == 0 {
			m.raw = append(m.raw[:0], p[:used]...)
			m.text = m.response.CopyFrom(h, m.text[:0])
			m.after = *d
			m.toHEAD = toHEAD
		}
		m.misses++
	}
	return used, err
}

// Request returns what AppendRequest makes of a Constant head, valid until the next call.
func (m *Memo) Request(h *message.Head, chunked bool) []byte {
	if h != m.request || chunked != m.chunked {
		m.request = h
		m.chunked = chunked
		m.encoded = AppendRequest(m.encoded[:0], h, chunked)
	}
	return m.encoded
}
