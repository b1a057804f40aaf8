package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

func TestMetricsAddUpOverLoops(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		s.Loops = 3
		refusing, _ := s.Refusing()
		g := s.Start(`
			upstreams: {app: {%s}, down: {%s}}
			routes: [{name: 'a "b"', match: {path: /}, upstream: app}, {name: broken, match: {path: /down}, upstream: down}]`, s.Backend(pathAndBody), refusing)
		for range 6 {
			g.Dial().Send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 4\r\n\r\nbody").Reply().Want(200, "/body")
		}
		g.Get("/down").WantStatus(502)
		g.Get("/nowhere").WantStatus(404)
		const route = `route=a "b"`
		g.AwaitMetric(6, "requests_total", route, "code=200")
		g.AwaitMetric(6, "request_duration_seconds_count", route)
		g.AwaitMetric(24, "request_bytes_total", route)
		g.AwaitMetric(30, "response_bytes_total", route)
		g.AwaitMetric(1, "errors_total", "route=broken", "cause=connection_refused")
		g.AwaitMetric(1, "requests_total", "route=(none)", "code=404")
		g.AwaitMetric(7, "client_connections", "listener=main")
		g.AwaitMetric(3, "upstream_connections", "upstream=app")
		g.AwaitMetric(1, "upstream_connect_failures_total", "upstream=down")
		g.AwaitMetric(1, "upstream_servers", "upstream=app", "state=up")
		g.AwaitMetric(0, "requests_in_flight")
		equal(t, "time was counted", g.Metric("request_duration_seconds_sum", route) > 0, true)
	})
}

func TestTrafficCannotMultiplySeries(t *testing.T) {
	t.Parallel()
	g := gt.New(t).Proxy(func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(600 + len(r.Method)) })
	series := func(from, to int) int {
		for i := from; i < to; i++ {
			g.Do(g.Request(strings.Repeat("M", i), fmt.Sprint("/", i), nil, fmt.Sprint("Host: h", i))).WantStatus(600 + i)
		}
		return strings.Count(g.Admin("/metrics").Body, "\nfullbore_")
	}
	first := series(1, 2)
	equal(t, "series", series(2, 50), first)
}

func TestProfilesAreOnlyOnLoopbackUnlessAsked(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	b := s.Backend(gt.Say("backend"))
	for admin, status := range map[string]int{"127.0.0.1:0": 200, "':0'": 404, "{address: ':0', pprof: true}": 200} {
		g := s.Start("admin: %s\nupstreams: {app: {%s}}", admin, b)
		g.Admin("/debug/pprof/heap").WantStatus(status)
		g.Admin("/healthz").Want(200, "ok\n")
		g.Get("/metrics").Want(200, "backend")
		g.Close()
	}
}

func TestStartNamesABusyPort(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	busy := s.Scripted()
	for _, file := range []string{"listen: ['127.0.0.1:0', %q]", "admin: %q"} {
		_, err := gateway.Start(s.Config(file+"\nupstreams: {app: {%s}}", busy.Address, s.Scripted()), gateway.Options{})
		if err == nil || !strings.Contains(err.Error(), busy.Address) {
			t.Errorf("got %v, want an error that names %s", err, busy.Address)
		}
	}
}
