package proxy

import (
	"net/http"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/prefetch"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxKeptHead is the size up to which a request's head is kept until a short response ends. That spares
// copying the record's text, which most records never need.
const maxKeptHead = 2 << 10

// fromUpstream is an exchange as its backend sees it. Its events are the response.
type fromUpstream exchange

func (u *fromUpstream) Head(h *message.Head, end bool) {
	x := (*exchange)(u)
	x.lapAtResponseHead(h)
	if h.Interim() {
		x.awaitsContinue = x.awaitsContinue && h.Status != http.StatusContinue
		x.toDownstream(false).Head(h, false)
		return
	}
	x.awaitsContinue = false
	x.record.Responded = x.forwarder.loop.Now()
	x.record.Stream = !end && x.isStream(h)
	if x.record.Stream && !x.record.GRPC || cap(x.headText) > maxKeptHead {
		x.releaseHead()
	}
	if h.Status == http.StatusSwitchingProtocols {
		x.requestFlow.ended = false
	}
	if x.record.GRPC {
		x.mayBeUnary = x.requestFlow.ended
		x.grpcResponse = h.Length == message.UnknownLength && h.IsGRPC()
		x.record.GRPCCode, _ = message.GRPCCodeOf(h.Fields)
	}
	x.beginResponse(h)
	if x.changed.scheme != "" {
		x.invalidate(h)
	}
	x.toDownstream(end).Head(h, end)
}

// beginResponse notes a final head, be it a backend's or the gateway's own, and applies the route's policies to it.
func (x *exchange) beginResponse(h *message.Head) {
	x.record.Status = h.Status
	if x.policies != nil {
		x.policies.EditResponse(h, x.record.Cause != message.Finished)
	}
}

func (u *fromUpstream) Data(p []byte, end bool) bool {
	x := (*exchange)(u)
	x.lap()
	switch {
	case x.record.ResponseBytes == 0 && x.record.GRPC:
		x.noteFirstMessage(p)
	case x.record.ResponseBytes > 0 && x.headText != nil && !end:
		x.releaseHead()
	}
	x.countResponse(len(p))
	if end && x.requestFlow.ended {
		downstream := x.releaseForLastEvent()
		more := downstream.Data(p, true)
		x.reportWhenSent(downstream, !more || x.responseFlow.paused || len(p) >= loop.HighWater)
		return more
	}
	watch := x.life.Watch()
	more := x.toDownstream(end).Data(p, end)
	if !more && watch.Alive() {
		x.responseFlow.paused = true
	}
	return more
}

func (u *fromUpstream) Trailers(fields []message.Field) {
	x := (*exchange)(u)
	if x.record.GRPC {
		x.record.GRPCCode, _ = message.GRPCCodeOf(fields)
		x.record.Stream = !x.endsUnaryCall()
	}
	x.lap()
	if !x.requestFlow.ended {
		x.toDownstream(true).Trailers(fields)
		return
	}
	downstream := x.releaseForLastEvent()
	downstream.Trailers(fields)
	x.reportWhenSent(downstream, x.responseFlow.paused)
}

// Resume also says that the request has moved, so the wait for its response begins anew.
func (u *fromUpstream) Resume() {
	x := (*exchange)(u)
	x.lap()
	paused := x.requestFlow.paused
	x.requestFlow.paused = false
	x.restartTimer()
	if paused {
		x.downstream.Resume()
	}
}

func (u *fromUpstream) Reset(fault message.Fault) {
	x := (*exchange)(u)
	x.lap()
	x.upstream = nil
	if fault.Cause == message.Finished && !x.responseFlow.ended {
		fault.Cause = message.ConnectionLost
	}
	x.fail(fault)
}

func (u *fromUpstream) SpliceTarget() *loop.Conn { return conn.SpliceTargetOf(u.downstream) }

func (u *fromUpstream) Spliced(n int, end bool) bool {
	x := (*exchange)(u)
	x.lap()
	x.countResponse(n)
	if end && x.requestFlow.ended {
		downstream := x.releaseForLastEvent()
		more := downstream.(conn.Splicer).Spliced(n, true)
		x.reportWhenSent(downstream, true)
		return more
	}
	watch := x.life.Watch()
	more := x.toDownstream(end).(conn.Splicer).Spliced(n, end)
	if !more && watch.Alive() {
		x.responseFlow.paused = true
	}
	return more
}

func (u *fromUpstream) SinceSent() time.Duration { return conn.SinceSentBy(u.downstream) }

func (u *fromUpstream) Prefetch(hops int) {
	if hops == 0 {
		prefetch.Value(u)
	} else {
		conn.PrefetchFrom(u.downstream, hops-1)
	}
}
