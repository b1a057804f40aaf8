package framed

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

// progressStep is how much of a large frame must come within each FrameTimeout.
const progressStep = 16 << 10

// A Session is the server side of one connection.
type Session struct {
	// Attached is for the Handler's own use. It is closed with the session.
	Attached interface{ Close() }

	server   *Server
	settings *Settings
	sock     *loop.Conn
	index    int // in the server's list

	owed, owedBytes int
	order           *order // nil unless replies have had to wait for their turn
	holds           int    // reasons to take no request
	partial         int    // bytes of the frame that has begun

	halted                bool // sums up the reasons to take no request, for the reading loop
	reading               bool // OnData is under way, and calls updateState when it ends
	full, paused          bool
	handshaking, admitted bool
	draining, ending      bool // ending: no more requests are read
	closed                bool
}

// Layout is the connection's layout.
func (c *Session) Layout() *frame.Layout { return c.settings.Layout }

// Remote is the client's address.
func (c *Session) Remote() netip.AddrPort { return c.sock.Remote() }

// TLS describes the handshake, and is nil on a plain connection. It allocates.
func (c *Session) TLS() *tls.ConnectionState { return c.sock.TLS() }

// Hold stops further requests until a matching Release.
func (c *Session) Hold() {
	c.holds++
	c.updateState()
}

// Release undoes a Hold.
func (c *Session) Release() {
	c.holds--
	c.updateState()
}

// Admit gives the verdict on a log-in, after its reply. A client that is refused is disconnected.
func (c *Session) Admit(accepted bool) {
	c.admitted = accepted
	if !accepted && !c.closed {
		c.End("login_refused", errors.New("its log-in was refused"))
	}
	c.restartTimer()
	c.Release()
}

// End closes the connection for a fault, after the replies that it is owed.
func (c *Session) End(cause string, why error) {
	c.server.report(c.sock.Loop(), c.Remote(), cause, why)
	c.finish()
}

func (c *Session) finish() {
	c.ending = true
	c.updateState()
}

// OnOpen starts the wait for the first request.
func (c *Session) OnOpen() {
	c.handshaking = false
	c.sock.ClearTimeout()
	if !c.admitted {
		c.sock.SetTimeout(c.settings.FrameTimeout)
	}
	c.restartTimer()
}

// OnData hands the Handler every whole request, as far as there is room for the replies.
func (c *Session) OnData(p []byte) int {
	c.reading = true
	c.server.replies = c.server.replies[:0]
	used := c.serveAll(p)
	c.notePartial(used, len(p)-used)
	c.flush()
	c.reading = false
	c.updateState()
	c.sock.ReadLarge(used > 0 && c.owed == 0 && c.admitted && !c.halted)
	return used
}

func (c *Session) serveAll(p []byte) (used int) {
	server, layout, limit := c.server, c.settings.Layout, c.settings.MaxSize
	defer func() {
		if value := recover(); value != nil {
			server.Handler.Panicked(fmt.Sprint(value))
			used += server.endBatch(server.batch.In != nil) // 0 unless one was under way
			h, _ := layout.ReadRequest(p[used:], limit)
			c.Reply(h, frame.Unknown, nil)
			c.End("panic", fmt.Errorf("panic: %v", value))
		}
	}()
	for !c.halted {
		if server.BatchHandler != nil && c.admitted && !c.draining {
			if n := c.serveBatch(p[used:]); n > 0 {
				used += n
				continue
			}
		}
		h := frame.Header{Command: layout.Submit}
		if layout == frame.Default {
			h.Size, h.ID = frame.QuickSubmit(p[used:], limit)
		}
		if h.Size == 0 {
			h = c.readRequest(p[used:])
			if h.Size == 0 {
				break
			}
		}
		server.Counts.Requests++
		whole := p[used : used+h.Size : used+h.Size]
		if h.Command == layout.Submit && c.admitted && !c.draining {
			server.Handler.Serve(c, h, whole)
		} else {
			c.serveOther(h, whole)
		}
		used += h.Size
	}
	return used
}

func (c *Session) readRequest(p []byte) frame.Header {
	h, fault := c.settings.Layout.ReadRequest(p, c.settings.MaxSize)
	if fault != nil {
		c.End(string(fault.Kind), fault)
	}
	return h
}

