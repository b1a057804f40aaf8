package loop

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"
)

const (
	recordHeader = 5
	maxRecord    = 16<<10 + 2048 // RFC 5246 §6.2.3
	// maxUnsolicited bounds the answers to key updates that a peer provokes without reading them.
	maxUnsolicited = 64 << 10
)

var errKeyUpdateFlood = errors.New("tls: the peer asks for key updates and does not read the answers")

// A tlsLayer runs crypto/tls on the loop, as the net.Conn beneath it. It hands over whole records, one
// at a time: so a tls.Conn never holds input back, and is not asked to read when nothing has come,
// which would allocate an error.
type tlsLayer struct {
	conn      *Conn
	tls       *tls.Conn
	handshake *handshake // nil once it is over

	partial     Queue  // input that is not yet a whole record
	records     []byte // whole records that crypto/tls has yet to read
	recordLeft  int    // bytes of the first of them
	encrypted   Queue  // encrypted output
	unsolicited int    // output that the peer's key updates have caused, since the socket last took everything

	handshakeBegan bool // the handshake has begun
	gotNotify      bool // the peer sent close_notify
	sentNotify     bool
}

// ServeTLS starts the handshake on an accepted connection. The handler gets OnOpen or OnClose.
func (c *Conn) ServeTLS(config *tls.Config) {
	c.secure = &tlsLayer{conn: c, handshake: &handshake{}}
	c.secure.tls = tls.Server(c.secure, config)
	c.phase = handshaking
}

// FeedHandshake follows ServeTLS, with the bytes of the handshake that were read before it.
func (c *Conn) FeedHandshake(early []byte) {
	c.secure.partial.Append(&c.loop.Buffers, early)
	c.markReady()
}

// DialTLS is Dial with a TLS handshake, or without one if config is nil.
func (l *Loop) DialTLS(to Address, config *tls.Config, h Handler) *Conn {
	c := l.Dial(to, h)
	if config != nil {
		c.secure = &tlsLayer{conn: c, handshake: &handshake{}}
		c.secure.tls = tls.Client(c.secure, config)
	}
	return c
}

// TLS describes the finished handshake, and is nil before it or on a plain connection. It allocates.
func (c *Conn) TLS() *tls.ConnectionState {
	if c.secure == nil || c.secure.handshake != nil {
		return nil
	}
	state := c.secure.tls.ConnectionState()
	return &state
}

// HandshakeBegan reports whether the peer began a TLS handshake, as a health check of the port does not.
func (c *Conn) HandshakeBegan() bool { return c.secure != nil && c.secure.handshakeBegan }

// Truncated reports whether TLS input ended without close_notify, so that anyone could have cut it.
func (c *Conn) Truncated() bool { return c.secure != nil && !c.secure.gotNotify }

// read decrypts into plain every whole record that one read of the socket completes.
func (s *tlsLayer) read(plain []byte) (total int) {
	c, pool := s.conn, &s.conn.loop.Buffers
	raw := c.loop.ciphertext
	n := copy(raw, s.partial.Bytes())
	s.partial.Release(pool)
	n += c.readSocket(raw[n:min(n+c.loop.readLimit, len(raw))])
	whole := wholeRecords(raw[:n])
	s.records = raw[:whole]
	s.partial.Append(pool, raw[whole:n])

	sealedBefore := s.encrypted.Len()
	for len(s.records) > 0 {
		n, err := s.tls.Read(plain[total:])
		total += n
		if err != nil {
			s.readFailed(err)
			break
		}
	}
	s.records = nil
	if answers := s.encrypted.Len() - sealedBefore; answers > 0 {
		c.markDirty()
		s.unsolicited += answers
		if s.unsolicited > maxUnsolicited {
			s.readFailed(errKeyUpdateFlood)
		}
	}
	return total
}

func (s *tlsLayer) readFailed(err error) {
	if !errors.Is(err, noRecordError{}) {
		s.gotNotify = errors.Is(err, io.EOF)
		s.conn.readFailed(err)
	}
}

// wholeRecords returns how much of raw is complete. What is no record at all counts as complete, for
// crypto/tls to refuse.
func wholeRecords(raw []byte) int {
	whole := 0
	for len(raw)-whole >= recordHeader {
		size := recordSize(raw[whole:])
		if whole+size > len(raw) {
			break
		}
		whole += size
	}
	return whole
}

func recordSize(raw []byte) int {
	const changeCipherSpec, applicationData = 20, 23
	length := int(binary.BigEndian.Uint16(raw[3:]))
	if raw[0] < changeCipherSpec || raw[0] > applicationData || length > maxRecord {
		return len(raw)
	}
	return recordHeader + length
}

// send encrypts only while the socket takes the result, so that back-pressure holds plaintext.
func (s *tlsLayer) send() {
	c, pool := s.conn, &s.conn.loop.Buffers
	for c.writable && c.err == nil {
		if s.encrypted.Len() == 0 && s.handshake == nil {
			s.encrypt()
		}
		if s.encrypted.Len() == 0 {
			s.unsolicited = 0
			return
		}
		s.encrypted.Discard(pool, c.writeSocket(s.encrypted.Bytes(), s.sentNotify))
	}
}

func (s *tlsLayer) encrypt() {
	c := s.conn
	var err error
	if n := min(c.out.Len(), HighWater); n > 0 {
		_, err = s.tls.Write(c.out.Bytes()[:n])
		c.sent += int64(n)
		c.out.Discard(&c.loop.Buffers, n)
	}
	if err == nil && c.wantCloseWrite && c.out.Len() == 0 && !s.sentNotify {
		s.sentNotify = true
		err = s.tls.CloseWrite()
	}
	if err != nil {
		c.setError(err)
	}
}

func (s *tlsLayer) release() {
	s.partial.Release(&s.conn.loop.Buffers)
	if s.handshake != nil {
		s.handshake.abandon()
	}
}

// Read gives crypto/tls no more than the rest of one record.
func (s *tlsLayer) Read(p []byte) (int, error) {
	if len(s.records) == 0 {
		if s.handshake == nil {
			return 0, noRecordError{}
		}
		arrived := s.awaitRecords()
		if !arrived {
			return 0, net.ErrClosed
		}
	}
	if s.recordLeft == 0 {
		s.recordLeft = recordSize(s.records)
	}
	n := copy(p, s.records[:s.recordLeft])
	s.records = s.records[n:]
	s.recordLeft -= n
	return n, nil
}

// Write takes everything, because crypto/tls never recovers from a failed write.
func (s *tlsLayer) Write(p []byte) (int, error) {
	if h := s.handshake; h != nil {
		h.output = append(h.output, p...)
	} else {
		s.encrypted.Append(&s.conn.loop.Buffers, p)
	}
	return len(p), nil
}

func (s *tlsLayer) RemoteAddr() net.Addr           { return net.TCPAddrFromAddrPort(s.conn.remote) }
func (*tlsLayer) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*tlsLayer) Close() error                     { return nil }
func (*tlsLayer) SetDeadline(time.Time) error      { return nil }
func (*tlsLayer) SetReadDeadline(time.Time) error  { return nil }
func (*tlsLayer) SetWriteDeadline(time.Time) error { return nil }

// noRecordError is the temporary net.Error after which a tls.Conn can be read again.
type noRecordError struct{}

func (noRecordError) Error() string   { return "no whole record is waiting" }
func (noRecordError) Timeout() bool   { return true }
func (noRecordError) Temporary() bool { return true }
