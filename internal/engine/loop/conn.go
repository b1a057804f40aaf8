package loop

import (
	"errors"
	"net/netip"
	"time"
)

// Errors that a Handler's OnClose may see, besides the system's own.
var (
	ErrTimeout = errors.New("timed out")
	ErrStopped = errors.New("the event loop stopped")
	ErrPanic   = errors.New("panic")
)

// A Handler is told what happens to a connection. It is called only by the loop itself, never from
// within a method of Conn, and never after Close, Linger, Abort or OnClose.
type Handler interface {
	// OnOpen says that a Dial, and any TLS handshake, has finished.
	OnOpen()
	// OnData returns how many bytes it used. The rest is offered again, in front of whatever
	// arrives next or after Resume. The handler may change p, which is valid only during the call.
	OnData(p []byte) (used int)
	// OnEOF says that the peer has finished sending. Writing is still possible.
	OnEOF()
	// OnDrain says that all output has left, after Full returned true.
	OnDrain()
	// OnTimeout says that the time given to SetTimeout has passed.
	OnTimeout()
	// OnClose says that the connection failed, and is gone.
	OnClose(err error)
}

type phase uint8

const (
	connecting phase = iota
	handshaking
	open
	closing // the handler has let go, and output is still leaving
	closed
)

// A Conn is a socket on a loop, with or without TLS. While idle it holds no buffer.
type Conn struct {
	loop    *Loop
	socket  Socket
	handler Handler
	secure  *secure
	splicer Splicer
	pipe    *pipe // spliced bytes, which leave before out
	in, out Queue
	timer   Timer
	usage   usage
	remote  netip.AddrPort

	sent, received int64
	burst          int   // bytes written early in this turn
	err            error // the first failure, which is reported once the input has been read
	slot           int32
	ahead          int32 // bytes that wait in the loop's arena
	phase          phase

	inbound            bool
	readable, writable bool // what the socket is believed to be
	ending             bool // a short read proves nothing
	isReady, isDirty   bool // on the loop's lists
	paused, reoffer    bool
	gotEOF, toldEOF    bool
	wantDrain          bool
	wantShut, shut     bool
	linger, large      bool
	unshared           bool
}

// Dial starts a connection. h gets OnOpen or OnClose, within the time given to SetTimeout if any.
func (l *Loop) Dial(to Address, h Handler) *Conn {
	c := &Conn{loop: l, handler: h, remote: to.TCP}
	if l.stopped {
		c.err = ErrStopped
	} else if c.socket, c.err = l.driver.Connect(to); c.err == nil {
		c.slot, c.err = l.watch(c.socket, c)
	}
	if c.err != nil {
		c.markReady()
	}
	return c
}

// Handle sets or replaces the handler. Input that the former one left is offered to h.
func (c *Conn) Handle(h Handler) {
	c.handler = h
	c.offerAgain()
}

// Loop is the loop that owns c.
func (c *Conn) Loop() *Loop { return c.loop }

// Remote is the peer's address. It is zero on a Unix socket.
func (c *Conn) Remote() netip.AddrPort { return c.remote }

// Sent counts the bytes that the system has taken, before encryption. Bytes beyond it have
// certainly not reached the peer.
func (c *Conn) Sent() int64 { return c.sent }

// Received counts the bytes that were read, after decryption.
func (c *Conn) Received() int64 { return c.received }

// SinceSent is how long ago the system last sent bytes to the peer. It shows a slow reader's
// progress long before the socket has room again. It costs a system call.
func (c *Conn) SinceSent() time.Duration {
	if c.phase == closed || c.socket == nil {
		return time.Duration(Never)
	}
	return c.socket.SinceSent()
}

// SetTimeout asks for OnTimeout after d, in place of any earlier request. Before the connection is
// open, it fails the connection with ErrTimeout.
func (c *Conn) SetTimeout(d time.Duration) {
	if c.phase < closing {
		c.setTimer(d)
	}
}

// ClearTimeout undoes SetTimeout.
func (c *Conn) ClearTimeout() {
	if c.phase < closing {
		c.timer.Stop()
	}
}

func (c *Conn) setTimer(d time.Duration) {
	c.timer.loop, c.timer.conn = c.loop, c
	c.timer.Set(d)
}

func (c *Conn) expire() {
	switch c.phase {
	case open:
		c.handler.OnTimeout()
	case closing:
		c.expireClosing()
	default:
		c.fail(ErrTimeout)
	}
}

func (c *Conn) onEvent(ready Readiness) {
	if ready&(Ending|Broken) != 0 {
		c.ending = true
	}
	if ready&Broken != 0 && c.phase != connecting && (c.gotEOF || c.paused && c.inbound) {
		c.broke(errPeerReset) // no read is coming that would find it
	}
	if ready&(Readable|Ending|Broken) != 0 {
		c.readable = true
		c.markReady()
	}
	if ready&(Writable|Broken) != 0 && !c.writable {
		c.writable = true
		if c.phase == connecting {
			c.markReady()
		} else {
			c.markDirty()
		}
	}
}

var errPeerReset = errors.New("connection reset by peer")

// broke notes a failure. A server may have replied before it hung up, so input is still read.
func (c *Conn) broke(err error) {
	if c.err == nil {
		c.err = err
	}
	c.readable, c.ending = true, true
	c.markReady()
}

func (c *Conn) markReady() {
	if !c.isReady {
		c.isReady = true
		c.loop.ready = append(c.loop.ready, c)
	}
}

func (c *Conn) markDirty() {
	if !c.isDirty {
		c.isDirty = true
		c.loop.dirty = append(c.loop.dirty, c)
	}
}

func (c *Conn) finishConnect() {
	if c.err == nil {
		c.err = c.socket.Established()
	}
	switch {
	case c.err != nil:
		c.fail(c.err)
	case c.secure != nil:
		c.phase = handshaking
		c.loop.handshakes.start(c)
	default:
		c.becomeOpen()
	}
}

func (c *Conn) becomeOpen() {
	c.phase = open
	c.timer.Stop()
	c.markReady()
	if c.out.Len() > 0 || c.wantShut { // written before it could leave
		c.markDirty()
	}
	c.handler.OnOpen()
}
