package frameload

import (
	"errors"
	"fmt"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const (
	maxReplySize = 64 << 20
	// loginWait is how long requests wait for the reply to a log-in, which a server may be holding back.
	loginWait = time.Second
	// minAbandoned is how many timed-out requests a connection may always hold before it is replaced.
	minAbandoned = 64

	noReplyWarning = "the server closed a connection without any reply; check --layout, and whether it needs frames:// or --credential"
)

// A connection is one connection of a lane, and the handler of a framed.Client. It may go on collecting
// replies after the lane has opened the next one.
type connection struct {
	*client
	frames     framed.Client[ticket]
	sock       *loop.Conn
	maxPending int
	readAt     loop.Time // of the read under way; its replies came together, so they share one clock reading

	countedSent, countedReceived int64

	ready  bool
	closed bool
	// promptLogin says that the server answered the log-in at once, so it holds no replies back.
	promptLogin bool
	// stallShows says that it was half-closed with no room for another request, or after a long wait.
	stallShows bool
}

func (c *connection) Ready() {
	c.ready = true
	c.promptLogin = c.Credential != "" && !c.frames.LoggingIn()
	c.adopt(c)
}

func (c *connection) send(t ticket) {
	s := &c.slots[t.slot]
	payload, err := c.render(s.call.Number)
	if err != nil {
		c.release(t.slot).Finish(generator.Outcome{Failed: true, Cause: message.BadRequest.String(), Err: fmt.Errorf("the body: %w", err), Unsent: true})
		return
	}
	s.connection = c
	s.sent = c.sock.Loop().Now()
	c.frames.Submit(t, payload)
}

func (c *connection) ReadStarted() {
	c.readAt = c.sock.Loop().ReadClock()
	c.countTraffic()
}

func (c *connection) ReadEnded() {
	if c.prompt() {
		c.holdsReplies = false
	}
}

func (c *connection) Reply(t ticket, h frame.Header, whole []byte) (awaited bool) {
	if !c.live(t) {
		return false
	}
	call := c.release(t.slot)
	if c.Layout.Answers(h, c.Layout.Submit) {
		call.FinishAt(c.judge(h.Status, whole[c.Layout.ReplyHeader:]), c.readAt)
	} else {
		fault := explain(framed.WrongCommand(h, c.Layout.Submit))
		call.Finish(generator.Outcome{Failed: true, Cause: fault.Cause.String(), Err: fault.Err})
	}
	return true
}

func (c *connection) countTraffic() {
	sent, received := c.sock.Sent(), c.sock.Received()
	c.lane.Transfer(int(sent-c.countedSent), int(received-c.countedReceived))
	c.countedSent = sent
	c.countedReceived = received
}

// abandon gives up on a request that was sent at the given time.
func (c *connection) abandon(sent loop.Time) {
	c.frames.Abandon()
	abandoned := c.frames.Pending() - c.frames.Awaited()
	switch {
	case c.closed:
	case c.mayBeHolding(sent):
		c.lane.Warn(stallWarning)
		c.frames.HalfClose()
		c.retire()
	case c.current != c, abandoned > max(c.lane.Streams, minAbandoned):
		c.retire()
	}
}

// retire leaves further requests to a new connection.
func (c *connection) retire() {
	if c.current == c {
		c.current = nil
	}
	c.frames.Retire()
}

// Closed fails the requests that have no reply.
func (c *connection) Closed(fault message.Fault) {
	c.closed = true
	if errors.Is(fault.Err, loop.ErrStopped) {
		return
	}
	c.countTraffic()
	c.retire()
	fault = explain(fault)
	if !c.ready {
		c.failWaiting(&generator.ConnectError{Cause: fault.Cause.String(), Err: fmt.Errorf("cannot log in: %w", fault.Err)})
		return
	}
	if fault.Cause == message.ConnectionLost && c.frames.Awaited() > 0 {
		c.warnOfLoss(fault.Err)
	}
	// Unsent keeps the generator from dialing at once a server that never answered.
	outcome := generator.Outcome{Failed: true, Cause: fault.Cause.String(), Err: fault.Err, Unsent: c.sock.Received() == 0}
	for t := range c.frames.Requests() {
		if c.live(*t) {
			c.release(t.slot).Finish(outcome)
		}
	}
}

func (c *connection) warnOfLoss(err error) {
	switch {
	case c.frames.HalfClosed() && errors.Is(err, framed.ErrServerClosed):
		c.lane.Warn(droppedWarning)
	case !c.frames.HalfClosed() && c.sock.Received() == 0:
		c.lane.Warn(noReplyWarning)
	}
}

// explain rewords a fault in the terms of the flags.
func explain(fault message.Fault) message.Fault {
	refusal, refused := errors.AsType[*framed.LoginError](fault.Err)
	_, malformed := errors.AsType[*frame.Fault](fault.Err)
	switch {
	case refused:
		fault.Cause = message.BadResponse
		fault.Err = fmt.Errorf("the server refused --credential with status %d", refusal.Status)
	case malformed:
		fault.Err = fmt.Errorf("%w; check the scheme and --layout", fault.Err)
	case fault.Cause == message.BadResponse:
		fault.Err = fmt.Errorf("%w; check --layout", fault.Err)
	}
	return fault
}
