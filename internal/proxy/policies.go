package proxy

import (
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/policy"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// fromPolicies is the face that an exchange shows to its route's policies.
type fromPolicies exchange

// screen hands the request to its route's policies, which give their verdict now or later. Meanwhile
// its body is held as it is while a connection is awaited.
func (x *exchange) screen() {
	x.passage = x.forwarder.policies.Begin(x.plan.policies, (*fromPolicies)(x))
	client := x.address
	if x.unnamed {
		client = netip.Addr{}
	}
	x.passage.Screen(&x.head, x.peer, client)
}

func (p *fromPolicies) Decided(v policy.Verdict) {
	switch x := (*exchange)(p); {
	case v.Wait > 0:
		x.setTimer(v.Wait)
	case v.Cause != message.Finished && (v.Reply == nil || x.grpc):
		x.fail(message.Fault{Cause: v.Cause})
	case v.Reply != nil:
		if v.Cause != message.Finished {
			x.countFault(message.Fault{Cause: v.Cause})
		}
		x.answer(v.Reply, v.Body)
	case x.countHop():
		x.forward()
	}
}

// admitBody ends the exchange, and returns false, if n more bytes are more than the route takes.
func (x *exchange) admitBody(n int, end bool) bool {
	if x.status == 101 || x.passage.AdmitBody(n) {
		return true
	}
	fault := message.Fault{Cause: message.BodyTooLarge}
	if x.requestEnded = end; end && x.replyEnded { // for the client, the exchange is already over
		(*fromClient)(x).Reset(fault)
	} else {
		x.fail(fault)
	}
	return false
}

// open begins an attempt on c.
func (x *exchange) open(c conn.Client) conn.Stream {
	if x.passage != nil {
		return x.passage.Open(c, (*fromServer)(x))
	}
	return c.Open((*fromServer)(x))
}

// shapeReply applies the route's policies to a final head, be it a server's or the gateway's own.
func (x *exchange) shapeReply(h *message.Head) {
	if x.passage != nil {
		x.passage.ShapeReply(h, x.cause != message.Finished)
	}
}
