package h1

import (
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxOptions bounds the names in Connection fields, since each costs a pass over the head.
const maxOptions = 32

var (
	errLength      = malformed("Content-Length is not one decimal number")
	errBothFraming = malformed("both Content-Length and Transfer-Encoding are given")
	errNotChunked  = malformed("Transfer-Encoding does not end in one chunked")
	errOldChunked  = malformed("HTTP/1.0 has no Transfer-Encoding")
	errOptions     = malformed("Connection has more than 32 options")
	errTrailerName = malformed("Trailer announces a field that frames the message")
	errCoding      = &Error{Cause: message.NotImplemented, Reason: "the only transfer coding is chunked"}
)

// A summary is what the fields of a head say about its hop.
type summary struct {
	hosts    int
	hopByHop bool // a field has to be removed

	// From Transfer-Encoding.
	hasCoding      bool
	codings        int
	chunked        bool // the last coding is chunked
	chunkedEarlier bool // an earlier one is

	// From Connection.
	options     int
	keepAlive   bool
	upgrade     bool
	namesFields bool // an option names a field to remove
}

// summarize moves what h's fields say about framing and the connection into h, and removes the
// hop-by-hop ones.
func (d *Decoder) summarize(h *message.Head) (s summary, err *Error) {
	for i := range h.Fields {
		if f := &h.Fields[i]; f.Kind != message.Other {
			if err := d.note(f, h, &s); err != nil {
				return s, err
			}
		}
	}
	if s.options > maxOptions {
		return s, errOptions
	}
	if h.Version == message.HTTP10 && !s.keepAlive {
		h.Close = true
	}
	if s.hasCoding {
		err = s.checkCoding(h)
	}
	if s.namesFields {
		markNamed(h.Fields)
	}
	if s.hopByHop {
		h.Fields = slices.DeleteFunc(h.Fields, func(f message.Field) bool { return f.Kind.HopByHop() })
	}
	return s, err
}

// dropped marks a field for removal. Any hop-by-hop kind that is not looked at again would do.
const dropped = message.KeepAlive

func (d *Decoder) note(f *message.Field, h *message.Head, s *summary) *Error {
	switch f.Kind {
	case message.Host:
		s.hosts++
		if len(h.Authority) == 0 && h.Status == 0 { // one in the target comes first (RFC 9112 §3.2.2)
			h.Authority = f.Value
		}
	case message.ContentLength:
		n, ok := message.ParseDecimal(f.Value)
		repeated := h.Length != message.UnknownLength
		if !ok || repeated && (!d.lenient || n != h.Length) {
			return errLength
		}
		h.Length = n
		if repeated {
			f.Kind = dropped
		}
	case message.TransferEncoding:
		s.hasCoding = true
		for coding := range message.Members(f.Value) {
			s.codings++
			s.chunkedEarlier = s.chunkedEarlier || s.chunked
			s.chunked = message.EqualFold(coding, "chunked")
		}
		s.chunked = s.chunked && len(f.Value) > 0 && f.Value[len(f.Value)-1] != ','
	case message.Connection:
		s.noteOptions(f.Value, h)
	case message.KeepAlive:
		if h.Status != 0 {
			noteKeepAlive(f.Value, h)
		}
	case message.Upgrade:
		if h.Upgrade == nil {
			h.Upgrade = f.Value
		}
	case message.TE:
		for coding := range message.Members(f.Value) {
			h.AcceptsTrailers = h.AcceptsTrailers || message.EqualFold(coding, "trailers")
		}
	case message.Expect:
		if h.Version == message.HTTP10 { // RFC 9110 §10.1.1
			f.Kind = dropped
		}
	}
	s.hopByHop = s.hopByHop || f.Kind.HopByHop()
	return nil
}

func (s *summary) noteOptions(value []byte, h *message.Head) {
	if string(value) == "keep-alive" {
		s.keepAlive = true
		return
	}
	for option := range message.Members(value) {
		s.options++
		switch {
		case message.EqualFold(option, "close"):
			h.Close = true
		case message.EqualFold(option, "keep-alive"):
			s.keepAlive = true
		case message.EqualFold(option, "upgrade"):
			s.upgrade = true
		default:
			s.namesFields = true
		}
	}
}

func (s *summary) checkCoding(h *message.Head) *Error {
	switch {
	case h.Version == message.HTTP10:
		return errOldChunked
	case h.Length != message.UnknownLength:
		return errBothFraming
	case !s.chunked || s.chunkedEarlier:
		return errNotChunked
	case s.codings > 1:
		return errCoding
	}
	for _, f := range h.Fields {
		if message.EqualFold(f.Name, "trailer") && announcesFraming(f.Value) {
			return errTrailerName
		}
	}
	return nil
}

func announcesFraming(value []byte) bool {
	for name := range message.Members(value) {
		if kind := message.KindOf(name); kind == message.ContentLength || kind == message.TransferEncoding || message.EqualFold(name, "trailer") {
			return true
		}
	}
	return false
}

// markNamed marks the fields that Connection names. Host and Content-Length come back when the head
// is written, so naming them gains a client nothing.
func markNamed(fields []message.Field) {
	for _, connection := range fields {
		if connection.Kind != message.Connection {
			continue
		}
		for option := range message.Members(connection.Value) {
			for i := range fields {
				if f := &fields[i]; !f.Kind.HopByHop() && message.EqualFold(f.Name, option) {
					f.Kind = dropped
				}
			}
		}
	}
}
