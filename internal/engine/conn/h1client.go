package conn

import (
	"errors"
	"io"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxInterimBytes bounds the interim replies of one exchange, which no back-pressure holds up.
const maxInterimBytes = 1 << 20

var (
	errInterim      = errors.New("the server sent more than 1 MiB of interim replies")
	errUnasked      = errors.New("the server sent bytes that answer no request")
	errUnaskedSwap  = errors.New("the server switched to a protocol that was not offered")
	errEarlySwap    = errors.New("the server switched protocols inside the request's body")
	errNoCloseAlert = errors.New("the body ends with the connection, which had no TLS close_notify")
)

// An h1Client is the client side of an HTTP/1.1 connection. It carries one exchange at a time.
type h1Client struct {
	h1Link
	owner Owner

	sentMark, receivedMark int64 // the socket's counts when the exchange began

	keepAlive time.Duration // the idle time that the server announced, or 0
	repliedAt loop.Time     // when the final head came

	isHEAD, offered bool
	wasHeld         bool // the response was not read as it came
	replying        bool // the final head was read
	reusable        bool
	reading         bool // inside OnData
	willClose       bool // the server said so
	vacant          bool
}

func startH1Client(local *Local, sock *loop.Conn, owner Owner) {
	c := &h1Client{owner: owner, vacant: true, reusable: true}
	c.sock = sock
	c.local = local
	c.side = c
	c.decoder.Unfold = local.Unfold
	sock.Unshared(true)
	sock.Handle(c)
	if sharing, ok := owner.(SharingOwner); ok {
		// The request that it was opened for may have found another connection, and then this one is idle from the start.
		c.keepAlive = sharing.Traits().keepAlive
	}
	if c.keepAlive != 0 {
		sock.SetTimeout(c.idleTimeLeft())
	}
	owner.Vacant(c)
}

func (c *h1Client) Room() int {
	if c.vacant {
		return 1
	}
	return 0
}

func (c *h1Client) Active() int {
	if c.peer != nil {
		return 1
	}
	return 0
}

func (c *h1Client) Traffic() (sent, received int64) { return c.sock.Sent(), c.sock.Received() }

func (c *h1Client) Open(origin Stream) Stream {
	c.peer = origin
	c.vacant = false
	c.replying = false
	c.readDone = false
	c.writeDone = false
	c.sentMark, c.receivedMark = c.sock.Sent(), c.sock.Received()
	c.wasHeld = false
	return c
}

func (c *h1Client) Retire() {
	c.reusable = false
	if c.vacant {
		c.drop(message.Fault{Cause: message.Finished})
	}
}

func (c *h1Client) Head(h *message.Head, end bool) {
	f := counted
	if !end && (h.Length == message.UnknownLength || mayHaveTrailers(h, false)) {
		f = chunked
	}
	c.isHEAD = h.IsHEAD()
	c.offered = len(h.Upgrade) > 0
	c.reusable = c.reusable && !h.Close
	if h.Constant {
		encoded := c.local.h1.Request(h, f == chunked)
		c.sock.Commit(append(c.sock.Reserve(len(encoded)), encoded...))
	} else {
		c.sock.Commit(h1.AppendRequest(c.sock.Reserve(h1.HeadSize(h)), h, f == chunked))
	}
	c.startBody(f, max(h.Length, 0), end)
}

func (c *h1Client) OnData(p []byte) (used int) {
	c.reading = true
	for used < len(p) && !c.closed {
		var n int
		var err *h1.Error
		switch {
		case c.peer == nil || c.readDone:
			c.drop(message.Fault{Cause: message.BadReply, Err: errUnasked})
		case c.replying:
			n, err = c.readBody(p[used:])
		case c.sock.Sent() == c.sentMark: // an idle connection's farewell, such as a 408, crossed the request
			c.drop(message.Fault{Cause: message.ConnectionLost, Unprocessed: true, Err: errUnasked})
		default:
			n, err = c.readReply(p[used:])
		}
		if err != nil {
			c.drop(err.ReplyFault())
		}
		if n == 0 {
			break
		}
		used += n
	}
	c.reading = false
	c.afterEvents()
	return used
}

func (c *h1Client) readReply(p []byte) (int, *h1.Error) {
	h := &c.local.decoded
	used, err := c.local.h1.ReadReply(&c.decoder, p, h, c.isHEAD)
	switch {
	case used == 0:
	case h.Interim() && c.sock.Received()-c.receivedMark > maxInterimBytes:
		c.drop(message.Fault{Cause: message.BadReply, Err: errInterim})
	case h.Interim():
		c.peer.Head(h, false)
	case h.Status == 101 && (!c.offered || len(h.Upgrade) == 0):
		c.drop(message.Fault{Cause: message.BadReply, Err: errUnaskedSwap})
	case h.Status == 101 && !c.writeDone:
		c.drop(message.Fault{Cause: message.BadReply, Err: errEarlySwap})
	case h.Status == 101:
		c.replying, c.reusable = true, false
		c.openTunnel()
		c.peer.Head(h, false)
	default:
		c.replying, c.reusable = true, c.reusable && !h.Close
		c.willClose = h.Close
		if h.KeepAlive != c.keepAlive {
			c.noteKeepAlive(h.KeepAlive)
		}
		c.repliedAt = c.local.Loop.Now()
		end := !c.decoder.InBody()
		c.sender(end).Head(h, end)
	}
	return used, err
}

// afterEvents decides the connection's future once its input has been delivered. That waits until
// here so that bytes behind a reply can never be taken for the next one.
func (c *h1Client) afterEvents() {
	switch {
	case c.closed || c.vacant:
	case c.peer != nil:
		if c.readDone && !c.tunnel {
			// A server that replies before it has the whole request may not read the rest as a body.
			c.reusable = false
			if c.willClose {
				c.drop(message.Fault{Cause: message.Finished})
			}
		}
	case c.reusable && c.sock.Queued() == 0 && (c.keepAlive == 0 || c.idleTimeLeft() > 0):
		c.vacant = true
		if c.keepAlive != 0 {
			c.sock.SetTimeout(c.idleTimeLeft())
		}
		c.sock.Resume()
		c.owner.Vacant(c)
	default:
		c.sock.Close()
		c.end(message.Fault{Cause: message.Finished})
	}
}

// noteKeepAlive takes a response's idle time. Some servers announce it only in a connection's first
// response, so only that one's silence shows that there is none.
func (c *h1Client) noteKeepAlive(announced time.Duration) {
	if announced == 0 && c.receivedMark > 0 {
		return
	}
	c.keepAlive = announced
	if sharing, ok := c.owner.(SharingOwner); ok {
		sharing.Traits().keepAlive = announced
	}
}

// idleTimeLeft is how long the connection may wait for another request. It ends well before the server's
// own timeout, since a request that crosses the server's close cannot be sent again unless it is idempotent.
func (c *h1Client) idleTimeLeft() time.Duration {
	left := c.keepAlive - min(c.keepAlive/2, time.Second)
	if c.wasHeld { // the server may have finished, and begun to count, long before we read the end
		left -= c.local.Loop.Now().Sub(c.repliedAt)
	}
	return left
}

func (c *h1Client) Resume() {
	c.wasHeld = true
	c.h1Link.Resume()
}

func (c *h1Client) OnTimeout() {
	if c.vacant && c.keepAlive != 0 {
		c.Retire()
	}
}

func (c *h1Client) exchangeOver() {
	if !c.reading {
		c.afterEvents()
	}
}

func (c *h1Client) wroteEnd() {}

// Reset aborts, so that the server cannot take a cut request for whole, and unsent bytes stay unsent.
func (c *h1Client) Reset(message.Fault) {
	c.peer = nil
	c.sock.Abort()
	c.end(message.Fault{Cause: message.Finished})
}

func (c *h1Client) drop(fault message.Fault) {
	if c.peer == nil {
		c.sock.Close()
	} else {
		c.sock.Abort()
	}
	c.end(fault)
}

func (c *h1Client) end(fault message.Fault) {
	if c.closed {
		return
	}
	peer := c.release()
	c.vacant = false
	c.owner.Gone(c, fault)
	if peer == nil {
		return
	}
	if c.readDone && !c.tunnel {
		fault = message.Fault{Cause: message.Finished}
	}
	peer.Reset(fault)
}

func (c *h1Client) OnEOF() {
	switch {
	case c.peer == nil:
		c.drop(message.Fault{Cause: message.Finished})
	case c.decoder.Verbatim() == h1.Endless && !c.tunnel && c.sock.Truncated(): // RFC 9112 §9.8
		c.drop(message.Fault{Cause: message.ReplyIncomplete, Err: errNoCloseAlert})
	case c.decoder.EndAtClose():
		c.sender(true).Data(nil, true)
		c.afterEvents()
	default:
		c.drop(c.loss(io.ErrUnexpectedEOF))
	}
}

func (c *h1Client) OnClose(err error) { c.end(c.loss(err)) }

func (c *h1Client) loss(err error) message.Fault {
	if c.sock.Received() > c.receivedMark && c.peer != nil {
		return message.Fault{Cause: message.ReplyIncomplete, Err: err}
	}
	return message.Fault{Cause: lossCause(err), Unprocessed: c.sock.Sent() == c.sentMark, Err: err}
}

func (c *h1Client) OnDrain() {
	if c.peer != nil {
		c.peer.Resume()
	}
}

func (*h1Client) OnOpen() {}
