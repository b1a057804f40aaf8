package compress

import (
	"net/http"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
)

const (
	// maxWaiting is how much of a body may wait for the encoder before its backend is paused.
	maxWaiting = 64 << 10
	// maxSpare bounds the finished streams that a route keeps on each loop.
	maxSpare = 64
)

// Wrap compresses the responses of next, which belongs to the loop l.
func (p *Plan) Wrap(l *loop.Loop, next backend.Backend) backend.Backend {
	return &wrapper{loop: l, plan: p, next: next}
}

type wrapper struct {
	loop  *loop.Loop
	plan  *Plan
	next  backend.Backend
	spare []*stream
}

func (w *wrapper) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	if r.Head.IsGRPC() { // it compresses each message itself
		return w.next.Open(r, downstream)
	}
	var s *stream
	if n := len(w.spare); n > 0 {
		s, w.spare = w.spare[n-1], w.spare[:n-1]
	} else {
		s = new(stream)
	}
	*s = stream{wrapper: w, offer: w.plan.negotiate(r.Head), life: s.life}
	s.downstream = responseSide{backend.Passthrough{Stream: downstream}, s}
	s.upstream = requestSide{backend.Passthrough{Stream: w.next.Open(r, &s.downstream)}, s}
	return &s.upstream
}

// A stream is one exchange. The request goes straight through, and so does a response that is not compressed.
//
// One batch is encoded at a time, and flushed. The next is whatever came meanwhile, so a fast body
// is compressed in large pieces and a slow one is never kept waiting.
type stream struct {
	*wrapper
	life  loop.Lifetime
	offer offer
	// The Stream of upstream is nil once the backend is done, which may be some batches before the client is.
	upstream   requestSide
	downstream responseSide

	encoder  *encoder
	waiting  loop.Queue
	trailers []message.Field
	declined *message.Fault // the backend's Reset behind a whole response

	compressing, encoding          bool
	requestEnded, responseEnded    bool // as the backend sees them
	downstreamFull, upstreamPaused bool
}

// noteEnds lets go of the backend once both messages have ended there.
func (s *stream) noteEnds() {
	if !s.requestEnded || !s.responseEnded {
		return
	}
	s.upstream.Stream = nil
	if !s.compressing {
		s.finish()
	}
}

// finish ends the exchange. The caller then makes its last calls to the parties.
func (s *stream) finish() {
	s.life.End()
	s.upstream.Stream, s.downstream.Stream = nil, nil
	s.waiting.Release(&s.loop.Buffers)
	if !s.encoding {
		s.releaseEncoder()
	}
	if !s.compressing && len(s.spare) < maxSpare { // otherwise a batch may still come back to it
		s.spare = append(s.spare, s)
	}
}

func (s *stream) releaseEncoder() {
	if s.encoder != nil {
		s.encoder.release()
		s.encoder = nil
	}
}

// advance starts the next batch if there is one, and room for it.
func (s *stream) advance() {
	hasWork := s.waiting.Len() > 0 || s.responseEnded
	if !hasWork || s.encoding || s.downstreamFull || s.encoder == nil {
		return
	}
	const framing = 256
	e, batch, last, buffers := s.encoder, s.waiting, s.responseEnded, &s.loop.Buffers
	room := buffers.Get(batch.Len() + framing)
	e.out = room
	s.waiting = loop.Queue{}
	s.encoding = true
	watch := s.life.Watch()
	s.loop.Go(func() { e.encode(batch.Bytes(), last) }, func() {
		batch.Release(buffers)
		s.encoding = false
		if watch.Alive() {
			s.deliver(last)
		} else {
			s.releaseEncoder()
		}
		buffers.Put(room)
	})
	if s.upstreamPaused && s.upstream.Stream != nil {
		s.upstreamPaused = false
		s.upstream.Stream.Resume()
	}
}

// deliver passes on the batch that has been encoded.
func (s *stream) deliver(last bool) {
	downstream, out, err := s.downstream.Stream, s.encoder.out, s.encoder.err
	switch {
	case err != nil:
		fault := message.Fault{Cause: message.Internal, Err: err}
		s.upstream.Reset(fault)
		downstream.Reset(fault)
	case last:
		s.releaseEncoder()
		s.deliverEnd(out)
	default:
		watch := s.life.Watch()
		more := downstream.Data(out, false)
		if watch.Alive() {
			s.downstreamFull = !more
			s.advance()
		}
	}
}

