package loop

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
)

// maxHandshakes bounds the TLS handshakes that one loop has computing before new ones must wait.
// One that awaits its peer does not count, or a few silent clients could shut out all others. It
// costs about what an open connection does, and its timeout ends it.
const maxHandshakes = 64

// acmeProtocol is what a CA speaks to validate a name. Its connection has shown no client certificate, and
// must carry no data (RFC 8737 §4).
const acmeProtocol = "acme-tls/1"

var errValidationOnly = errors.New(acmeProtocol + " ends with its handshake")

// A HandshakeError is a failed TLS handshake.
type HandshakeError struct{ Err error }

func (e *HandshakeError) Error() string { return "TLS handshake: " + e.Err.Error() }
func (e *HandshakeError) Unwrap() error { return e.Err }

// A handshake runs on a goroutine, because signatures are slow, while the loop keeps the socket. The
// two never run at once: the goroutine owns the tls.Conn, the records and the output until it posts to
// the loop, and again once it is sent more records.
type handshake struct {
	input   chan []byte // nil until the goroutine starts; closed to end it
	output  []byte
	lent    int  // bytes of the partial queue that the goroutine has a copy of
	running bool // the goroutine has control, or is queued to start
}

func (h *handshake) abandon() {
	if h.input != nil {
		close(h.input)
	}
}

// A handshakeQueue limits the handshakes that compute at once.
type handshakeQueue struct {
	computing int
	waiting   []*Conn
}

func (q *handshakeQueue) start(c *Conn) {
	s, l := c.secure, c.loop
	s.handshake.running = true
	s.handshakeBegan = true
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
		l.callRecovering(func() { err = s.tls.Handshake() })
		l.Post(func() {
			s.takeControl()
			l.stepRecovering(c, func(*Conn) { s.finishHandshake(err) })
		})
	}()
}

// yield notes that a handshake has stopped computing, and starts those that waited for its place.
func (q *handshakeQueue) yield() {
	q.computing--
	for len(q.waiting) > 0 && q.computing < maxHandshakes {
		c := q.waiting[0]
		q.waiting[0] = nil
		q.waiting = q.waiting[1:]
		if c.phase != closed {
			q.start(c)
		}
	}
}

// feedHandshake gives the goroutine control once a whole record has arrived. So a client that
// sends nothing costs no goroutine.
func (s *tlsLayer) feedHandshake() {
	c, h := s.conn, s.handshake
	if h.running {
		return
	}
	if c.readable && wholeRecords(s.partial.Bytes()) == 0 {
		raw := c.loop.ciphertext[:readSize]
		s.partial.Append(&c.loop.Buffers, raw[:c.readSocket(raw)])
	}
	whole := wholeRecords(s.partial.Bytes()) > 0
	switch {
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

// lendRecords returns a copy of the whole records for the goroutine, and notes that it is computing.
func (s *tlsLayer) lendRecords() []byte {
	h := s.handshake
	h.lent = wholeRecords(s.partial.Bytes())
	h.running = true
	s.conn.loop.offLoopJobs++
	s.conn.loop.handshakes.computing++
	return bytes.Clone(s.partial.Bytes()[:h.lent])
}

// awaitRecords runs on the goroutine. It gives control to the loop, and waits for more records.
func (s *tlsLayer) awaitRecords() (ok bool) {
	input := s.handshake.input
	posted := s.conn.loop.Post(s.takeControl)
	if posted {
		s.records, ok = <-input
	}
	return ok
}

// takeControl runs on the loop. It takes control back from the goroutine, and sends what that wrote.
func (s *tlsLayer) takeControl() {
	c, h := s.conn, s.handshake
	if h.running {
		h.running = false
		c.loop.offLoopJobs--
		c.loop.handshakes.yield()
	}
	if c.phase == closed {
		return
	}
	s.partial.Discard(&c.loop.Buffers, h.lent-len(s.records))
	s.encrypted.Append(&c.loop.Buffers, h.output)
	h.lent = 0
	h.output = nil
	s.send()
	c.markReady()
}

func (s *tlsLayer) finishHandshake(err error) {
	c := s.conn
	switch {
	case c.phase == closed:
	case err != nil:
		c.fail(&HandshakeError{err})
	case s.tls.ConnectionState().NegotiatedProtocol == acmeProtocol:
		c.fail(&HandshakeError{errValidationOnly})
	default:
		s.handshake, s.records = nil, nil
		c.readable = c.readable || s.partial.Len() > 0 // data may have come right behind the handshake
		c.becomeOpen()
	}
}
