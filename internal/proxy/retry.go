package proxy

import (
	"cmp"
	"slices"

	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// maxUnprocessed bounds how often a request is sent again that servers take and then provably decline.
const maxUnprocessed = 10

// serverFailed follows the loss of an attempt: it sends the request again if that is safe, and
// otherwise ends the exchange.
func (x *exchange) serverFailed(fault message.Fault) {
	broke := fault.Cause == message.ConnectionLost || fault.Cause == message.ReplyIncomplete
	// A kept-alive connection may close as it is reused. That says nothing against its server.
	stale := x.reused && fault.Cause == message.ConnectionLost && x.status == 0
	provoked := x.claim.Doubtful() && fault.Cause != message.ReplyTimeout
	if fault.Cause.BlamesServer() && !stale && !provoked && !x.replyEnded {
		x.observe(upstream.Failure)
	}
	switch {
	case !x.replayable:
		x.fail(fault)
	case fault.Unprocessed && x.unprocessed < maxUnprocessed:
		x.unprocessed++
		x.sendAgain(stale, fault)
	case !x.head.Idempotent() || !broke && (fault.Cause != message.ReplyTimeout || !x.target.retry.OnTimeout):
		x.fail(fault)
	case stale && x.hasAttempts(): // no budget: there are only as many of these as there were connections
		x.replays++
		x.pool.DropIdle()
		x.sendAgain(x.hasAttempts(), fault)
	case x.spendRetry():
		x.sendAgain(false, fault)
	default:
		x.fail(fault)
	}
}

// wantsRetry reports whether to try again in place of a final response.
func (x *exchange) wantsRetry(h *message.Head, end bool) bool {
	var listed bool
	if h.Status >= 400 {
		listed = slices.Contains(x.target.retry.Statuses, h.Status) && x.head.Idempotent()
	} else if x.grpc && end {
		code, _ := message.GRPCCodeOf(h.Fields)
		listed = x.target.retryGRPC[code]
	}
	return listed && x.replayable && x.spendRetry()
}

func (x *exchange) hasAttempts() bool { return int(x.replays)+1 < x.target.retry.Attempts }

func (x *exchange) spendRetry() bool {
	if !x.hasAttempts() || !x.balancer.SpendRetry() {
		return false
	}
	x.replays++
	return true
}

// sendAgain prefers a server that has not had the request, unless told to stay: a hashed key should
// not move for a stale connection.
func (x *exchange) sendAgain(stay bool, fault message.Fault) {
	x.countReplay()
	next := x.pool
	if !stay {
		x.tried = append(x.tried, x.pool)
		next = cmp.Or(x.balancer.Pick(x.hashKey, x.tried), next)
	}
	x.attempt(next, fault)
}
