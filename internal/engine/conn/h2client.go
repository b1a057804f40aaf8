package conn

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// h2UnreadRequest is how long a server that has responded may leave the rest of the request unread.
const h2UnreadRequest = time.Minute

var (
	errNoH2       = errors.New("the server does not offer HTTP/2")
	errH2Greeting = errors.New("the server did not start HTTP/2")
	errH2Interim  = &h2.Error{Code: h2.ProtocolError, Reason: "interim replies are too many, or end the stream"}
	errH2ListSize = errors.New("the header fields are larger than the server accepts")
)

// An h2Client is the client side of an HTTP/2 connection, which many callers share.
type h2Client struct {
	h2Conn
	owner  Owner
	traits *Traits // nil if the connection has one user

	ownLimit    int    // on open streams
	serverLimit int    // SETTINGS_MAX_CONCURRENT_STREAMS
	abandoned   int    // streams that were reset while their handlers may run on; see abandon
	lastAllowed uint32 // the stream after which no more are begun
	maxListSize int
	cancels     tokenBucket
	pings       h2Pings
	readyBy     loop.Time

	ready     bool // the server's SETTINGS have allowed a stream
	retired   bool // it takes no more streams, which can happen before it is ready
	saturated bool // it takes none until its output has drained
	roomGrew  bool // and the owner has not been told
	reading   bool // inside OnData
}

// startH2Client takes over an open connection. It has Room once the server's SETTINGS allow a
// stream, and fails if that is not so at readyBy.
func startH2Client(local *Local, sock *loop.Conn, owner Owner, streams int, readyBy loop.Time) {
	c := &h2Client{
		owner:       owner,
		ownLimit:    streams,
		serverLimit: math.MaxInt32,
		lastAllowed: h2.MaxStreamID,
		maxListSize: math.MaxInt,
	}
	if sharing, ok := owner.(SharingOwner); ok {
		c.traits = sharing.Traits()
	}
	if c.isShared() {
		c.lastAllowed = cmp.Or(c.traits.lastStream, h2.MaxStreamID)
	}
	ownInitialWindow := h2.DefaultWindow
	if local.h2.open >= h2ManyStreams {
		ownInitialWindow = h2MinWindow // the server hears of it before any stream, so nothing is in flight
	}
	c.start(local, sock, c, h2.Preface, h2.Setting{ID: h2.EnablePush}, ownInitialWindow)
	c.encoder.Secure = sock.TLS() != nil
	c.backlogLimit = h2ServerBacklog
	c.readyBy = max(readyBy, c.loop.Now()+1)
	sock.Handle(c)
	c.checkDeadline(c.readyBy, 0)
}

func (c *h2Client) Room() int {
	// Unread uploads may have used up the connection's window. Others must not queue behind them.
	blocked := c.sendWindow <= c.reserve.size && c.streams.count > 0
	if !c.ready || c.retired || c.saturated || blocked {
		return 0
	}
	limit := min(c.ownLimit, c.serverLimit-c.abandoned)
	return max(0, min(limit-c.streams.count, int((c.lastAllowed-c.lastID+1)/2)))
}

func (c *h2Client) Active() int { return c.streams.count }

func (c *h2Client) Traffic() (sent, received int64) { return c.sock.Sent(), c.sock.Received() }

func (c *h2Client) Open(downstream Stream) Stream {
	s := c.newStream()
	s.counterpart = downstream
	return s
}

func (c *h2Client) Retire() {
	c.retire(message.Fault{})
	c.streamClosed()
}

func (c *h2Client) retire(fault message.Fault) {
	if !c.retired {
		c.retired = true
		c.owner.Gone(c, fault)
	}
}

func (c *h2Client) streamClosed() {
	if c.lastID == c.lastAllowed {
		c.checkLastStream()
	}
	if c.retired && c.streams.count == 0 && !c.closed {
		c.closed = true
		c.writeGoAway(0, h2.NoError, "")
		c.sock.Linger()
	}
	c.roomGrew = true
	c.offerRoom()
}