func (c *Session) serveOther(h frame.Header, whole []byte) {
	layout := c.settings.Layout
	switch {
	case layout.Ping.Is(h.Command):
		c.Reply(h, frame.Success, nil)
	case layout.Logout.Is(h.Command):
		c.Reply(h, frame.Success, nil)
		c.finish()
	case c.draining:
		c.server.Counts.Fail("draining")
		c.Reply(h, frame.NotSent, nil)
	case layout.Login.Is(h.Command) && c.settings.NeedsLogin:
		c.Hold()
		c.server.Handler.Login(c, h, whole)
	case layout.Login.Is(h.Command):
		c.Reply(h, frame.Success, nil)
	case !c.admitted:
		c.server.report(c.sock.Loop(), c.Remote(), "not_logged_in", errors.New("it sent a request before logging in"))
		c.Reply(h, frame.NotSent, nil)
	default:
		c.server.Handler.Serve(c, h, whole)
	}
}

// notePartial restarts the timer after a whole frame or a progressStep. A few bytes at a time do not count.
func (c *Session) notePartial(used, left int) {
	if c.halted {
		left = 0 // the server is not reading, so the client is not late
	}
	progress := used > 0 || c.partial == 0 || left/progressStep != c.partial/progressStep
	c.partial = left
	if progress {
		c.restartTimer()
	}
}

func (c *Session) restartTimer() {
	switch {
	case !c.admitted: // the time to log in runs on
	case c.partial > 0:
		c.sock.SetTimeout(c.settings.FrameTimeout)
	case c.settings.IdleTimeout > 0:
		c.sock.SetTimeout(c.settings.IdleTimeout)
	default:
		c.sock.ClearTimeout()
	}
}

// updateState pauses, resumes or closes the socket, as the session's state requires.
func (c *Session) updateState() {
	c.halted = c.ending || c.full || c.holds > 0 || c.owesTooMuch()
	switch {
	case c.reading || c.closed:
	case c.owed == 0 && (c.ending || c.drained()):
		c.close()
	case c.halted && !c.paused:
		c.paused = true
		c.sock.Pause()
	case !c.halted && c.paused:
		c.paused = false
		c.sock.Resume()
		if c.draining && c.sock.Unread() == 0 {
			c.updateState()
		}
	}
}

func (c *Session) owesTooMuch() bool {
	return c.owed >= c.settings.MaxOwed || c.owedBytes >= c.settings.MaxOwedBytes
}

// drained reports whether a draining session has taken every request that was read.
func (c *Session) drained() bool { return c.draining && !c.paused && !c.halted }

// OnEOF ends the session once the replies are out.
func (c *Session) OnEOF() {
	if n := c.sock.Unread(); n > 0 && !c.ending {
		c.End("truncated", fmt.Errorf("its input ended %d bytes into a frame", n))
	}
	c.finish()
}

// OnDrain takes requests again.
func (c *Session) OnDrain() {
	c.full = false
	c.updateState()
}

// OnTimeout ends the session only if the client caused the wait.
func (c *Session) OnTimeout() {
	idle := c.settings.IdleTimeout
	switch {
	case c.ending:
	case !c.admitted && c.holds == 0:
		c.End("login_timeout", fmt.Errorf("it did not log in within %v", c.settings.FrameTimeout))
	case c.partial > 0 && !c.paused:
		c.End("frame_timeout", fmt.Errorf("it stopped %d bytes into a frame for %v", c.partial, c.settings.FrameTimeout))
	case idle > 0 && c.owed == 0 && c.sock.SinceSent() >= idle:
		c.finish()
	default:
		c.restartTimer()
	}
}

// OnClose forgets a connection that failed.
func (c *Session) OnClose(err error) {
	switch {
	case errors.Is(err, loop.ErrStopped):
	case c.handshaking && c.sock.HandshakeBegan():
		c.server.report(c.sock.Loop(), c.Remote(), "client_tls_error", err)
	case c.owed > 0:
		c.server.Counts.Fail("client_gone")
	}
	c.remove()
}

func (c *Session) drain() {
	c.draining = true
	if c.handshaking {
		c.close()
	}
	c.updateState()
}

func (c *Session) close() {
	c.sock.Linger()
	c.remove()
}

func (c *Session) remove() {
	c.closed = true
	c.ending = true
	c.halted = true
	c.server.remove(c)
	c.order.release(&c.sock.Loop().Buffers)
	if c.Attached != nil {
		c.Attached.Close()
	}
}
