package frame_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func dial(t testing.TB, address string, o frame.ClientOptions) *frame.Client {
	t.Helper()
	c, err := frame.Dial(t.Context(), address, &o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestClientPipelinesAndMatchesReplies(t *testing.T) {
	const callers = 50
	for _, d := range frametest.All {
		server := d.Serve(t, func(c *frametest.Conn) { // answers only when all have asked, and last first
			var replies []frametest.Message
			for m, err := c.Receive(); err == nil; m, err = c.Receive() {
				m.Status = uint32(len(m.Payload))
				replies = append(replies, d.Answer(m))
				if len(replies) == callers {
					if !d.Ordered {
						slices.Reverse(replies)
					}
					c.Send(replies...)
					replies = nil
				}
			}
		})
		c := dial(t, server.Address, frame.ClientOptions{Layout: layoutOf(t, d)})
		var all sync.WaitGroup
		for i := range callers {
			all.Go(func() {
				for range 10 {
					reply, err := c.Submit(t.Context(), make([]byte, i))
					if err != nil || reply.Status != frame.Status(i) || d.Payloads && len(reply.Payload) != i {
						t.Errorf("%s: caller %d got %+v, %v", d.Name, i, reply, err)
					}
				}
			})
		}
		all.Wait()
	}
}

func TestLateReplyIsNotTakenForTheNext(t *testing.T) {
	for _, d := range []*frametest.Dialect{frametest.SMPP, frametest.Ordered} {
		ctx, cancel := context.WithCancel(t.Context())
		server := d.Serve(t, func(c *frametest.Conn) {
			first, _ := c.Receive()
			cancel()
			second, _ := c.Receive()
			c.Send(d.Answer(first), d.Answer(second))
		})
		c := dial(t, server.Address, frame.ClientOptions{Layout: layoutOf(t, d)})
		if _, err := c.Submit(ctx, []byte("first")); !errors.Is(err, context.Canceled) || errors.Is(err, frame.ErrNotSent) {
			t.Errorf("a request that was given up gave %v", err)
		}
		if _, err := c.Submit(ctx, nil); !errors.Is(err, context.Canceled) || !errors.Is(err, frame.ErrNotSent) {
			t.Errorf("one that came too late gave %v", err)
		}
		if reply, err := c.Submit(t.Context(), []byte("second")); string(reply.Payload) != "second" {
			t.Errorf("got %+v, %v", reply, err)
		}
	}
}

func TestFailuresSayWhetherTheRequestWasSent(t *testing.T) {
	for want, reply := range map[string]string{
		"closed the connection": "", "no request awaits": "\x00\x00\x00\x0e\x8100000005\x00",
		"does not answer": "\x00\x00\x00\x0e\x8000000001\x00", "speak HTTP": "HTTP/1.1 400 Bad Request\r\n",
	} {
		server := plain.Serve(t, func(c *frametest.Conn) {
			_, _ = c.Receive()
			_, _ = c.Write([]byte(reply))
		})
		c := dial(t, server.Address, frame.ClientOptions{})
		if _, err := c.Submit(t.Context(), make([]byte, 1<<20)); !errors.Is(err, frame.ErrNotSent) {
			t.Errorf("a request over the limit gave %v", err)
		}
		for _, notSent := range []bool{false, true} {
			if _, err := c.Submit(t.Context(), nil); !strings.Contains(fmt.Sprint(err), want) || errors.Is(err, frame.ErrNotSent) != notSent {
				t.Errorf("got %v; want %q, and not sent: %v", err, want, notSent)
			}
		}
	}
}

func TestShutdownCollectsRepliesThatAreHeldBack(t *testing.T) {
	arrived := make(chan struct{})
	server := plain.Serve(t, func(c *frametest.Conn) {
		m, _ := c.Receive()
		close(arrived)
		if _, err := c.Receive(); err != nil {
			c.Send(plain.Answer(m))
		}
	})
	c, result := dial(t, server.Address, frame.ClientOptions{}), make(chan error, 1)
	go func() { _, err := c.Submit(t.Context(), nil); result <- err }()
	<-arrived
	if err := errors.Join(c.Shutdown(t.Context()), <-result); err != nil {
		t.Error(err)
	}
	if _, err := c.Submit(t.Context(), nil); !errors.Is(err, frame.ErrClosed) {
		t.Errorf("afterwards, got %v", err)
	}
}

func TestLargeFramesAndLogInUnderTLS(t *testing.T) {
	cert := testenv.NewCertificate(t, "127.0.0.1")
	_, address := listen(t, func(r *frame.Request) frame.Reply {
		if r.TLS() == nil || !r.RemoteAddr().Addr().IsLoopback() {
			return frame.Reply{Status: 1}
		}
		return frame.Reply{Payload: r.Payload}
	}, frame.ServerOptions{
		TLS:   &tls.Config{Certificates: []tls.Certificate{cert.Certificate}},
		Login: func(r *frame.Request) frame.Reply { return frame.Reply{Status: frame.Status(len(r.Payload))} },
	})
	o := frame.ClientOptions{TLS: &tls.Config{RootCAs: cert.Roots}, Credential: []byte("bad")}
	if _, err := frame.Dial(t.Context(), address, &o); !strings.Contains(fmt.Sprint(err), "refused the log-in with status 0x03") {
		t.Errorf("a bad credential gave %v", err)
	}
	o.Credential = []byte{}
	c, payload := dial(t, address, o), strings.Repeat("0123456789", 100_000)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if reply, err := c.Submit(ctx, []byte(payload)); err != nil || string(reply.Payload) != payload {
		t.Errorf("got status %d with %d bytes, %v", reply.Status, len(reply.Payload), err)
	}
	if err := c.Shutdown(ctx); err != nil {
		t.Error(err)
	}
}

func BenchmarkClient(b *testing.B) {
	_, address := listen(b, acknowledge, frame.ServerOptions{})
	c, payload := dial(b, address, frame.ClientOptions{}), make([]byte, 20)
	b.ReportAllocs()
	b.SetParallelism(128)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := c.Submit(context.Background(), payload); err != nil {
				b.Error(err)
			}
		}
	})
}