// offerRoom tells the owner of new room. During a read it waits, since that may yet bring a GOAWAY.
func (c *h2Client) offerRoom() {
	if c.roomGrew && !c.reading && c.Room() > 0 {
		c.roomGrew = false
		c.owner.Vacant(c)
	}
}

func (c *h2Client) OnData(p []byte) int {
	c.reading = true
	c.pings.quietSince = c.loop.Now()
	c.pings.awaited = false
	used, frames := c.read(p)
	c.reading = false
	if !c.ready && frames > 0 && c.serverLimit > 0 {
		c.ready = true
		c.roomGrew = true
	}
	c.offerRoom()
	return used
}

func (c *h2Client) OnDrain() {
	c.sendWaiting()
	if c.saturated {
		c.saturated = false
		c.roomGrew = true
		c.offerRoom()
	}
}

func (c *h2Client) OnEOF() {
	if c.ready && c.streams.count == 0 {
		c.retire(message.Fault{})
	}
	c.OnClose(io.ErrUnexpectedEOF)
}

func (c *h2Client) OnClose(err error) {
	c.sock.Abort()
	c.fail(message.Fault{Cause: lossCause(err), Err: err}, c.sock.Sent())
}

func (c *h2Client) OnTimeout() {
	c.wakeAt = loop.Never
	switch {
	case !c.ready && c.checkDeadline(c.readyBy, 0):
		c.sock.Abort()
		c.fail(message.Fault{Cause: message.ConnectTimeout, Err: errH2Greeting}, 0)
	case c.streams.count > 0:
		c.dropUnread(h2UnreadRequest, func(s *h2Stream) {
			if s.counterpart == nil {
				c.abort(s, h2.Cancel, message.Fault{})
			}
		})
		c.checkLiveness()
	}
}

func (c *h2Client) onError(err *h2.Error) {
	c.writeGoAway(0, err.Code, err.Reason)
	c.fail(message.Fault{Cause: message.BadResponse, Err: err}, math.MaxInt64)
	c.sock.Linger()
}

// fail ends every exchange. No more than sent bytes will ever reach the server.
func (c *h2Client) fail(fault message.Fault, sent int64) {
	c.closed = true
	fault.Unprocessed = !c.ready
	c.retire(fault)
	c.streams.each(func(s *h2Stream) {
		own := fault
		own.Unprocessed = sent <= s.sentBefore
		s.close(s.responseFault(own))
	})
}

// responseFault adjusts a fault to how much of the response had come.
func (s *h2Stream) responseFault(fault message.Fault) message.Fault {
	switch {
	case s.gotEnd():
		return message.Fault{}
	case s.gotHead() && fault.Cause == message.ConnectionLost:
		fault.Cause = message.ResponseIncomplete
	}
	fault.Unprocessed = fault.Unprocessed && !s.gotHead() && s.interims == 0
	return fault
}

func (c *h2Client) onGoAway(f *h2.Frame) {
	const longestReason = 200
	last := f.Number
	fault := message.Fault{
		Cause: message.ConnectionLost,
		Err:   fmt.Errorf("the server sent GOAWAY with %w %q", f.Code, f.Payload[:min(len(f.Payload), longestReason)]),
	}
	if f.Code == h2.NoError {
		if c.isShared() && last < c.lastID && last%2 == 1 {
			c.traits.noteGoAway(last)
		}
		c.retire(message.Fault{})
	}
	fault.Unprocessed = true
	c.retire(fault)
	c.streams.each(func(s *h2Stream) {
		if s.id > last {
			s.close(s.responseFault(fault))
		}
	})
	c.streamClosed()
}

func (c *h2Client) onSetting(s h2.Setting) {
	switch s.ID {
	case h2.MaxConcurrentStreams:
		limit := int(min(s.Value, math.MaxInt32))
		c.roomGrew = c.roomGrew || limit > c.serverLimit
		c.serverLimit = limit
		if c.abandoned > limit/2 {
			c.Retire()
		}
	case h2.MaxHeaderListSize:
		c.maxListSize = int(min(s.Value, math.MaxInt32))
	}
}

