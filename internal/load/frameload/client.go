package frameload

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const connectTimeout = 5 * time.Second

// A client sends the requests of one lane. It connects whenever a request waits and it has no connection.
type client struct {
	*local
	lane    *generator.Lane
	current *connection // nil unless one takes requests
	waiting []ticket

	failedAddresses int // how many addresses the current dial has tried in vain
	dialing         bool
	reportsConnect  bool // the lane waits to hear how the dial went
	ended           bool // no request will follow
	holdsReplies    bool // the server has been seen to hold its replies back
}

func (c *client) Connect() {
	c.reportsConnect = true
	c.dial()
}

func (c *client) Send(call *generator.Call) {
	for call.Slot >= len(c.slots) {
		c.slots = append(c.slots, slot{generation: 1})
	}
	s := &c.slots[call.Slot]
	s.call = call
	s.connection = nil
	c.dispatch(ticket{int32(call.Slot), s.generation})
}

func (c *client) dispatch(t ticket) {
	if c.current != nil && c.current.frames.Pending() == c.current.maxPending { // abandoned requests hold every id
		c.current.retire()
	}
	if c.current != nil {
		c.current.send(t)
		return
	}
	c.waiting = append(c.waiting, t)
	if !c.dialing {
		c.dial()
	}
}

func (c *client) Cancel(call *generator.Call) {
	s := c.slots[call.Slot]
	c.release(int32(call.Slot))
	if s.connection != nil {
		s.connection.abandon(s.sent)
	} else if len(c.waiting) > 2*c.lane.Streams {
		c.waiting = slices.DeleteFunc(c.waiting, func(t ticket) bool { return !c.live(t) })
	}
}

// End says that no request will follow.
func (c *client) End() {
	c.ended = true
	if c.current != nil {
		c.current.frames.WatchStall()
	}
}

func (c *client) dial() {
	c.dialing = true
	target, found, err := c.Site.Target(c.lane.Index, c.failedAddresses)
	if !found {
		// Fail later, as a real dial does. A request that fails at once is followed by another, which would recurse.
		c.conns.Loop.Post(func() { c.refused(message.Fault{Cause: message.DNSFailure, Err: err}) })
		return
	}
	target.ClientProtocol = c
	c.conns.Dial(&target, connectTimeout, c)
}

// Start takes the connection that dial asked for.
func (c *client) Start(sock *loop.Conn, _ conn.Owner) {
	opened := &connection{client: c, sock: sock, maxPending: c.Layout.MaxPending()}
	opened.frames.Start(sock, framed.ClientSettings{
		Layout:       c.Layout,
		MaxReplySize: maxReplySize,
		Credential:   c.Credential,
		LoginWait:    loginWait,
		ProbeWindow:  probeWindow,
	}, opened)
}

func (c *client) Equal(other conn.ClientProtocol) bool { return other == c }
func (c *client) Vacant(conn.Client)                   {}

// Gone says that a dial failed.
func (c *client) Gone(_ conn.Client, fault message.Fault) {
	c.failedAddresses++
	_, more, _ := c.Site.Target(c.lane.Index, c.failedAddresses)
	if more {
		c.dial()
	} else {
		c.refused(fault)
	}
}

func (c *client) refused(fault message.Fault) { c.failWaiting(c.Site.Explain(fault)) }

// adopt sends the waiting requests, and all later ones, on a new connection.
func (c *client) adopt(opened *connection) {
	c.current = opened
	waiting := c.finishDial(nil)
	c.lane.Allow(opened.maxPending)
	for _, t := range waiting {
		if c.live(t) {
			c.dispatch(t)
		}
	}
}

func (c *client) failWaiting(failure *generator.ConnectError) {
	for _, t := range c.finishDial(failure) {
		if c.live(t) {
			c.release(t.slot).Finish(generator.Outcome{Failed: true, Cause: failure.Cause, Err: failure, Unsent: true})
		}
	}
}

// finishDial ends a dial, and returns the requests that waited for it.
func (c *client) finishDial(failure *generator.ConnectError) (waiting []ticket) {
	if c.reportsConnect {
		c.reportsConnect = false
		c.lane.Connected(failure)
	}
	waiting = c.waiting
	c.waiting = nil
	c.dialing = false
	c.failedAddresses = 0
	return waiting
}
