package conn

import (
	"math"

	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// This file keeps the callers of an h2Client from harming each other, at once or in turn. It applies
// to the connections of a SharingOwner. That of a load test has one user.

// h2HugeWindow is a window that no server could back with buffers; see Traits.Blocking.
const h2HugeWindow = math.MaxInt32 / 4 * 3

// Unconfirmed reports whether upstream is a request to an HTTP/2 server that has neither answered it
// nor given it credit. A GOAWAY may yet turn it away.
func Unconfirmed(upstream Stream) bool {
	s, ok := upstream.(*h2Stream)
	return ok && !s.credited && !s.gotHead()
}

// isShared reports whether the streams that are open at once may be different clients'.
func (c *h2Client) isShared() bool { return c.traits != nil && c.ownLimit > 1 }

// onWindowGrown resizes the reserve, and recognizes a blocking server by its window.
func (c *h2Client) onWindowGrown(before int64) {
	c.roomGrew = c.roomGrew || before <= c.reserve.size
	if c.traits != nil && before <= h2HugeWindow && c.sendWindow > h2HugeWindow {
		c.traits.blocking = true
		if c.isShared() && c.senders() > 0 { // they were opened before the server was known to block
			c.retire(message.Fault{})
		}
	}
	if c.isShared() {
		c.resizeReserve()
	}
}

// abandon notes a stream that is being reset. Unless its response has ended, its handler may run on.
// net/http and grpc-go count such handlers against their limit on streams, and make the next ones
// wait. Nothing says when one returns.
func (c *h2Client) abandon(s *h2Stream) {
	if c.traits == nil || s.gotEnd() {
		return
	}
	c.abandoned++
	if c.abandoned > c.serverLimit/2 {
		c.retire(message.Fault{})
	}
}

// mayBeBlocked reports whether the server may have stopped reading behind the only stream's upload.
func (c *h2Client) mayBeBlocked() bool {
	if c.traits == nil || c.isShared() || !c.traits.Blocking() {
		return false
	}
	s := c.streams.find(c.lastID)
	return s != nil && s.sendWindow < c.initialWindow
}

// checkLastStream retires a connection that has run out of stream ids. One that the server was
// expected to end by now, and did not, goes on.
func (c *h2Client) checkLastStream() {
	switch {
	case c.lastID == h2.MaxStreamID:
		c.retire(message.Fault{})
	case !c.retired && c.streams.find(c.lastID) == nil:
		c.lastAllowed = h2.MaxStreamID
		c.traits.lastStream = 0
	}
}
