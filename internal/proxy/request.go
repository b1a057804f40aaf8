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

	x.address = x.setForwardingFields(f.table.trusted)
	if f.table.logs {
		x.startLogLine()
	}

	index, cause := f.table.matcher.Match(x.listener, &x.head, &f.scratch)
	if index < 0 {
		x.counters = f.countersFor(unrouted)
		x.fail(message.Fault{Cause: cause})
		return
	}
	bound := f.routeAt(index)
	x.plan, x.counters, x.balancers = bound.plan, bound.counters, bound.balancers
	if x.looped() {
		x.fail(message.Fault{Cause: message.Loop})
		return
	}
	if !f.loop.Admit() {
		x.fail(message.Fault{Cause: message.Overloaded})
		return
	}
	x.awaitsContinue = !end && message.Find(h.Fields, message.Expect) != nil
	x.readDeadline()
	if x.plan.policies != nil {
		x.screen()
	} else if x.countHop() {
		x.forward()
	}
}

func (c *fromClient) Data(p []byte, end bool) bool {
	x := (*exchange)(c)
	x.countRequest(len(p))
	if x.passage != nil && !x.admitBody(len(p), end) {
		return true
	}
	x.awaitsContinue = false
	if x.server != nil && x.replayable && x.outgrowsReplay(x.body.Len()+len(p)) {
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
		if x.clientHeld = true; x.grpc && x.server != nil {
			x.restartTimer() // the wait is now the server's
		}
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
	fields = x.screenTrailers(fields)
	x.claim.NoteTrailers()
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
	x.countFault(fault)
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
	return conn.SpliceTargetOf(c.server)
}

func (c *fromClient) Spliced(n int, end bool) bool {
	x := (*exchange)(c)
	x.countRequest(n)
	generation := x.generation
	return x.holdClient(generation, x.toServer(end).(conn.Outlet).Spliced(n, end))
}

func (c *fromClient) SinceSent() time.Duration { return conn.SinceSentBy(c.server) }
