package proxy

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// maxReplayBody is how much of a request's body is kept for a second attempt.
const maxReplayBody = 64 << 10

// fromClient is the face that an exchange shows to the server side, whose events are the request.
type fromClient exchange

func (c *fromClient) Head(h *message.Head, end bool) {
	x := (*exchange)(c)
	f := x.forwarder
	x.began, x.deadline, x.requestEnded, x.replayable = f.loop.Now(), loop.Never, end, true
	x.headText = x.head.CopyFrom(h, f.loop.Buffers.Get(h.Size()+forwardingRoom(h)))
	x.head.Close = false // the client's connection is not the server's
	x.grpc, x.grpcCode = h.IsGRPC(), message.GRPCUnknown

	index, cause := f.table.matcher.Match(x.listener, &x.head, &f.scratch)
	if index < 0 {
		x.counters = f.countersFor(unrouted)
		x.fail(message.Fault{Cause: cause})
		return
	}
	x.plan = &f.table.routes[index]
	if f.counters[index] == nil {
		f.counters[index] = f.countersFor(x.plan.name)
	}
	x.counters = f.counters[index]
	if x.plan.upstream != noUpstream {
		x.balancer = f.balancers[x.plan.upstream]
	}
	if !x.countHop() {
		return
	}
	x.address = x.setForwardingFields(f.table.trusted)
	x.awaitsContinue = !end && message.Find(h.Fields, message.Expect) != nil
	x.readDeadline()
	if x.plan.policies != nil {
		x.screen()
	} else {
		x.forward()
	}
}

// forward sends on a request that its policies have let through. They may have taken a while, so the
// forwarder's table may no longer be the one that routed it.
func (x *exchange) forward() {
	if x.plan.hashBy != nil {
		x.hashKey = x.hash(x.plan.hashBy, x.address)
	}
	if x.plan.stripPrefix != nil {
		x.head.Target = x.plan.stripPrefix(x.head.Target)
	}
	x.hostless = len(x.head.Authority) == 0
	x.attempt(x.balancer.Pick(x.hashKey, nil), message.Fault{Cause: message.NoServer})
}

func (c *fromClient) Data(p []byte, end bool) bool {
	x := (*exchange)(c)
	x.counters.RequestBytes += uint64(len(p))
	if x.passage != nil && !x.admitBody(len(p), end) {
		return true
	}
	x.awaitsContinue = false
	if x.server != nil && x.replayable && (x.body.Len()+len(p) > maxReplayBody || x.head.Length > maxReplayBody) {
		x.forgetBody()
	}
	if x.replayable {
		x.body.Append(&x.forwarder.loop.Buffers, p)
	}
	generation, server := x.generation, x.toServer(end)
	if server == nil {
		return x.holdClient(generation, x.body.Len() < maxReplayBody)
	}
	return x.holdClient(generation, server.Data(p, end))
}

func (x *exchange) holdClient(generation uint32, more bool) bool {
	if !more && x.generation == generation {
		x.clientHeld = true
	}
	return more
}

// forgetBody gives up on a second attempt.
func (x *exchange) forgetBody() {
	x.body.Release(&x.forwarder.loop.Buffers)
	x.replayable = false
}

func (c *fromClient) Trailers(fields []message.Field) {
	x := (*exchange)(c)
	if x.passage != nil {
		fields = x.passage.Trailers(fields)
	}
	if x.replayable {
		x.trailers = message.CloneFields(fields)
	}
	if server := x.toServer(true); server != nil {
		server.Trailers(fields)
	}
}

func (c *fromClient) Resume() {
	if x := (*exchange)(c); x.server != nil && x.serverHeld {
		x.serverHeld = false
		x.restartTimer()
		x.server.Resume()
	}
}

func (c *fromClient) Reset(fault message.Fault) {
	x := (*exchange)(c)
	if !x.replyEnded {
		x.counters.Errors[fault.Cause]++
		x.grpcCode = fault.Cause.GRPCCode()
	}
	if x.status == 0 {
		x.status = fault.Cause.Status()
	}
	server := x.server
	if x.finish(); server != nil {
		server.Reset(fault)
	}
}

func (c *fromClient) SpliceTarget() *loop.Conn {
	if c.replayable {
		return nil
	}
	return spliceTarget(c.server)
}

func (c *fromClient) Spliced(n int, end bool) bool {
	x := (*exchange)(c)
	x.counters.RequestBytes += uint64(n)
	generation := x.generation
	return x.holdClient(generation, x.toServer(end).(conn.Outlet).Spliced(n, end))
}

func (c *fromClient) SinceSent() time.Duration { return sinceSent(c.server) }

func spliceTarget(party conn.Stream) *loop.Conn {
	if outlet, ok := party.(conn.Outlet); ok {
		return outlet.SpliceTarget()
	}
	return nil
}
