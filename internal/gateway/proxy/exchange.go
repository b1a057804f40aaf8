package proxy

import (
	"cmp"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/prefetch"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/policy"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/tracing"
)

// An exchange is one request and its response, between the client's connection downstream and the route's
// backend upstream. It keeps the request's head, the route, its policies and the timeouts. Each party
// sees it as a type of its own: fromDownstream, fromUpstream and fromPolicies.
type exchange struct {
	exchangeState
	forwarder *Forwarder
	life      loop.Lifetime
	timer     loop.Timer
	head      message.Head // the request's, as it is sent on
	request   backend.Request
	record    record.Request
	trace     *tracing.Trace // room for request.Trace, once it has been needed
	// firstAttempt is room for the record's attempts, of which most requests have one.
	firstAttempt [1]record.Attempt
}

// exchangeState is the part of an exchange that starts from zero.
type exchangeState struct {
	downstream conn.Stream
	upstream   conn.Stream // nil until the guards have let the request through
	route      *boundRoute
	policies   *policy.RequestContext // nil on a route without policies

	headText []byte // what head points into
	early    earlyBody
	deadline loop.Time
	changed  changedURL

	firstMessageSize int64 // of a gRPC response

	requestFlow, responseFlow flow

	sampled        bool // its trace is
	logged         bool
	admitted       bool // it counts against the route's limit
	awaitsContinue bool
	mayBeUnary     bool // the gRPC request ended before its response began
	grpcResponse   bool // a failure can still be told in trailers
}

// A flow is the state of one direction.
type flow struct {
	ended  bool
	paused bool // its sender was told to stop, and not yet resumed
}

func (f *Forwarder) newExchange() *exchange {
	f.inFlight++
	if n := len(f.spare); n > 0 {
		x := f.spare[n-1]
		f.spare = f.spare[:n-1]
		prefetch.Slice(x.head.Fields)
		if n > 1 {
			prefetch.Value(f.spare[n-2])
		}
		return x
	}
	x := &exchange{forwarder: f}
	x.request.Head, x.request.Record = &x.head, &x.record
	x.request.Stopwatch = (*fromUpstream)(x)
	x.record.Attempts = x.firstAttempt[:0]
	x.timer.Init(f.loop, x.expire)
	return x
}

// finish reports the exchange and frees it. The caller then makes its last calls to the parties.
func (x *exchange) finish() {
	x.release()
	x.report()
}

// release ends the exchange, and gives up all that it holds but its record.
func (x *exchange) release() {
	if x.admitted {
		x.route.plan.limit.Leave()
	}
	if x.policies != nil {
		if id := x.policies.RequestID(); len(id) > 0 {
			x.record.SetID(id)
		}
		x.policies.End()
	}
	x.early.body.Release(&x.forwarder.loop.Buffers)
	x.timer.Stop()
	x.life.End()
}

func (x *exchange) recycle() {
	f := x.forwarder
	x.freeHead()
	x.exchangeState = exchangeState{}
	x.request.Peer = nil
	x.request.Timeouts = nil
	x.request.Retrier = nil
	x.request.Connecting = false
	x.record.Clear()
	f.inFlight--
	if len(f.spare) < maxSpare {
		f.spare = append(f.spare, x)
	} else {
		x.timer.Release()
	}
}

// releaseHead frees the copy of the request's head while the exchange goes on.
func (x *exchange) releaseHead() {
	x.record.KeepText()
	x.freeHead()
}

func (x *exchange) freeHead() {
	const usualFields, usualText = 64, 2 << 10
	x.forwarder.loop.Buffers.Put(x.headText)
	x.headText = nil
	if cap(x.head.Fields) > usualFields {
		x.head.Fields = nil
	}
	if cap(x.request.Text) > usualText {
		x.request.Text = nil
	}
}

// fail ends the exchange, and tells the client why as far as its protocol still allows.
func (x *exchange) fail(fault message.Fault) {
	x.resetUpstream(fault)
	x.noteFault(fault)
	local, cause, r := x.forwarder.local, fault.Cause, &x.record
	// A gRPC caller maps a reset's code itself, and tells a refused stream from others by it.
	passesReset := cause == message.StreamReset && r.GRPC && (r.Status != 0 || x.head.Version == message.HTTP2)
	switch {
	case cause == message.HandlerAborted, passesReset:
		r.Status = cmp.Or(r.Status, cause.Status())
		x.abort(fault)
	case r.Status == 0 && r.GRPC:
		h, _ := local.GRPCFailure(cause, x.head.GRPCSubtype())
		x.answer(h, nil)
	case r.Status == 0:
		x.answer(local.FailureResponse(cause, ""))
	case x.grpcResponse && !x.responseFlow.ended:
		_, trailers := local.GRPCFailure(cause, nil)
		x.conclude(func(downstream conn.Stream) { downstream.Trailers(trailers) })
	default:
		x.abort(fault)
	}
}

func (x *exchange) resetUpstream(fault message.Fault) {
	upstream := x.upstream
	x.upstream = nil
	if upstream != nil {
		upstream.Reset(fault)
	}
}

func (x *exchange) abort(fault message.Fault) {
	downstream := x.downstream
	x.finish()
	downstream.Reset(fault)
}

// answer ends the exchange with a response of the gateway's own.
func (x *exchange) answer(h *message.Head, body []byte) {
	if !x.record.GRPC {
		body = x.route.plan.errorPages.Replace(h, body)
	}
	x.beginResponse(h)
	if len(body) == 0 || x.head.IsHEAD() {
		x.conclude(func(downstream conn.Stream) { downstream.Head(h, true) })
		return
	}
	watch := x.life.Watch()
	x.downstream.Head(h, false)
	if watch.Alive() {
		x.conclude(func(downstream conn.Stream) { downstream.Data(body, true) })
	}
}

// conclude ends the response with last, and declines what is left of the request.
func (x *exchange) conclude(last func(downstream conn.Stream)) {
	watch := x.life.Watch()
	last(x.toDownstream(true))
	if watch.Alive() {
		x.abort(message.Fault{Cause: message.Finished})
	}
}

// toDownstream brings the exchange up to date for one event of the response, and returns whom it is for.
func (x *exchange) toDownstream(end bool) conn.Stream {
	if end && x.requestFlow.ended {
		downstream := x.releaseForLastEvent()
		x.report()
		return downstream
	}
	x.responseFlow.ended = end
	x.restartTimer()
	return x.downstream
}

// releaseForLastEvent releases the exchange before the event that ends it, and returns whom that is for.
func (x *exchange) releaseForLastEvent() conn.Stream {
	downstream := x.downstream
	x.responseFlow.ended = true
	if x.early.sending { // the backend has not been given the request's end, and now never will be
		x.resetUpstream(message.Fault{Cause: message.Finished})
	}
	x.release()
	return downstream
}

// toUpstream does the same for an event of the request. It returns nil while the guards have the request.
func (x *exchange) toUpstream(end bool) conn.Stream {
	upstream := x.upstream
	x.requestFlow.ended = end
	if end && x.responseFlow.ended {
		x.finish()
	} else {
		x.restartTimer()
	}
	return upstream
}
