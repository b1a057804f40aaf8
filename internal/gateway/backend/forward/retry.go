package forward

import (
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// maxUnprocessed bounds how often a request is sent again that servers take and then provably decline.
const maxUnprocessed = 10

// retryCounts are how often a request was sent again.
type retryCounts struct {
	processed   uint8 // though a server may have acted on it
	unprocessed uint8
}

// TimedOut ignores a timeout while a connection is awaited, which has a timeout of its own.
func (c *call) TimedOut(fault message.Fault) {
	if c.server != nil {
		c.dropServer(fault)
		c.attemptFailed(fault)
	}
}

// stopRetrying makes the present attempt the last.
func (c *call) stopRetrying() {
	c.dropKeptRequest()
	if c.isRetrier {
		c.isRetrier = false
		c.request.Retrier = nil
	}
}

// attemptFailed sends the request again if that is safe, and otherwise ends the call.
func (c *call) attemptFailed(fault message.Fault) {
	// A kept-alive connection may close as it is reused. That says nothing against its server.
	stale := c.reused && fault.Cause == message.ConnectionLost && !c.responseBegan
	provoked := c.claim.MayBreakConnection() && fault.Cause != message.ResponseTimeout
	if !c.responseEnded {
		c.noteFault(fault)
		if fault.Cause.BlamesServer() && !stale && !provoked {
			c.observe(upstream.Failure)
		}
	}
	switch {
	case !c.kept.whole:
		c.fail(fault)
	case fault.Unprocessed && c.retries.unprocessed < maxUnprocessed:
		c.attempt.Declined = true
		c.retries.unprocessed++
		c.claim.Retry(stale)
	case !c.claim.Head.Idempotent() || !c.retriesCause(fault.Cause):
		c.fail(fault)
	case stale && c.hasAttempts(): // no budget: there are only as many of these as there were connections
		c.retries.processed++
		c.claim.DropIdle()
		c.claim.Retry(c.hasAttempts())
	case c.spendRetry():
		c.claim.Retry(false)
	default:
		c.fail(fault)
	}
}

func (c *call) retriesCause(cause message.Cause) bool {
	if cause == message.ResponseTimeout {
		return c.to.retry.OnTimeout
	}
	return cause == message.ConnectionLost || cause == message.ResponseIncomplete
}

// spendRetryOn reports whether to try again in place of a final response, and if so spends the retry.
func (c *call) spendRetryOn(h *message.Head, end bool) bool {
	var listed bool
	if h.Status >= 400 {
		listed = slices.Contains(c.to.retry.Statuses, h.Status) && c.claim.Head.Idempotent()
	} else if c.grpc && end {
		listed = c.to.retryGRPC[c.attempt.GRPCCode]
	}
	return listed && c.kept.whole && c.spendRetry()
}

func (c *call) hasAttempts() bool { return int(c.retries.processed)+1 < c.to.retry.Attempts }

func (c *call) spendRetry() bool {
	if !c.hasAttempts() {
		return false
	}
	spent := c.to.balancer.SpendRetry()
	if spent {
		c.retries.processed++
	}
	return spent
}
