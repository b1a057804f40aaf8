package frame_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const submit, login = 2, 1

var plain = frametest.Default

func acknowledge(*frame.Request) frame.Reply { return frame.Reply{} }

func layoutOf(t testing.TB, d *frametest.Dialect) *frame.Layout {
	t.Helper()
	layout, err := frame.LoadLayout(d.LayoutFile(t))
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func listen(t testing.TB, h frame.Handler, o frame.ServerOptions) (*frame.Server, string) {
	t.Helper()
	o.Log = slog.New(slog.DiscardHandler)
	s, err := frame.Listen("127.0.0.1:0", h, &o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s, s.Addr().String()
}

// figures are the server's metrics by the end of their names, and its errors by cause.
func figures(t testing.TB, s *frame.Server) map[string]int {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.Metrics())
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]int{}
	for _, f := range families {
		for _, m := range f.Metric {
			name := strings.TrimPrefix(f.GetName(), "fullbore_frame_")
			if name == "errors_total" {
				name = m.Label[0].GetValue()
			}
			all[name] = int(m.Counter.GetValue() + m.Gauge.GetValue())
		}
	}
	return all
}

func TestServerSpeaksEachLayout(t *testing.T) {
	const n = 600
	for _, d := range frametest.All {
		answer := func(r *frame.Request) frame.Reply {
			if d.Payloads {
				return frame.Reply{Status: frame.Status(len(r.Payload) % 3), Payload: r.Payload}
			}
			return frame.Reply{Status: frame.Status(len(r.Payload) % 3)}
		}
		slow := frame.Blocking(func(r *frame.Request) frame.Reply {
			time.Sleep(time.Duration(len(r.Payload)%7) * time.Millisecond)
			return answer(r)
		})
		s, address := listen(t, func(r *frame.Request) frame.Reply {
			if len(r.Payload)%5 == 4 {
				return slow(r)
			}
			return answer(r)
		}, frame.ServerOptions{Layout: layoutOf(t, d)})
		c := d.Dial(t, address)
		c.Send(frametest.Message{Command: d.Login, ID: 9})
		c.Expect(t, d.Login, 9, 0)
		go func() {
			for id := range uint32(n) {
				c.Submit(id, strings.Repeat("x", int(id)))
			}
			c.CloseWrite()
		}()
		seen := map[uint32]bool{}
		for i := range uint32(n) {
			m, err := c.Receive()
			if d.Ordered {
				m.ID = i
			}
			if err != nil || seen[m.ID] || m.Command != d.ReplyTo(d.Submit) || m.Status != m.ID%3 || d.Payloads && len(m.Payload) != int(m.ID) {
				t.Fatalf("%s: reply %d is %+v, %v", d.Name, i, m, err)
			}
			seen[m.ID] = true
		}
		c.ExpectEnd(t)
		if f := figures(t, s); f["requests_total"] != n+1 || f["replies_total"] != n+1 || f["connections"] != 0 || f["connections_total"] != 1 {
			t.Errorf("%s: the metrics are %v", d.Name, f)
		}
	}
}

// Bare successes take a loop of their own, which every other kind of answer must leave in good order.
func TestOtherAnswersAmongBareSuccesses(t *testing.T) {
	const n, every = 20_000, 6_000 // more than one write's worth lies between the others
	slow := frame.Blocking(func(*frame.Request) frame.Reply { return frame.Reply{Status: 7} })
	s, address := listen(t, func(r *frame.Request) frame.Reply {
		switch string(r.Payload) {
		case "refuse":
			return frame.Reply{Status: 3}
		case "echo":
			return frame.Reply{Payload: r.Payload}
		case "block":
			return slow(r)
		case "panic":
			panic("planted")
		}
		r.Command, r.Payload = 0, nil // a handler may change its request
		return frame.Reply{}
	}, frame.ServerOptions{MaxBlocking: 1})
	payloads := map[uint32]string{every: "refuse", 2 * every: "echo", 3 * every: "block", n: "panic"}
	statuses := map[string]uint32{"refuse": 3, "block": 7, "panic": uint32(frame.OutcomeUnknown)}
	var all []frametest.Message
	for id := range uint32(n + 10) {
		all = append(all, frametest.Message{Command: submit, ID: id, Payload: payloads[id]})
	}
	c := plain.Dial(t, address)
	go c.Send(all...)
	for id := range uint32(n + 1) {
		m, err := c.Receive()
		echoed := strings.HasSuffix(m.Payload, "echo")
		if echoed {
			err = nil // the test client expects no payload in this layout
		}
		if err != nil || m.ID != id || m.Status != statuses[payloads[id]] || echoed != (payloads[id] == "echo") {
			t.Fatalf("reply %d is %+v, %v", id, m, err)
		}
	}
	c.ExpectEnd(t)
	if got := figures(t, s); got["requests_total"] != n+1 || got["replies_total"] != n+1 {
		t.Errorf("the counts are %v; want %d requests and replies", got, n+1)
	}
}

