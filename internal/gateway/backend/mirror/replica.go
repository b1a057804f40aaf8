package mirror

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

const (
	// maxBacklog is how far a copy may fall behind the client's request.
	maxBacklog = 16 << 20
	pieceSize  = 64 << 10
	// maxResponse is how much more than the request's size is read of a response, to keep its connection.
	maxResponse = 256 << 10

	// replicaCost stands for the state of a copy and of its connection.
	replicaCost = 8 << 10
	// What was sent may still wait in the kernel, whose send buffers grow to maxInKernel. A gRPC call's
	// share of its connection is small, and the call may go on for days.
	maxInKernel     = 4 << 20
	maxInKernelGRPC = 256 << 10

	// checkEvery is how soon a copy gives way when memory is short. Clients are shed after a second.
	checkEvery = 200 * time.Millisecond
)

// A replica is the copy of one request: an exchange of its own, which may outlast the client's. It is not
// reused, so over tells whether a call has ended it.
type replica struct {
	*wrapper
	request backend.Request
	head    message.Head
	peer    conn.Peer
	record  record.Request
	server  conn.Stream // nil until it starts
	timer   loop.Timer
	moved   loop.Time // when the wait for the mirror began

	backlog  []loop.Queue
	trailers []message.Field
	// size counts the body so far, sent the part of it that has left the backlog, and received the response's.
	size, sent, received int64
	charged              int64 // against maxBytes

	whole, sentWhole        bool
	sending, paused         bool
	answered, responseEnded bool
	over                    bool
}

func (c *replica) init(w *wrapper, original *backend.Request) {
	c.wrapper = w
	c.over = true // until there is a head, for which a buffered request takes long
	c.record.GRPC = original.Record.GRPC
	c.request = backend.Request{Head: &c.head, Peer: &c.peer, Client: original.Client, Record: &c.record, Stopwatch: c}
	c.timer.Init(w.loop, c.check)
}

// addHead leaves out Expect, since the body comes when the route's own server asks for it.
func (c *replica) addHead(h *message.Head, end bool) {
	if !c.admit() {
		c.counts[upstream.CopyOverloaded]++
		return
	}
	c.over = false
	c.whole = end
	c.request.HasBody = !end
	if c.charge(replicaCost + int64(h.Size())) {
		c.head.CopyFrom(h, nil)
		c.head.Fields = slices.DeleteFunc(c.head.Fields, func(f message.Field) bool { return f.Kind == message.Expect })
	}
}

func (c *replica) addData(p []byte, end bool) {
	if c.over {
		return
	}
	n := int64(len(p))
	c.size += n
	waiting := c.upstream.Mirrored.Waiting.Add(n)
	switch {
	case c.size-c.sent > maxBacklog:
		c.cut(upstream.CopyTooSlow)
	case waiting > maxWaiting:
		c.cut(upstream.CopyOverloaded)
	}
	if c.over || !c.charge(n) {
		return
	}
	c.whole = end
	for len(p) > 0 {
		if len(c.backlog) == 0 || c.backlog[len(c.backlog)-1].Len() == pieceSize {
			c.backlog = append(c.backlog, loop.Queue{})
		}
		last := &c.backlog[len(c.backlog)-1]
		fits := min(len(p), pieceSize-last.Len())
		last.Append(&c.loop.Buffers, p[:fits])
		p = p[fits:]
	}
}

func (c *replica) addTrailers(fields []message.Field) {
	trailers := message.Head{Fields: fields}
	if !c.over && c.charge(int64(trailers.Size())) {
		c.trailers = message.CloneFields(fields)
		c.whole = true
	}
}

// sourceGone says that the client's exchange is over. A whole copy goes on without it.
func (c *replica) sourceGone() {
	if c.awaitsBody() {
		c.cut(upstream.CopyIncomplete)
	}
}

func (c *replica) awaitsBody() bool { return !c.whole && !c.over }

// charge counts n more bytes of memory, or cuts the copy if the mirror's copies have had their share.
func (c *replica) charge(n int64) bool {
	c.charged += n
	if c.upstream.Mirrored.Bytes.Add(n) > allowance(c.loop.Headroom()) {
		c.cut(upstream.CopyOverloaded)
	}
	return !c.over
}

// allowance is how much one mirror's copies may be charged. Behind a hung mirror most of it is in the kernel,
// which slows every socket once they hold a sixteenth of the machine's memory.
func allowance(headroom int64) int64 {
	const kernelShare = 32
	return min(maxBytes, headroom/2, max(maxWaiting, headroom/kernelShare))
}

// noteSent stops charging for the bytes that cannot be in this machine any more.
func (c *replica) noteSent(n int64) {
	limit := int64(maxInKernel)
	if c.record.GRPC {
		limit = maxInKernelGRPC
	}
	c.sent += n
	c.upstream.Mirrored.Waiting.Add(-n)
	gone := min(n, max(c.sent-limit, 0))
	c.charged -= gone
	c.upstream.Mirrored.Bytes.Add(-gone)
}

