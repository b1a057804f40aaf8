package conn

import (
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func (c *h1Server) Head(h *message.Head, end bool) {
	switch r := &c.request; {
	case h.Interim():
		r.awaitsContinue = r.awaitsContinue && h.Status != 100
		if !r.old && c.sock.Queued() < loop.HighWater { // one that cannot leave is of no use, and they could be endless
			c.writeHead(h, h.Length, unsent, h1.Persist)
		}
	case h.Status == 101:
		r.replying, r.last = true, true
		c.writeHead(h, h.Length, unsent, h1.Persist)
		c.openTunnel()
		if c.sawEOF {
			c.sock.SetTimeout(0) // its half-close is passed on from OnTimeout
		}
	default:
		f, length := c.chooseFraming(h, end)
		r.replying = true
		c.writeHead(h, length, f, c.persistence(h, f))
		c.startBody(f, length, end)
	}
}

func (c *h1Server) chooseFraming(h *message.Head, end bool) (framing, int64) {
	switch r := &c.request; {
	case r.isHEAD || h.Bodiless():
		return unsent, h.Length
	case end:
		return counted, max(h.Length, 0)
	case h.Length == message.UnknownLength && r.old:
		return unframed, h.Length
	case h.Length == message.UnknownLength, !r.old && mayHaveTrailers(h, r.wantsTrailers):
		return chunked, h.Length
	}
	return counted, h.Length
}

// persistence decides whether another request may follow this reply.
func (c *h1Server) persistence(h *message.Head, f framing) h1.Persistence {
	r := &c.request
	// A client that was not told to continue may or may not send its body: the next byte has two readings.
	abandoned := !c.readDone && (r.awaitsContinue || h.Close && !c.littleLeft())
	r.last = r.last || f == unframed || abandoned || c.server.draining
	switch {
	case r.last:
		return h1.Close
	case r.old:
		return h1.KeepAlive
	}
	return h1.Persist
}

func (c *h1Server) littleLeft() bool {
	return c.decoder.Verbatim() > 0 && c.decoder.Verbatim() <= maxUnwanted
}

func (c *h1Server) writeHead(h *message.Head, length int64, f framing, persistence h1.Persistence) {
	b := c.sock.Reserve(h1.HeadSize(h))
	start := len(b)
	b = h1.AppendReply(b, h, length, f == chunked, persistence)
	if c.probed > 0 {
		b, c.probed = append(b[:start], b[start+int(c.probed):]...), 0
	}
	c.sock.Commit(b)
}

// wroteEnd lets an upload go on behind its reply, unless the reply told the client that it need not.
func (c *h1Server) wroteEnd() {
	if c.request.awaitsContinue || c.request.last && !c.tunnel && (c.request.old || !c.request.saidClose) {
		c.drop(message.Fault{Cause: message.Finished})
	}
}

func (c *h1Server) exchangeOver() {
	c.busy = false
	switch {
	case c.sawEOF, c.request.saidClose && c.sock.Unread() == 0:
		c.sock.Close()
		c.end()
	case c.request.last:
		c.hangUp()
	default:
		c.request = h1Request{}
		c.sock.Resume()
		c.awaitRequest()
	}
}

func (c *h1Server) awaitRequest() {
	if c.server.draining {
		c.sock.SetTimeout(drainGrace)
	} else {
		c.sock.SetTimeout(c.server.Timeouts.Idle)
	}
}

func (c *h1Server) OnDrain() {
	switch {
	case c.peer != nil:
		c.peer.Resume()
	case !c.busy:
		c.sock.Resume()
	}
}
