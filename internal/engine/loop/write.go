package loop

import "errors"

const (
	// HighWater is the amount of queued output at which a connection is Full.
	HighWater = 64 << 10
	// directWrite is the size from which copying a piece costs more than its own system call.
	directWrite = 16 << 10
	// maxBurst bounds what a connection writes before the end of a turn, so that it cannot starve the others.
	maxBurst = 1 << 20
)

// Write queues p, all of it, to be written at the end of the turn. A failure shows in OnClose.
func (c *Conn) Write(p []byte) {
	if c.phase >= closing {
		return
	}
	c.markDirty()
	if len(p) >= directWrite && c.secure == nil && c.burst < maxBurst && c.Queued() == 0 {
		n := c.writeSocket(p, false)
		c.sent += int64(n)
		c.burst += n
		p = p[n:]
	}
	c.out.Append(&c.loop.Buffers, p)
}

// Reserve returns a slice with room to append n bytes of output in place. What it already holds is
// not the caller's. Pass it to Commit before any other call on c.
func (c *Conn) Reserve(n int) []byte { return c.out.reserve(&c.loop.Buffers, n) }

// Commit queues what was appended to the slice from Reserve.
func (c *Conn) Commit(b []byte) {
	if cap(b) != cap(c.out.buf) {
		panic("loop: more output was appended than reserved")
	}
	c.out.buf = b
	if c.phase == closed {
		c.dropOutput()
		return
	}
	c.markDirty()
}

// Queued counts the bytes of output that the system has not taken.
func (c *Conn) Queued() int {
	n := c.out.Len()
	if c.secure != nil {
		n += c.secure.encrypted.Len()
	} else if c.pipe != nil {
		n += c.pipe.filled
	}
	return n
}

// Full reports whether the writer should stop. If so, OnDrain follows, unless the connection fails.
func (c *Conn) Full() bool {
	if c.hasRoom() {
		return false
	}
	if c.burst < maxBurst {
		c.burst += c.Queued()
		c.send()
	}
	if c.hasRoom() {
		return false
	}
	c.wantDrain = true
	c.markDirty()
	return true
}

func (c *Conn) hasRoom() bool { return c.pipe == nil && c.Queued() < HighWater && c.err == nil }

// flush writes the output of a connection on the dirty list. Once all is written, it does what was waiting for that.
func (c *Conn) flush() {
	c.isDirty = false
	c.burst = 0
	if c.phase == closed || c.phase == connecting {
		return
	}
	sentAll := c.send()
	if !sentAll || c.phase == handshaking {
		return
	}
	if c.wantCloseWrite {
		c.finishCloseWrite()
	}
	if c.wantDrain && c.phase == open {
		c.wantDrain = false
		c.handler.OnDrain()
	}
}

// send writes what it can, and reports whether that was everything.
func (c *Conn) send() bool {
	if c.pipe != nil {
		c.drainPipe()
	}
	if c.secure != nil {
		c.secure.send()
	} else if c.pipe == nil {
		n := c.writeSocket(c.out.Bytes(), c.wantCloseWrite)
		c.sent += int64(n)
		c.out.Discard(&c.loop.Buffers, n)
	}
	if c.err != nil {
		c.dropOutput()
		return false
	}
	c.meterTraffic()
	return c.Queued() == 0
}

// writeSocket writes once, and notes what that shows about the socket.
func (c *Conn) writeSocket(p []byte, last bool) int {
	if len(p) == 0 || !c.writable || c.err != nil {
		return 0
	}
	n, err := c.socket.Write(p, last)
	c.writable = n == len(p)
	if err != nil && !errors.Is(err, ErrWouldBlock) {
		c.setError(err)
	}
	return n
}

func (c *Conn) dropOutput() {
	c.out.Release(&c.loop.Buffers)
	if c.pipe != nil {
		c.loop.pipes.put(c.pipe)
		c.pipe = nil
	}
	if c.secure != nil {
		c.secure.encrypted.Release(&c.loop.Buffers)
	}
}
