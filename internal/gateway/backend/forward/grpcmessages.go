package forward

import (
	"encoding/binary"
	"math"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	// grpcPrefixSize is that of a message's compression flag and length.
	grpcPrefixSize = 5
	// maxHeldMessage leaves room for the encoding around a payload of 64 KiB.
	maxHeldMessage = 65 << 10
)

// grpcMessages holds back the start of a response's message until all of it has come. If the server
// dies inside a message, the caller then reads the gateway's status, UNAVAILABLE, as it would in a
// direct call. Behind half a message it would report INTERNAL. A larger message is streamed.
type grpcMessages struct {
	framed bool // the response is a stream of messages
	paused bool // the client has no room
	held   loop.Queue
	grewAt loop.Time
	// streaming is how much is left of a message that is too large to hold.
	streaming int64
}

// isWhole reports whether p is exactly one message, with nothing pending before it.
func (m *grpcMessages) isWhole(p []byte) bool {
	return len(p) >= grpcPrefixSize && m.held.Len() == 0 && m.streaming == 0 &&
		int64(binary.BigEndian.Uint32(p[1:])) == int64(len(p)-grpcPrefixSize)
}

// advance returns how much of p may be passed on. p starts where the last call's result ended.
func (m *grpcMessages) advance(p []byte) (ready int) {
	for {
		rest := p[ready:]
		if m.streaming > 0 {
			n := min(m.streaming, int64(len(rest)))
			m.streaming -= n
			ready += int(n)
			rest = p[ready:]
		}
		if len(rest) < grpcPrefixSize {
			return ready
		}
		size := grpcPrefixSize + int64(binary.BigEndian.Uint32(rest[1:]))
		switch {
		case rest[0] > 1: // not gRPC's framing, so there is nothing to wait for
			m.streaming = math.MaxInt64
		case size > maxHeldMessage:
			m.streaming = size
		case size > int64(len(rest)):
			return ready
		default:
			ready += int(size)
		}
	}
}

// relayMessages passes on the messages that p completes, and at the end all that is left.
func (c *call) relayMessages(p []byte, end bool) (more bool) {
	buffers := &c.local.loop.Buffers
	joined := c.messages.held // ours from here on, since the exchange may end during the call below
	c.messages.held = loop.Queue{}
	if joined.Len() > 0 {
		joined.Append(buffers, p)
		p = joined.Bytes()
	}
	c.messages.grewAt = c.local.loop.Now()
	ready := len(p)
	if !end {
		ready = c.messages.advance(p)
	}
	if ready == 0 && !end {
		if joined.Len() == 0 {
			joined.Append(buffers, p)
		}
		c.messages.held = joined
		return !c.messages.paused
	}
	c.messages.held.Append(buffers, p[ready:])
	watch := c.life.Watch()
	more = c.toDownstream(end).Data(p[:ready], end)
	joined.Release(buffers)
	if watch.Alive() {
		c.messages.paused = !more
	}
	return more
}

// relayHeld passes on the half message of a server that sends trailers behind it.
func (c *call) relayHeld() {
	buffers, held := &c.local.loop.Buffers, c.messages.held
	c.messages.held = loop.Queue{}
	c.downstream.Data(held.Bytes(), false)
	held.Release(buffers)
}
