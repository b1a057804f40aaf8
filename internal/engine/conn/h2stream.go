package conn

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/prefetch"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// An h2Stream is a stream of either side. It outlives its exchange while output is queued.
type h2Stream struct {
	conn  *h2Conn
	party Stream // nil once the exchange is over
	id    uint32
	begun loop.Time

	chained       *h2Stream // in the h2Table
	line          *h2Line
	ahead, behind *h2Stream // in the line

	// The message that we send.
	queue      h2Queue
	trailers   []message.Field // that wait behind the queue
	sendWindow int64
	ration     h2Ration
	moved      loop.Time // when the message ended, or the queue began or last shrank
	sentBefore int64     // what the socket had sent when the head was queued
	sentHead   bool
	credited   bool // the peer has sent a WINDOW_UPDATE for it
	mute       bool // a reply to HEAD loses any body
	ended      bool // the party has given us all of it
	sentEnd    bool

	// The message that we receive.
	window    h2Window
	remaining int64 // of the declared length, or UnknownLength
	lastByte  [1]byte
	holding   bool // lastByte is kept back
	interims  uint8
	gotHead   bool
	gotEnd    bool

	isHEAD bool
}

func (c *h2Conn) newStream() (s *h2Stream) {
	if spare := c.shared.spare; len(spare) > 0 {
		s, c.shared.spare = spare[len(spare)-1], spare[:len(spare)-1]
		if len(spare) > 1 {
			prefetch.Value(spare[len(spare)-2])
		}
	} else {
		s = new(h2Stream)
	}
	s.conn, s.begun = c, c.loop.Now()
	s.window = newH2Window(c.firstCredit, s.begun)
	c.shared.open++
	return s
}

// begin gives the stream its id.
func (s *h2Stream) begin(id uint32) {
	c := s.conn
	s.id, s.sendWindow, c.lastID = id, c.initialWindow, id
	c.streams.add(s)
}

func (s *h2Stream) Head(h *message.Head, end bool) {
	if s.party != nil {
		s.conn.side.sendHead(s, h, end)
	}
}

// headSent follows the frames of a final head.
func (s *h2Stream) headSent(end bool) {
	s.sentHead = true
	s.conn.sentFrame(0)
	if end {
		s.ended, s.sentEnd = true, true
		s.settle()
	}
}

func (s *h2Stream) Data(p []byte, end bool) (more bool) {
	if s.party == nil || s.ended {
		return true
	}
	s.ended = end
	if s.mute {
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
		s.widen(0)
	}
	more = s.queue.size == 0
	if end {
		s.moved = s.conn.loop.Now()
		s.settle()
	}
	return more
}

// sendNow sends as much as needs no queue, and returns the rest.
func (s *h2Stream) sendNow(p []byte) []byte {
	c := s.conn
	if len(p) == 0 && s.ended {
		s.writeData(nil, true)
	}
	for len(p) > 0 && c.waiting.first == nil && !c.sock.Full() {
		n := s.frameSize(len(p))
		if c.reachesReserve(n) {
			n = s.drawReserve(n)
		}
		if n == len(p) {
			s.writeData(p, s.ended)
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
	s.sentEnd = end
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
	s.ration.drawn = max(0, s.ration.drawn-n)
	return s.widen(n)
}

// widen changes the window for sending, and reports whether it is still in range.
func (s *h2Stream) widen(by int64) bool {
	s.sendWindow += by
	switch {
	case s.sendWindow <= 0 || s.queue.size == 0:
		s.leaveLine()
	case s.outOfRation():
		s.conn.reserve.spent.join(s)
	default:
		s.conn.waiting.join(s)
	}
	return s.sendWindow <= h2.MaxWindow
}

// sendQueued takes the stream's turn on the connection.
func (s *h2Stream) sendQueued() {
	c := s.conn
	n := s.frameSize(s.queue.size)
	if c.reachesReserve(n) {
		n = s.drawReserve(n)
	}
	s.sentEnd = s.ended && n == s.queue.size && s.trailers == nil
	c.sock.Commit(s.queue.pop(h2.AppendDataHeader(c.sock.Reserve(h2.HeaderLen+n), s.id, n, s.sentEnd), n))
	c.sentFrame(n)
	s.leaveLine()
	s.widen(-int64(n))
	s.moved = c.loop.Now()
	switch {
	case s.queue.size > 0:
	case s.trailers != nil:
		s.sendTrailers(s.trailers)
	case s.ended:
		s.settle()
	default:
		s.party.Resume()
	}
}

func (s *h2Stream) Trailers(fields []message.Field) {
	switch {
	case s.party == nil || s.ended:
	case len(fields) == 0:
		s.Data(nil, true)
	case !s.conn.side.admitTrailers(s, fields):
	case s.queue.size > 0:
		s.trailers = message.CloneFields(fields)
		s.Data(nil, true)
	default:
		s.sendTrailers(fields)
	}
}

func (s *h2Stream) sendTrailers(fields []message.Field) {
	c := s.conn
	c.sock.Commit(c.encoder.AppendTrailers(c.sock.Reserve(h2.FramedSize(h2.FieldsSize(fields))), s.id, fields))
	s.headSent(true)
}

func (s *h2Stream) Resume() {
	if s.party != nil {
		s.window.paused = false
		s.renewWindow()
	}
}

func (s *h2Stream) Reset(fault message.Fault) {
	if s.party != nil {
		s.party = nil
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
	if s.line == &c.waiting && c.sendWindow > 0 {
		return min(quiet, c.sock.SinceSent())
	}
	return quiet
}

// settle ends whatever is over, once our own message has ended.
func (s *h2Stream) settle() {
	if s.gotEnd {
		s.party = nil
	}
	switch {
	case !s.sentEnd || s.party != nil:
	case s.gotEnd:
		s.close(message.Fault{})
	default: // the reply is whole, and nobody wants the rest of the request (RFC 9113 §8.1)
		s.abort(h2.NoError, message.Fault{})
	}
}

// abort resets the stream, and its exchange if that is still on.
func (s *h2Stream) abort(code h2.Code, fault message.Fault) {
	c, id := s.conn, s.id
	party := s.detach()
	c.side.sendReset(id, code)
	s.finish(party, fault)
}

// close forgets the stream, and resets its exchange if that is still on.
func (s *h2Stream) close(fault message.Fault) { s.finish(s.detach(), fault) }

func (s *h2Stream) finish(party Stream, fault message.Fault) {
	if party != nil {
		party.Reset(fault)
	}
	s.recycle()
}

// detach takes the stream off its connection. It ignores all calls from then on.
func (s *h2Stream) detach() (party Stream) {
	c := s.conn
	if s.id != 0 {
		c.streams.remove(s)
	}
	s.leaveLine()
	if s.window.loan > 0 {
		c.shared.lend(&s.window, 0)
	}
	if s.queue.size > 0 {
		s.queue.release()
	}
	party, s.party = s.party, nil
	return party
}

// recycle follows the last call to the party, which may hold the stream until then.
func (s *h2Stream) recycle() {
	c := s.conn
	*s = h2Stream{}
	c.shared.open--
	if len(c.shared.spare) < h2SpareStreams {
		c.shared.spare = append(c.shared.spare, s)
	}
	c.side.streamClosed()
}
