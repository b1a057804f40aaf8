package forward

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/prefetch"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream/autolimit"
)

// maxSpare bounds the finished calls that a loop keeps for reuse.
const maxSpare = 1024

const errUpstreamFull record.Reason = "its max_requests are in flight"

// A call is one request to an upstream, over all of its attempts. Its own methods are the Stream that
// takes the request, and those of fromServer take the response.
type call struct {
	callState
	local        *Local
	life         loop.Lifetime
	attemptLife  loop.Lifetime
	claim        upstream.Claim
	connectTimer loop.Timer
}

// callState is the part of a call that starts from zero.
type callState struct {
	request    *backend.Request
	downstream conn.Stream
	server     conn.Stream     // nil between attempts
	attempt    *record.Attempt // the present one
	to         *destination
	hashKey    uint64
	loggedInAt *upstream.Pool
	ticket     autolimit.Ticket
	hold       *hold

	kept     keptRequest
	retries  retryCounts
	messages grpcMessages // of the response

	grpc, hostless bool
	isRetrier      bool // of its request
	admitted       bool // it counts against the upstream's limit
	reused         bool // the attempt's connection has carried a request before
	waited         bool // the request is not being sent from within its own Head
	outcomePending bool // the response began well, and may still fail

	requestEnded, responseBegan, responseEnded bool
}

func (l *Local) newCall() *call {
	if n := len(l.spare); n > 0 {
		c := l.spare[n-1]
		l.spare = l.spare[:n-1]
		if n > 1 {
			prefetch.Value(l.spare[n-2])
		}
		return c
	}
	c := &call{local: l}
	c.claim.Claimant = (*fromServer)(c)
	c.connectTimer.Init(l.loop, c.connectTimedOut)
	return c
}

// Head starts the first attempt. The upstream's limit refuses at once, with no queue. That keeps the
// requests that are let in fast, and leaves no backlog to work off afterwards.
func (c *call) Head(h *message.Head, end bool) {
	c.requestEnded = end
	c.hostless = len(h.Authority) == 0
	c.kept.whole = true
	if c.to.autoLimit != nil {
		c.enterAutoLimit(h)
		return
	}
	c.admitted = c.to.limit.Enter()
	if !c.admitted {
		c.fail(message.Fault{Cause: message.Overloaded, Err: errUpstreamFull})
		return
	}
	c.start(h)
}

func (c *call) start(h *message.Head) {
	c.to.balancer.CountRequest()
	c.claim.Head = h
	c.claim.ConnectTimeout = c.to.timeouts.Connect
	watch := c.life.Watch()
	c.claim.Connect(c.to.balancer, c.hashKey, c.loggedInAt)
	if watch.Alive() {
		c.waited = true
	}
}

func (c *call) Data(p []byte, end bool) bool {
	c.keepData(p)
	if c.server == nil {
		c.requestEnded = end
		if end {
			c.claim.NoteEnd()
		}
		return c.kept.body.Len() < maxReplayBody
	}
	return c.toServer(end).Data(p, end)
}

func (c *call) Trailers(fields []message.Field) {
	c.claim.NoteTrailers()
	c.claim.NoteEnd()
	if c.kept.whole {
		c.kept.trailers = message.CloneFields(fields)
	}
	if server := c.toServer(true); server != nil {
		server.Trailers(fields)
	}
}

func (c *call) Resume() {
	c.messages.paused = false
	if c.server != nil {
		c.server.Resume()
	}
}

func (c *call) Reset(fault message.Fault) {
	c.noteFault(fault)
	c.judgeReset(fault)
	if c.to.autoLimit != nil {
		c.leaveAtReset(fault)
	}
	if c.attempt != nil && c.server == nil && !c.responseBegan {
		c.endWait()
	}
	server := c.server
	c.finish()
	if server != nil {
		server.Reset(fault)
	}
}

func (c *call) SpliceTarget() *loop.Conn {
	if c.kept.whole {
		return nil
	}
	return conn.SpliceTargetOf(c.server)
}

func (c *call) Spliced(n int, end bool) bool { return c.toServer(end).(conn.Splicer).Spliced(n, end) }

// SinceSent also counts the arrival of a part of a message as progress, though no event shows it.
func (c *call) SinceSent() time.Duration {
	quiet := conn.SinceSentBy(c.server)
	if c.messages.held.Len() > 0 {
		return min(quiet, c.local.loop.Now().Sub(c.messages.grewAt))
	}
	return quiet
}

func (s *fromServer) Prefetch(hops int) {
	if hops == 0 {
		prefetch.Value(s)
	} else {
		conn.PrefetchFrom(s.downstream, hops-1)
	}
}

func (c *call) Held() int { return c.kept.size() + c.messages.held.Len() + conn.HeldBy(c.server) }

// toServer brings the call up to date for one event of the request, and returns whom it is for.
func (c *call) toServer(end bool) conn.Stream {
	server := c.server
	c.requestEnded = end
	if end && c.ticket.Valid() { // a slow upload says nothing about the server's queue
		c.ticket.Restart(c.local.loop.Now())
	}
	if end && c.responseEnded {
		c.finish()
	}
	return server
}

// toDownstream does the same for an event of the response.
func (c *call) toDownstream(end bool) conn.Stream {
	downstream := c.downstream
	c.responseEnded = end
	if end && c.requestEnded {
		c.finish()
	}
	return downstream
}

// fail ends the call, and leaves it to the exchange to tell the client.
func (c *call) fail(fault message.Fault) {
	downstream := c.downstream
	c.Reset(fault)
	downstream.Reset(fault)
}

// finish frees the call. The caller then makes its last calls to the parties.
func (c *call) finish() {
	l := c.local
	if c.admitted {
		c.to.limit.Leave()
	}
	c.claim.Release()
	c.stopRetrying()
	c.messages.held.Release(&l.loop.Buffers)
	c.callState = callState{}
	c.life.End()
	c.attemptLife.End()
	if len(l.spare) < maxSpare {
		c.connectTimer.Stop()
		l.spare = append(l.spare, c)
	} else {
		c.connectTimer.Release()
	}
}
