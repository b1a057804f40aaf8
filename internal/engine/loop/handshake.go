package loop

import (
	"bytes"
	"cmp"
	"io"
	"slices"
)

// maxHandshakes bounds the TLS handshakes that one loop has computing before new ones must wait.
// One that awaits its peer does not count, or a few silent clients could shut out all others. It
// costs about what an open connection does, and its timeout ends it.
const maxHandshakes = 64

// A HandshakeError is a failed TLS handshake.
type HandshakeError struct{ Err error }

func (e *HandshakeError) Error() string { return "TLS handshake: " + e.Err.Error() }
func (e *HandshakeError) Unwrap() error { return e.Err }

// A handshake runs on a goroutine, because signatures are slow, while the loop keeps the socket. The
// two take turns: the goroutine owns the tls.Conn, the records and the output until it posts to the
// loop, and again once it is sent more records.
type handshake struct {
	input   chan []byte // nil until the goroutine starts; closed to end it
	output  []byte
	lent    int  // bytes of the partial queue that the goroutine has a copy of
	running bool // the goroutine has the turn, or is queued for it
}

func (h *handshake) abandon() {
	if h.input != nil {
		close(h.input)
	}
}

type handshakeQueue struct {
	computing int
	waiting   []*Conn
}

func (q *handshakeQueue) start(c *Conn) {
	s, l := c.secure, c.loop
	s.handshake.running, s.greeted = true, true
	if q.computing >= maxHandshakes {
		if len(q.waiting) == cap(q.waiting) {
			q.waiting = slices.DeleteFunc(q.waiting, func(c *Conn) bool { return c.phase == closed })
		}
		q.waiting = append(q.waiting, c)
		return
	}
	s.handshake.input = make(chan []byte, 1)
	s.records = s.lendRecords()
	go func() {
		err := ErrPanic
		l.call(func() { err = s.tls.Handshake() })
		l.Post(func() {
			s.takeTurn()
			l.protect(c, func(*Conn) { s.finishHandshake(err) })
		})
	}()
}

// yield follows a goroutine's turn.
func (q *handshakeQueue) yield() {
	q.computing--
	for len(q.waiting) > 0 && q.computing < maxHandshakes {
		c := q.waiting[0]
		q.waiting[0], q.waiting = nil, q.waiting[1:]
		if c.phase != closed {
			q.start(c)
		}
	}
}

// feedHandshake gives the goroutine the turn once a whole record has come. A client that sends
// nothing so costs no goroutine.
func (s *secure) feedHandshake() {
	c, h := s.conn, s.handshake
	if h.running {
		return
	}
	if c.readable && wholeRecords(s.partial.Bytes()) == 0 {
		raw := c.loop.ciphertext[:readSize]
		s.partial.Append(&c.loop.Buffers, raw[:c.readSocket(raw)])
	}
	switch whole := wholeRecords(s.partial.Bytes()) > 0; {
	case whole && h.input == nil:
		c.loop.handshakes.start(c)
	case whole:
		h.input <- s.lendRecords()
	case c.readable:
		c.markReady()
	case c.gotEOF || c.err != nil:
		c.fail(&HandshakeError{cmp.Or(c.err, io.EOF)})
	}
}

func (s *secure) lendRecords() []byte {
	h := s.handshake
	h.lent, h.running = wholeRecords(s.partial.Bytes()), true
	s.conn.loop.beside++
	s.conn.loop.handshakes.computing++
	return bytes.Clone(s.partial.Bytes()[:h.lent])
}

// awaitRecords is the goroutine's side of passing the turn.
func (s *secure) awaitRecords() (ok bool) {
	input := s.handshake.input
	if s.conn.loop.Post(s.takeTurn) {
		s.records, ok = <-input
	}
	return ok
}

// takeTurn is the loop's side.
func (s *secure) takeTurn() {
	c, h := s.conn, s.handshake
	if h.running {
		h.running = false
		c.loop.beside--
		c.loop.handshakes.yield()
	}
	if c.phase == closed {
		return
	}
	s.partial.Discard(&c.loop.Buffers, h.lent-len(s.records))
	s.sealed.Append(&c.loop.Buffers, h.output)
	h.lent, h.output = 0, nil
	s.send()
	c.markReady()
}

func (s *secure) finishHandshake(err error) {
	c := s.conn
	switch {
	case c.phase == closed:
	case err != nil:
		c.fail(&HandshakeError{err})
	default:
		s.handshake, s.records = nil, nil
		c.readable = c.readable || s.partial.Len() > 0 // data may have come right behind the handshake
		c.becomeOpen()
	}
}
