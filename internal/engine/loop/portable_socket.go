package loop

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

const portableBuffer = 32 << 10

// A portableSocket puts a reading and a writing goroutine between the loop and a net.Conn. Each
// works on one buffer, which the loop may touch only while that goroutine waits.
type portableSocket struct {
	target  Address
	reserve *reserve
	notify  notifier
	cancel  context.CancelFunc

	mu       sync.Mutex
	changed  sync.Cond
	conn     net.Conn
	unread   []byte
	unsent   []byte
	lastSent time.Time

	dialErr, readErr, writeErr error
	writeClosed, closed        bool
}

func newPortableSocket(conn net.Conn) *portableSocket {
	s := &portableSocket{conn: conn}
	s.changed.L = &s.mu
	return s
}

func (s *portableSocket) start(notify notifier) {
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	s.notify = notify
	go func(conn net.Conn) {
		if conn == nil {
			conn = s.dial(ctx)
		}
		if conn != nil {
			go s.keepReading(conn)
			s.keepWriting(conn)
			_ = conn.Close()
		}
	}(s.conn)
}

func (s *portableSocket) dial(ctx context.Context) net.Conn {
	network, address := "tcp", s.target.TCP.String()
	if s.target.Unix != "" {
		network, address = "unix", s.target.Unix
	}
	conn, err := s.reserve.dial(ctx, network, address)
	s.mu.Lock()
	s.conn, s.dialErr = conn, err
	s.mu.Unlock()
	s.notify(Writable)
	return conn
}

func (s *portableSocket) Local() netip.AddrPort {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil || s.target.Unix != "" {
		return netip.AddrPort{}
	}
	return addrPort(s.conn.LocalAddr())
}

func (s *portableSocket) keepReading(conn net.Conn) {
	buf := make([]byte, 2<<10)
	for {
		n, err := conn.Read(buf)
		s.mu.Lock()
		s.unread, s.readErr = buf[:n], err
		switch {
		case err == nil:
			s.notify(Readable)
		case errors.Is(err, io.EOF) && s.writeErr == nil: // a failed write waits for this event to be reported
			s.notify(Ending)
		default:
			s.notify(Broken)
		}
		for len(s.unread) > 0 && !s.closed {
			s.changed.Wait()
		}
		done := err != nil || s.closed
		s.mu.Unlock()
		if done {
			return
		}
		if n == len(buf) && n < portableBuffer {
			buf = make([]byte, portableBuffer)
		}
	}
}

// keepWriting returns once the socket is closed and its output is gone.
func (s *portableSocket) keepWriting(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		piece := s.unsent
		switch {
		case len(piece) > 0:
			s.mu.Unlock()
			_, err := conn.Write(piece)
			s.mu.Lock()
			s.unsent = piece[:0]
			s.writeErr = err
			s.lastSent = time.Now()
			if err != nil {
				s.notify(Broken)
			} else {
				s.notify(Writable)
			}
		case s.closed:
			return
		case s.writeClosed:
			s.writeClosed = false
			_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		default:
			s.changed.Wait()
		}
	}
}

func (s *portableSocket) Established() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dialErr
}

func (s *portableSocket) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(s.unread) > 0:
		n := copy(p, s.unread)
		s.unread = s.unread[n:]
		s.changed.Broadcast()
		return n, nil
	case s.readErr == nil:
		return 0, ErrWouldBlock
	case s.writeErr != nil: // the write took the reset, so the input's end only looks orderly
		return 0, s.writeErr
	}
	return 0, s.readErr
}

// Write reports a failure only once the input has ended, so that a last response is still read.
func (s *portableSocket) Write(p []byte, _ bool) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writeErr != nil && s.readErr != nil {
		return 0, s.writeErr
	}
	if len(s.unsent) > 0 || s.writeErr != nil {
		return 0, ErrWouldBlock
	}
	s.unsent = append(s.unsent, p[:min(len(p), 2*portableBuffer)]...)
	s.changed.Broadcast()
	return len(s.unsent), nil
}

func (s *portableSocket) CloseWrite() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeClosed = true
	s.changed.Broadcast()
}

func (s *portableSocket) SinceSent() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(time.Since(s.lastSent), kernelSinceSent(s.conn))
}

func (s *portableSocket) Close(reset bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.changed.Broadcast()
	if s.cancel != nil {
		s.cancel()
	}
	if tcp, ok := s.conn.(*net.TCPConn); ok && reset {
		_ = tcp.SetLinger(0)
	}
	switch {
	case s.conn == nil:
	case reset || s.notify == nil:
		_ = s.conn.Close()
	default:
		_ = s.conn.SetWriteDeadline(time.Now().Add(closeTimeout))
	}
}
