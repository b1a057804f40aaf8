package h1

import (
	"bytes"
	"math"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// Endless is the Verbatim length of a body that ends with its connection.
const Endless = math.MaxInt64

// maxChunkLine bounds a chunk's size with its extensions.
const maxChunkLine = 1024

var (
	errChunkSize = malformed("a chunk does not start with its size in hexadecimal and CRLF")
	errChunkEnd  = malformed("a chunk does not end in CRLF where its size says")
)

type bodyState uint8

const (
	noBody bodyState = iota
	counted
	untilClose
	chunkSize
	chunkData
	chunkEnd
	trailers
)

func (d *Decoder) expectBody(chunked bool, length int64) {
	d.left = length
	switch {
	case chunked:
		d.state = chunkSize
	case length > 0:
		d.state = counted
	default:
		d.state = noBody
	}
}

// Tunnel makes all further input the body.
func (d *Decoder) Tunnel() { d.state = untilClose }

// InBody reports whether the message has more to come.
func (d *Decoder) InBody() bool { return d.state != noBody }

// EndAtClose reports whether the end of input is the proper end of the body, and if so ends it.
func (d *Decoder) EndAtClose() bool {
	if d.state != untilClose {
		return false
	}
	d.state = noBody
	return true
}

// Verbatim is how many of the next bytes are body with no framing to look at.
func (d *Decoder) Verbatim() int64 {
	switch d.state {
	case counted:
		return d.left
	case untilClose:
		return Endless
	}
	return 0
}

// Skip passes over n Verbatim bytes.
func (d *Decoder) Skip(n int) {
	if d.state == counted {
		d.left -= int64(n)
		if d.left == 0 {
			d.state = noBody
		}
	}
}

// ReadBody takes one step through a body, and returns how much of p it used: 0 if more must come.
// The step may find a piece of data. The one that ends the body leaves any trailers in h.Fields.
func (d *Decoder) ReadBody(p []byte, h *message.Head) (used int, data []byte, err *Error) {
	h.Fields = h.Fields[:0]
	switch d.state {
	case counted, untilClose:
		n := int(min(int64(len(p)), d.Verbatim()))
		d.Skip(n)
		return n, p[:n], nil
	case chunkSize:
		used, err = d.readChunkSize(p)
	case chunkData:
		n := int(min(int64(len(p)), d.left))
		d.left -= int64(n)
		if d.left == 0 {
			d.state = chunkEnd
		}
		return n, p[:n], nil
	case chunkEnd:
		if n := min(len(p), 2); string(p[:n]) != "\r\n"[:n] {
			err = errChunkEnd
		} else if n == 2 {
			used = 2
			d.state = chunkSize
		}
	case trailers:
		used, err = d.readBlock(p, h, nil)
		if used > 0 {
			d.state = noBody
			h.Fields = slices.DeleteFunc(h.Fields, func(f message.Field) bool { return !f.Kind.AllowedInTrailer() })
		}
	}
	return used, nil, err
}

// readChunkSize checks extensions and drops them: they concern one hop (RFC 9112 §7.1.1).
func (d *Decoder) readChunkSize(p []byte) (int, *Error) {
	end := bytes.IndexByte(p[:min(len(p), maxChunkLine)], '\n')
	if end < 0 {
		if len(p) >= maxChunkLine {
			return 0, errChunkSize
		}
		return 0, nil
	}
	line, crlf := bytes.CutSuffix(p[:end], []byte{'\r'})
	size, digits := readHex(line)
	rest := line[digits:]
	extension := message.TrimSpace(rest)
	wellEnded := len(rest) == 0 || len(extension) == 0 && d.lenient || len(extension) > 0 && extension[0] == ';'
	if !crlf || digits == 0 || !wellEnded || !message.IsValue(rest) {
		return 0, errChunkSize
	}
	d.left = size
	d.state = chunkData
	if size == 0 {
		d.state = trailers
	}
	return end + 1, nil
}

// readHex stops before a digit that would overflow.
func readHex(b []byte) (n int64, digits int) {
	for ; digits < len(b) && n < 1<<56; digits++ {
		switch c := message.Lower(b[digits]); {
		case isDigit(c):
			n = n<<4 | int64(c-'0')
		case 'a' <= c && c <= 'f':
			n = n<<4 | int64(c-'a'+10)
		default:
			return n, digits
		}
	}
	return n, digits
}
