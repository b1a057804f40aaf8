package echo

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	// clientTimeout is how long a client may go without sending its request or taking its response.
	clientTimeout = time.Minute
	// maxSpare bounds the finished exchanges that a loop keeps for reuse.
	maxSpare = 4096
)

// A handler answers the requests of one loop.
type handler struct {
	local *conn.Local
	loop  *loop.Loop

	head    message.Head // of the response that is being sent
	queries queryReader
	spare   []*exchange

	watchers     map[*exchange]struct{} // the open calls of Health.Watch
	shuttingDown bool

	inFlight int
	counters counters.Route
	refusals counters.Causes
}

func newHandler(local *conn.Local) *handler {
	return &handler{local: local, loop: local.Loop, watchers: map[*exchange]struct{}{}}
}

func (h *handler) Refused(cause message.Cause) { h.refusals[cause]++ }

func (h *handler) Open(downstream conn.Stream, peer *conn.Peer) conn.Stream {
	var x *exchange
	if n := len(h.spare); n > 0 {
		x, h.spare = h.spare[n-1], h.spare[:n-1]
	} else {
		x = &exchange{handler: h}
		x.timer.Init(h.loop, x.expire)
	}
	h.inFlight++
	x.downstream = downstream
	x.peer = peer
	x.began = h.loop.Now()
	return x
}

// startHead returns a head that is valid until the next call.
func (h *handler) startHead(status int, fields ...message.Field) *message.Head {
	h.head.Clear()
	h.head.Status = status
	h.head.Fields = append(h.head.Fields, fields...)
	return &h.head
}

// An exchange is one request and its response. Any call to the client may end it, after which it is
// reused: code that goes on after such a call first checks that the generation is the same.
type exchange struct {
	exchangeState
	handler    *handler
	generation uint32
	timer      loop.Timer
}

// exchangeState is the part of an exchange that is cleared before it is reused.
type exchangeState struct {
	downstream conn.Stream
	peer       *conn.Peer
	began      loop.Time
	status     int // of the response, once it has begun

	requestEnded bool
	body         loop.Queue // the response's body so far, while it waits for the request's end

	http httpState
	call call
}

func (x *exchange) Head(h *message.Head, end bool) {
	x.requestEnded = end
	if !end {
		x.timer.Set(clientTimeout)
	}
	if h.IsGRPC() {
		x.openCall(h)
	} else {
		x.openHTTP(h)
	}
}

func (x *exchange) Data(p []byte, end bool) bool {
	x.requestEnded = end
	x.handler.counters.RequestBytes += uint64(len(p))
	if x.call.open {
		return x.readCall(p)
	}
	x.readUpload(len(p))
	return true
}

func (x *exchange) Trailers([]message.Field) { x.Data(nil, true) }

func (x *exchange) Resume() {
	switch {
	case x.call.open:
		x.downstream.Resume()
	case x.http.unsent > 0:
		x.sendFiller()
	}
}

func (x *exchange) Reset(fault message.Fault) {
	x.handler.counters.Errors[fault.Cause]++
	if x.status == 0 {
		x.status = fault.Cause.Status()
	}
	x.call.code = fault.Cause.GRPCCode()
	x.finish()
}

func (x *exchange) expire() {
	switch {
	case x.http.delaying:
		x.http.delaying = false
		x.respond()
	case x.http.unsent > 0 && conn.SinceSentBy(x.downstream) < clientTimeout:
		x.timer.Set(clientTimeout)
	default:
		downstream, stalled := x.downstream, message.Fault{Cause: message.ClientStalled}
		x.Reset(stalled)
		downstream.Reset(stalled)
	}
}

// finish counts the exchange and frees it. The caller then makes its last call to the client.
func (x *exchange) finish() {
	h := x.handler
	h.counters.ObserveStatus(x.status, h.loop.Now().Sub(x.began))
	if x.call.open {
		x.forgetCall()
	}
	x.body.Release(&h.loop.Buffers)
	x.exchangeState = exchangeState{}
	x.generation++
	h.inFlight--
	if len(h.spare) < maxSpare {
		x.timer.Stop()
		h.spare = append(h.spare, x)
	} else {
		x.timer.Release()
	}
}
