package loop

import "time"

const (
	closeStall = 30 * time.Second // for a peer that takes none of the last output
	lingerTime = 5 * time.Second  // for a peer that goes on sending
)

// CloseWrite ends the output, after what is queued. Reading goes on.
func (c *Conn) CloseWrite() {
	c.wantShut = true
	c.markDirty()
}

// Close lets go of a connection whose peer has nothing more to send. Queued output is still written.
func (c *Conn) Close() {
	switch c.phase {
	case open:
		c.phase = closing
		c.handler = nil
		c.splicer = nil
		c.paused = false
		c.setTimer(closeStall)
		c.CloseWrite()
		c.markReady()
	case connecting, handshaking:
		c.release(false)
	}
}

// Linger is Close for a peer that may still be sending. Its input is read and dropped for a while,
// because closing on unread input sends a reset, which can destroy the reply (RFC 9112 §9.6).
func (c *Conn) Linger() {
	c.linger = true
	c.Close()
}

// Abort drops queued output and resets the connection.
func (c *Conn) Abort() { c.release(true) }

// finishShut follows the last byte of output.
func (c *Conn) finishShut() {
	if c.phase == closing && (!c.linger || c.gotEOF) {
		c.release(false)
		return
	}
	if !c.shut {
		c.shut = true
		c.socket.CloseWrite()
	}
	if c.phase == closing {
		c.setTimer(lingerTime)
	}
}

func (c *Conn) expireClosing() {
	if quiet := c.SinceSent(); !c.shut && quiet < closeStall {
		c.setTimer(closeStall - quiet)
		return
	}
	c.release(!c.shut)
}

// discardInput serves a closing connection.
func (c *Conn) discardInput() {
	c.in.Release(&c.loop.Buffers)
	if c.readable && !c.gotEOF {
		c.readSocket(c.loop.ciphertext)
	}
	switch {
	case c.err != nil:
		c.release(true)
	case c.gotEOF && c.shut:
		c.release(false)
	case c.readable && !c.gotEOF:
		c.markReady()
	}
}

func (c *Conn) evict() { c.fail(ErrStopped) }

func (c *Conn) fail(err error) {
	h := c.handler
	c.release(c.phase >= open) // a failed handshake's alert must get through
	if h != nil {
		h.OnClose(err)
	}
}

func (c *Conn) release(reset bool) {
	if c.phase == closed {
		return
	}
	l := c.loop
	c.phase = closed
	c.handler = nil
	c.splicer = nil
	c.timer.Release()
	if c.slot != 0 {
		l.vacate(c.slot)
	}
	if c.socket != nil {
		c.closeSocket(reset)
	}
	if c.inbound {
		l.accepted.Add(-1)
	}
	c.in.Release(&l.Buffers)
	c.dropOutput()
	if c.secure != nil {
		c.secure.release()
	}
}