func (c *replica) start() {
	if c.over {
		return
	}
	c.moved = c.loop.Now()
	c.record.Began = c.moved
	c.record.Ended = c.moved
	c.server = c.mirror.Open(&c.request, (*fromMirror)(c))
	c.timer.Set(min(checkEvery, c.request.Timeouts.Response))
	c.sentWhole = c.whole
	c.server.Head(&c.head, c.whole)
}

// send passes on as much of the backlog as the mirror takes.
func (c *replica) send() {
	if c.sending {
		return
	}
	c.sending = true
	for c.canSend() {
		c.Lap()
		c.moved = c.loop.Now()
		c.sendPiece()
	}
	c.sending = false
	c.finishIfDone()
}

func (c *replica) canSend() bool {
	return !c.over && !c.paused && !c.sentWhole && (c.whole || len(c.backlog) > 0)
}

func (c *replica) sendPiece() {
	if len(c.backlog) == 0 && len(c.trailers) > 0 {
		c.sentWhole = true
		c.server.Trailers(c.trailers)
		return
	}
	var piece loop.Queue
	if len(c.backlog) > 0 {
		piece = c.backlog[0]
		c.backlog = slices.Delete(c.backlog, 0, 1)
	}
	c.noteSent(int64(piece.Len()))
	c.sentWhole = c.whole && len(c.backlog) == 0 && len(c.trailers) == 0
	c.paused = !c.server.Data(piece.Bytes(), c.sentWhole)
	piece.Release(&c.loop.Buffers)
}

// check ends a copy whose memory is needed, or whose mirror keeps it waiting. The timeout covers the whole
// response, since nobody is there to end an endless one.
func (c *replica) check() {
	timeout := c.request.Timeouts.Response
	c.timer.Set(min(checkEvery, timeout))
	awaitsMirror := c.paused || c.sentWhole
	switch {
	case c.loop.Headroom() == 0:
		c.abandon(upstream.CopyOverloaded)
	case !awaitsMirror, c.loop.Now().Sub(c.moved) < timeout:
	case c.sent > 0 && !c.answered && conn.SinceSentBy(c.server) < timeout: // it is reading, slowly
	case c.request.Retrier != nil:
		c.moved = c.loop.Now()
		c.request.Retrier.TimedOut(message.Fault{Cause: message.ResponseTimeout})
	default:
		c.abandon(upstream.CopyFailed)
	}
}

// abandon is cut for a copy that may have done its job already.
func (c *replica) abandon(otherwise upstream.CopyOutcome) {
	if c.answered && c.sentWhole {
		c.cut(upstream.CopyAnswered)
	} else {
		c.cut(otherwise)
	}
}

// cut resets the mirror's stream or connection, so that a part of a body never looks like all of it.
func (c *replica) cut(outcome upstream.CopyOutcome) {
	c.over = true
	if c.server != nil {
		c.server.Reset(message.Fault{Cause: message.ClientGone})
	}
	c.finish(outcome)
}

func (c *replica) finishIfDone() {
	if !c.over && c.sentWhole && c.responseEnded {
		c.finish(upstream.CopyAnswered)
	}
}

func (c *replica) finish(outcome upstream.CopyOutcome) {
	c.over = true
	c.timer.Release()
	for i := range c.backlog {
		c.backlog[i].Release(&c.loop.Buffers)
	}
	c.backlog = nil
	c.upstream.Mirrored.Waiting.Add(c.sent - c.size)
	c.upstream.Mirrored.Bytes.Add(-c.charged)
	c.limit.Leave()
	c.processLimit.Leave()
	c.counts[outcome]++
	c.Lap()
	c.record.CountAttempts()
}

// Lap times the copy for the figures of the mirror's servers.
func (c *replica) Lap() {
	phase := record.PhaseUpstream
	switch {
	case c.request.Connecting:
		phase = c.request.ConnectPhase
	case !c.sentWhole && !c.paused:
		phase = record.PhaseRequest
	}
	now := c.loop.Now()
	c.record.Timing[phase] += now.Sub(c.record.Ended)
	c.record.Ended = now
}

// fromMirror is a replica as its mirror sees it. Its events are the response.
type fromMirror replica

func (m *fromMirror) Head(h *message.Head, end bool) {
	m.answered = !h.Interim()
	m.Data(nil, end)
}

func (m *fromMirror) Data(p []byte, end bool) bool {
	c := (*replica)(m)
	c.received += int64(len(p))
	c.responseEnded = end
	if !end && c.received > maxResponse+c.sent {
		c.abandon(upstream.CopyFailed)
	} else {
		c.finishIfDone()
	}
	return true
}

func (m *fromMirror) Trailers([]message.Field) { m.Data(nil, true) }

func (m *fromMirror) Resume() {
	c := (*replica)(m)
	c.Lap()
	c.paused = false
	c.moved = c.loop.Now()
	c.send()
}

// Reset after a whole response is the mirror's word that it wants no more of the body.
func (m *fromMirror) Reset(message.Fault) {
	c := (*replica)(m)
	if c.responseEnded || c.answered && c.sentWhole {
		c.finish(upstream.CopyAnswered)
	} else {
		c.finish(upstream.CopyFailed)
	}
}
