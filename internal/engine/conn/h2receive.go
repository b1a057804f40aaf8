package conn

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var (
	errH2Length   = &h2.Error{Code: h2.ProtocolError, Reason: "the body's size is not its content-length"}
	errH2NoHead   = &h2.Error{Code: h2.ProtocolError, Reason: "DATA comes before the head"}
	errH2Trailers = &h2.Error{Code: h2.ProtocolError, Reason: "trailers do not end their stream"}
	errH2Window   = &h2.Error{Code: h2.FlowControlError, Reason: "DATA exceeds its stream's window"}
)

// expectBody notes the length that a final head declares, and reports whether the head can be true.
func (s *h2Stream) expectBody(h *message.Head, end bool) bool {
	s.remaining = h.Length
	if h.Length == 0 && !end {
		h.Length = message.UnknownLength // or the message would look whole before it is known to be
	}
	return !end || h.Length <= 0
}

func (s *h2Stream) deliverHead(h *message.Head, end bool) {
	s.gotHead = true
	party := s.party
	closed := end && s.endInput()
	party.Head(h, end)
	if closed {
		s.recycle()
	}
}

// endInput notes the end of the peer's message before the party hears of it. If that closes the
// stream, the caller recycles it afterwards.
func (s *h2Stream) endInput() (closed bool) {
	s.gotEnd = true
	if s.ended {
		s.party = nil
	}
	if s.sentEnd {
		s.detach()
	}
	return s.sentEnd
}

func (s *h2Stream) onData(f *h2.Frame) {
	p, end := f.Payload, f.EndsStream()
	if err := s.admitData(f); err != nil {
		s.conn.side.onStreamError(s, err)
		return
	}
	if end {
		if s.holding {
			p = s.lastByte[:]
		}
		s.deliverEnd(p)
		return
	}
	if s.remaining == 0 && len(p) > 0 {
		// Whoever counts bytes would take the body for whole, though more DATA may prove it malformed.
		s.lastByte[0] = p[len(p)-1]
		s.holding = true
		p = p[:len(p)-1]
	}
	if len(p) == 0 || s.deliver(p) {
		s.renewWindow()
	}
}

func (s *h2Stream) admitData(f *h2.Frame) *h2.Error {
	s.window.credit -= f.Length
	switch {
	case s.gotEnd:
		return errH2Ended
	case !s.gotHead:
		return errH2NoHead
	case s.window.credit < 0:
		return errH2Window
	case s.remaining == message.UnknownLength:
		return nil
	}
	s.remaining -= int64(len(f.Payload))
	if s.remaining < 0 || s.remaining > 0 && f.EndsStream() {
		return errH2Length
	}
	return nil
}

// deliver passes on a piece of the body, and reports whether the stream is still open.
func (s *h2Stream) deliver(p []byte) (open bool) {
	if s.party == nil {
		return true
	}
	c, id := s.conn, s.id
	more := s.party.Data(p, false)
	if s.conn != c || s.id != id {
		return false
	}
	switch {
	case s.party == nil:
		s.window.paused = false
	case !more:
		s.window.pause(c.shared)
	}
	return true
}

func (s *h2Stream) deliverEnd(p []byte) {
	party := s.party
	closed := s.endInput()
	if party != nil {
		party.Data(p, true)
	}
	if closed {
		s.recycle()
	}
}

func (s *h2Stream) onTrailers(f *h2.Frame) {
	fields, err := s.conn.shared.block.Trailers()
	switch {
	case !f.EndsStream():
		err = errH2Trailers
	case s.remaining > 0:
		err = errH2Length
	}
	if err != nil {
		s.conn.side.onStreamError(s, err)
		return
	}
	if s.holding && !s.deliver(s.lastByte[:]) {
		return
	}
	if len(fields) == 0 || s.party == nil {
		s.deliverEnd(nil)
		return
	}
	party := s.party
	closed := s.endInput()
	party.Trailers(fields)
	if closed {
		s.recycle()
	}
}

// renewWindow gives credit for half a window at a time, unless the party is full.
func (s *h2Stream) renewWindow() {
	if s.window.paused || s.gotEnd || !s.window.low() {
		return
	}
	c := s.conn
	if increment := s.window.renew(c.shared, c.loop.Now(), c.loop.Headroom()); increment > 0 {
		c.writeWindowUpdate(s.id, increment)
	}
}