func TestBadInputGetsTheRepliesOwedAndThenTheEnd(t *testing.T) {
	t.Parallel()
	for cause, input := range map[string]string{
		"too_short": "\x00\x00\x00\x0c", "too_large": "\x00\x00\x00\x65" + strings.Repeat("x", 200<<10), "unknown_command": "\x00\x00\x00\x0d\x03",
		"frame_timeout": "\x00\x00", "truncated": "\x00\x00\x00\x20\x02", "panic": "\x00\x00\x00\x0e\x0200000002!",
	} {
		fragile := func(r *frame.Request) frame.Reply {
			if len(r.Payload) > 0 {
				panic("bug")
			}
			return frame.Reply{}
		}
		for _, h := range []frame.Handler{fragile, frame.Blocking(fragile)} {
			s, address := listen(t, h, frame.ServerOptions{MaxFrameSize: 100, MaxBlocking: 1, FrameTimeout: 300 * time.Millisecond})
			c, bystander := plain.Dial(t, address), plain.Dial(t, address)
			_, _ = io.WriteString(c, "\x00\x00\x00\x0d\x0200000001"+input)
			if cause == "truncated" {
				c.CloseWrite()
			}
			c.Expect(t, submit, 1, 0)
			if cause == "panic" {
				c.Expect(t, submit, 2, 0xFF)
			}
			c.ExpectEnd(t)
			bystander.Submit(5, "")
			bystander.Expect(t, submit, 5, 0)
			if figures(t, s)[cause] != 1 {
				t.Errorf("%s: the metrics are %v", cause, figures(t, s))
			}
		}
	}
}

func TestStatusThatDoesNotFitIsNoSuccess(t *testing.T) {
	fail := func(*frame.Request) frame.Reply { return frame.Reply{Status: 0x100} }
	_, address := listen(t, fail, frame.ServerOptions{})
	c := plain.Dial(t, address)
	c.Submit(1, "")
	c.Expect(t, submit, 1, 0xFF)

	bare, _ := frame.ParseLayout("length: {offset: 0, size: 1}")
	_, address = listen(t, fail, frame.ServerOptions{Layout: bare})
	c = plain.Dial(t, address)
	_, _ = c.Write([]byte{1})
	c.ExpectEnd(t)
}

func TestBlockingHandlersAreBoundedAndStallNobody(t *testing.T) {
	var running atomic.Int32
	wait := frame.Blocking(func(r *frame.Request) frame.Reply {
		running.Add(1)
		<-r.Context().Done()
		running.Add(-1)
		return frame.Reply{}
	})
	s, address := listen(t, func(r *frame.Request) frame.Reply {
		if len(r.Payload) > 0 {
			return wait(r)
		}
		return frame.Reply{}
	}, frame.ServerOptions{MaxBlocking: 3})
	stuck := plain.Dial(t, address)
	for id := range uint32(10) {
		stuck.Submit(id, "wait")
	}
	testenv.Eventually(t, "three run", func() bool { return running.Load() == 3 })
	for range 2 * runtime.GOMAXPROCS(0) {
		c := plain.Dial(t, address)
		c.Submit(1, "")
		c.Expect(t, submit, 1, 0)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if n, err := running.Load(), s.Shutdown(ctx); n != 3 || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%d ran, and Shutdown gave %v", n, err)
	}
	testenv.Eventually(t, "their contexts end", func() bool { return running.Load() == 0 })
}

func TestLogInAndLimits(t *testing.T) {
	t.Parallel()
	s, address := listen(t, acknowledge, frame.ServerOptions{
		MaxConnections: 3, FrameTimeout: 2 * time.Second, IdleTimeout: time.Second,
		Login: frame.Blocking(func(r *frame.Request) frame.Reply {
			return frame.Reply{Status: frame.Status(len(r.Payload))}
		}),
	})
	var clients [3]*frametest.Conn
	for i := range clients {
		clients[i] = plain.Dial(t, address)
		clients[i].Submit(1, "")
		clients[i].Expect(t, submit, 1, 0xFE)
	}
	if extra, err := net.Dial("tcp", address); err == nil { // the reset may overtake the dial
		plain.Over(extra).ExpectEnd(t)
		_ = extra.Close()
	}
	for i, credential := range []string{"", "x"} {
		clients[i].Send(frametest.Message{Command: login, ID: 2, Payload: credential}, frametest.Message{Command: submit, ID: 3})
		clients[i].Expect(t, login, 2, uint32(i))
	}
	clients[0].Expect(t, submit, 3, 0)
	for _, c := range clients {
		c.ExpectEnd(t)
	}
	if f := figures(t, s); f["too_many_connections"] != 1 || f["login_refused"] != 1 || f["login_timeout"] != 1 || f["not_logged_in"] != 3 {
		t.Errorf("the metrics are %v", f)
	}
}

