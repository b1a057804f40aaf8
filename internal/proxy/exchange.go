package proxy

import (
	"cmp"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/metrics"
	"github.com/fullbore-go/fullbore/internal/policy"
	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// An exchange is one request and its reply. It shows one face to each party: fromClient and fromServer.
//
// Any call to a party may end the exchange before it returns, and an ended exchange is reused. So
// code that goes on after such a call first checks that the generation is the same.
type exchange struct {
	progress
	forwarder  *Forwarder
	generation uint32
	head       message.Head // the request's, as it is sent on
	claim      upstream.Claim
	tried      []*upstream.Pool
	denied     []*upstream.Pool // those among them that gave no connection
	timer      loop.Timer
}

// progress is the part of an exchange that starts from zero.
type progress struct {
	client, server conn.Stream // server is nil between attempts
	peer           *conn.Peer
	listener       string
	address        netip.Addr // the client's, behind any trusted proxies
	unnamed        bool       // the address is that of a proxy which could not name its client

	plan      *routePlan
	passage   *policy.Passage // nil on a route without policies
	target    *target
	counters  *metrics.Route
	balancers []*upstream.Balancer // for the plan's targets
	balancer  *upstream.Balancer
	pool      *upstream.Pool
	hashKey   uint64

	// The request so far, kept while it has no connection or may need another.
	headText []byte
	body     loop.Queue
	trailers []message.Field

	messages grpcMessages // of the response

	began, deadline loop.Time
	status          int // of the final reply, once it has begun
	grpcCode        message.GRPCCode

	replays, unprocessed uint8
	admitted             bool // it counts against the limits

	record

	replayable, reused       bool
	requestEnded, replyEnded bool
	clientHeld, serverHeld   bool // told to stop, and not yet resumed
	awaitsContinue, hostless bool
	grpc, grpcReply          bool
	outcomePending           bool // the response began well, and may still fail
}

func (f *Forwarder) newExchange() *exchange {
	f.inFlight++
	if n := len(f.spare); n > 0 {
		x := f.spare[n-1]
		f.spare = f.spare[:n-1]
		return x
	}
	x := &exchange{forwarder: f}
	x.claim.Claimant, x.claim.Head = (*fromServer)(x), &x.head
	x.timer.Init(f.loop, x.expire)
	return x
}

// finish counts the exchange and frees it. The caller then makes its last calls to the parties.
func (x *exchange) finish() {
	f := x.forwarder
	x.report()
	if x.admitted {
		x.plan.limit.Leave()
		x.target.limit.Leave()
	}
	x.claim.Release()
	x.claim.Session = nil
	if x.passage != nil {
		x.passage.End()
	}
	x.forgetRequest()
	x.messages.held.Release(&f.loop.Buffers)
	x.progress, x.tried, x.denied = progress{}, x.tried[:0], x.denied[:0]
	x.generation++
	f.inFlight--
	if len(f.spare) < maxSpare {
		x.timer.Stop()
		f.spare = append(f.spare, x)
	} else {
		x.timer.Release()
	}
}

// forgetRequest frees the copy of the request, once it cannot be sent again.
func (x *exchange) forgetRequest() {
	const usualFields = 64
	buffers := &x.forwarder.loop.Buffers
	buffers.Put(x.headText)
	x.body.Release(buffers)
	x.headText, x.trailers, x.replayable = nil, nil, false
	if cap(x.head.Fields) > usualFields {
		x.head.Fields = nil
	}
}

// fail ends the exchange, and tells the client why as far as its protocol still allows.
func (x *exchange) fail(fault message.Fault) {
	x.dropServer(fault)
	local, cause := x.forwarder.local, fault.Cause
	x.countFault(fault)
	// A gRPC caller maps a reset's code itself, and tells a refused stream from others by it.
	passesReset := cause == message.StreamReset && x.grpc && (x.status != 0 || x.head.Version == message.HTTP2)
	switch {
	case cause == message.HandlerAborted, passesReset:
		x.status = cmp.Or(x.status, cause.Status())
		x.cut(fault)
	case x.status == 0 && x.grpc:
		h, _ := local.GRPCFailure(cause, x.head.GRPCSubtype())
		x.answer(h, nil)
	case x.status == 0:
		x.answer(local.FailureReply(cause, ""))
	case x.grpcReply && !x.replyEnded:
		_, trailers := local.GRPCFailure(cause, nil)
		x.conclude(func(client conn.Stream) { client.Trailers(trailers) })
	default:
		x.cut(fault)
	}
}

func (x *exchange) cut(fault message.Fault) {
	client := x.client
	x.finish()
	client.Reset(fault)
}

// answer ends the exchange with a reply of the gateway's own.
func (x *exchange) answer(h *message.Head, body []byte) {
	x.status = h.Status
	x.shapeReply(h)
	if len(body) == 0 || x.head.IsHEAD() {
		x.conclude(func(client conn.Stream) { client.Head(h, true) })
		return
	}
	generation := x.generation
	if x.client.Head(h, false); x.generation == generation {
		x.conclude(func(client conn.Stream) { client.Data(body, true) })
	}
}

// conclude ends the reply with last, and declines what is left of the request.
func (x *exchange) conclude(last func(client conn.Stream)) {
	generation := x.generation
	if last(x.toClient(true)); x.generation == generation {
		x.cut(message.Fault{Cause: message.Finished})
	}
}

// toClient brings the exchange up to date for one event of the reply, and returns whom it is for.
func (x *exchange) toClient(end bool) conn.Stream {
	client := x.client
	if x.replyEnded = end; end && x.requestEnded {
		x.finish()
	} else {
		x.restartTimer()
	}
	return client
}

// toServer does the same for an event of the request.
func (x *exchange) toServer(end bool) conn.Stream {
	server := x.server
	if x.requestEnded = end; end && x.replyEnded {
		x.finish()
	} else if server != nil {
		x.restartTimer()
	}
	return server
}
