package conn

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// spliceFrom is the size of read from which splicing beats copying.
const spliceFrom = 16 << 10

// A framing is how the body that is being written shows its end.
type framing uint8

const (
	unsent   framing = iota // there is no body: any data is dropped
	counted                 // by Content-Length
	chunked                 // by a last chunk
	unframed                // by the end of the connection
)

// An h1Side is what differs between the server's end of a connection and the client's.
type h1Side interface {
	// exchangeOver follows the end of both messages. The counterpart is nil by then.
	exchangeOver()
	// wroteEnd follows the end of the outgoing message, while the incoming one goes on.
	wroteEnd()
	// drop closes the connection, and resets the exchange if one is on.
	drop(fault message.Fault)
}

// An h1Conn carries bodies over an HTTP/1.1 connection, the same way for both sides.
type h1Conn struct {
	sock        *loop.Conn
	local       *Local
	side        h1Side
	counterpart Stream // nil between exchanges

	decoder   h1.Decoder
	framing   framing
	unwritten int64 // bytes of a counted body that are still to come

	readDone  bool // the incoming message has ended
	writeDone bool // the outgoing message has ended
	tunnel    bool
	closed    bool
}

// beforeEvent updates the connection for an incoming event, and returns the Stream to deliver it to.
func (c *h1Conn) beforeEvent(end bool) Stream {
	counterpart := c.counterpart
	if end {
		c.readDone = true
		c.sock.Splice(nil)
		c.sock.Resume() // an earlier piece of the same read may have paused it, which would hide a close
		c.finishIfDone()
	}
	return counterpart
}

func (c *h1Conn) finishIfDone() {
	if c.readDone && c.writeDone {
		c.counterpart = nil
		c.side.exchangeOver()
	}
}

// readBody delivers the next piece of the incoming body, and returns how much of p that used.
func (c *h1Conn) readBody(p []byte) (int, *h1.Error) {
	trailers := &c.local.decoded
	used, data, err := c.decoder.ReadBody(p, trailers)
	end := !c.decoder.InBody()
	if len(data) == 0 && !end {
		return used, err
	}
	switch counterpart := c.beforeEvent(end); {
	case counterpart == nil: // the rest of a request that nobody wants
	case end && len(trailers.Fields) > 0:
		counterpart.Trailers(trailers.Fields)
	default:
		c.delivered(counterpart.Data(data, end), end)
		if len(data) >= spliceFrom && c.decoder.Verbatim() >= spliceFrom {
			c.sock.Splice(c)
		}
	}
	return used, nil
}

// delivered pauses the socket if the counterpart is full.
func (c *h1Conn) delivered(more, end bool) {
	if !more && !end && c.counterpart != nil {
		c.sock.Pause()
	}
}

// Resume reads on, unless the incoming message has ended and what follows must wait its turn.
func (c *h1Conn) Resume() {
	if !c.readDone {
		c.sock.Resume()
	}
}

func (c *h1Conn) SpliceTo() (*loop.Conn, int64) {
	if outlet, ok := c.counterpart.(Splicer); ok && c.decoder.Verbatim() > 0 {
		return outlet.SpliceTarget(), c.decoder.Verbatim()
	}
	return nil, 0
}

func (c *h1Conn) OnSpliced(n int) {
	if n < spliceFrom/4 && c.tunnel { // back to small messages
		c.sock.Splice(nil)
	}
	c.decoder.Skip(n)
	end := !c.decoder.InBody()
	c.delivered(c.beforeEvent(end).(Splicer).Spliced(n, end), end)
}

// startBody follows the writing of a final head.
func (c *h1Conn) startBody(f framing, length int64, end bool) {
	c.framing = f
	c.unwritten = length
	if end {
		c.endBody(nil)
	}
}

func (c *h1Conn) Data(p []byte, end bool) bool {
	switch {
	case len(p) == 0 || c.framing == unsent:
	case c.framing == chunked:
		b := h1.AppendChunkStart(c.sock.Reserve(len(p)+h1.ChunkOverhead), len(p))
		c.sock.Commit(append(append(b, p...), h1.ChunkEnd...))
	case c.framing == counted && int64(len(p)) > c.unwritten:
		c.side.drop(message.Fault{Cause: message.Internal, Err: errBodyLength})
		return true
	default:
		c.sock.Write(p)
	}
	return c.Spliced(len(p), end)
}

func (c *h1Conn) SpliceTarget() *loop.Conn {
	if c.framing == counted || c.framing == unframed {
		return c.sock
	}
	return nil
}

func (c *h1Conn) Spliced(n int, end bool) bool {
	c.unwritten -= int64(n)
	if end {
		c.endBody(nil)
		return true
	}
	return !c.sock.Full()
}

// Trailers are dropped unless the body is chunked (RFC 9110 §6.5.1).
func (c *h1Conn) Trailers(fields []message.Field) { c.endBody(fields) }

func (c *h1Conn) endBody(trailers []message.Field) {
	switch {
	case c.framing == chunked:
		c.sock.Commit(h1.AppendLastChunk(c.sock.Reserve(h1.TrailersSize(trailers)), trailers))
	case c.framing == counted && c.unwritten != 0:
		c.side.drop(message.Fault{Cause: message.Internal, Err: errBodyLength})
		return
	case c.tunnel:
		c.sock.CloseWrite()
	}
	c.framing = unsent
	c.writeDone = true
	if c.readDone {
		c.finishIfDone()
	} else {
		c.side.wroteEnd()
	}
}

// openTunnel makes both directions plain bytes, after a 101 response.
func (c *h1Conn) openTunnel() {
	c.decoder.Tunnel()
	c.tunnel = true
	c.framing = unframed
	c.readDone = false
	c.writeDone = false
	c.sock.Resume()
}

func (c *h1Conn) SinceSent() time.Duration { return c.sock.SinceSent() }

// release marks the connection closed, and returns its counterpart if it had one.
func (c *h1Conn) release() Stream {
	counterpart := c.counterpart
	c.counterpart = nil
	c.closed = true
	return counterpart
}

var errBodyLength = &h1.Error{Cause: message.Internal, Reason: "a body is not as long as its head says"}

// mayHaveTrailers reports whether a message with a length must be chunked all the same. HTTP/2 allows
// both a length and trailers, and HTTP/1.1 does not.
func mayHaveTrailers(h *message.Head, wanted bool) bool {
	return h.Version == message.HTTP2 && (wanted || message.Named(h.Fields, "trailer") != nil)
}