func (c *h2Client) onHead(s *h2Stream, f *h2.Frame) {
	if s == nil {
		if c.idle(f.Stream) {
			c.onError(errH2Idle)
		}
		return
	}
	h, err := c.shared.block.Response()
	switch end := f.EndsStream(); {
	case err != nil:
		c.onStreamError(s, err)
	case h.Interim() && (end || s.interims == h2MaxInterim):
		c.onStreamError(s, errH2Interim)
	case h.Interim():
		s.interims++
		s.counterpart.Head(h, false)
	case s.isHEAD || h.Status == 204 || h.Status == 304:
		s.remaining = 0
		s.deliverHead(h, end)
	default:
		valid := s.expectBody(h, end)
		if !valid {
			c.onStreamError(s, errH2Length)
			return
		}
		s.deliverHead(h, end)
	}
}

// onStrayData has nothing to do: what was in flight when we reset a stream is dropped.
func (*h2Client) onStrayData(uint32) {}

func (c *h2Client) onReset(s *h2Stream, code h2.Code) {
	if code != h2.RefusedStream {
		c.abandon(s)
	}
	s.close(s.responseFault(message.Fault{
		Cause: message.StreamReset, StreamCode: uint32(code), Err: code, Unprocessed: code == h2.RefusedStream,
	}))
}

func (c *h2Client) onStreamError(s *h2Stream, err *h2.Error) {
	cause := message.BadResponse
	if err == h2.ErrTooLarge {
		cause = message.ResponseHeadTooLarge
	}
	c.abort(s, err.Code, s.responseFault(message.Fault{Cause: cause, Err: err}))
}

func (c *h2Client) sendHead(s *h2Stream, h *message.Head, end bool) {
	size := h2.HeadSize(h)
	if size > c.maxListSize && c.encoder.RequestSize(h) > c.maxListSize {
		s.close(message.Fault{Cause: message.HeadTooLarge, Err: errH2ListSize})
		return
	}
	if c.streams.count == 0 {
		c.pings.quietSince = s.begun
		c.checkDeadline(s.begun, h2PingAfter)
		if c.isShared() {
			c.reserve.peak = 0 // a server may have narrowed its window for good
			c.resizeReserve()
		}
	}
	c.begin(s, (c.lastID+1)|1)
	c.streams.add(s)
	s.isHEAD = h.IsHEAD()
	s.sentBefore = c.sock.Sent()
	c.pings.wanted = true
	c.sock.Commit(c.encoder.AppendRequest(c.sock.Reserve(h2.FramedSize(size)), s.id, h, end))
	if !c.saturated && c.sock.Queued() > h2Saturated {
		c.saturated = c.sock.Full()
	}
	s.headSent(end)
}

func (c *h2Client) admitTrailers(s *h2Stream, fields []message.Field) bool {
	if h2.FieldsSize(fields) > c.maxListSize {
		c.abort(s, h2.Cancel, message.Fault{Cause: message.HeadTooLarge, Err: errH2ListSize})
		return false
	}
	if !c.isShared() {
		return true
	}
	// nginx and grpc-go end the connection at trailers, so no other stream may be on it, now or later.
	if c.streams.count > 1 { // they were not announced, and may be dropped (RFC 9110 §6.5.1)
		s.Data(nil, true)
		return false
	}
	c.retire(message.Fault{})
	return true
}

func (c *h2Client) cancel(s *h2Stream, fault message.Fault) { c.abort(s, h2.Cancel, fault) }

func (c *h2Client) abort(s *h2Stream, code h2.Code, fault message.Fault) {
	if s.id != 0 {
		c.abandon(s)
		if c.mayBeBlocked() { // the reset would not be read either
			c.retire(message.Fault{})
		}
	}
	s.abort(code, fault)
}

func (c *h2Client) sendReset(id uint32, code h2.Code) {
	if id == 0 {
		return
	}
	c.writeReset(id, code)
	allowed := c.cancels.spend(1, c.loop.Now(), h2CancelBurst, h2CancelPerSecond)
	if !allowed {
		c.retire(message.Fault{})
	}
}
