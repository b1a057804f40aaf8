package conn

import (
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A MemoryHolder is a Stream that can say how much memory its exchange holds on its side, so that the
// clients which hold the most are shed first.
type MemoryHolder interface {
	Held() int
}

// HeldBy is the Held of a Stream that is a MemoryHolder, and otherwise zero.
func HeldBy(s Stream) int {
	if keeper, ok := s.(MemoryHolder); ok {
		return keeper.Held()
	}
	return 0
}

var shedFault = message.Fault{Cause: message.Overloaded}

func (c *h1Conn) Held() int   { return c.sock.Held() }
func (s *h2Stream) Held() int { return s.queue.size }

func (c *h1Server) MemoryUses(own loop.MemoryUse, report func(loop.MemoryUse)) {
	own.Bytes += HeldBy(c.counterpart)
	own.Idle = c.inHead() || c.state == h1Idle && own.Bytes == 0
	own.Shed = c.shed
	report(own)
}

// shed answers a request whose response has not begun. Output that waits is dropped with a reset.
func (c *h1Server) shed() {
	switch {
	case c.closed:
	case c.isServing() && !c.request.responding && c.sock.Queued() == 0:
		c.answerAndDrop(shedFault, "")
	case !c.isServing() && c.sock.Held() == 0:
		c.sock.Close()
		c.end()
	default:
		c.sock.Abort()
		c.drop(shedFault)
	}
}

// MemoryUses reports each stream by itself, since one client may carry many people's requests.
func (c *h2Server) MemoryUses(own loop.MemoryUse, report func(loop.MemoryUse)) {
	own.Idle = c.streams.count == 0
	own.Shed = c.shed
	report(own)
	for _, s := range c.streams.all() {
		id := s.id
		report(loop.MemoryUse{
			Bytes: s.Held() + HeldBy(s.counterpart),
			Since: s.waitingSince(),
			Shed:  func() { c.shedStream(id) },
		})
	}
}

// waitingSince is when a stream last made progress, or the present if it waits for nobody.
func (s *h2Stream) waitingSince() loop.Time {
	if s.sentHead() && s.queue.size == 0 && !s.window.paused {
		return s.conn.loop.Now()
	}
	return max(s.begun, s.moved, s.window.renewed)
}

func (c *h2Server) shed() {
	switch {
	case c.closed:
	case c.streams.count == 0 && c.sock.Held() == 0:
		c.finishDrain()
	default:
		c.sock.Abort()
		c.shut(shedFault)
	}
}

func (c *h2Server) shedStream(id uint32) {
	if s := c.streams.find(id); s != nil {
		s.abort(h2.EnhanceYourCalm, shedFault)
	}
}
