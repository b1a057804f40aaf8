package proxy

import (
	"net/http"
	"slices"

	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// judgeHead tells the balancer what a final response says about its server. A good start is not yet a
// success where the rest is due at once: a body of known length, or a gRPC call's first message.
func (x *exchange) judgeHead(h *message.Head, end bool) {
	if x.pool == nil { // a handler
		return
	}
	x.balancer.Counts.Replies[h.Status/100]++
	if h.Status >= 400 {
		x.observe(x.statusOutcome(h.Status))
		return
	}
	x.claim.Accepted()
	switch {
	case x.grpc && end:
		code, _ := message.GRPCCodeOf(h.Fields)
		x.observe(grpcOutcome(code))
	case !end && (x.grpc || h.Length != message.UnknownLength):
		x.outcomePending = true
	default:
		x.observe(upstream.Success)
	}
}

func (x *exchange) judgeBody(end bool) {
	if x.outcomePending && (end || x.grpc) {
		x.observe(upstream.Success)
	}
}

func (x *exchange) judgeTrailers() {
	switch {
	case !x.outcomePending:
	case x.grpc:
		x.observe(grpcOutcome(x.grpcCode))
	default:
		x.observe(upstream.Success)
	}
}

func (x *exchange) observe(outcome upstream.Outcome) {
	x.outcomePending = false
	x.claim.Observe(outcome)
}

func (x *exchange) statusOutcome(status int) upstream.Outcome {
	listed := x.target.ejectStatuses
	switch {
	case status == http.StatusLoopDetected: // the configuration's fault, whichever server it passed
		return upstream.Rejection
	case slices.Contains(listed, status), len(listed) == 0 && status >= 500:
		return upstream.Failure
	case status >= 500, status == http.StatusTooManyRequests:
		return upstream.Error
	}
	return upstream.Rejection
}

func grpcOutcome(code message.GRPCCode) upstream.Outcome {
	switch {
	case code == message.GRPCOK:
		return upstream.Success
	case code.IsServerError():
		return upstream.Failure
	case code == message.GRPCResourceExhausted:
		return upstream.Error
	}
	return upstream.Rejection
}
