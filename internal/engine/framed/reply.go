package framed

import (
	"errors"
	"fmt"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

// maxGathered is how many bytes of replies are written before the rest of the input is looked at.
const maxGathered = loop.HighWater

// A Ticket stands for a reply that is owed.
type Ticket struct {
	Command uint64
	id      uint64 // in a layout without ids, the reply's turn
	size    int
}

// An order holds the replies that are ready before their turn, in a layout without ids.
type order struct {
	issued, due uint64
	early       map[uint64][]byte // nil for a reply that cannot be given
}

func (o *order) release(pool *loop.Pool) {
	if o == nil {
		return
	}
	for _, reply := range o.early {
		pool.Put(reply)
	}
	clear(o.early)
}

// Reply answers the request that the Handler is being given.
func (c *Session) Reply(h frame.Header, status uint64, payload []byte) {
	s := c.server
	n := len(s.gathered)
	if status == frame.Success && len(payload) == 0 && c.settings.Layout == frame.Default && frame.QuickSuccess(s.gathered[n:cap(s.gathered)], h.Command, h.ID) {
		s.gathered = s.gathered[:n+frame.DefaultReplyHeader]
		s.Counts.Replies++
		return
	}
	c.reply(h, status, payload)
}

func (c *Session) reply(h frame.Header, status uint64, payload []byte) {
	s, layout := c.server, c.settings.Layout
	size := layout.ReplyHeader + len(payload)
	if c.order != nil || status > layout.Status.Max() || size > min(maxGathered, layout.MaxSize()) {
		c.Answer(c.Defer(h), status, payload)
		return
	}
	if len(s.gathered)+size > maxGathered {
		c.flush()
	}
	s.gathered = layout.AppendReply(s.gathered, h.Command, h.ID, status, payload)
	s.Counts.Replies++
}

// flush writes the gathered replies.
func (c *Session) flush() {
	if s := c.server; c.reading && len(s.gathered) > 0 {
		c.sock.Write(s.gathered)
		s.gathered = s.gathered[:0]
		c.full = c.sock.Full()
		c.settle()
	}
}

// Defer promises a later reply to the request that the Handler is being given. The ticket must be
// passed to Answer or Relay, once, on the loop.
func (c *Session) Defer(h frame.Header) Ticket {
	c.flush()
	t := Ticket{h.Command, h.ID, h.Size}
	if c.settings.Layout.Ordered() {
		if c.order == nil {
			c.order = &order{early: map[uint64][]byte{}}
		}
		t.id = c.order.issued
		c.order.issued++
	}
	c.owed++
	c.owedBytes += h.Size
	c.settle()
	return t
}

// Answer gives a deferred reply. One that the layout cannot express never passes for a success.
func (c *Session) Answer(t Ticket, status uint64, payload []byte) {
	if c.closed {
		return
	}
	layout := c.settings.Layout
	size := layout.ReplyHeader + len(payload)
	if layout.Status.Size > 0 && status > layout.Status.Max() || size > layout.MaxSize() {
		c.server.report(c.sock.Loop(), c.Remote(), "unfit_reply", fmt.Errorf("the layout has no room for status %d with %d bytes", status, len(payload)))
		status = frame.Unknown
		payload = nil
		size = layout.ReplyHeader
	}
	if status != frame.Success && layout.Status.Size == 0 {
		c.End("no_status", errors.New("a request failed, and the layout has no status field to say so"))
		c.deliver(t, nil)
		return
	}
	c.deliver(t, layout.AppendReply(c.reserve(t, size), t.Command, t.id, status, payload))
}

// Relay gives a deferred reply that is a copy of another's, but for its id.
func (c *Session) Relay(t Ticket, whole []byte) {
	if !c.closed {
		c.deliver(t, c.settings.Layout.AppendWithID(c.reserve(t, len(whole)), whole, t.id))
	}
}

func (c *Session) isEarly(t Ticket) bool { return c.order != nil && t.id != c.order.due }

// reserve returns room for a reply, to be passed to deliver.
func (c *Session) reserve(t Ticket, size int) []byte {
	if c.isEarly(t) {
		return c.sock.Loop().Buffers.Get(size)
	}
	return c.sock.Reserve(size)
}

// deliver takes a reply, or nil for one that will never come. An early one still counts as owed,
// which bounds the memory that waits.
func (c *Session) deliver(t Ticket, reply []byte) {
	c.owedBytes -= t.size
	switch {
	case c.closed:
		return
	case c.isEarly(t):
		c.order.early[t.id] = reply
	default:
		c.owed--
		if reply != nil {
			c.sock.Commit(reply)
			c.server.Counts.Replies++
		}
		if c.order != nil {
			c.passTurn(reply != nil)
		}
		c.full = c.sock.Full()
	}
	c.settle()
}

// passTurn writes the replies whose turn has come. After a gap, each would be taken for another's.
func (c *Session) passTurn(given bool) {
	for o := c.order; given; {
		o.due++
		reply, ready := o.early[o.due]
		if !ready {
			return
		}
		delete(o.early, o.due)
		given = reply != nil
		if given {
			c.sock.Write(reply)
			c.sock.Loop().Buffers.Put(reply)
			c.server.Counts.Replies++
			c.owed--
		}
	}
	c.close()
}
