package framed

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

// Some servers send their replies only when a buffer fills, or when their input ends. Others drop their
// work when their input ends. So there is one rule. A Client half-closes its connection if
//
//   - its handler gives a stall timeout,
//   - it awaits a reply, and has heard nothing for that long,
//   - all of its output has left, and
//   - the server has not shown that it replies promptly.
//
// It then collects the replies that come, and takes no further request.

// A StallHandler decides whether a Client may half-close, and hears what came of it.
type StallHandler interface {
	// StallTimeout is how long a silence must last, or 0 for never to half-close. After it has become
	// shorter, call WatchStall.
	StallTimeout() time.Duration
	// Stalled says that the Client has half-closed after a silence.
	Stalled(silence time.Duration)
	// Probed says what the server did within the ProbeWindow after a half-close.
	Probed(Behavior)
}

// A Behavior is how a server reacts to a half-close.
type Behavior uint8

const (
	// UnknownBehavior is no reaction.
	UnknownBehavior Behavior = iota
	// HoldsReplies is to send the replies that it had held back.
	HoldsReplies
	// HangsUp is to close the connection without a reply: the server was only slow, and dropped its work.
	HangsUp
)

// A stallWatch is a Client's state for the stall rule.
type stallWatch struct {
	heardAt        loop.Time // or when the wait began, or the connection was half-closed
	longestSilence time.Duration
	prompt         bool
	halfClosed     bool
	probing        bool // half-closed, and the server's Behavior is not yet clear
}

// Prompt reports whether the server once answered every request before its buffer could have filled.
// Its silences are then only slowness.
func (c *Client[T]) Prompt() bool { return c.stall.prompt }

// HalfClosed reports whether the Client has ended its output.
func (c *Client[T]) HalfClosed() bool { return c.stall.halfClosed }

// Silence is how long the server has sent no reply while one was awaited.
func (c *Client[T]) Silence() time.Duration { return c.sock.Loop().Now().Sub(c.stall.heardAt) }

// LongestSilence is the longest Silence that a reply has ended.
func (c *Client[T]) LongestSilence() time.Duration { return c.stall.longestSilence }

func (c *Client[T]) beginWait() {
	c.stall.heardAt = c.sock.Loop().Now()
	c.WatchStall()
}

func (c *Client[T]) noteHeard() {
	c.endProbe(HoldsReplies)
	if c.Awaited() > 0 {
		c.stall.longestSilence = max(c.stall.longestSilence, c.Silence())
	}
	c.stall.heardAt = c.sock.Loop().Now()
}

// noteCaughtUp follows a read that answered every request.
func (c *Client[T]) noteCaughtUp() {
	if !c.stall.halfClosed && c.sock.Received() < frame.HeldBuffer {
		c.stall.prompt = true
	}
}

// stallTimeout is 0 while a silence is no reason to half-close.
func (c *Client[T]) stallTimeout() time.Duration {
	if c.stall.prompt || c.stall.halfClosed || c.Awaited() == 0 {
		return 0
	}
	return c.handler.StallTimeout()
}

// WatchStall sets the timer for the handler's current StallTimeout.
func (c *Client[T]) WatchStall() {
	if timeout := c.stallTimeout(); timeout > 0 {
		c.sock.SetTimeout(timeout - c.Silence())
	}
}

// OnTimeout ends the wait for a log-in, a probe, or a silence.
func (c *Client[T]) OnTimeout() {
	timeout, silence := c.stallTimeout(), c.Silence()
	switch {
	case !c.ready:
		c.becomeReady()
	case c.stall.halfClosed:
		c.endProbe(UnknownBehavior)
		c.closeIfDone()
	case timeout == 0 || silence < timeout:
		c.WatchStall()
	case c.sock.Queued() > 0: // the server has yet to read what it was sent
		c.beginWait()
	default:
		c.HalfClose()
		c.handler.Stalled(silence)
	}
}

// HalfClose ends the output and retires the Client. The connection stays open for the ProbeWindow, even
// if no reply is awaited, to learn the server's Behavior.
func (c *Client[T]) HalfClose() {
	c.retired = true
	c.stall.halfClosed = true
	c.stall.probing = true
	c.stall.heardAt = c.sock.Loop().Now()
	c.sock.CloseWrite()
	c.sock.SetTimeout(c.settings.ProbeWindow)
}

func (c *Client[T]) endProbe(seen Behavior) {
	if !c.stall.probing {
		return
	}
	c.stall.probing = false
	if c.Silence() >= c.settings.ProbeWindow {
		seen = UnknownBehavior
	}
	c.handler.Probed(seen)
}