func TestShutdownDeliversWhatIsOwed(t *testing.T) {
	began, release := make(chan struct{}), make(chan struct{})
	s, address := listen(t, frame.Blocking(func(*frame.Request) frame.Reply {
		close(began)
		<-release
		return frame.Reply{}
	}), frame.ServerOptions{})
	c, idle := plain.Dial(t, address), plain.Dial(t, address)
	c.Submit(1, "")
	<-began
	done := make(chan error)
	go func() { done <- s.Shutdown(t.Context()) }()
	idle.ExpectEnd(t)
	close(release)
	c.Expect(t, submit, 1, 0)
	c.ExpectEnd(t)
	_, _ = c.Close(), idle.Close()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestShutdownWaitsForTheHandlersOfClientsThatLeft(t *testing.T) {
	began, finished := make(chan struct{}), new(atomic.Bool)
	s, address := listen(t, frame.Blocking(func(r *frame.Request) frame.Reply {
		close(began)
		<-r.Context().Done()
		time.Sleep(100 * time.Millisecond)
		finished.Store(true)
		return frame.Reply{}
	}), frame.ServerOptions{})
	c := plain.Dial(t, address)
	c.Submit(1, "")
	<-began
	_, _ = c.Conn.(*net.TCPConn).SetLinger(0), c.Close()
	for range 2 {
		if err := s.Shutdown(t.Context()); err != nil || !finished.Load() {
			t.Errorf("got %v; the handler had finished: %v", err, finished.Load())
		}
	}
}

func heap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func burst(n int) []byte {
	return bytes.Repeat(plain.Encode(frametest.Message{Command: submit, ID: 1}), n)
}

func TestClientThatNeverReadsGrowsNothing(t *testing.T) {
	_, address := listen(t, acknowledge, frame.ServerOptions{})
	c, requests, sent := plain.Dial(t, address), burst(5000), 0
	before := heap()
	for err := error(nil); err == nil && sent < 200<<20; {
		_ = c.SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
		var n int
		n, err = c.Write(requests)
		sent += n
	}
	if grown := heap() - before; grown > 2<<20 || sent >= 200<<20 {
		t.Errorf("the server took %d bytes, and grew by %d", sent, grown)
	}
	if n, err := io.CopyN(io.Discard, c, int64(sent/13*14)); err != nil {
		t.Errorf("only %d bytes of replies came in the end: %v", n, err)
	}
}

func TestLengthFieldTakesNoMemory(t *testing.T) {
	s, address := listen(t, acknowledge, frame.ServerOptions{})
	before := heap()
	for range 50 {
		_, _ = plain.Dial(t, address).Write(append(burst(1), "\x00\x10\x00\x00\x0200000001"...))
	}
	testenv.Eventually(t, "all are read", func() bool { return figures(t, s)["requests_total"] == 50 })
	if grown := heap() - before; grown > 2<<20 {
		t.Errorf("50 promises of 1 MiB took %d bytes", grown)
	}
}

func TestAMessageAllocatesNothing(t *testing.T) {
	const n = 2000
	for name, h := range map[string]frame.Handler{"on the loop": acknowledge, "blocking": frame.Blocking(acknowledge)} {
		_, address := listen(t, h, frame.ServerOptions{})
		c, requests, replies := plain.Dial(t, address), burst(n), make([]byte, 14*n)
		perBurst := testing.AllocsPerRun(10, func() {
			_, _ = c.Write(requests)
			if _, err := io.ReadFull(c, replies); err != nil {
				t.Fatal(err)
			}
		})
		if perBurst > n/20 {
			t.Errorf("%s: %v allocations for %d messages", name, perBurst, n)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	bare, _ := frame.ParseLayout("length: {offset: 0, size: 1}")
	for want, o := range map[string]*frame.ServerOptions{
		"requests.login": {Layout: bare, Login: acknowledge}, "negative": {MaxBlocking: -1}, "13 bytes": {MaxFrameSize: 12},
	} {
		if _, err := frame.Listen("127.0.0.1:0", acknowledge, o); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
