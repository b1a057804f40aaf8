package gateway_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestFrequentReloadsDoNotSpareAHangingServer(t *testing.T) {
	t.Parallel()
	const file = "upstreams: {app: {%s, connections: {idle_timeout: %ds}, health: {path: /hold, interval: 1h, timeout: 300ms}}}"
	for name, step := range map[string]int{"unchanged": 0, "changed elsewhere": 1} {
		t.Run(name, func(t *testing.T) {
			s := gt.New(t)
			b, idle := s.Backend(holding("")), 1
			g := s.Start(file, b, idle)
			testenv.Eventually(t, "the server is unhealthy", func() bool {
				idle += step
				testenv.Must(t, reload(g, s.Config(file, b, idle)))
				return strings.Contains(g.Log(), "unhealthy")
			})
			testenv.Must(t, reload(g, s.Config(file, b, idle+step)))
			g.Get("/").WantFault(503, "destination_unavailable")
		})
	}
}

func TestReloadChangesAndRemovesAHealthCheck(t *testing.T) {
	t.Parallel()
	const file = "upstreams: {app: {%s, health: {path: %s, interval: 10ms, timeout: 20s}}}"
	s := gt.New(t)
	b := s.Backend(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/bad" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	g := s.Start(file, b, "/bad")
	g.AwaitMetric(1, "upstream_servers", "state=unhealthy")
	testenv.Must(t, reload(g, s.Config(file, b, "/good")))
	g.AwaitMetric(1, "upstream_servers", "state=up")
	testenv.Must(t, reload(g, s.Config(file, b, "/bad")))
	g.AwaitMetric(1, "upstream_servers", "state=unhealthy")
	testenv.Must(t, reload(g, s.Config("upstreams: {app: {%s}}", b)))
	g.Get("/").WantStatus(200)
}

func TestGRPCServerWithoutAHealthServicePasses(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Server = gt.H2
	var calls, notFound atomic.Int64
	bare, server := testenv.Listen(t), grpc.NewServer()
	go func() { _ = server.Serve(bare) }()
	defer server.Stop()
	trailersOnly := s.Backend(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", "12")
	})
	router := s.Backend(func(w http.ResponseWriter, r *http.Request) {
		notFound.Add(1)
		http.NotFound(w, r)
	})
	const file = `upstreams: {app: {servers: ["grpc://%s", "grpc://%s", "grpc://%s"], health: {interval: 10ms, timeout: 20s}}}`
	g := s.Start(file, bare.Addr(), trailersOnly.Address, router.Address)
	testenv.Must(t, reload(g, s.Config(file, bare.Addr(), trailersOnly.Address, router.Address)))
	testenv.Eventually(t, "checks were made", func() bool { return calls.Load() > 10 && notFound.Load() > 10 })
	equal(t, "servers that are up", g.Metric("upstream_servers", "state=up"), 3)
	equal(t, "log lines", strings.Count(g.Log(), "no gRPC health service"), 1)
	server.Stop()
	g.AwaitMetric(1, "upstream_servers", "state=unhealthy")
}
