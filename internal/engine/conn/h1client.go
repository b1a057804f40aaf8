package conn

import (
	"errors"
	"io"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxInterimBytes bounds the interim responses of one exchange, since flow control does not apply to them.
const maxInterimBytes = 1 << 20

var (
	errInterim        = errors.New("the server sent more than 1 MiB of interim replies")
	errUnasked        = errors.New("the server sent bytes that answer no request")
	errUnaskedUpgrade = errors.New("the server switched to a protocol that was not offered")
	errEarlyUpgrade   = errors.New("the server switched protocols inside the request's body")
	errNoCloseAlert   = errors.New("the body ends with the connection, which had no TLS close_notify")
)

// An h1Client is the client side of an HTTP/1.1 connection. It carries one exchange at a time.
type h1Client struct {
	h1Conn
	owner Owner

	state    h1ClientState
	exchange h1ClientExchange

	keepAlive time.Duration // the idle time that the server announced, or 0
	reusable  bool
	reading   bool // inside OnData
}

// An h1ClientState is where a connection is in its cycle of exchanges.
type h1ClientState uint8

const (
	h1Vacant       h1ClientState = iota // ready for a request
	h1AwaitingHead                      // the response's final head has not come
	h1InResponse                        // it has, and the connection is not ready for the next request yet
	h1Gone
)

// An h1ClientExchange is what the client side remembers of the latest exchange.
type h1ClientExchange struct {
	sentMark, receivedMark int64     // the socket's counts when it began
	respondedAt            loop.Time // when the final head came

	isHEAD        bool
	offersUpgrade bool
	wasPaused     bool // the response was not read as fast as it came
	serverCloses  bool // the response said so
}

func startH1Client(local *Local, sock *loop.Conn, owner Owner) {
	c := &h1Client{owner: owner, reusable: true}
	c.sock = sock
	c.local = local
	c.side = c
	c.decoder.Unfold = local.Unfold
	sock.SetFlushEarly(true)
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
	if c.state == h1Vacant {
		return 1
	}
	return 0
}

func (c *h1Client) Active() int {
	if c.counterpart != nil {
		return 1
	}
	return 0
}

func (c *h1Client) Traffic() (sent, received int64) { return c.sock.Sent(), c.sock.Received() }

func (c *h1Client) Open(downstream Stream) Stream {
	c.counterpart = downstream
	c.state = h1AwaitingHead
	c.readDone = false
	c.writeDone = false
	c.exchange = h1ClientExchange{sentMark: c.sock.Sent(), receivedMark: c.sock.Received()}
	return c
}

func (c *h1Client) Retire() {
	c.reusable = false
	if c.state == h1Vacant {
		c.drop(message.Fault{Cause: message.Finished})
	}
}

func (c *h1Client) Head(h *message.Head, end bool) {
	f := counted
	if !end && (h.Length == message.UnknownLength || mayHaveTrailers(h, false)) {
		f = chunked
	}
	c.exchange.isHEAD = h.IsHEAD()
	c.exchange.offersUpgrade = len(h.Upgrade) > 0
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
		case c.counterpart == nil || c.readDone:
			c.drop(message.Fault{Cause: message.BadResponse, Err: errUnasked})
		case c.state == h1InResponse:
			n, err = c.readBody(p[used:])
		case c.sock.Sent() == c.exchange.sentMark: // such as a 408 for the idle connection, sent before the request left
			c.drop(message.Fault{Cause: message.ConnectionLost, Unprocessed: true, Err: errUnasked})
		default:
			n, err = c.readResponse(p[used:])
		}
		if err != nil {
			c.drop(err.ResponseFault())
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

func (c *h1Client) readResponse(p []byte) (int, *h1.Error) {
	h := &c.local.decoded
	used, err := c.local.h1.ReadResponse(&c.decoder, p, h, c.exchange.isHEAD)
	switch {
	case used == 0:
	case h.Interim() && c.sock.Received()-c.exchange.receivedMark > maxInterimBytes:
		c.drop(message.Fault{Cause: message.BadResponse, Err: errInterim})
	case h.Interim():
		c.counterpart.Head(h, false)
	case h.Status == 101 && (!c.exchange.offersUpgrade || len(h.Upgrade) == 0):
		c.drop(message.Fault{Cause: message.BadResponse, Err: errUnaskedUpgrade})
	case h.Status == 101 && !c.writeDone:
		c.drop(message.Fault{Cause: message.BadResponse, Err: errEarlyUpgrade})
	case h.Status == 101:
		c.state = h1InResponse
		c.reusable = false
		c.openTunnel()
		c.counterpart.Head(h, false)
	default:
		c.state = h1InResponse
		c.reusable = c.reusable && !h.Close
		c.exchange.serverCloses = h.Close
		if h.KeepAlive != c.keepAlive {
			c.noteKeepAlive(h.KeepAlive)
		}
		c.exchange.respondedAt = c.local.Loop.Now()
		end := !c.decoder.InBody()
		c.beforeEvent(end).Head(h, end)
	}
	return used, err
}

// afterEvents reuses or closes the connection once its exchange is over. It runs only when all input has
// been delivered, so that extra bytes after a response can never be taken for the next response.
func (c *h1Client) afterEvents() {
	switch {
	case c.closed || c.state == h1Vacant:
	case c.counterpart != nil:
		if c.readDone && !c.tunnel {
			// A server that responds before it has the whole request may not read the rest as a body.
			c.reusable = false
			if c.exchange.serverCloses {
				c.drop(message.Fault{Cause: message.Finished})
			}
		}
	case c.canTakeAnother():
		c.state = h1Vacant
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

func (c *h1Client) canTakeAnother() bool {
	return c.reusable && c.sock.Queued() == 0 && (c.keepAlive == 0 || c.idleTimeLeft() > 0)
}

// noteKeepAlive takes a response's idle time. Some servers announce it only in a connection's first
// response, so only that one's silence shows that there is none.
func (c *h1Client) noteKeepAlive(announced time.Duration) {
	if announced == 0 && c.exchange.receivedMark > 0 {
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
	if c.exchange.wasPaused { // the server may have finished, and begun to count, long before we read the end
		left -= c.local.Loop.Now().Sub(c.exchange.respondedAt)
	}
	return left
}

func (c *h1Client) Resume() {
	c.exchange.wasPaused = true
	c.h1Conn.Resume()
}

func (c *h1Client) OnTimeout() {
	if c.state == h1Vacant && c.keepAlive != 0 {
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
	c.counterpart = nil
	c.sock.Abort()
	c.end(message.Fault{Cause: message.Finished})
}

func (c *h1Client) drop(fault message.Fault) {
	if c.counterpart == nil {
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
	counterpart := c.release()
	c.state = h1Gone
	c.owner.Gone(c, fault)
	if counterpart == nil {
		return
	}
	if c.readDone && !c.tunnel {
		fault = message.Fault{Cause: message.Finished}
	}
	counterpart.Reset(fault)
}

func (c *h1Client) OnEOF() {
	switch {
	case c.counterpart == nil:
		c.drop(message.Fault{Cause: message.Finished})
	case c.decoder.Verbatim() == h1.Endless && !c.tunnel && c.sock.Truncated(): // RFC 9112 §9.8
		c.drop(message.Fault{Cause: message.ResponseIncomplete, Err: errNoCloseAlert})
	case c.decoder.EndAtClose():
		c.beforeEvent(true).Data(nil, true)
		c.afterEvents()
	default:
		c.drop(c.loss(io.ErrUnexpectedEOF))
	}
}

func (c *h1Client) OnClose(err error) { c.end(c.loss(err)) }

func (c *h1Client) loss(err error) message.Fault {
	if c.sock.Received() > c.exchange.receivedMark && c.counterpart != nil {
		return message.Fault{Cause: message.ResponseIncomplete, Err: err}
	}
	return message.Fault{Cause: lossCause(err), Unprocessed: c.sock.Sent() == c.exchange.sentMark, Err: err}
}

func (c *h1Client) OnDrain() {
	if c.counterpart != nil {
		c.counterpart.Resume()
	}
}

func (*h1Client) OnOpen() {}
