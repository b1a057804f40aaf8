// Package h1 is the HTTP/1.1 codec (RFC 9112): bytes in, heads and body pieces out, and back.
//
// It refuses ambiguous input, and never copies a message's framing to its output. Its results do not
// depend on how the input was split.
package h1

import (
	"bytes"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxFields bounds the fields of one head, each of which costs memory however short it is.
const maxFields = 2048

// An Error is input that cannot be read. Its Cause is the one for a request; see ResponseFault.
type Error struct {
	Cause message.Cause
	// Reason holds nothing from the input, so it may be sent back.
	Reason string
	place  string // or empty
}

func (e *Error) Error() string {
	if e.place == "" {
		return e.Reason
	}
	return e.Reason + " (" + e.place + ")"
}

// ResponseFault is the fault of a server that sent such input.
func (e *Error) ResponseFault() message.Fault {
	if e.Cause == message.HeadTooLarge {
		return message.Fault{Cause: message.ResponseHeadTooLarge, Err: e}
	}
	return message.Fault{Cause: message.BadResponse, Err: e}
}

func malformed(reason string) *Error { return &Error{Cause: message.BadRequest, Reason: reason} }

var (
	errTooLarge      = &Error{Cause: message.HeadTooLarge, Reason: "the head is larger than 64 KiB"}
	errTooManyFields = &Error{Cause: message.HeadTooLarge, Reason: "the head has more than 2048 fields"}
	errBareLF        = malformed("a line ends in LF without CR")
	errField         = malformed("a header line is not a name, a colon, a value and CRLF")
)

// A Decoder reads the messages of one direction of a connection. Input that a call does not use must
// be offered again, with more behind it.
type Decoder struct {
	// Progress through an incomplete head, so that one that comes in many pieces is parsed only twice.
	checked  int32 // where the first unchecked line starts
	searched int32 // how far the input has been searched for that line's end
	fields   int32 // how many fields precede that line

	// lenient allows unambiguous deviations in responses, which old servers send. A request is parsed
	// strictly, because a proxy in front of this one may have read it another way.
	lenient bool
	// Unfold accepts a response header that goes on in indented lines, as a user agent must
	// (RFC 9112 §5.2). A proxy leaves it off. It has no effect on requests.
	Unfold bool

	state bodyState
	left  int64
}

// readBlock reads a head or trailers into h: a first line if there is a reader for one, then fields
// up to a blank line. It returns their length, or 0 if more must come.
func (d *Decoder) readBlock(p []byte, h *message.Head, firstLine func([]byte, *message.Head) *Error) (int, *Error) {
	p = p[:min(len(p), message.MaxHeadSize)]
	if d.searched > 0 && bytes.IndexByte(p[d.searched:], '\n') < 0 {
		return 0, d.await(p)
	}
	h.Clear()
	if d.checked > 0 {
		end, err := d.readFields(p, int(d.checked), h)
		if end == 0 {
			return 0, err
		}
		h.Clear() // the block is whole now: read it from its start
	}
	start := 0
	if firstLine != nil {
		start = bytes.IndexByte(p, '\n') + 1
		if start == 0 {
			return 0, d.await(p)
		}
		line, crlf := bytes.CutSuffix(p[:start-1], []byte{'\r'})
		if !crlf && !d.lenient {
			return 0, errBareLF
		}
		if err := firstLine(line, h); err != nil {
			return 0, err
		}
	}
	return d.readFields(p, start, h)
}

// readFields appends the fields from p[at] on, and returns where their blank line ends, or 0.
func (d *Decoder) readFields(p []byte, at int, h *message.Head) (int, *Error) {
	for count := d.fields; ; count++ {
		if n := d.lineEnd(p[at:]); n > 0 {
			d.checked = 0
			d.searched = 0
			d.fields = 0
			return at + n, nil
		}
		h.Fields = append(h.Fields, message.Field{})
		n := d.readField(p[at:], &h.Fields[len(h.Fields)-1])
		if n == 0 && d.Unfold && d.lenient && count > 0 {
			n = d.readContinuation(p[at:], h)
		}
		switch {
		case n == 0 && bytes.IndexByte(p[at:], '\n') >= 0:
			return 0, badField(p, at)
		case n == 0:
			d.checked, d.fields = int32(at), count
			return 0, d.await(p)
		case count == maxFields:
			return 0, errTooManyFields
		}
		at += n
	}
}

// readField returns the length of the line, or 0 if it is wrong or unfinished.
func (d *Decoder) readField(p []byte, f *message.Field) int {
	nameEnd := message.TokenLen(p)
	colon := nameEnd
	for d.lenient && colon < len(p) && (p[colon] == ' ' || p[colon] == '\t') { // RFC 9112 §5.1
		colon++
	}
	if nameEnd == 0 || colon == len(p) || p[colon] != ':' {
		return 0
	}
	valueEnd := colon + 1 + message.ValueLen(p[colon+1:])
	n := d.lineEnd(p[valueEnd:])
	if n == 0 {
		return 0
	}
	f.Name = p[:nameEnd]
	f.Value = message.TrimSpace(p[colon+1 : valueEnd])
	f.Kind = message.KindOf(p[:nameEnd])
	return valueEnd + n
}

// readContinuation is readField for an indented line. It drops the field that was made for the line,
// and adds the line's text to the one before.
func (d *Decoder) readContinuation(p []byte, h *message.Head) int {
	if len(p) == 0 || p[0] != ' ' && p[0] != '\t' {
		return 0
	}
	valueEnd := message.ValueLen(p)
	n := d.lineEnd(p[valueEnd:])
	if n == 0 {
		return 0
	}
	h.Fields = h.Fields[:len(h.Fields)-1]
	if len(h.Fields) > 0 { // there is none while only the new part of an unfinished head is checked
		f := &h.Fields[len(h.Fields)-1]
		f.Value = message.TrimSpace(slices.Concat(f.Value, []byte{' '}, message.TrimSpace(p[:valueEnd])))
	}
	return valueEnd + n
}

// lineEnd returns the length of the line ending at the start of p, or 0.
func (d *Decoder) lineEnd(p []byte) int {
	switch {
	case len(p) >= 2 && p[0] == '\r' && p[1] == '\n':
		return 2
	case d.lenient && len(p) >= 1 && p[0] == '\n':
		return 1
	}
	return 0
}

// await notes that p holds no whole head.
func (d *Decoder) await(p []byte) *Error {
	if len(p) >= message.MaxHeadSize {
		return errTooLarge
	}
	d.searched = int32(len(p))
	return nil
}
