package conn

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var (
	errHeadCut  = &h1.Error{Cause: message.BadRequest, Reason: "the request ends inside its head"}
	errHeadSlow = &h1.Error{Cause: message.ClientStalled, Reason: "the request's head came too slowly"}
)

func (c *h1Server) drain() {
	if c.state == h1Idle || c.isUnused() {
		c.awaitRequest()
	}
}

// isUnused reports whether the connection is ready for its first request, and no byte of that has come.
func (c *h1Server) isUnused() bool {
	return c.state == h1New && c.sock.Unread() == 0 && !c.inHandshake()
}

func (c *h1Server) inHandshake() bool { return c.server.TLS != nil && c.peer.TLS == nil }

func (c *h1Server) Reset(message.Fault) {
	c.counterpart = nil
	if !c.writeDone || c.request.closeAfter {
		c.hangUp()
		return
	}
	c.sock.Resume()
	c.sock.SetTimeout(c.server.Timeouts.Head)
}

// hangUp closes the connection after its queued output. A body that ends with the connection gets a reset
// instead, so that the client cannot take a truncated one for whole. It returns the counterpart, if any.
func (c *h1Server) hangUp() Stream {
	if c.framing == unframed {
		c.sock.Abort()
	} else {
		c.sock.Linger()
	}
	return c.end()
}

func (c *h1Server) end() Stream {
	c.tellSent()
	c.server.remove(&c.entry)
	c.peer.End()
	return c.release()
}

func (c *h1Server) drop(fault message.Fault) {
	if counterpart := c.hangUp(); counterpart != nil {
		counterpart.Reset(fault)
	}
}

// refuse answers input that cannot be served, if no response has begun, and closes. input may be nil.
func (c *h1Server) refuse(err *h1.Error, input []byte) {
	fault := message.Fault{Cause: err.Cause, Err: err}
	if !c.isServing() {
		c.server.refuseRequest(h1.RequestLineOf(input), &c.peer, fault)
	}
	c.answerAndDrop(fault, err.Reason)
}

func (c *h1Server) answerAndDrop(fault message.Fault, detail string) {
	if !c.request.responding {
		h, body := c.local.FailureResponse(fault.Cause, detail)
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
	case !c.isServing() && c.sock.Unread() > 0:
		c.refuse(errHeadCut, nil)
	case !c.isServing():
		c.sock.Close()
		c.end()
	case c.readDone:
		c.eofMark = c.written()
		c.sock.SetTimeout(probeEvery)
	case c.decoder.EndAtClose():
		c.beforeEvent(true).Data(nil, true)
	default:
		c.drop(message.Fault{Cause: message.ClientGone})
	}
}

func (c *h1Server) written() int64 { return c.sock.Sent() + int64(c.sock.Queued()) }

// probe finds out whether a client has gone or has only half-closed. The two look alike until they are
// sent a byte, which a client that has gone answers with a reset. Before the response, probe sends the
// next byte of "HTTP/1.1 ", with which every response starts. During a response there is nothing to
// send, so a client that closes while the response is silent is taken to have gone.
func (c *h1Server) probe() {
	switch {
	case !c.sawEOF && c.request.responding:
	case !c.sawEOF && !c.sock.PeerClosing():
		c.sock.SetTimeout(probeEvery)
	case !c.request.responding && int(c.probed) < len(h1.ResponseStart):
		c.sock.Commit(append(c.sock.Reserve(1), h1.ResponseStart[c.probed]))
		c.probed++
		c.sock.SetTimeout(probeEvery)
	case c.request.responding && c.written() == c.eofMark && c.sock.Queued() == 0:
		c.drop(message.Fault{Cause: message.ClientGone})
	}
}

func (c *h1Server) OnTimeout() {
	switch idle := c.server.Timeouts.Idle; {
	case c.isServing() && c.tunnel:
		if c.sawEOF && c.decoder.EndAtClose() {
			c.beforeEvent(true).Data(nil, true)
		}
	case c.isServing() && c.counterpart != nil:
		c.probe()
	case c.inHead() && c.sock.Unread() > 0:
		c.refuse(errHeadSlow, nil)
	case c.sock.Queued() > 0 && c.sock.SinceSent() < idle:
		c.sock.SetTimeout(idle)
	case c.staysIdleAfterHandOver(): // a pool may never look at it, and lingering would keep the old process for that
		c.sock.Close()
		c.end()
	default:
		c.hangUp()
	}
}

// staysIdleAfterHandOver also requires that no response is still leaving, which a reset could destroy.
func (c *h1Server) staysIdleAfterHandOver() bool {
	grace := c.server.handOverGrace
	return grace > 0 && !c.isServing() && c.sock.Queued() == 0 && c.sock.SinceSent() >= grace/2
}

func (c *h1Server) OnClose(err error) {
	if c.inHandshake() && c.sock.HandshakeBegan() {
		c.server.Handler.Refused(message.ClientHandshake)
	}
	if counterpart := c.end(); counterpart != nil {
		counterpart.Reset(message.Fault{Cause: message.ClientGone, Err: err})
	}
}
