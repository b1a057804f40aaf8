package compress

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// maxWaiting is how much of a body may wait for the encoder before its server is held.
const maxWaiting = 64 << 10

// A Stream stands between an exchange and its server, and looks to each like the other. The request
// goes straight through, and so does a reply that is not compressed.
//
// One batch is encoded at a time, and flushed. The next is whatever came meanwhile, so a fast body
// is compressed in large pieces and a slow one is never kept waiting.
type Stream struct {
	loop  *loop.Loop
	plan  *Plan
	offer Offer
	// Each is nil once the exchange is over for it. For the server, that may be some batches earlier.
	origin, server conn.Stream

	encoder  *encoder
	waiting  loop.Queue
	trailers []message.Field
	declined *message.Fault // the server's Reset behind a whole reply

	compressing, busy        bool
	requestEnded, replyEnded bool
	originFull, serverHeld   bool
}

// Open begins an exchange on c, as c.Open does. It takes the Stream of an exchange that is over, or
// nil, and reuses it if it can.
func (p *Plan) Open(l *loop.Loop, offer Offer, c conn.Client, origin conn.Stream, s *Stream) *Stream {
	if s == nil || s.compressing { // a batch may still come back to it
		s = new(Stream)
	}
	*s = Stream{loop: l, plan: p, offer: offer, origin: origin}
	s.server = c.Open((*fromServer)(s))
	return s
}

// toServer notes an event of the request, and returns whom it is for, or nil.
func (s *Stream) toServer(end bool) conn.Stream {
	server := s.server
	if s.requestEnded = end; end && s.replyEnded {
		s.server = nil
	}
	return server
}

// Head sends the request's head.
func (s *Stream) Head(h *message.Head, end bool) { s.toServer(end).Head(h, end) }

// Data sends a piece of the request's body.
func (s *Stream) Data(p []byte, end bool) bool {
	server := s.toServer(end)
	return server == nil || server.Data(p, end)
}

// Trailers ends the request.
func (s *Stream) Trailers(fields []message.Field) {
	if server := s.toServer(true); server != nil {
		server.Trailers(fields)
	}
}

// Resume says that the client has room for more of the reply.
func (s *Stream) Resume() {
	if s.originFull = false; s.encoder != nil {
		s.advance()
	} else if s.server != nil {
		s.server.Resume()
	}
}

// Reset ends the exchange early.
func (s *Stream) Reset(fault message.Fault) {
	server := s.server
	if s.abandon(); server != nil {
		server.Reset(fault)
	}
}

func (s *Stream) abandon() {
	s.origin, s.server = nil, nil
	s.waiting.Release(&s.loop.Buffers)
	if !s.busy {
		s.releaseEncoder()
	}
}

func (s *Stream) releaseEncoder() {
	if s.encoder != nil {
		s.encoder.release()
		s.encoder = nil
	}
}

// SpliceTarget lets the request's body be spliced.
func (s *Stream) SpliceTarget() *loop.Conn { return conn.SpliceTargetOf(s.server) }

// Spliced is Data for bytes that were.
func (s *Stream) Spliced(n int, end bool) bool { return s.toServer(end).(conn.Outlet).Spliced(n, end) }

// SinceSent is how long ago bytes last left for the server.
func (s *Stream) SinceSent() time.Duration { return conn.SinceSentBy(s.server) }

// Held counts what waits for the encoder, and behind it.
func (s *Stream) Held() int { return s.waiting.Len() + conn.HeldBy(s.server) }

// advance starts the next batch if there is one, and room for it.
func (s *Stream) advance() {
	if s.busy || s.originFull || s.encoder == nil || s.waiting.Len() == 0 && !s.replyEnded {
		return
	}
	const framing = 256
	e, batch, last, buffers := s.encoder, s.waiting, s.replyEnded, &s.loop.Buffers
	room := buffers.Get(batch.Len() + framing)
	s.waiting, s.busy, e.out = loop.Queue{}, true, room
	s.loop.Go(func() { e.encode(batch.Bytes(), last) }, func() {
		batch.Release(buffers)
		s.deliver(last)
		buffers.Put(room)
	})
	if s.serverHeld && s.server != nil {
		s.serverHeld = false
		s.server.Resume()
	}
}

// deliver passes on the batch that has been encoded.
func (s *Stream) deliver(last bool) {
	origin, out, err := s.origin, s.encoder.out, s.encoder.err
	switch s.busy = false; {
	case origin == nil:
		s.releaseEncoder()
	case err != nil:
		fault := message.Fault{Cause: message.Internal, Err: err}
		s.Reset(fault)
		origin.Reset(fault)
	case last:
		s.releaseEncoder()
		s.deliverEnd(out)
	default:
		s.originFull = !origin.Data(out, false)
		s.advance()
	}
}

func (s *Stream) deliverEnd(out []byte) {
	if s.origin.Data(out, len(s.trailers) == 0); s.origin != nil && len(s.trailers) > 0 {
		s.origin.Trailers(s.trailers)
	}
	if s.origin != nil && s.declined != nil && !s.requestEnded {
		s.origin.Reset(*s.declined)
	}
}

// fromServer is the face that a Stream shows to the client side, whose events are the reply.
type fromServer Stream

func (f *fromServer) Head(h *message.Head, end bool) {
	s := (*Stream)(f)
	switch c := s.plan.choose(s.offer, h, end); {
	case c == nil:
	case s.offer.isHEAD:
		c.describe(h)
	default:
		if s.encoder = newEncoder(c, s.loop.Headroom()); s.encoder != nil {
			s.compressing = true
			c.describe(h)
		}
	}
	s.origin.Head(h, end)
}

func (f *fromServer) Data(p []byte, end bool) bool {
	s := (*Stream)(f)
	if !s.compressing {
		return s.origin.Data(p, end)
	}
	s.waiting.Append(&s.loop.Buffers, p)
	if s.replyEnded = end; end && s.requestEnded {
		s.server = nil
	}
	s.advance()
	s.serverHeld = s.serverHeld || s.waiting.Len() >= maxWaiting
	return !s.serverHeld
}

func (f *fromServer) Trailers(fields []message.Field) {
	if !f.compressing {
		f.origin.Trailers(fields)
		return
	}
	f.trailers = slices.DeleteFunc(message.CloneFields(fields), describesPlainBytes)
	f.Data(nil, true)
}

func (f *fromServer) Resume() { f.origin.Resume() }

func (f *fromServer) Reset(fault message.Fault) {
	s, origin := (*Stream)(f), f.origin
	if s.encoder != nil && s.replyEnded {
		declined := fault
		s.server, s.declined = nil, &declined
		origin.Resume() // a client may read nothing until it has sent everything
		return
	}
	s.abandon()
	origin.Reset(fault)
}

func (f *fromServer) SpliceTarget() *loop.Conn {
	if f.compressing {
		return nil
	}
	return conn.SpliceTargetOf(f.origin)
}

func (f *fromServer) Spliced(n int, end bool) bool { return f.origin.(conn.Outlet).Spliced(n, end) }

func (f *fromServer) SinceSent() time.Duration { return conn.SinceSentBy(f.origin) }
