//go:build unix

package gateway_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const saysHello = "shutdown: {delay: 1h, timeout: 1h}\nroutes: {respond: {body: hello}}"

func succeed(t *testing.T, s *gt.Setup, old *gateway.Gateway) *gateway.Gateway {
	sockets, err := old.Sockets()
	testenv.Must(t, err)
	next, err := gateway.Start(s.Config(saysHello), gateway.Options{Options: loop.Options{Loops: 2, Driver: s.Driver}, Sockets: sockets})
	testenv.Must(t, err)
	t.Cleanup(next.Close)
	old.HandOver()
	return next
}

func TestHandOverLosesNoNewConnection(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start(saysHello)
		var stopped atomic.Bool
		var clients sync.WaitGroup
		defer clients.Wait()
		defer stopped.Store(true)
		for range 4 {
			clients.Go(func() {
				for !stopped.Load() && !t.Failed() {
					g.Get("/", "Connection: close").Want(200, "hello")
				}
			})
		}
		current := g.Gateway
		for range 20 {
			old := current
			current = succeed(t, s, old)
			if cut := old.Shutdown(t.Context()); cut != 0 {
				t.Errorf("%d connections were cut", cut)
			}
		}
	})
}

func TestHandOverLetsHTTP2SendItsFirstRequest(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start(saysHello)
		client := g.DialFrames()
		g.AwaitMetric(1, "client_connections")
		succeed(t, s, g.Gateway)
		client.Request(1, true, "GET", "/")
		client.Expect(http2.FrameHeaders, ":status: 200")
		client.Expect(http2.FrameData)
		client.Expect(http2.FrameGoAway)
	})
}

func TestIdleClientsDoNotKeepTheOldProcess(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("routes: [{respond: 204}]\nshutdown: {timeout: 4s}")
		idle := g.Dial()
		idle.Send("GET / HTTP/1.1\r\nHost: test\r\n\r\n").Reply().WantStatus(204)
		g.HandOver()
		if cut := g.Shutdown(t.Context()); cut != 0 {
			t.Errorf("the drain lasted until its timeout, and cut %d connections", cut)
		}
		idle.ExpectEnd()
	})
}
