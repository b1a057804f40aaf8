package frametest

import (
	"bufio"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const patience = 30 * time.Second

// A Conn is either end of a connection.
type Conn struct {
	net.Conn
	dialect *Dialect
	in      *bufio.Reader
}

// Dial connects a client that closes with the test.
func (d *Dialect) Dial(t testing.TB, address string) *Conn {
	t.Helper()
	c, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return d.Over(c)
}

// Over speaks the dialect on a connection.
func (d *Dialect) Over(c net.Conn) *Conn {
	_ = c.SetDeadline(time.Now().Add(patience))
	return &Conn{c, d, bufio.NewReader(c)}
}

// Send writes messages at once. A failure shows in what is then received.
func (c *Conn) Send(messages ...Message) {
	var b []byte
	for _, m := range messages {
		b = append(b, c.dialect.Encode(m)...)
	}
	_, _ = c.Write(b)
}

// Submit sends the usual request.
func (c *Conn) Submit(id uint32, payload string) {
	c.Send(Message{Command: c.dialect.Submit, ID: id, Payload: payload})
}

// Receive reads a message.
func (c *Conn) Receive() (Message, error) { return c.dialect.Decode(c.in) }

// Expect reads the reply to a request, and fails the test unless it has this status.
func (c *Conn) Expect(t testing.TB, command, id, status uint32) Message {
	t.Helper()
	m, err := c.Receive()
	if err != nil || m.Command != c.dialect.ReplyTo(command) || m.ID != id && !c.dialect.Ordered || m.Status != status {
		t.Fatalf("got %+.80v, %v; want the reply to command %#x with id %d and status %#x", m, err, command, id, status)
	}
	return m
}

// ExpectEnd fails the test unless the peer closes without sending more.
func (c *Conn) ExpectEnd(t testing.TB) {
	t.Helper()
	if b, err := c.in.ReadByte(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %#x, %v; want the end of the connection", b, err)
	}
}

// CloseWrite ends the output.
func (c *Conn) CloseWrite() { _ = c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

// Answer is the success that answers a request, with its payload where the dialect allows one.
func (d *Dialect) Answer(request Message) Message {
	if !d.Payloads {
		request.Payload = ""
	}
	request.Command = d.ReplyTo(request.Command)
	return request
}

// Echo serves a connection by answering each request at once.
func Echo(c *Conn) {
	for m, err := c.Receive(); err == nil; m, err = c.Receive() {
		c.Send(c.dialect.Answer(m))
	}
}

// Hoard serves a connection by sending replies only when 4 KiB have gathered, or the input ends.
func Hoard(c *Conn) {
	out := bufio.NewWriter(c)
	for m, err := c.Receive(); err == nil; m, err = c.Receive() {
		_, _ = out.Write(c.dialect.Encode(c.dialect.Answer(m)))
	}
	_ = out.Flush()
}

// A Server runs a function for each connection, and then closes it.
type Server struct {
	Address  string
	Accepted atomic.Int64

	listener net.Listener
	mu       sync.Mutex
	open     []net.Conn
}

// Serve starts a server that ends with the test.
func (d *Dialect) Serve(t testing.TB, serve func(*Conn)) *Server {
	t.Helper()
	s := &Server{listener: testenv.Listen(t)}
	s.Address = s.listener.Addr().String()
	t.Cleanup(s.Kill)
	go func() {
		for {
			c, err := s.listener.Accept()
			if err != nil {
				return
			}
			s.Accepted.Add(1)
			s.mu.Lock()
			s.open = append(s.open, c)
			s.mu.Unlock()
			go func() {
				defer c.Close()
				serve(d.Over(c))
			}()
		}
	}()
	return s
}

// Cut drops the connections that are open.
func (s *Server) Cut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.open {
		_ = c.Close()
	}
	s.open = nil
}

// Kill is the death of the server's process.
func (s *Server) Kill() {
	_ = s.listener.Close()
	s.Cut()
}
