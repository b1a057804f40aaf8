package frameload

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

// A half-close brings the replies that some servers hold back, and makes others drop their work: see
// package framed. So a load run gives a stall timeout only at its end, or once a half-close has brought
// replies. It also half-closes a silent connection on which a request has timed out.
const (
	// minStallTimeout applies once the server may be holding replies back.
	minStallTimeout = 20 * time.Millisecond
	// firstStallTimeout, or half the request timeout if that is less, applies while it may only be slow.
	firstStallTimeout = 3 * time.Second
	// visibleSilence is long enough to show in the latency.
	visibleSilence = 500 * time.Millisecond
	// probeWindow is how quickly replies that were held back follow a half-close.
	probeWindow = 200 * time.Millisecond

	stallWarning = "a connection got no reply at all until a request timed out; some servers send replies only when 4 KiB " +
		"have gathered, so a larger -m may be needed, such as -m 512"
	heldWarning = "the server held its replies back until the connection's input ended, and the latency includes that; " +
		"some send only when 4 KiB have gathered, so a larger -m may be needed, such as -m 512"
	droppedWarning = "the server closed a connection without its last replies after the load ended its output; " +
		"those count as connection_lost"
)

func (c *connection) prompt() bool { return c.promptLogin || c.frames.Prompt() }

func (c *connection) StallTimeout() time.Duration {
	switch {
	case c.promptLogin, !c.ended && !c.holdsReplies:
		return 0
	case !c.holdsReplies && c.sock.Received() < frame.HeldBuffer:
		return min(firstStallTimeout, c.lane.Timeout()/2)
	default:
		return minStallTimeout + 2*c.frames.LongestSilence()
	}
}

func (c *connection) Stalled(silence time.Duration) {
	c.stallShows = c.frames.Awaited() == c.lane.Streams || silence > visibleSilence
	c.retire()
}

func (c *connection) Probed(seen framed.Behavior) {
	if seen != framed.HoldsReplies {
		return
	}
	c.holdsReplies = true
	if c.stallShows {
		c.lane.Warn(heldWarning)
	}
	if c.current != nil {
		c.current.frames.WatchStall()
	}
}

// mayBeHolding reports whether the server was silent for most of the time since a request was sent, and
// has yet to show whether it holds replies back.
func (c *connection) mayBeHolding(sent loop.Time) bool {
	waited := c.sock.Loop().Now().Sub(sent)
	return !c.prompt() && !c.frames.HalfClosed() && c.frames.Silence() > waited/2
}
