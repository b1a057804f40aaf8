package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"

	"golang.org/x/net/http2"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func shutDown(ctx context.Context, g *gt.Gateway) <-chan int {
	cut := make(chan int, 1)
	go func() { cut <- g.Shutdown(ctx) }()
	return cut
}

func TestShutdownLetsRequestsFinish(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("shutdown: {timeout: 1h}\nupstreams: {app: {%s}}", s.Backend(gt.Echo))
		upload, send := io.Pipe()
		go fmt.Fprint(send, "before")
		body := g.Open(g.Request("POST", "/", upload))
		g.Client = g.NewClient()
		g.Get("/").Want(200, "") // leaves an idle connection
		cut := shutDown(t.Context(), g)
		g.AwaitMetric(1, "client_connections")
		g.Admin("/readyz").WantStatus(503)
		g.Admin("/healthz").WantStatus(200)
		const size = 2 << 20
		go func() {
			_, err := io.Copy(send, gt.Pattern(1, size))
			_ = send.CloseWithError(err)
		}()
		gt.Expect(t, body, "before")
		n, err := gt.CheckPattern(1, body)
		equal(t, "the rest", fmt.Sprint(n, err), fmt.Sprint(size, nil))
		equal(t, "connections cut", gt.Receive(t, cut), 0)
	})
}

func TestShutdownDeliversRepliesThatHaveEnded(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("shutdown: {timeout: 1h}\nupstreams: {app: {%s}}", s.Backend(patterns))
		const size = 6 << 20
		body := g.Open(g.Request("GET", fmt.Sprint("/?size=", size), nil))
		cut := shutDown(t.Context(), g)
		n, err := gt.CheckPattern(0, &halting{Reader: body})
		equal(t, "the body", fmt.Sprint(n, err), fmt.Sprint(size, nil))
		equal(t, "connections cut", gt.Receive(t, cut), 0)
	})
}

// It is not parallel, so that no other test's listener can be given the port meanwhile.
func TestShutdownFreesThePortAtOnce(t *testing.T) {
	g := gt.New(t).Proxy(holding("half"))
	body := g.Open(g.Request("GET", "/hold", nil))
	cut := shutDown(t.Context(), g)
	testenv.Eventually(t, "a successor can listen", func() bool {
		successor, err := net.Listen("tcp", g.Address)
		return err == nil && successor.Close() == nil
	})
	testenv.Must(t, body.Close())
	equal(t, "connections cut", gt.Receive(t, cut), 0)
}

func TestShutdownServesDuringItsDelay(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("shutdown: {delay: 1h}\nupstreams: {app: {%s}}", s.Backend(gt.Say("ok")))
		g.Admin("/readyz").WantStatus(200)
		ctx, cancel := context.WithCancel(t.Context())
		cut := shutDown(ctx, g)
		testenv.Eventually(t, "it is not ready", func() bool { return g.Admin("/readyz").Status == 503 })
		g.Get("/").Want(200, "ok")
		cancel()
		gt.Receive(t, cut)
	})
}

func TestShutdownCutsWhatOutlastsIt(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("shutdown: {timeout: 50ms}\nupstreams: {app: {%s}}", s.Backend(holding("half")))
		body := g.Open(g.Request("GET", "/hold", nil))
		equal(t, "connections cut", g.Shutdown(t.Context()), 1)
		if _, err := io.ReadAll(body); err == nil {
			t.Error("the reply looked whole")
		}
	})
}

func TestShutdownCannotMakeAnUnframedBodyLookWhole(t *testing.T) {
	gt.HTTP1(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("shutdown: {timeout: 50ms}\nupstreams: {app: {%s}}", s.Backend(holding("half")))
		c := g.Dial().Send("GET /hold HTTP/1.0\r\n\r\n")
		c.Head()
		equal(t, "connections cut", g.Shutdown(t.Context()), 1)
		if _, err := c.Rest(); err == nil {
			t.Error("the reply looked whole")
		}
	})
}

func TestShutdownServesAStreamThatCrossedItsGoAway(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(gt.Echo)
		c := g.DialFrames()
		c.Request(1, true, "HEAD", "/")
		c.Expect(http2.FrameHeaders)
		cut := shutDown(t.Context(), g)
		equal(t, "first GOAWAY", c.Expect(http2.FrameGoAway).Stream, 1<<31-1)
		c.Request(3, false, "POST", "/")
		equal(t, "second GOAWAY", c.Expect(http2.FrameGoAway).Stream, 3)
		c.Data(3, true, "")
		c.Expect(http2.FrameHeaders, ":status: 200")
		c.Wire.ExpectEnd()
		_ = c.Wire.Close()
		equal(t, "connections cut", gt.Receive(t, cut), 0)
	})
}

func TestShutdownUnderLoadFailsNoRequest(t *testing.T) {
	gt.Each(t, fromH1, func(t *testing.T, s *gt.Setup) {
		s.Loops = 2
		g := s.Proxy(pathAndBody)
		var clients sync.WaitGroup
		for range 8 {
			c := g.Dial()
			c.Send(get).Reply().WantStatus(200)
			clients.Go(func() {
				defer c.Close()
				for last := false; !last; {
					fmt.Fprint(c, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 0\r\n\r\n")
					reply := c.Reply().Want(200, "/")
					last = reply.Close || reply.Err != nil
				}
			})
		}
		equal(t, "connections cut", g.Shutdown(t.Context()), 0)
		clients.Wait()
	})
}
