package conn

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func (c *h1Server) drain() {
	if !c.busy && !c.inHead || !c.served && c.sock.Unread() == 0 && (c.server.TLS == nil || c.client.TLS != nil) {
		c.awaitRequest()
	}
}

func (c *h1Server) Reset(message.Fault) {
	c.peer = nil
	if !c.writeDone || c.request.last {
		c.hangUp()
		return
	}
	c.sock.Resume()
	c.sock.SetTimeout(c.server.Timeouts.Head)
}

// hangUp closes so that a whole reply arrives, and a cut one cannot pass for whole.
func (c *h1Server) hangUp() Stream {
	if c.framing == unframed {
		c.sock.Abort()
	} else {
		c.sock.Linger()
	}
	return c.end()
}

func (c *h1Server) end() Stream {
	c.server.leave(&c.tenancy)
	c.client.End()
	return c.release()
}

func (c *h1Server) drop(fault message.Fault) {
	if peer := c.hangUp(); peer != nil {
		peer.Reset(fault)
	}
}

// refuse answers input that cannot be served, if no reply has begun, and closes.
func (c *h1Server) refuse(fault message.Fault, detail string) {
	if !c.busy {
		c.server.Handler.Refused(fault.Cause)
	}
	if !c.request.replying {
		h, body := c.local.FailureReply(fault.Cause, detail)
		c.writeHead(h, h.Length, counted, h1.Close)
		if !c.request.isHEAD {
			c.sock.Write(body)
		}
	}
	c.drop(fault)
}

func (c *h1Server) OnEOF() {
	c.sawEOF = true
	switch {
	case !c.busy && c.sock.Unread() > 0:
		c.refuse(message.Fault{Cause: message.BadRequest}, "the request ends inside its head")
	case !c.busy:
		c.exchangeOver()
	case c.readDone:
		c.eofMark = c.written()
		c.sock.SetTimeout(probeEvery)
	case c.decoder.EndAtClose():
		c.sender(true).Data(nil, true)
	default:
		c.drop(message.Fault{Cause: message.ClientGone})
	}
}

func (c *h1Server) written() int64 { return c.sock.Sent() + int64(c.sock.Queued()) }

// probe tells a client that has gone from one that only half-closed, which look alike until they are
// sent something: the first answers with a reset. Before the reply, that is the next byte of the
// text that every reply starts with. In the middle of a silent reply there is nothing to send, and
// a client that closes there has gone.
func (c *h1Server) probe() {
	switch {
	case !c.sawEOF && c.request.replying:
	case !c.sawEOF && !c.sock.Ending():
		c.sock.SetTimeout(probeEvery)
	case !c.request.replying && int(c.probed) < len(h1.ReplyStart):
		c.sock.Commit(append(c.sock.Reserve(1), h1.ReplyStart[c.probed]))
		c.probed++
		c.sock.SetTimeout(probeEvery)
	case c.request.replying && c.written() == c.eofMark && c.sock.Queued() == 0:
		c.drop(message.Fault{Cause: message.ClientGone})
	}
}

func (c *h1Server) OnTimeout() {
	switch idle := c.server.Timeouts.Idle; {
	case c.busy && c.tunnel:
		if c.sawEOF && c.decoder.EndAtClose() {
			c.sender(true).Data(nil, true)
		}
	case c.busy && c.peer != nil:
		c.probe()
	case !c.busy && c.inHead && c.sock.Unread() > 0:
		c.refuse(message.Fault{Cause: message.ClientStalled}, "the request's head came too slowly")
	case c.sock.Queued() > 0 && c.sock.SinceSent() < idle:
		c.sock.SetTimeout(idle)
	default:
		c.hangUp()
	}
}

func (c *h1Server) OnClose(err error) {
	if c.server.TLS != nil && c.client.TLS == nil && c.sock.Greeted() {
		c.server.Handler.Refused(message.ClientHandshake)
	}
	if peer := c.end(); peer != nil {
		peer.Reset(message.Fault{Cause: message.ClientGone, Err: err})
	}
}
