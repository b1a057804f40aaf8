package conn

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/prefetch"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// An h2Stream is a stream of either side. It outlives its exchange while output is queued, and is then reused.
type h2Stream struct {
	conn        *h2Conn
	counterpart Stream // nil once the exchange is over
	id          uint32
	life        loop.Lifetime
	begun       loop.Time

	nextInBucket *h2Stream   // in the h2Table
	waitList     *h2WaitList // the list that it waits in, or nil
	prev, next   *h2Stream   // in that list

	// The message that we send.
	queue      h2Queue
	trailers   []message.Field // that wait behind the queue
	sentWaiter SentWaiter      // or nil
	sendWindow int64
	quota      h2Quota
	moved      loop.Time // when the message ended, or the queue began or last shrank
	sentBefore int64     // what the socket had sent when the head was queued
	sending    h2SendState
	credited   bool // the peer has sent a WINDOW_UPDATE for it
	dropsBody  bool // it is a response to HEAD

	// The message that we receive.
	window        h2Window
	remaining     int64 // of the declared length, or UnknownLength
	lastByte      [1]byte
	holdsLastByte bool // see onData
	interims      uint8
	receiving     h2ReceiveState

	isHEAD bool
}

// An h2SendState is how far the message that we send has come. It only ever rises.
type h2SendState uint8

const (
	h2SendHead      h2SendState = iota // the final head has not been written
	h2SendBody                         // more of the body may come
	h2SendQueuedEnd                    // we have the whole message, and a part of it is still queued
	h2SendDone                         // END_STREAM has been written
)

// An h2ReceiveState is how far the message that we receive has come. It only ever rises.
type h2ReceiveState uint8

const (
	h2ReceiveHead h2ReceiveState = iota // the final head has not come
	h2ReceiveBody
	h2ReceiveDone
)

func (s *h2Stream) sentHead() bool       { return s.sending >= h2SendBody }
func (s *h2Stream) hasWholeOutput() bool { return s.sending >= h2SendQueuedEnd }
func (s *h2Stream) sentEnd() bool        { return s.sending == h2SendDone }
func (s *h2Stream) gotHead() bool        { return s.receiving >= h2ReceiveBody }
func (s *h2Stream) gotEnd() bool         { return s.receiving == h2ReceiveDone }

func (c *h2Conn) newStream() (s *h2Stream) {
	if spare := c.shared.spare; len(spare) > 0 {
		s = spare[len(spare)-1]
		c.shared.spare = spare[:len(spare)-1]
		if len(spare) > 1 {
			prefetch.Value(spare[len(spare)-2])
		}
	} else {
		s = new(h2Stream)
	}
	s.conn = c
	s.begun = c.loop.Now()
	s.window = newH2Window(c.ownInitialWindow, s.begun)
	c.shared.open++
	return s
}

// begin gives a stream its id. The caller adds it to the table.
func (c *h2Conn) begin(s *h2Stream, id uint32) {
	s.id = id
	s.sendWindow = c.initialWindow
	c.lastID = id
}

func (s *h2Stream) Head(h *message.Head, end bool) {
	if s.counterpart != nil {
		s.conn.side.sendHead(s, h, end)
	}
}

// headSent updates the stream after a final head or trailers were written.
func (s *h2Stream) headSent(end bool) {
	s.conn.sentFrame(0)
	if !end {
		s.sending = h2SendBody
		return
	}
	s.sending = h2SendDone
	s.finishIfDone()
}

func (s *h2Stream) Data(p []byte, end bool) (more bool) {
	if s.counterpart == nil || s.hasWholeOutput() {
		return true
	}
	if end {
		s.sending = h2SendQueuedEnd
	}
	if s.dropsBody {
		p = nil
	}
	if s.queue.size == 0 {
		p = s.sendNow(p)
	}
	if len(p) > 0 {
		if s.queue.size == 0 {
			s.moved = s.conn.loop.Now()
		}
		s.queue.push(p)
		s.addSendWindow(0)
	}
	more = s.queue.size == 0
	if end {
		s.moved = s.conn.loop.Now()
		s.finishIfDone()
	}
	return more
}

// sendNow sends as much as needs no queue, and returns the rest.
func (s *h2Stream) sendNow(p []byte) []byte {
	c := s.conn
	if len(p) == 0 && s.hasWholeOutput() {
		s.writeData(nil, true)
	}
	for len(p) > 0 && c.waiting.first == nil && !c.sock.Full() {
		n := s.frameSize(len(p))
		if c.reachesReserve(n) {
			n = s.drawReserve(n)
		}
		if n == len(p) {
			s.writeData(p, s.hasWholeOutput())
			return nil
		}
		if n == 0 {
			break
		}
		s.writeData(p[:n], false)
		p = p[n:]
	}
	return p
}

func (s *h2Stream) writeData(p []byte, end bool) {
	c := s.conn
	if end {
		s.sending = h2SendDone
	}
	s.sendWindow -= int64(len(p))
	c.sentFrame(len(p))
	c.sock.Commit(h2.AppendData(c.sock.Reserve(h2.HeaderLen+len(p)), s.id, p, end))
}

// frameSize is the most that the windows allow the next DATA frame.
func (s *h2Stream) frameSize(want int) int {
	return int(max(0, min(int64(want), h2.MaxPayload, s.sendWindow, s.conn.sendWindow)))
}

