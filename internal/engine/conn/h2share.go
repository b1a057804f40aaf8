package conn

import (
	"math"

	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// This file keeps the callers of an h2Client from harming each other, at once or in turn. It applies
// to the connections of a SharingOwner. That of a load test has one user.

// h2BoundlessWindow is more than any server means to buffer.
const h2BoundlessWindow = math.MaxInt32 / 4 * 3

// Unconfirmed reports whether party is a request to an HTTP/2 server that has neither answered it
// nor given it credit. A GOAWAY may yet turn it away.
func Unconfirmed(party Stream) bool {
	s, ok := party.(*h2Stream)
	return ok && !s.credited && !s.gotHead
}

// isShared reports whether the streams that are open at once may be different clients'.
func (c *h2Client) isShared() bool { return c.traits != nil && c.ownLimit > 1 }

func (c *h2Client) onWindowGrown(before int64) {
	c.roomGrew = c.roomGrew || before <= c.reserve.size
	if c.traits != nil && before <= h2BoundlessWindow && c.sendWindow > h2BoundlessWindow {
		c.traits.blocking = true
		if c.isShared() && c.senders() > 0 { // they were let in before that was known
			c.retire(message.Fault{})
		}
	}
	if c.isShared() {
		c.fitReserve()
	}
}

// abandon notes a stream that is being reset. Unless its reply has ended, its handler may run on.
// net/http and grpc-go count such handlers against their limit on streams, and make the next ones
// wait. Nothing says when one returns.
func (c *h2Client) abandon(s *h2Stream) {
	if c.traits == nil || s.gotEnd {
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

// mayCarryTrailers reports whether a request's trailers can be sent at no risk to other streams:
// nginx and grpc-go end the connection at them.
func (c *h2Client) mayCarryTrailers() bool {
	if !c.isShared() {
		return true
	}
	if c.streams.count > 1 {
		return false
	}
	c.retire(message.Fault{})
	return true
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
