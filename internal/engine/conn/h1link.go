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
	// exchangeOver follows the end of both messages. The peer has been let go.
	exchangeOver()
	// wroteEnd follows the end of the outgoing message, while the incoming one goes on.
	wroteEnd()
	// drop closes the connection, and resets the exchange if one is on.
	drop(fault message.Fault)
}

// An h1Link carries bodies over an HTTP/1.1 connection, the same way for both sides.
type h1Link struct {
	sock  *loop.Conn
	local *Local
	side  h1Side
	peer  Stream // nil between exchanges

	decoder h1.Decoder
	framing framing
	owed    int64 // of a counted body

	readDone, writeDone bool
	tunnel, closed      bool
}

// sender brings the link up to date for an event that it is about to deliver, and returns whom to.
func (c *h1Link) sender(end bool) Stream {
	peer := c.peer
	if end {
		c.readDone = true
		c.sock.Splice(nil)
		c.sock.Resume() // an earlier piece of the same read may have paused it, which would hide a close
		c.settle()
	}
	return peer
}

func (c *h1Link) settle() {
	if c.readDone && c.writeDone {
		c.peer = nil
		c.side.exchangeOver()
	}
}

// readBody delivers the next piece of the incoming body, and returns how much of p that used.
func (c *h1Link) readBody(p []byte) (int, *h1.Error) {
	trailers := &c.local.decoded
	used, data, err := c.decoder.ReadBody(p, trailers)
	end := !c.decoder.InBody()
	if len(data) == 0 && !end {
		return used, err
	}
	switch peer := c.sender(end); {
	case peer == nil: // the rest of a request that nobody wants
	case end && len(trailers.Fields) > 0:
		peer.Trailers(trailers.Fields)
	default:
		c.delivered(peer.Data(data, end), end)
		if len(data) >= spliceFrom && c.decoder.Verbatim() >= spliceFrom {
			c.sock.Splice(c)
		}
	}
	return used, nil
}

func (c *h1Link) delivered(more, end bool) {
	if !more && !end && c.peer != nil {
		c.sock.Pause()
	}
}

// Resume reads on, unless the incoming message has ended and what follows must wait its turn.
func (c *h1Link) Resume() {
	if !c.readDone {
		c.sock.Resume()
	}
}

func (c *h1Link) SpliceTo() (*loop.Conn, int64) {
	if outlet, ok := c.peer.(Outlet); ok && c.decoder.Verbatim() > 0 {
		return outlet.SpliceTarget(), c.decoder.Verbatim()
	}
	return nil, 0
}

func (c *h1Link) OnSpliced(n int) {
	if n < spliceFrom/4 && c.tunnel { // back to small messages
		c.sock.Splice(nil)
	}
	c.decoder.Skip(n)
	end := !c.decoder.InBody()
	c.delivered(c.sender(end).(Outlet).Spliced(n, end), end)
}

// startBody follows the writing of a final head.
func (c *h1Link) startBody(f framing, length int64, end bool) {
	c.framing, c.owed = f, length
	if end {
		c.endBody(nil)
	}
}

func (c *h1Link) Data(p []byte, end bool) bool {
	switch {
	case len(p) == 0 || c.framing == unsent:
	case c.framing == chunked:
		b := h1.AppendChunkStart(c.sock.Reserve(len(p)+h1.ChunkOverhead), len(p))
		c.sock.Commit(append(append(b, p...), h1.ChunkEnd...))
	case c.framing == counted && int64(len(p)) > c.owed:
		c.side.drop(message.Fault{Cause: message.Internal, Err: errBodyLength})
		return true
	default:
		c.sock.Write(p)
	}
	return c.Spliced(len(p), end)
}

func (c *h1Link) SpliceTarget() *loop.Conn {
	if c.framing == counted || c.framing == unframed {
		return c.sock
	}
	return nil
}

func (c *h1Link) Spliced(n int, end bool) bool {
	c.owed -= int64(n)
	if end {
		c.endBody(nil)
		return true
	}
	return !c.sock.Full()
}

// Trailers are dropped unless the body is chunked (RFC 9110 §6.5.1).
func (c *h1Link) Trailers(fields []message.Field) { c.endBody(fields) }

func (c *h1Link) endBody(trailers []message.Field) {
	switch {
	case c.framing == chunked:
		c.sock.Commit(h1.AppendLastChunk(c.sock.Reserve(h1.TrailersSize(trailers)), trailers))
	case c.framing == counted && c.owed != 0:
		c.side.drop(message.Fault{Cause: message.Internal, Err: errBodyLength})
		return
	case c.tunnel:
		c.sock.CloseWrite()
	}
	c.framing, c.writeDone = unsent, true
	if c.readDone {
		c.settle()
	} else {
		c.side.wroteEnd()
	}
}

// openTunnel makes both directions plain bytes, after a 101 reply.
func (c *h1Link) openTunnel() {
	c.decoder.Tunnel()
	c.tunnel = true
	c.framing = unframed
	c.readDone = false
	c.writeDone = false
	c.sock.Resume()
}

func (c *h1Link) SinceSent() time.Duration { return c.sock.SinceSent() }

// release lets go of the peer and the socket, and returns the peer if there was one.
func (c *h1Link) release() Stream {
	peer := c.peer
	c.peer, c.closed = nil, true
	return peer
}

var errBodyLength = &h1.Error{Cause: message.Internal, Reason: "a body is not as long as its head says"}

// mayHaveTrailers reports whether a message with a length must be chunked all the same. HTTP/2 allows
// both a length and trailers, and HTTP/1.1 does not.
func mayHaveTrailers(h *message.Head, wanted bool) bool {
	return h.Version == message.HTTP2 && (wanted || message.Named(h.Fields, "trailer") != nil)
}