// onCredit takes a WINDOW_UPDATE, and reports whether the window is still in range.
func (s *h2Stream) onCredit(n int64) bool {
	s.credited = true
	s.quota.drawn = max(0, s.quota.drawn-n)
	return s.addSendWindow(n)
}

// addSendWindow changes the send window, and puts the stream in the wait list that it now belongs in. It reports
// whether the window is still in range.
func (s *h2Stream) addSendWindow(by int64) bool {
	s.sendWindow += by
	switch {
	case s.sendWindow <= 0 || s.queue.size == 0:
		s.stopWaiting()
	case s.outOfQuota():
		s.conn.reserve.spent.push(s)
	default:
		s.conn.waiting.push(s)
	}
	return s.sendWindow <= h2.MaxWindow
}

// sendQueued writes one frame from the queue.
func (s *h2Stream) sendQueued() {
	c := s.conn
	n := s.frameSize(s.queue.size)
	if c.reachesReserve(n) {
		n = s.drawReserve(n)
	}
	end := s.hasWholeOutput() && n == s.queue.size && s.trailers == nil
	if end {
		s.sending = h2SendDone
	}
	header := h2.AppendDataHeader(c.sock.Reserve(h2.HeaderLen+n), s.id, n, end)
	c.sock.Commit(s.queue.pop(header, n))
	c.sentFrame(n)
	s.stopWaiting()
	s.addSendWindow(-int64(n))
	s.moved = c.loop.Now()
	switch {
	case s.queue.size > 0:
	case s.trailers != nil:
		s.sendTrailers(s.trailers)
	case s.hasWholeOutput():
		s.finishIfDone()
	default:
		s.counterpart.Resume()
	}
}

func (s *h2Stream) Trailers(fields []message.Field) {
	if s.counterpart == nil || s.hasWholeOutput() {
		return
	}
	if len(fields) == 0 {
		s.Data(nil, true)
		return
	}
	admitted := s.conn.side.admitTrailers(s, fields)
	if !admitted {
		return
	}
	if s.queue.size > 0 {
		s.trailers = message.CloneFields(fields)
		s.Data(nil, true)
		return
	}
	s.sendTrailers(fields)
}

func (s *h2Stream) sendTrailers(fields []message.Field) {
	c := s.conn
	c.sock.Commit(c.encoder.AppendTrailers(c.sock.Reserve(h2.FramedSize(h2.FieldsSize(fields))), s.id, fields))
	s.headSent(true)
}

func (s *h2Stream) Resume() {
	if s.counterpart != nil {
		s.window.paused = false
		s.renewWindow()
	}
}

func (s *h2Stream) Reset(fault message.Fault) {
	if s.counterpart != nil {
		s.counterpart = nil
		s.conn.side.cancel(s, fault)
	}
}

// SinceSent counts the socket's progress as the stream's own only while it waits for nothing else.
func (s *h2Stream) SinceSent() time.Duration {
	c := s.conn
	if c == nil {
		return time.Duration(loop.Never)
	}
	quiet := c.loop.Now().Sub(s.moved)
	if s.waitList == &c.waiting && c.sendWindow > 0 {
		return min(quiet, c.sock.SinceSent())
	}
	return quiet
}

// finishIfDone runs once our message has ended. It ends the exchange if the incoming message has ended too, and
// closes the stream if nothing is left to send.
func (s *h2Stream) finishIfDone() {
	if s.gotEnd() {
		s.counterpart = nil
	}
	switch {
	case !s.sentEnd() || s.counterpart != nil:
	case s.gotEnd():
		s.close(message.Fault{})
	default: // the response is whole, and nobody wants the rest of the request (RFC 9113 §8.1)
		s.abort(h2.NoError, message.Fault{})
	}
}

// abort resets the stream, and its exchange if that is still on.
func (s *h2Stream) abort(code h2.Code, fault message.Fault) {
	c, id := s.conn, s.id
	counterpart := s.detach()
	c.side.sendReset(id, code)
	s.finish(counterpart, fault)
}

// close forgets the stream, and resets its exchange if that is still on.
func (s *h2Stream) close(fault message.Fault) { s.finish(s.detach(), fault) }

func (s *h2Stream) finish(counterpart Stream, fault message.Fault) {
	if counterpart != nil {
		counterpart.Reset(fault)
	}
	s.recycle()
}

// detach takes the stream off its connection. It ignores all calls from then on.
func (s *h2Stream) detach() (counterpart Stream) {
	c := s.conn
	if s.id != 0 {
		c.streams.remove(s)
	}
	s.stopWaiting()
	if s.window.loan > 0 {
		c.shared.lend(&s.window, 0)
	}
	if s.queue.size > 0 {
		s.queue.release()
	}
	counterpart = s.counterpart
	s.counterpart = nil
	return counterpart
}

// recycle frees the stream for reuse. It must follow the last call to the counterpart, which may use the
// stream until then.
func (s *h2Stream) recycle() {
	c := s.conn
	if s.sentWaiter != nil {
		s.sentWaiter.Sent()
	}
	life := s.life
	life.End()
	*s = h2Stream{}
	s.life = life
	c.shared.open--
	if len(c.shared.spare) < h2SpareStreams {
		c.shared.spare = append(c.shared.spare, s)
	}
	c.side.streamClosed()
}
