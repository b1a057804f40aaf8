package frameload

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const longestConnect = 5 * time.Second

// A client is one lane. It connects whenever a request waits and it has no link.
type client struct {
	*local
	lane    *generator.Lane
	current *link // nil unless one takes requests
	waiting []ticket

	failed              int // addresses in a row
	dialing, announcing bool
	ended               bool // no request will follow
	held                bool // the server has been seen to hold its replies back
}

func (c *client) Connect() {
	c.announcing = true
	c.dial()
}

func (c *client) Send(call *generator.Call) {
	for call.Slot >= len(c.slots) {
		c.slots = append(c.slots, slot{})
	}
	s := &c.slots[call.Slot]
	s.call, s.link = call, nil
	c.place(ticket{int32(call.Slot), s.generation})
}

func (c *client) place(t ticket) {
	if k := c.current; k != nil && k.pending.Len() == k.ids { // given up, and never answered
		k.retire()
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
	c.vacate(int32(call.Slot))
	if s.link != nil {
		s.link.abandon(s.sent)
	} else if len(c.waiting) > 2*c.lane.Streams {
		c.waiting = slices.DeleteFunc(c.waiting, func(t ticket) bool { return !c.live(t) })
	}
}

// End is for the generator.
func (c *client) End() {
	c.ended = true
	if c.current != nil {
		c.current.watch()
	}
}

func (c *client) dial() {
	c.dialing = true
	target, found, err := c.Site.Target(c.lane.Index, c.failed)
	if !found {
		// By mail, as any dial's answer comes later: a request that fails at once is followed by another.
		c.conns.Loop.Post(func() { c.refused(message.Fault{Cause: message.DNSFailure, Err: err}) })
		return
	}
	target.Speaker = c
	c.conns.Dial(&target, longestConnect, c)
}

// Start takes the connection that dial asked for.
func (c *client) Start(sock *loop.Conn, _ conn.Owner) {
	k := &link{client: c, sock: sock, pending: frame.NewPending[ticket](c.Layout), ids: c.Layout.MaxPending()}
	sock.Handle(k)
	if c.Credential == "" {
		c.adopt(k)
	} else {
		k.logIn()
	}
}

func (c *client) Equal(other conn.Speaker) bool { return other == c }
func (c *client) Vacant(conn.Client)            {}

// Gone says that a dial failed.
func (c *client) Gone(_ conn.Client, fault message.Fault) {
	c.failed++
	if _, more, _ := c.Site.Target(c.lane.Index, c.failed); more {
		c.dial()
	} else {
		c.refused(fault)
	}
}

func (c *client) refused(fault message.Fault) { c.failWaiting(c.Site.Explain(fault)) }

func (c *client) adopt(k *link) {
	k.adopted, c.current = true, k
	waiting := c.dialed(nil)
	c.lane.Allow(k.ids)
	for _, t := range waiting {
		if c.live(t) {
			c.place(t)
		}
	}
}

func (c *client) failWaiting(failure *generator.ConnectError) {
	for _, t := range c.dialed(failure) {
		if c.live(t) {
			c.vacate(t.slot).Finish(generator.Outcome{Failed: true, Cause: failure.Cause, Err: failure, Unsent: true})
		}
	}
}

// dialed ends a dial, and returns the requests that waited for it.
func (c *client) dialed(failure *generator.ConnectError) (waiting []ticket) {
	if c.announcing {
		c.announcing = false
		c.lane.Connected(failure)
	}
	waiting, c.waiting, c.dialing, c.failed = c.waiting, nil, false, 0
	return waiting
}
