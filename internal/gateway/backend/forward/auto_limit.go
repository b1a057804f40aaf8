package forward

import (
	"net/http"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream/autolimit"
)

const errUpstreamQueues record.Reason = "its servers have begun to queue, and max_requests: auto admits no more"

// A hold is a call that waits while its upstream's limit is on trial.
type hold struct {
	call    *call // nil once that has ended
	loop    *loop.Loop
	limiter *autolimit.Limiter
	head    *message.Head
	waiter  autolimit.Waiter
	ticker  loop.Timer
}

// enterAutoLimit starts the call now, later, or not at all.
func (c *call) enterAutoLimit(h *message.Head) {
	ticket, verdict := c.to.autoLimit.Enter(c.local.loop.Now())
	if verdict == autolimit.Held {
		c.beginHold(h)
		return
	}
	c.startWith(ticket, h)
}

func (c *call) startWith(ticket autolimit.Ticket, h *message.Head) {
	if !ticket.Valid() {
		c.fail(message.Fault{Cause: message.Overloaded, Err: errUpstreamQueues})
		return
	}
	c.ticket = ticket
	c.start(h)
}

func (c *call) beginHold(head *message.Head) {
	h := &hold{call: c, loop: c.local.loop, limiter: c.to.autoLimit, head: head}
	c.hold = h
	c.waited = true
	(*fromServer)(c).Waiting(false)
	h.ticker.Init(h.loop, h.tick)
	h.ticker.NotATimeout()
	h.ticker.Set(autolimit.TickInterval)
	h.waiter.Wake = func(ticket autolimit.Ticket) {
		h.loop.Post(func() { h.woken(ticket) })
	}
	h.limiter.Wait(&h.waiter, h.loop.Now())
}

func (h *hold) tick() {
	h.limiter.Tick(h.loop.Now())
	h.ticker.Set(autolimit.TickInterval)
}

func (h *hold) woken(ticket autolimit.Ticket) {
	c := h.call
	if c != nil {
		c.endHold()
		c.startWith(ticket, h.head)
	} else if ticket.Valid() {
		h.limiter.Leave(ticket, autolimit.Untimed, h.loop.Now())
	}
}

func (c *call) endHold() {
	c.endWait()
	c.hold.ticker.Release()
	c.hold.call = nil
	c.hold = nil
}

// leaveAtResponse frees the call's place at its response's headers, so that streams and slow readers hold none.
// A server that sheds or fails may do so without queueing, so only other responses are timed.
func (c *call) leaveAtResponse(h *message.Head) {
	code := c.attempt.GRPCCode
	if h.Status >= 500 || h.Status == http.StatusTooManyRequests || code.IsServerError() || code == message.GRPCResourceExhausted {
		c.leaveAutoLimit(autolimit.Untimed)
	} else {
		c.leaveAutoLimit(autolimit.Answered)
	}
}

// leaveAtReset is for a call that ends before its response.
func (c *call) leaveAtReset(fault message.Fault) {
	gaveUp := fault.Cause == message.ClientGone || fault.Cause == message.ResponseTimeout || fault.Cause == message.DeadlineExceeded
	switch {
	case c.hold != nil:
		c.to.autoLimit.Cancel(&c.hold.waiter)
		c.endHold()
	case !c.ticket.Valid():
	case gaveUp && c.requestEnded:
		c.leaveAutoLimit(autolimit.Abandoned)
	default:
		c.leaveAutoLimit(autolimit.Untimed)
	}
}

func (c *call) leaveAutoLimit(outcome autolimit.Outcome) {
	c.to.autoLimit.Leave(c.ticket, outcome, c.local.loop.Now())
	c.ticket = autolimit.Ticket{}
}
