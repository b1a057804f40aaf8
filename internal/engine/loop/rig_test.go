package loop

import (
	"bytes"
	"crypto/tls"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testTimeout = 20 * time.Second

// noise is larger than what the kernel holds for a loopback connection that nobody reads.
var noise = func() []byte {
	b := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// A rig is a running Group that must be left with no connection, buffer or unexpected panic.
type rig struct {
	*Group
	t         *testing.T
	listeners int
	panics    atomic.Int32 // that were logged
}

func (r *rig) Write(logged []byte) (int, error) {
	r.panics.Add(1)
	if !bytes.Contains(logged, []byte("planted")) {
		r.t.Errorf("logged: %s", logged)
	}
	return len(logged), nil
}

func newRig(t *testing.T, options Options) *rig {
	r := &rig{t: t}
	options.Log = slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelError}))
	r.Group = must(NewGroup(options))
	r.Start()
	t.Cleanup(func() {
		defer r.Stop()
		if !t.Failed() {
			r.awaitEmpty()
		}
	})
	return r
}

func (r *rig) awaitEmpty() {
	r.t.Helper()
	testenv.Eventually(r.t, "no connection, buffer or goroutine is left", func() bool {
		return r.sum((*Loop).Sockets) <= r.listeners && r.Accepted() == 0 &&
			r.sum(func(l *Loop) int { return l.Buffers.Lent() }) == 0 &&
			r.sum(func(l *Loop) int { return l.offLoopJobs }) == 0 &&
			r.sum(func(l *Loop) int { return l.handshakes.computing }) == 0
	})
}

func (r *rig) sum(figure func(*Loop) int) int {
	var total atomic.Int64
	r.Each(func(l *Loop) { total.Add(int64(figure(l))) })
	return int(total.Load())
}

// onDrivers runs a test on one loop of each real driver.
func onDrivers(t *testing.T, test func(t *testing.T, r *rig)) {
	for name, driver := range map[string]NewDriver{"native": Native, "portable": Portable} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, Options{Loops: 1, Driver: driver})) })
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve listens, with TLS unless config is nil. setUp fills in the script of each connection.
func (r *rig) serve(config *tls.Config, setUp func(*script)) Address {
	r.listeners++
	return Address{TCP: must(r.Listen("127.0.0.1:0", func(c *Conn) {
		s := &script{Conn: c}
		c.Handle(s)
		if config != nil {
			c.ServeTLS(config)
		}
		setUp(s)
	})).Address()}
}

func (r *rig) connect(to Address, config *tls.Config, setUp func(*script)) {
	r.on(r.Loops[:1], func(l *Loop) {
		s := &script{}
		s.Conn = l.DialTLS(to, config, s)
		setUp(s)
	})
}

func dial(t *testing.T, to Address) *net.TCPConn {
	c := must(net.Dial("tcp", to.String())).(*net.TCPConn)
	_ = c.SetDeadline(time.Now().Add(testTimeout))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func reset(c *net.TCPConn) {
	_ = c.SetLinger(0)
	_ = c.Close()
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(testTimeout):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func expectAll(t *testing.T, from io.Reader, want []byte) {
	t.Helper()
	if got, err := io.ReadAll(from); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("read %d bytes %.20q and then %v; want %d bytes %.20q", len(got), got, err, len(want), want)
	}
}

func expectEcho(t *testing.T, c net.Conn, text string) {
	t.Helper()
	got := make([]byte, len(text))
	_, _ = io.WriteString(c, text)
	if _, err := io.ReadFull(c, got); err != nil || string(got) != text {
		t.Fatalf("the echo of %q is %q, %v", text, got, err)
	}
}

// A script is a Handler made of functions. Unless told otherwise it drops its input, and closes at the end of it.
type script struct {
	*Conn
	data                      func(p []byte) int
	open, eof, drain, timeout func()
	lost                      func(error)
}

func callIfSet(f func()) {
	if f != nil {
		f()
	}
}

func (s *script) OnOpen()    { callIfSet(s.open) }
func (s *script) OnDrain()   { callIfSet(s.drain) }
func (s *script) OnTimeout() { callIfSet(s.timeout) }

func (s *script) OnData(p []byte) int {
	if s.data == nil {
		return len(p)
	}
	return s.data(p)
}

func (s *script) OnEOF() {
	callIfSet(s.eof)
	if s.eof == nil {
		s.Close()
	}
}

func (s *script) OnClose(err error) {
	if s.lost != nil {
		s.lost(err)
	}
}

// pipeTo copies s's input to another connection, no faster than that takes it.
func (s *script) pipeTo(to *script) {
	to.drain = s.Resume
	s.data = func(p []byte) int {
		to.Write(p)
		if to.Full() {
			s.Pause()
		}
		return len(p)
	}
}

func echo(s *script) { s.pipeTo(s) }

// collect sends all of s's input when that ends, or nil if the connection fails.
func (s *script) collect(into chan<- []byte) {
	all := []byte{}
	s.data = func(p []byte) int { all = append(all, p...); return len(p) }
	s.eof = func() { s.Close(); into <- all }
	s.lost = func(error) { into <- nil }
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

func sendAndShut(c halfCloser, p []byte) {
	_, _ = c.Write(p)
	_ = c.CloseWrite()
}
