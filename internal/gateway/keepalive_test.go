package gateway_test

import (
	"net/http"
	"testing"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

func TestConnectionIsRetiredBeforeTheServersKeepAliveTimeout(t *testing.T) {
	for _, hint := range []string{"Keep-Alive: timeout=1", `keep-alive: max=100, Timeout="1"`, "Keep-Alive: timeout=0",
		"Keep-Alive: timeout=1\r\nKeep-Alive: timeout=600"} {
		t.Run(hint, func(t *testing.T) {
			gt.Each(t, toH1, func(_ *testing.T, s *gt.Setup) {
				b := s.Scripted()
				g := s.Start("upstreams: {app: {%s, connections: {idle_timeout: 1h}}}", b)
				reply := g.Go(g.Request("GET", "/", nil))
				server := b.Accept().Answer("HTTP/1.1 200 OK\r\n" + hint + "\r\nContent-Length: 2\r\n\r\nok")
				reply().Want(200, "ok")
				server.ExpectEnd()
			})
		})
	}
}

func TestConnectionIsReusedWithinTheServersKeepAliveTimeout(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Keep-Alive", "timeout=60") })
		g := s.Before(b)
		for range 5 {
			g.Post("/", "x").WantStatus(200)
		}
		equal(t, "connections", b.Accepted(), 1)
	})
}
