package conn

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/hpack"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const alpnH2 = "h2"

// h2SpareStreams bounds the streams that a loop keeps for reuse.
const h2SpareStreams = 4096

// h2Shared is what the HTTP/2 connections of one loop have in common.
type h2Shared struct {
	block h2.Block // only the loop starts a read, so no two connections decode at once
	spare []*h2Stream
	open  int // streams, on both sides
	h2Loans
}

// An h2Side is what differs between the server's end of a connection and the client's.
type h2Side interface {
	// onHead takes the decoded block of a HEADERS frame that holds no trailers. s is nil if no stream is open.
	onHead(s *h2Stream, f *h2.Frame)
	// onStrayData takes DATA for a stream that has closed.
	onStrayData(id uint32)
	onReset(s *h2Stream, code h2.Code)
	onSetting(s h2.Setting)
	onGoAway(f *h2.Frame)
	onPingAck()
	// onWindowGrown is called after a WINDOW_UPDATE for the connection.
	onWindowGrown(before int64)
	// onStreamError ends a stream on which the peer broke the protocol.
	onStreamError(s *h2Stream, err *h2.Error)
	// onError ends the connection.
	onError(err *h2.Error)

	sendHead(s *h2Stream, h *message.Head, end bool)
	// admitTrailers may refuse trailers, and then ends the message or the stream.
	admitTrailers(s *h2Stream, fields []message.Field) bool
	// cancel handles a Reset from the counterpart.
	cancel(s *h2Stream, fault message.Fault)
	// sendReset writes a RST_STREAM.
	sendReset(id uint32, code h2.Code)
	streamClosed()
}

// An h2Conn is the part of an HTTP/2 connection that both sides share. h2frames.go handles what it reads.
type h2Conn struct {
	sock   *loop.Conn
	loop   *loop.Loop
	shared *h2Shared
	side   h2Side

	streams h2Table
	waiting h2WaitList // not empty only while the window is shut, the socket is full, or a read is under way
	lastID  uint32     // the highest stream that was begun

	sendWindow       int64
	reserve          h2Reserve
	initialWindow    int64 // the peer's initial window for each stream
	ownInitialWindow int   // our initial window for each stream
	received         int   // since the connection's window was last renewed

	messageFrames int64 // HEADERS and DATA that were received
	control       tokenBucket
	updatesOwed   int64 // WINDOW_UPDATE frames that the peer may send for what it was sent
	backlogLimit  int
	wakeAt        loop.Time
	closed        bool

	reader  h2.Reader
	decoder hpack.Decoder
	encoder h2.Encoder
}

// start sends our preface and SETTINGS.
func (c *h2Conn) start(local *Local, sock *loop.Conn, side h2Side, preface string, own h2.Setting, ownInitialWindow int) {
	c.sock = sock
	c.loop = local.Loop
	c.shared = &local.h2
	c.side = side
	c.sendWindow = h2.DefaultWindow
	c.initialWindow = h2.DefaultWindow
	c.wakeAt = loop.Never
	c.ownInitialWindow = ownInitialWindow
	out := append(sock.Reserve(128), preface...)
	out = h2.AppendSettings(out, own, h2.Setting{ID: h2.MaxHeaderListSize, Value: message.MaxHeadSize},
		h2.Setting{ID: h2.InitialWindowSize, Value: uint32(ownInitialWindow)})
	sock.Commit(h2.AppendWindowUpdate(out, 0, h2ConnWindow-h2.DefaultWindow))
}

// OnOpen has nothing to do: a side is given a connection that is already open.
func (*h2Conn) OnOpen() {}

// sendWaiting writes one frame for each waiting stream, round-robin, while the window and the socket have room.
func (c *h2Conn) sendWaiting() {
	for !c.closed && c.waiting.first != nil && c.sendWindow > 0 && !c.sock.Full() {
		c.waiting.first.sendQueued()
	}
}

// sentFrame notes a frame of a message, with n bytes of body.
func (c *h2Conn) sentFrame(n int) {
	c.sendWindow -= int64(n)
	c.control.earn(h2ControlPerFrame)
	c.updatesOwed += int64(h2ControlPerFrame + n/32)
}

func (c *h2Conn) writeReset(id uint32, code h2.Code) {
	c.sock.Commit(h2.AppendRSTStream(c.sock.Reserve(h2.HeaderLen+4), id, code))
}

func (c *h2Conn) writeWindowUpdate(id uint32, increment int) {
	c.sock.Commit(h2.AppendWindowUpdate(c.sock.Reserve(h2.HeaderLen+4), id, increment))
}

func (c *h2Conn) writePing(data [8]byte, ack bool) {
	c.sock.Commit(h2.AppendPing(c.sock.Reserve(h2.HeaderLen+8), data, ack))
}

func (c *h2Conn) writeGoAway(last uint32, code h2.Code, reason string) {
	c.sock.Commit(h2.AppendGoAway(c.sock.Reserve(h2.HeaderLen+8+len(reason)), last, code, reason))
}

// checkDeadline reports whether wait has passed since a time. If not, it arranges for OnTimeout to run by then.
func (c *h2Conn) checkDeadline(since loop.Time, wait time.Duration) bool {
	at, now := since.Add(wait), c.loop.Now()
	if at > now && at < c.wakeAt {
		c.wakeAt = at
		c.sock.SetTimeout(at.Sub(now))
	}
	return at <= now
}

// dropUnread drops the streams whose message is whole but has been stuck in its queue for the timeout.
// Their exchange may be over, and then nothing else would time them out.
func (c *h2Conn) dropUnread(timeout time.Duration, drop func(*h2Stream)) {
	c.streams.each(func(s *h2Stream) {
		if s.sending == h2SendQueuedEnd && c.checkDeadline(s.moved, timeout) {
			drop(s)
		}
	})
}
