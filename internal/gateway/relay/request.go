package relay

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

const (
	// exhaustedPause is how long requests fail at once after no server could be reached, so that a
	// pipelining client does not cause a dial for each.
	exhaustedPause = 50 * time.Millisecond
	// maxLoopBytes bounds the bytes of the requests that await replies on one loop, even those of clients that
	// have left. Each counts as its size plus requestOverhead.
	maxLoopBytes     = 256 << 20
	requestOverhead  = 256
	maxSpareRequests = 16 << 10
	// maxReroutes bounds how often a request is taken back from a connection that broke before it left.
	maxReroutes = 10
)

// A request is one frame from a client, from when it is read until its reply. It reaches one server at
// most, and holds its bytes only until a connection takes them.
type request struct {
	claim   upstream.Claim
	handler *Listener
	plan    *Plan

	downstream *framed.Session
	ticket     framed.Ticket
	whole      []byte
	size       int
	// waiting says that it had to wait for a connection: whole is then a copy, and its client is not read.
	waiting  bool
	gaveUp   bool // without asking a server
	reroutes int
	timeline
}

// Serve forwards a request.
func (h *frameHandler) Serve(s *framed.Session, header frame.Header, whole []byte) {
	e := (*Listener)(h)
	admitted := e.heldBytes <= maxLoopBytes && e.local.Loop.Admit()
	if admitted {
		admitted = e.plan.limit.Enter()
	}
	if !admitted {
		e.frames.Counts.Fail("overloaded")
		shed := timeline{}
		shed.begin(e.local.Loop.Now())
		e.recordFrame(&shed, e.plan, s, frameOutcome{command: header.Command, size: len(whole), cause: message.Overloaded})
		s.Reply(header, frame.NotSent, nil)
		return
	}
	var r *request
	if n := len(e.spare); n > 0 {
		r, e.spare = e.spare[n-1], e.spare[:n-1]
	} else {
		r = &request{handler: e}
		r.claim.Claimant = r
	}
	r.plan = e.plan
	r.claim.ConnectTimeout = e.plan.upstreamTimeouts.Connect
	r.downstream = s
	r.ticket = s.Defer(header)
	r.size = len(whole)
	r.begin(e.local.Loop.Now())
	e.inFlight++
	e.heldBytes += r.size + requestOverhead
	var key uint64
	if r.plan.hashed {
		key = upstream.HashAddress(s.Remote().Addr())
	}
	r.whole = whole
	r.claim.Connect(e.balancer, key, nil)
	r.copyIfWaiting()
}

// copyIfWaiting copies the bytes of a request that no connection has taken yet.
func (r *request) copyIfWaiting() {
	if r.whole != nil && !r.waiting {
		r.waiting = true
		r.whole = append(r.handler.local.Loop.Buffers.Get(len(r.whole)), r.whole...)
		r.downstream.Hold()
	}
}

// reroute takes back the bytes from a connection that broke before any of them left.
func (r *request) reroute(whole []byte, cause message.Cause) {
	if r.reroutes == maxReroutes {
		r.fail(frame.NotSent, cause)
		return
	}
	r.reroutes++
	r.whole = whole
	r.claim.Retry(false)
	r.copyIfWaiting()
}

// Trying gives up on an unreachable server, if another request has just found that none can be reached.
func (r *request) Trying(s *upstream.Server) bool {
	e := r.handler
	r.gaveUp = !s.Reachable() && e.local.Loop.Now().Sub(e.exhaustedAt) < exhaustedPause
	r.server = s
	return !r.gaveUp
}

func (r *request) Denied(fault message.Fault) { r.countAttempt(fault) }

func (r *request) countAttempt(fault message.Fault) {
	r.endAttempt(&r.claim, fault, r.handler.local.Loop.Now())
}

// Exhausted fails the request, which no server has seen.
func (r *request) Exhausted(fault message.Fault) {
	if !r.gaveUp {
		r.handler.exhaustedAt = r.handler.local.Loop.Now()
	}
	r.releaseBytes()
	r.fail(frame.NotSent, fault.Cause)
}

// Granted sends the request.
func (r *request) Granted(c conn.Client, reused bool) {
	r.connect(reused, r.handler.local.Loop.Now())
	c.(*upstreamConn).send(r)
	r.releaseBytes()
}

func (r *request) releaseBytes() {
	if r.waiting {
		r.handler.local.Loop.Buffers.Put(r.whole)
		r.downstream.Release()
	}
	r.whole = nil
	r.waiting = false
}

func (r *request) answer(reply []byte) {
	r.claim.Observe(upstream.Success) // a reply's status is the application's, and says nothing of the server's health
	r.noteReply(len(reply))
	r.downstream.Relay(r.ticket, reply)
	r.finish()
}

// noteReply makes no record for the usual frame, which never waited for a connection and which no reader would keep.
func (r *request) noteReply(size int) {
	e := r.handler
	now := e.local.Loop.Now()
	latency := now.Sub(r.began)
	if r.connected == r.began && len(r.attempts) == 0 && latency <= record.SlowAfter && !e.bar.Admits(latency, now) {
		r.claim.Stats().CountReply(latency, now)
		e.phases[record.PhaseUpstream] += float64(latency)
		return
	}
	r.countAttempt(message.Fault{})
	e.recordFrame(&r.timeline, r.plan, r.downstream, frameOutcome{command: r.ticket.Command, size: r.size, replySize: size})
}

func (r *request) fail(status uint64, cause message.Cause) {
	r.handler.recordFrame(&r.timeline, r.plan, r.downstream, frameOutcome{command: r.ticket.Command, size: r.size, cause: cause})
	r.handler.frames.Counts.Fail(cause.String())
	r.downstream.Answer(r.ticket, status, nil)
	r.finish()
}

func (r *request) finish() {
	e := r.handler
	r.claim.Release()
	r.plan.limit.Leave()
	e.frames.Counts.Observe(e.local.Loop.Now().Sub(r.began))
	e.inFlight--
	e.heldBytes -= r.size + requestOverhead
	r.downstream = nil
	r.plan = nil
	r.server = nil
	r.gaveUp = false
	r.reroutes = 0
	if len(e.spare) < maxSpareRequests {
		e.spare = append(e.spare, r)
	}
}
