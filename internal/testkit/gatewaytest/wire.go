package gatewaytest

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A Wire is one end of a connection that a test plays by hand.
type Wire struct {
	net.Conn
	in *bufio.Reader
	t  testing.TB
}

func newWire(t testing.TB, c net.Conn) *Wire {
	t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(2 * Patience))
	return &Wire{c, bufio.NewReader(c), t}
}

func (p Protocol) alpn() []string {
	if p.IsH2() {
		return []string{"h2"}
	}
	return []string{"http/1.1"}
}

// Dial connects to the gateway, under TLS if the Setup says so.
func (g *Gateway) Dial() *Wire {
	g.t.Helper()
	return g.setup.Dial(g.Address)
}

// Dial connects to a gateway that the test runs itself, or to another of its listeners.
func (s *Setup) Dial(address string) *Wire {
	s.t.Helper()
	c, err := net.Dial("tcp", address)
	testenv.Must(s.t, err)
	if s.Client.IsTLS() {
		c = tls.Client(c, &tls.Config{RootCAs: s.Certificate.Roots, ServerName: "localhost", NextProtos: s.Client.alpn()})
	}
	return newWire(s.t, c)
}

// Accept waits for the next connection to a scripted backend.
func (b *Backend) Accept() *Wire {
	s := b.setup
	s.t.Helper()
	c := Receive(s.t, b.waiting)
	if s.Server.IsTLS() {
		c = tls.Server(c, &tls.Config{Certificates: []tls.Certificate{s.Certificate.Certificate}, NextProtos: s.Server.alpn()})
	}
	return newWire(s.t, c)
}

func (w *Wire) Read(p []byte) (int, error) { return w.in.Read(p) }

// Send writes text as it is.
func (w *Wire) Send(text string) *Wire {
	w.t.Helper()
	_, err := io.WriteString(w.Conn, text)
	testenv.Must(w.t, err)
	return w
}

// Expect reads exactly this text.
func (w *Wire) Expect(text string) *Wire {
	w.t.Helper()
	Expect(w.t, w.in, text)
	return w
}

// Expect reads exactly this text from r.
func Expect(t testing.TB, r io.Reader, text string) {
	t.Helper()
	got := make([]byte, len(text))
	if n, err := io.ReadFull(r, got); string(got[:n]) != text {
		t.Fatalf("read %.500q (%d bytes, error %v), want %.500q (%d bytes)", got[:n], n, err, text, len(text))
	}
}

// Head reads up to and including a blank line.
func (w *Wire) Head() string {
	w.t.Helper()
	var head string
	for !strings.HasSuffix(head, "\r\n\r\n") {
		line, err := w.in.ReadString('\n')
		head += line
		if err != nil {
			w.t.Fatalf("read %q of a head, and then: %v", head, err)
		}
	}
	return head
}

// Answer reads a request's head, and sends text.
func (w *Wire) Answer(text string) *Wire {
	w.t.Helper()
	w.Head()
	return w.Send(text)
}

// Reply reads one reply to a request that was not HEAD.
func (w *Wire) Reply() Reply {
	return readReply(w.t)(http.ReadResponse(w.in, nil)) //nolint:bodyclose // readReply does
}

// Rest reads until the peer closes or resets the connection. The error is nil after an orderly close.
func (w *Wire) Rest() (string, error) {
	w.t.Helper()
	rest, err := io.ReadAll(w.in)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("the connection is still open, after %.200q", rest)
	}
	return string(rest), err
}

// ExpectEnd checks that the connection ends, one way or another, with no more bytes.
func (w *Wire) ExpectEnd() {
	w.t.Helper()
	if rest, _ := w.Rest(); rest != "" {
		w.t.Errorf("read %.200q, want the end of the connection", rest)
	}
}

// CloseWrite half-closes the connection.
func (w *Wire) CloseWrite() {
	w.t.Helper()
	testenv.Must(w.t, w.Conn.(interface{ CloseWrite() error }).CloseWrite())
}

// TCP is the socket under any TLS.
func (w *Wire) TCP() *net.TCPConn {
	if secure, ok := w.Conn.(*tls.Conn); ok {
		return secure.NetConn().(*net.TCPConn)
	}
	return w.Conn.(*net.TCPConn)
}

// Reset closes the connection with a TCP reset.
func (w *Wire) Reset() {
	_ = w.TCP().SetLinger(0)
	_ = w.TCP().Close()
}
