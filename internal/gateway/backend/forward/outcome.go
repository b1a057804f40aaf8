package forward

import (
	"net/http"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// judgeHead tells the balancer what a final response says about its server. A good start is not yet a
// success where the rest is due at once: a body of known length, or a gRPC call's first message.
func (c *call) judgeHead(h *message.Head, end bool) {
	c.to.balancer.Counts.Replies[h.Status/100]++
	if h.Status >= 400 {
		c.observe(c.statusOutcome(h.Status))
		return
	}
	c.claim.Accepted()
	switch {
	case c.grpc && end:
		c.observe(grpcOutcome(c.attempt.GRPCCode))
	case !end && (c.grpc || h.Length != message.UnknownLength):
		c.outcomePending = true
	default:
		c.observe(upstream.Success)
	}
}

func (c *call) judgeBody(end bool) {
	if c.outcomePending && (end || c.grpc) {
		c.observe(upstream.Success)
	}
}

func (c *call) judgeTrailers(fields []message.Field) {
	switch {
	case !c.outcomePending:
	case c.grpc:
		code, _ := message.GRPCCodeOf(fields)
		c.observe(grpcOutcome(code))
	default:
		c.observe(upstream.Success)
	}
}

// judgeReset tells the balancer of a client that sent its whole request, and gave up before any response.
func (c *call) judgeReset(fault message.Fault) {
	gaveUp := fault.Cause == message.ClientGone || fault.Cause == message.DeadlineExceeded
	if gaveUp && c.server != nil && c.requestEnded && !c.responseBegan {
		c.claim.Abandon(c.local.loop.Now().Sub(c.attempt.Connected))
	}
}

func (c *call) observe(outcome upstream.Outcome) {
	c.outcomePending = false
	c.claim.Observe(outcome)
}

func (c *call) statusOutcome(status int) upstream.Outcome {
	listed := c.to.ejectStatuses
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
