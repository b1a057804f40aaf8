package loop

import (
	"errors"
	"io"
)

const (
	// readSize is the most that one connection is read in one pass.
	readSize = 64 << 10
	// largeReadSize takes the place of readSize under ReadLarge.
	largeReadSize = 256 << 10
	// smallReadSize takes the place of readSize while memory is short. One read of HTTP/2 headers can allocate
	// over a hundred times its size before the budget is checked again.
	smallReadSize = 16 << 10
	// maxCarry is the largest leftover that is copied in front of the next read: a TLS record or an
	// HTTP/2 frame. A larger one is appended to, so that dribbled input costs no more than its size.
	maxCarry = 19 << 10
)

// Pause stops OnData and OnEOF. The socket is not read, so the peer stops once its buffers are full.
func (c *Conn) Pause() { c.paused = c.phase < closing }

// Resume undoes Pause.
func (c *Conn) Resume() {
	if c.paused {
		c.paused = false
		c.offerAgain()
	}
}

// ReadLarge lets a plain connection be read four times as much at once, which saves system calls. A
// handler asks for it only while it keeps up, since what it leaves is held in memory.
func (c *Conn) ReadLarge(on bool) { c.largeReads = on }

// PeerClosing reports whether the peer is known to have stopped sending, even behind input that is paused.
func (c *Conn) PeerClosing() bool { return c.peerClosing }

// Unread counts the bytes that OnData was offered and left. Inside OnData it is 0.
func (c *Conn) Unread() int { return c.in.Len() }

// offerAgain has the handler offered the input that it left, and any that waits in the socket.
func (c *Conn) offerAgain() {
	c.offerPending = true
	if c.in.Len() > 0 || c.readable || c.gotEOF {
		c.markReady()
	}
}

// serve does what is next for a connection on the ready list. It reads at most once.
func (c *Conn) serve() {
	c.isReady = false
	ahead := c.takeAhead()
	if ahead == nil && c.mustWaitForMemory() {
		return
	}
	switch c.phase {
	case connecting:
		c.finishConnect()
	case handshaking:
		c.secure.feedHandshake()
	case open:
		c.receive(ahead)
	case closing:
		c.discardInput()
	}
	if c.readable {
		c.meterTraffic()
	}
	c.loop.checkBudgetIfDue()
}

// receive gives the handler one piece of input. Then it comes back for more, or reports the input's end.
func (c *Conn) receive(ahead []byte) {
	switch {
	case ahead != nil:
		c.received += int64(len(ahead))
		c.offer(ahead)
	case c.paused: // nothing is read
	case c.hasLeftoverToOffer():
		c.offerLeftover()
	case c.gotEOF || !c.readable: // there is nothing to read
	case c.splicer != nil && c.in.Len() == 0:
		spliced := c.splice()
		if !spliced {
			c.read()
		}
	default:
		c.read()
	}

	switch {
	case c.phase != open: // the handler has closed it
	case c.paused:
		// A failed server may have sent its response first, so its error waits until that is read.
		// What a failed client sent is of no use.
		if c.err != nil && (c.inbound || c.reportedEOF) {
			c.fail(c.err)
		}
	case c.hasLeftoverToOffer(), c.readable && !c.gotEOF:
		c.markReady()
	case c.err != nil:
		c.fail(c.err)
	case c.gotEOF && !c.reportedEOF:
		c.reportedEOF = true
		c.handler.OnEOF()
	}
}

func (c *Conn) hasLeftoverToOffer() bool { return c.offerPending && c.in.Len() > 0 }

// read reads once, and offers the handler what it left before together with the new bytes.
func (c *Conn) read() {
	pool, buf := &c.loop.Buffers, c.loop.plaintext
	carried := 0
	if c.in.Len() <= maxCarry {
		carried = c.in.Len()
	}
	var n int
	switch {
	case c.secure != nil:
		n = c.secure.read(buf[carried:])
	case c.largeReads:
		n = c.readSocket(buf[carried : carried+largeReadSize])
	default:
		n = c.readSocket(buf[carried : carried+c.loop.readLimit])
	}
	if n == 0 {
		return
	}
	c.received += int64(n)
	if c.in.Len() > maxCarry {
		c.in.Append(pool, buf[:n])
		c.offerLeftover()
		return
	}
	if carried > 0 {
		copy(buf, c.in.Bytes())
		c.in.Release(pool)
	}
	c.offer(buf[:carried+n])
}

// offer gives the handler input that has no leftover before it, and keeps what it does not use.
func (c *Conn) offer(p []byte) {
	used := 0
	if !c.paused { // another connection's handler may have paused it since it was read ahead
		c.offerPending = false
		used = c.handler.OnData(p)
	}
	if c.phase == open {
		c.in.Append(&c.loop.Buffers, p[used:])
	}
}

func (c *Conn) offerLeftover() {
	in := c.in // taken out, so that closing in the handler cannot free what it is reading
	c.in = Queue{}
	c.offerPending = false
	used := in.Len()
	defer func() { // after a panic too
		if c.phase != open {
			used = in.Len()
		}
		in.Discard(&c.loop.Buffers, used)
		c.in = in
	}()
	used = c.handler.OnData(in.Bytes())
	c.loop.meterInput(used) // it costs memory only now, as when HTTP/2 takes over a connection
}

// readSocket reads once, and notes what that shows about the socket.
func (c *Conn) readSocket(p []byte) int {
	n, err := c.socket.Read(p)
	if err != nil {
		c.readFailed(err)
		return 0
	}
	c.readable = n == len(p) || c.peerClosing
	c.loop.meterInput(n)
	return n
}

func (c *Conn) readFailed(err error) {
	c.readable = false
	if errors.Is(err, ErrWouldBlock) {
		return
	}
	c.gotEOF = true
	if c.err == nil && !errors.Is(err, io.EOF) {
		c.err = err
	}
}
