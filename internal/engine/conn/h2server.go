package conn

import (
	"bytes"
	"errors"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// h2DrainGrace bounds the wait for the PING between the two GOAWAY frames of a drain.
const h2DrainGrace = 2 * time.Second

// An h2DrainStep is how far a graceful shutdown has come.
type h2DrainStep uint8

const (
	h2Serving   h2DrainStep = iota
	h2Unused                // the drain waits for the first request
	h2Warned                // streams that were already on their way are still taken
	h2Finishing             // new streams are refused
)

// An h2Server is the server side of an HTTP/2 connection.
type h2Server struct {
	h2Conn
	entry  listEntry
	server *Server
	peer   Peer

	waste tokenBucket
	// lastReset is the highest stream that we reset or refused. Frames may be in flight for any
	// closed stream up to it, and for none beyond.
	lastReset uint32
	lastTaken uint32 // the last stream that a GOAWAY names as processed

	headSince, idleSince, drainSince loop.Time
	inHead                           bool
	step                             h2DrainStep
	stuckAt                          int64 // what the socket had sent when output was last seen waiting
}

// hasH2Preface reports whether a plain connection starts as HTTP/2 does. A shorter input holds no
// whole line, so the HTTP/1.1 reader waits for more.
func hasH2Preface(p []byte) bool { return bytes.HasPrefix(p, []byte(h2.Preface[:len("PRI * HTTP/2")])) }

// startH2Server takes over an open connection whose input starts with the preface.
func startH2Server(server *Server, sock *loop.Conn, peer Peer) {
	c := &h2Server{server: server, peer: peer, inHead: true, stuckAt: -1}
	c.start(server.Local, sock, c, "", h2.Setting{ID: h2.MaxConcurrentStreams, Value: h2MaxStreams}, h2.DefaultWindow)
	c.reader.WantPreface = true
	c.backlogLimit = h2ClientBacklog
	c.headSince = c.loop.Now()
	c.idleSince = c.loop.Now()
	sock.Handle(c)
	server.add(&c.entry, c)
	c.OnTimeout()
	if server.draining {
		c.drain()
	}
}

func (c *h2Server) OnData(p []byte) int {
	used, frames := c.read(p)
	if !c.inHead || frames > 0 {
		c.headSince = c.loop.Now()
	}
	c.inHead = c.reader.InHead(p[used:])
	if c.inHead {
		c.checkDeadline(c.headSince, c.server.Timeouts.Head)
	}
	if c.step == h2Unused && c.lastTaken != 0 && !c.closed {
		c.warn()
	}
	return used
}

func (c *h2Server) OnDrain() { c.sendWaiting() }

// OnEOF ends everything: a client that can give no more credit has gone.
func (c *h2Server) OnEOF() { c.shut(message.Fault{Cause: message.ClientGone}) }

func (c *h2Server) OnClose(err error) { c.shut(message.Fault{Cause: message.ClientGone, Err: err}) }

func (c *h2Server) OnTimeout() {
	c.wakeAt = loop.Never
	timeouts, stalled := c.server.Timeouts, message.Fault{Cause: message.ClientStalled}
	switch {
	case c.inHead && c.checkDeadline(c.headSince, timeouts.Head):
		c.server.Handler.Refused(stalled.Cause)
		c.writeGoAway(c.lastTaken, h2.EnhanceYourCalm, "a head took too long")
		c.shut(stalled)
	case c.outputStuck(timeouts.Idle):
		c.sock.Abort()
		c.shut(stalled)
	case c.streams.count == 0 && c.checkDeadline(c.idleSince, timeouts.Idle),
		c.step == h2Warned && c.checkDeadline(c.drainSince, h2DrainGrace):
		c.finishDrain()
	case c.step == h2Unused && c.checkDeadline(c.drainSince, c.server.handOverGrace):
		c.warn()
	}
	c.dropUnread(timeouts.Idle, func(s *h2Stream) { s.abort(h2.Cancel, stalled) })
	c.checkDeadline(c.loop.Now(), timeouts.Idle)
}

// outputStuck reports whether queued output has not moved since the last call, nor for the timeout.
func (c *h2Server) outputStuck(timeout time.Duration) bool {
	before := c.stuckAt
	c.stuckAt = -1
	if c.sock.Queued() > 0 {
		c.stuckAt = c.sock.Sent()
	}
	return before >= 0 && before == c.stuckAt && c.sock.SinceSent() >= timeout
}

// drain closes the connection without losing a request (RFC 9113 §6.8): the first GOAWAY stops new
// streams, and once a PING shows that it arrived, the second names the last one.
func (c *h2Server) drain() {
	if c.step != h2Serving || c.closed {
		return
	}
	if c.lastTaken != 0 || c.server.handOverGrace == 0 {
		c.warn()
		return
	}
	// Clients take a GOAWAY before their first request for a failure to connect.
	c.step = h2Unused
	c.drainSince = c.loop.Now()
	c.checkDeadline(c.drainSince, c.server.handOverGrace)
}

func (c *h2Server) warn() {
	c.step = h2Warned
	c.drainSince = c.loop.Now()
	c.writeGoAway(h2.MaxStreamID, h2.NoError, "")
	c.writePing([8]byte{}, false)
	c.checkDeadline(c.drainSince, h2DrainGrace)
}

func (c *h2Server) onPingAck() {
	if c.step == h2Warned {
		c.finishDrain()
	}
}

func (c *h2Server) finishDrain() {
	c.step = h2Finishing
	c.writeGoAway(c.lastTaken, h2.NoError, "")
	c.streamClosed()
}

func (c *h2Server) streamClosed() {
	if c.streams.count > 0 {
		return
	}
	c.idleSince = c.loop.Now()
	if c.step == h2Finishing {
		c.shut(message.Fault{})
	}
}

func (c *h2Server) onError(err *h2.Error) {
	cause := message.BadRequest
	if err.Code == h2.EnhanceYourCalm {
		cause = message.ClientFlood
	}
	c.server.Handler.Refused(cause)
	c.writeGoAway(c.lastTaken, err.Code, err.Reason)
	c.shut(message.Fault{Cause: message.ClientGone, Err: err})
}

func (c *h2Server) shut(fault message.Fault) {
	if c.closed {
		return
	}
	c.closed = true
	c.streams.each(func(s *h2Stream) { s.close(fault) })
	c.sock.Linger()
	c.peer.End()
	c.server.remove(&c.entry)
}

func (c *h2Server) onHead(_ *h2Stream, f *h2.Frame) {
	switch id := f.Stream; {
	case id%2 == 0:
		c.onError(errH2Idle)
	case id <= c.lastReset:
		c.chargeWaste()
	case id <= c.lastID:
		c.onError(&h2.Error{Code: h2.StreamClosed, Reason: "a head is for a stream that is over or was skipped"})
	case c.step == h2Finishing || c.streams.count >= h2MaxStreams:
		c.refuse(id, h2.RefusedStream)
	default:
		c.open(f)
	}
}

var errH2NoBody = &h2.Error{Code: h2.ProtocolError, Reason: "content-length announces a body, and there is none"}

func (c *h2Server) open(f *h2.Frame) {
	id, end := f.Stream, f.EndsStream()
	c.lastTaken = id
	h, err := c.shared.block.Request()
	if err == nil {
		err = f.Broken
	}
	if err == nil && end && h.Length > 0 {
		err = errH2NoBody
	}
	switch {
	case err == h2.ErrTooLarge:
		c.reject(f, message.HeadTooLarge)
	case err != nil:
		c.server.refuseRequest(c.shared.block.Refused(), &c.peer, message.Fault{Cause: message.BadRequest, Err: err})
		c.refuse(id, h2.ProtocolError)
	case string(h.Method) == "CONNECT": // it is for forward proxies
		c.reject(f, message.NotImplemented)
	default:
		s := c.newStream()
		c.begin(s, id)
		c.streams.add(s)
		s.isHEAD = h.IsHEAD()
		s.expectBody(h, end)
		c.control.earn(h2ControlPerFrame) // clients send PRIORITY with a stream, or PING with its reset
		s.counterpart = c.server.Handler.Open(s, &c.peer)
		s.deliverHead(h, end)
	}
}

// reject answers a request without opening an exchange.
func (c *h2Server) reject(f *h2.Frame, cause message.Cause) {
	c.server.refuseRequest(c.shared.block.Refused(), &c.peer, message.Fault{Cause: cause})
	h, _ := c.server.Local.FailureResponse(cause, "")
	h.Length = 0 // a body could have to wait for a window
	c.writeResponse(f.Stream, h, true)
	c.lastID = f.Stream
	if f.EndsStream() {
		c.chargeWaste()
	} else {
		c.refuse(f.Stream, h2.NoError)
	}
}

func (c *h2Server) refuse(id uint32, code h2.Code) {
	c.lastID = max(c.lastID, id)
	c.sendReset(id, code)
	c.chargeWaste()
}

func (c *h2Server) chargeWaste() {
	allowed := c.waste.spend(1, c.loop.Now(), h2WasteBurst, h2WastePerSecond)
	if !allowed && !c.closed {
		c.onError(errH2Waste)
	}
}

func (c *h2Server) onStrayData(id uint32) {
	if id > c.lastReset {
		c.refuse(id, h2.StreamClosed)
	}
}

func (c *h2Server) onReset(s *h2Stream, code h2.Code) {
	wasted := !s.sentHead() && c.loop.Now().Sub(s.begun) < h2YoungStream
	s.close(message.Fault{Cause: message.ClientGone, Err: code})
	if wasted {
		c.chargeWaste()
	}
}

func (c *h2Server) onStreamError(s *h2Stream, err *h2.Error) {
	cause := message.BadRequest
	if err == h2.ErrTooLarge {
		cause = message.HeadTooLarge
	}
	s.abort(err.Code, message.Fault{Cause: cause, Err: err})
	c.chargeWaste()
}

func (*h2Server) onSetting(h2.Setting) {}
func (*h2Server) onWindowGrown(int64)  {}

// onGoAway has nothing to do: we begin no streams, and the client closes when its own are over.
func (*h2Server) onGoAway(*h2.Frame) {}

var errH2Upgrade = errors.New("HTTP/2 cannot switch protocols")

func (c *h2Server) sendHead(s *h2Stream, h *message.Head, end bool) {
	switch {
	case h.Status == 101:
		s.abort(h2.InternalError, message.Fault{Cause: message.BadResponse, Err: errH2Upgrade})
	case h.Interim():
		c.writeResponse(s.id, h, false)
	default:
		c.waste.earn(h2WastePerReply)
		c.writeResponse(s.id, h, end)
		s.dropsBody = s.isHEAD
		s.headSent(end)
	}
}

func (c *h2Server) writeResponse(id uint32, h *message.Head, end bool) {
	c.sock.Commit(c.encoder.AppendResponse(c.sock.Reserve(h2.FramedSize(h2.HeadSize(h))), id, h, end))
}

func (*h2Server) admitTrailers(*h2Stream, []message.Field) bool { return true }

func (c *h2Server) sendReset(id uint32, code h2.Code) {
	c.lastReset = max(c.lastReset, id)
	c.writeReset(id, code)
}

func (*h2Server) cancel(s *h2Stream, fault message.Fault) {
	if !s.hasWholeOutput() {
		s.abort(h2ResetCode(fault, s.sentHead()), fault)
		return
	}
	if !s.sentEnd() { // some clients read only once they have sent everything, so keep giving credit
		s.window.paused = false
		s.renewWindow()
	}
	s.finishIfDone()
}

// h2ResetCode tells a client why its response is cut short.
func h2ResetCode(fault message.Fault, answered bool) h2.Code {
	code := h2.Code(fault.StreamCode)
	switch fault.Cause {
	case message.StreamReset:
		// NO_ERROR would vouch for the response, and REFUSED_STREAM invites the client to send again.
		if code != h2.NoError && (code != h2.RefusedStream || fault.Unprocessed && !answered) {
			return code
		}
	case message.ClientGone, message.ClientStalled, message.DeadlineExceeded, message.ResponseTimeout, message.IdleTimeout:
		return h2.Cancel
	case message.BadRequest:
		return h2.ProtocolError
	}
	return h2.InternalError
}
