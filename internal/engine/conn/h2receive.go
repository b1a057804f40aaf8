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

// expectBody notes the length that a final head declares, and reports whether that agrees with END_STREAM.
func (s *h2Stream) expectBody(h *message.Head, end bool) bool {
	s.remaining = h.Length
	if h.Length == 0 && !end {
		h.Length = message.UnknownLength // or the message would look whole before it is known to be
	}
	return !end || h.Length <= 0
}

func (s *h2Stream) deliverHead(h *message.Head, end bool) {
	s.receiving = h2ReceiveBody
	counterpart := s.counterpart
	closed := false
	if end {
		closed = s.endInput()
	}
	counterpart.Head(h, end)
	if closed {
		s.recycle()
	}
}

// endInput notes the end of the peer's message before the counterpart is told. If that closes the
// stream, the caller recycles it afterwards.
func (s *h2Stream) endInput() (closed bool) {
	s.receiving = h2ReceiveDone
	switch s.sending {
	case h2SendQueuedEnd:
		s.counterpart = nil
	case h2SendDone:
		s.detach()
		return true
	}
	return false
}

func (s *h2Stream) onData(f *h2.Frame) {
	p, end := f.Payload, f.EndsStream()
	if err := s.admitData(f); err != nil {
		s.conn.side.onStreamError(s, err)
		return
	}
	if end {
		if s.holdsLastByte {
			p = s.lastByte[:]
		}
		s.deliverEnd(p)
		return
	}
	if s.remaining == 0 && len(p) > 0 {
		// Keep back the last byte until the stream ends. A recipient that counts bytes would otherwise take
		// the body for whole, though more DATA may yet prove it malformed.
		s.lastByte[0] = p[len(p)-1]
		s.holdsLastByte = true
		p = p[:len(p)-1]
	}
	if len(p) > 0 {
		open := s.deliver(p)
		if !open {
			return
		}
	}
	s.renewWindow()
}

func (s *h2Stream) admitData(f *h2.Frame) *h2.Error {
	s.window.credit -= f.Length
	switch {
	case s.gotEnd():
		return errH2Ended
	case !s.gotHead():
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
	if s.counterpart == nil {
		return true
	}
	watch := s.life.Watch()
	more := s.counterpart.Data(p, false)
	if !watch.Alive() {
		return false
	}
	switch {
	case s.counterpart == nil:
		s.window.paused = false
	case !more:
		s.window.pause(s.conn.shared)
	}
	return true
}

func (s *h2Stream) deliverEnd(p []byte) {
	counterpart := s.counterpart
	closed := s.endInput()
	if counterpart != nil {
		counterpart.Data(p, true)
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
	if s.holdsLastByte {
		open := s.deliver(s.lastByte[:])
		if !open {
			return
		}
	}
	if len(fields) == 0 || s.counterpart == nil {
		s.deliverEnd(nil)
		return
	}
	counterpart := s.counterpart
	closed := s.endInput()
	counterpart.Trailers(fields)
	if closed {
		s.recycle()
	}
}

// renewWindow gives credit for half a window at a time, unless the counterpart is full.
func (s *h2Stream) renewWindow() {
	if s.window.paused || s.gotEnd() || !s.window.low() {
		return
	}
	c := s.conn
	increment := s.window.renew(c.shared, c.loop.Now(), c.loop.Headroom())
	if increment > 0 {
		c.writeWindowUpdate(s.id, increment)
	}
}
