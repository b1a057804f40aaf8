package conn

import (
	"errors"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	h2PingAfter   = 5 * time.Second // of silence while streams are open
	h2PingTimeout = 10 * time.Second
	// h2PingInterval is a little over the five minutes that gRPC servers demand by default.
	h2PingInterval = 5*time.Minute + 10*time.Second
)

var errH2Silent = errors.New("the server does not answer PING")

// h2Pings paces the PINGs that find a dead connection. A default gRPC server takes one for free
// after it has sent headers or data, and otherwise one in five minutes; it ends the connection at
// the third breach since it last sent any.
type h2Pings struct {
	quietSince loop.Time
	last       loop.Time
	messages   int64 // the connection's count when the last PING was answered
	sentAny    bool
	awaited    bool // nothing has come since the last PING
	wanted     bool // a stream has begun since the last PING
	breached   bool // one PING was sent sooner than the server allows
}

// checkLiveness runs on a timer while streams are open. It sends a PING after silence, and fails the
// connection if that gets no answer.
func (c *h2Client) checkLiveness() {
	p, now := &c.pings, c.loop.Now()
	if c.mayBeBlocked() { // a PING would not be read either, so the exchange's own timeout decides
		p.awaited = false
		c.checkDeadline(now, h2PingAfter)
		return
	}
	if p.awaited {
		if c.checkDeadline(p.last, h2PingTimeout) {
			c.sock.Abort()
			c.fail(message.Fault{Cause: message.ConnectionLost, Err: errH2Silent}, c.sock.Sent())
		}
		return
	}
	if !c.checkDeadline(p.quietSince, h2PingAfter) {
		return
	}
	c.checkDeadline(now, h2PingAfter)
	switch {
	case !p.sentAny || c.messageFrames != p.messages:
		p.breached = false
	case now.Sub(p.last) >= h2PingInterval:
	case p.wanted && !p.breached: // a new call should not wait five minutes on a dead connection
		p.breached = true
	default:
		return
	}
	p.last = now
	p.messages = c.messageFrames
	p.sentAny = true
	p.awaited = true
	p.wanted = false
	c.writePing([8]byte{}, false)
}

// onPingAck discounts the frames that crossed the PING: the server had sent them before it.
func (c *h2Client) onPingAck() { c.pings.messages = c.messageFrames }
