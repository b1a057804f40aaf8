package framed

import (
	"errors"
	"fmt"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

// maxBufferedReplies is how many bytes of replies are written before the rest of the input is looked at.
const maxBufferedReplies = loop.HighWater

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
	n := len(s.replies)
	bareSuccess := status == frame.Success && len(payload) == 0
	if bareSuccess && c.settings.Layout == frame.Default && frame.QuickSuccess(s.replies[n:cap(s.replies)], h.Command, h.ID) {
		s.replies = s.replies[:n+frame.DefaultReplyHeader]
		s.Counts.Replies++
		return
	}
	c.reply(h, status, payload)
}

func (c *Session) reply(h frame.Header, status uint64, payload []byte) {
	s, layout := c.server, c.settings.Layout
	size := layout.ReplyHeader + len(payload)
	if c.order != nil || status > layout.Status.Max() || size > min(maxBufferedReplies, layout.MaxSize()) {
		c.Answer(c.Defer(h), status, payload)
		return
	}
	if len(s.replies)+size > maxBufferedReplies {
		c.flush()
	}
	s.replies = layout.AppendReply(s.replies, h.Command, h.ID, status, payload)
	s.Counts.Replies++
}

// flush writes the buffered replies.
func (c *Session) flush() {
	s := c.server
	if c.reading && len(s.replies) > 0 {
		c.sock.Write(s.replies)
		s.replies = s.replies[:0]
		c.full = c.sock.Full()
		c.updateState()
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
	c.updateState()
	return t
}

// Answer gives a deferred reply. One that the layout cannot express is sent as Unknown.
func (c *Session) Answer(t Ticket, status uint64, payload []byte) {
	if c.closed {
		return
	}
	layout := c.settings.Layout
	size := layout.ReplyHeader + len(payload)
	statusTooLarge := layout.Status.Size > 0 && status > layout.Status.Max()
	if statusTooLarge || size > layout.MaxSize() {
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
			c.writeReadyReplies(reply != nil)
		}
		c.full = c.sock.Full()
	}
	c.updateState()
}

// writeReadyReplies writes the replies whose turn has come. If one cannot be given, it closes the
// connection, since the client would match every later reply to the wrong request.
func (c *Session) writeReadyReplies(given bool) {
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
