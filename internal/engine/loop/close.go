package loop

import "time"

const (
	closeTimeout = 30 * time.Second // for a peer that takes none of the last output
	lingerTime   = 5 * time.Second  // for a peer that goes on sending
)

// CloseWrite ends the output, after what is queued. Reading goes on.
func (c *Conn) CloseWrite() {
	c.wantCloseWrite = true
	c.markDirty()
}

// Close closes a connection whose peer has nothing more to send. Queued output is still written.
func (c *Conn) Close() {
	switch c.phase {
	case open:
		c.phase = closing
		c.handler = nil
		c.splicer = nil
		c.paused = false
		c.setTimer(closeTimeout)
		c.CloseWrite()
		c.markReady()
	case connecting, handshaking:
		c.release(false)
	}
}

// Linger is Close for a peer that may still be sending. Its input is read and dropped for a while,
// because closing on unread input sends a reset, which can destroy the response (RFC 9112 §9.6).
func (c *Conn) Linger() {
	c.linger = true
	c.Close()
}

// AwaitSent has a closing connection that is Full call sent, once its output has been written or dropped. It
// returns false for any other connection.
func (c *Conn) AwaitSent(sent func()) bool {
	if c.phase != closing || !c.Full() {
		return false
	}
	if c.loop.sentWaiters == nil {
		c.loop.sentWaiters = map[*Conn]func(){}
	}
	c.loop.sentWaiters[c] = sent
	return true
}

func (c *Conn) tellSent() {
	if sent := c.loop.sentWaiters[c]; sent != nil {
		delete(c.loop.sentWaiters, c)
		sent()
	}
}

// Abort drops queued output and resets the connection.
func (c *Conn) Abort() { c.release(true) }

// finishCloseWrite ends the output once all of it has been written, and closes the socket unless it lingers.
func (c *Conn) finishCloseWrite() {
	c.tellSent()
	if c.phase == closing && (!c.linger || c.gotEOF) {
		c.release(false)
		return
	}
	if !c.writeClosed {
		c.writeClosed = true
		c.socket.CloseWrite()
	}
	if c.phase == closing {
		c.setTimer(lingerTime)
	}
}

// expireClosing gives up on a closing connection, unless its peer is still taking output.
func (c *Conn) expireClosing() {
	quiet := c.SinceSent()
	if !c.writeClosed && quiet < closeTimeout {
		c.setTimer(closeTimeout - quiet)
		return
	}
	c.release(!c.writeClosed)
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
	case c.gotEOF && c.writeClosed:
		c.release(false)
	case c.readable && !c.gotEOF:
		c.markReady()
	}
}

func (c *Conn) forceClose() { c.fail(ErrStopped) }

// fail closes the connection, and tells its handler why.
func (c *Conn) fail(err error) {
	h := c.handler
	reset := c.phase >= open // a reset would destroy the alert of a failed handshake
	c.release(reset)
	if h != nil {
		h.OnClose(err)
	}
}

// release closes the socket, and frees all that the connection holds. It does not call the handler.
func (c *Conn) release(reset bool) {
	if c.phase == closed {
		return
	}
	l := c.loop
	c.phase = closed
	c.handler = nil
	c.splicer = nil
	c.timer.Release()
	c.tellSent()
	if c.slot != 0 {
		l.freeSlot(c.slot)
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