func (s *stream) deliverEnd(out []byte) {
	downstream, watch := s.downstream.Stream, s.life.Watch()
	downstream.Data(out, len(s.trailers) == 0)
	if watch.Alive() && len(s.trailers) > 0 {
		downstream.Trailers(s.trailers)
	}
	if watch.Alive() && s.declined != nil && !s.requestEnded {
		downstream.Reset(*s.declined)
	}
}

// A requestSide takes the request, and passes it upstream.
type requestSide struct {
	backend.Passthrough
	s *stream
}

// next notes an event of the request, and returns whom it is for, or nil.
func (r *requestSide) next(end bool) conn.Stream {
	upstream := r.Stream
	r.s.requestEnded = end
	r.s.noteEnds()
	return upstream
}

func (r *requestSide) Head(h *message.Head, end bool) { r.next(end).Head(h, end) }

func (r *requestSide) Data(p []byte, end bool) bool {
	upstream := r.next(end)
	return upstream == nil || upstream.Data(p, end)
}

func (r *requestSide) Trailers(fields []message.Field) {
	if upstream := r.next(true); upstream != nil {
		upstream.Trailers(fields)
	}
}

func (r *requestSide) Spliced(n int, end bool) bool {
	return r.next(end).(conn.Splicer).Spliced(n, end)
}

func (r *requestSide) Resume() {
	r.s.downstreamFull = false
	if r.s.encoder != nil {
		r.s.advance()
	} else if r.Stream != nil {
		r.Stream.Resume()
	}
}

func (r *requestSide) Reset(fault message.Fault) {
	upstream := r.Stream
	r.s.finish()
	if upstream != nil {
		upstream.Reset(fault)
	}
}

func (r *requestSide) Held() int { return r.s.waiting.Len() + r.Passthrough.Held() }

// A responseSide takes the response, and passes it downstream.
type responseSide struct {
	backend.Passthrough
	s *stream
}

// next notes an event of the response, and returns whom it is for.
func (r *responseSide) next(end bool) conn.Stream {
	downstream := r.Stream
	r.s.responseEnded = end
	r.s.noteEnds()
	return downstream
}

func (r *responseSide) Head(h *message.Head, end bool) {
	s := r.s
	if h.Status == http.StatusSwitchingProtocols {
		s.requestEnded = false
	}
	switch c := s.plan.choose(s.offer, h, end); {
	case c == nil:
	case s.offer.isHEAD:
		c.describe(h)
	default:
		s.encoder = newEncoder(c, s.loop.Headroom())
		s.compressing = s.encoder != nil
		if s.compressing {
			c.describe(h)
		}
	}
	r.next(end).Head(h, end)
}

func (r *responseSide) Data(p []byte, end bool) bool {
	s := r.s
	if !s.compressing {
		return r.next(end).Data(p, end)
	}
	s.waiting.Append(&s.loop.Buffers, p)
	r.next(end)
	s.advance()
	s.upstreamPaused = s.upstreamPaused || s.waiting.Len() >= maxWaiting
	return !s.upstreamPaused
}

func (r *responseSide) Trailers(fields []message.Field) {
	if !r.s.compressing {
		r.next(true).Trailers(fields)
		return
	}
	r.s.trailers = slices.DeleteFunc(message.CloneFields(fields), describesPlainBytes)
	r.Data(nil, true)
}

func (r *responseSide) Reset(fault message.Fault) {
	s, downstream := r.s, r.Stream
	if s.encoder != nil && s.responseEnded {
		s.upstream.Stream = nil
		s.declined = new(fault)
		downstream.Resume() // a client may read nothing until it has sent everything
		return
	}
	s.finish()
	downstream.Reset(fault)
}

func (r *responseSide) SpliceTarget() *loop.Conn {
	if r.s.compressing {
		return nil
	}
	return r.Passthrough.SpliceTarget()
}

func (r *responseSide) Spliced(n int, end bool) bool {
	return r.next(end).(conn.Splicer).Spliced(n, end)
}
