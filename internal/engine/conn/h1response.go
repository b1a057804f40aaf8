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
		if !r.isHTTP10 && c.sock.Queued() < loop.HighWater { // a client that does not read must not make them pile up
			c.writeHead(h, h.Length, unsent, h1.Persist)
		}
	case h.Status == 101:
		r.responding = true
		r.closeAfter = true
		c.writeHead(h, h.Length, unsent, h1.Persist)
		c.openTunnel()
		if c.sawEOF {
			c.sock.SetTimeout(0) // its half-close is passed on from OnTimeout
		}
	default:
		f, length := c.chooseFraming(h, end)
		r.responding = true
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
	case h.Length == message.UnknownLength && r.isHTTP10:
		return unframed, h.Length
	case h.Length == message.UnknownLength, !r.isHTTP10 && mayHaveTrailers(h, r.wantsTrailers):
		return chunked, h.Length
	}
	return counted, h.Length
}

// persistence decides whether another request may follow this response.
func (c *h1Server) persistence(h *message.Head, f framing) h1.Persistence {
	r := &c.request
	// A client that was not told to continue may or may not send its body, so the next byte is ambiguous.
	abandoned := !c.readDone && (r.awaitsContinue || h.Close && !c.canDiscardRest())
	r.closeAfter = r.closeAfter || f == unframed || abandoned || c.server.draining
	switch {
	case r.closeAfter:
		return h1.Close
	case r.isHTTP10:
		return h1.KeepAlive
	}
	return h1.Persist
}

func (c *h1Server) canDiscardRest() bool {
	return c.decoder.Verbatim() > 0 && c.decoder.Verbatim() <= maxUnwanted
}

func (c *h1Server) writeHead(h *message.Head, length int64, f framing, persistence h1.Persistence) {
	b := c.sock.Reserve(h1.HeadSize(h))
	start := len(b)
	b = h1.AppendResponse(b, h, length, f == chunked, persistence)
	if c.probed > 0 {
		b = append(b[:start], b[start+int(c.probed):]...)
		c.probed = 0
	}
	c.sock.Commit(b)
}

// wroteEnd lets an upload continue after its response, unless the client has reason to stop sending.
func (c *h1Server) wroteEnd() {
	if c.request.awaitsContinue || c.announcedClose() {
		c.drop(message.Fault{Cause: message.Finished})
	}
}

// announcedClose reports whether the response told the client that the connection ends. A client that
// asked for that itself in HTTP/1.1 learns nothing from it, and may go on sending.
func (c *h1Server) announcedClose() bool {
	r := &c.request
	return r.closeAfter && !c.tunnel && (r.isHTTP10 || !r.saidClose)
}

func (c *h1Server) exchangeOver() {
	c.state = h1Idle
	switch {
	case c.sawEOF, c.request.saidClose && c.sock.Unread() == 0:
		c.sock.Close()
		c.end()
	case c.request.closeAfter:
		c.hangUp()
	default:
		c.request = h1Request{}
		c.sock.Resume()
		c.awaitRequest()
	}
}

func (c *h1Server) awaitRequest() {
	if c.server.draining {
		c.sock.SetTimeout(c.server.idleGrace())
	} else {
		c.sock.SetTimeout(c.server.Timeouts.Idle)
	}
}

func (c *h1Server) OnDrain() {
	c.tellSent()
	switch {
	case c.counterpart != nil:
		c.counterpart.Resume()
	case !c.isServing():
		c.sock.Resume()
	}
}
