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

// A phase is a stage in a connection's life. It only moves forward, except that ServeTLS takes an
// accepted connection from open back to handshaking.
type phase uint8

const (
	connecting phase = iota
	handshaking
	open
	closing // the handler has called Close, and output is still being written
	closed
)

// A Conn is a socket on a loop, with or without TLS. While idle it holds no buffer.
//
// Its methods only change its state and put it on one of the loop's two lists. The loop then calls serve
// (read.go) for each connection on the ready list, and flush (write.go) for each on the dirty list.
type Conn struct {
	loop    *Loop
	socket  Socket
	handler Handler
	secure  *tlsLayer // nil without TLS
	err     error     // the first failure, which is reported once the input has been read
	phase   phase
	inbound bool // it was accepted, not dialed
	isReady bool // it is on the loop's ready list
	isDirty bool // it is on the loop's dirty list

	// The flags of reading.
	readable     bool // the socket may have input
	peerClosing  bool // an EOF or an error is waiting, so a short read does not mean that the socket is empty
	paused       bool // see Pause
	offerPending bool // the handler is to be offered the input that it left
	largeReads   bool // see ReadLarge
	gotEOF       bool // the input has ended
	reportedEOF  bool // and the handler has had OnEOF

	// The flags of writing and closing.
	writable       bool // the socket may have room
	flushEarly     bool // see SetFlushEarly
	wantDrain      bool // the handler is owed OnDrain
	wantCloseWrite bool // the output is to end once it has all been written
	writeClosed    bool // the output has ended
	linger         bool // see Linger

	in         Queue  // input that the handler has left
	ahead      int32  // bytes that were read ahead, and wait in the loop's arena
	measuredAt uint32 // the connection's traffic when its kernel buffers were last measured
	received   int64
	splicer    Splicer // nil unless input may be spliced

	out   Queue // output that the socket has not taken
	pipe  *pipe // spliced output, which is written before out
	sent  int64
	burst int // bytes written in this turn, ahead of its flush

	timer Timer

	// A request does not touch these, so they come last and stay out of the processor's cache.
	slot   int32 // in the loop's table of sockets
	remote netip.AddrPort
	usage  usage
}

// Dial starts a connection. h gets OnOpen or OnClose, within the time given to SetTimeout if any.
func (l *Loop) Dial(to Address, h Handler) *Conn {
	c := &Conn{loop: l, handler: h, remote: to.TCP}
	c.err = c.connect(to)
	if c.err != nil {
		c.markReady()
	}
	return c
}

func (c *Conn) connect(to Address) (err error) {
	if c.loop.stopped {
		return ErrStopped
	}
	c.socket, err = c.loop.driver.Connect(to)
	if err != nil {
		return err
	}
	c.slot, err = c.loop.register(c.socket, c)
	return err
}

// Handle sets or replaces the handler. Input that the previous one left is offered to h.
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
	c.timer.loop = c.loop
	c.timer.conn = c
	c.timer.Set(d)
}

// expire is called by the connection's timer.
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

// onEvent notes what the driver has reported. The work follows in serve and flush.
func (c *Conn) onEvent(ready Readiness) {
	if ready&(Ending|Broken) != 0 {
		c.peerClosing = true
	}
	if ready&Broken != 0 && c.wouldMissReset() {
		c.setError(errPeerReset)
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

// wouldMissReset reports whether no read is coming that would find that the peer has reset the connection.
func (c *Conn) wouldMissReset() bool {
	pausedClient := c.paused && c.inbound
	return c.phase != connecting && (c.gotEOF || pausedClient)
}

var errPeerReset = errors.New("connection reset by peer")

// setError records a failure. A server may have responded before it hung up, so the input is still read.
func (c *Conn) setError(err error) {
	if c.err == nil {
		c.err = err
	}
	c.readable = true
	c.peerClosing = true
	c.markReady()
}

// markReady has the loop call serve.
func (c *Conn) markReady() {
	if !c.isReady {
		c.isReady = true
		c.loop.ready = append(c.loop.ready, c)
	}
}

// markDirty has the loop call flush, at the end of the turn.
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
	if c.out.Len() > 0 || c.wantCloseWrite { // Write or CloseWrite was called while connecting
		c.markDirty()
	}
	c.handler.OnOpen()
}
