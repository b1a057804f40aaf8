package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A moody backend answers with its name, under a status that a test can change.
type moody struct {
	name         string
	status, seen atomic.Int32
}

func (m *moody) start(s *gt.Setup, status int32) *gt.Backend {
	m.status.Store(status)
	return s.Backend(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/healthz" {
			m.seen.Add(1)
		}
		w.WriteHeader(int(m.status.Load()))
		_, _ = io.WriteString(w, m.name+string(body))
	})
}

func tally(g *gt.Gateway, n int) map[string]int {
	counts := map[string]int{}
	for i := range n {
		counts[g.Get("/", fmt.Sprint("X-N: ", i)).Body]++
	}
	return counts
}

func TestHealthCheckTakesAServerOutAndBack(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		a, b := &moody{name: "a"}, &moody{name: "b"}
		g := s.Start(`upstreams: {app: {%s, health: {path: /healthz, interval: 10ms, timeout: 20s}}}`, gt.Servers(a.start(s, 500), b.start(s, 200)))
		g.AwaitMetric(1, "upstream_servers", "state=unhealthy")
		for range 10 {
			g.Get("/").Want(200, "b")
		}
		b.status.Store(500)
		g.AwaitMetric(2, "upstream_servers", "state=unhealthy")
		g.Get("/").WantFault(503, "destination_unavailable")
		a.status.Store(200)
		g.AwaitMetric(1, "upstream_servers", "state=up")
		g.Get("/").Want(200, "a")
	})
}

func TestHealthCheckOverGRPCAndTCP(t *testing.T) {
	t.Parallel()
	s, listener, state := gt.New(t), testenv.Listen(t), grpchealth.NewServer()
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, state)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	g := s.Start(`upstreams:
		  app: {servers: "grpc://%[1]s", health: {service: shop, interval: 10ms, timeout: 20s}}
		  port: {servers: "http://%[1]s", health: {interval: 10ms, timeout: 20s}}
		routes: {split: [{upstream: app, weight: 1}, {upstream: port, weight: 1}]}`, listener.Addr())

	g.AwaitMetric(1, "upstream_servers", "upstream=app", "state=unhealthy") // an unknown service
	state.SetServingStatus("shop", healthpb.HealthCheckResponse_SERVING)
	g.AwaitMetric(2, "upstream_servers", "state=up")
	state.SetServingStatus("shop", healthpb.HealthCheckResponse_NOT_SERVING)
	g.AwaitMetric(1, "upstream_servers", "state=up")
	server.Stop()
	g.AwaitMetric(2, "upstream_servers", "state=unhealthy")
}

func TestFailingServerIsEjected(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		a, b := &moody{name: "a"}, &moody{name: "b"}
		g := s.Start(`upstreams: {app: {%s, balance: round_robin, ejection: {after: 3, duration: 1h}}}`, gt.Servers(a.start(s, 503), b.start(s, 200)))
		equal(t, "replies from the failing server", tally(g, 30)["a"], 3)
		b.status.Store(503)
		equal(t, "replies from the last server, which is never ejected", tally(g, 10)["b"], 10)
		equal(t, "ejections", g.Metric("upstream_ejections_total"), 1)
	})
}

func TestEjectedServerComesBack(t *testing.T) {
	t.Parallel()
	s, a, b := gt.New(t), &moody{name: "a"}, &moody{name: "b"}
	g := s.Start(`upstreams: {app: {%s, ejection: {after: 1, duration: 20ms}}}`, gt.Servers(a.start(s, 503), b.start(s, 200)))
	testenv.Eventually(t, "it is ejected twice", func() bool { g.Get("/"); return g.Metric("upstream_ejections_total") >= 2 })
	a.status.Store(200)
	testenv.Eventually(t, "it is back", func() bool { g.Get("/"); return strings.Contains(g.Log(), "back from ejection") })
}

func TestWeightsShareRequestsUnderEveryRule(t *testing.T) {
	for rule, slack := range map[string]int{"round_robin": 0, "least_requests": 60, "hash, hash_by: 'header:X-N'": 60} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			s := gt.New(t)
			g := s.Start(`upstreams: {app: {servers: [{url: %q, weight: 3}, %q], balance: %s}}`, s.Backend(gt.Say("a")).URL, s.Backend(gt.Say("b")).URL, rule)
			if got := tally(g, 600)["b"]; got < 150-slack || got > 150+slack {
				t.Errorf("the server with a quarter of the weight got %d of 600", got)
			}
		})
	}
}

func TestSplitKeepsAKeyOnItsSideAsTheCanaryGrows(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	old, canary := s.Backend(gt.Say("old")), s.Backend(gt.Say("canary"))
	const file = `upstreams: {old: {%s}, canary: {%s}}
		routes: {split: [{upstream: old, weight: %d}, {upstream: canary, weight: %d}], %s}`
	equal(t, "with no weight", tally(s.Start(file, old, canary, 1, 0, ""), 50)["canary"], 0)
	if got := tally(s.Start(file, old, canary, 75, 25, ""), 600)["canary"]; got < 90 || got > 210 {
		t.Errorf("by chance, a quarter got %d of 600", got)
	}
	const sticky = "split_by: 'cookie:user'"
	small, large, moved := s.Start(file, old, canary, 90, 10, sticky), s.Start(file, old, canary, 50, 50, sticky), 0
	for i := range 200 {
		cookie := fmt.Sprintf("Cookie: theme=dark; user=%d", i)
		if small.Get("/", cookie).Body == "canary" {
			moved++
			large.Get("/", cookie).Want(200, "canary")
		}
	}
	if moved < 8 || moved > 40 {
		t.Errorf("a tenth got %d of 200 users", moved)
	}
}

func TestRetryOnAStatusIsOnlyForIdempotentRequests(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		a, b := &moody{name: "a"}, &moody{name: "b"}
		g := s.Start(`upstreams: {app: {%s, balance: round_robin, retry: {statuses: 503}, ejection: {off: true}}}`, gt.Servers(a.start(s, 503), b.start(s, 200)))
		for range 6 {
			g.Do(g.Request("PUT", "/", strings.NewReader(" body"))).Want(200, "b body")
		}
		before := a.seen.Load() + b.seen.Load()
		equal(t, "statuses of two POSTs", g.Post("/", "x").Status+g.Post("/", "x").Status, 200+503)
		equal(t, "times that they were sent", a.seen.Load()+b.seen.Load()-before, 2)
	})
}

func TestRetriesStopAtTheBudget(t *testing.T) {
	t.Parallel()
	s, a := gt.New(t), &moody{name: "a"}
	g := s.Start(`upstreams: {app: {%s, retry: {statuses: 503, attempts: 10}}}`, a.start(s, 503))
	began := time.Now()
	g.Get("/").Want(503, "a")
	equal(t, "attempts of the first request", a.seen.Load(), 10)
	tally(g, 500)
	allowed := 100 + 500/5 + int32(time.Since(began).Seconds()*10) + 2
	if retries := a.seen.Load() - 501; retries < 190 || retries > allowed {
		t.Errorf("%d retries, where the budget allows %d", retries, allowed)
	}
}

func TestRetryOnAGRPCStatusAndOnATimeout(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		var calls, gets atomic.Int32
		g := s.Start(`upstreams: {app: {%s, retry: {grpc_statuses: unavailable, on_timeout: true}}}
			routes: [{upstream: app}, {match: {path: /slow}, upstream: app, timeouts: {response: 1s}}]`, s.Backend(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "application/grpc")
			switch {
			case r.Method == http.MethodGet && gets.Add(1) == 1:
				<-r.Context().Done()
			case r.Method == http.MethodPost && calls.Add(1) == 1:
				w.Header().Set("Grpc-Status", "14")
			default:
				w.Header().Set("Grpc-Status", "0")
			}
		}))
		g.Post("/s/m", "\x00\x00\x00\x00\x00", "Content-Type: application/grpc").WantHeader("Grpc-Status", "0")
		equal(t, "calls", calls.Load(), 2)
		g.Get("/slow").WantStatus(200)
	})
}

func TestMaxRequestsShedsOverAllLoops(t *testing.T) {
	for name, file := range map[string]string{
		"upstream": "upstreams: {app: {%s, max_requests: 3}}",
		"route":    "upstreams: {app: {%s}}\nroutes: {upstream: app, max_requests: 3}",
	} {
		t.Run(name, func(t *testing.T) {
			gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
				s.Loops = 3
				arrived, release := make(chan bool, 9), make(chan bool)
				g := s.Start(file, s.Backend(func(http.ResponseWriter, *http.Request) { arrived <- true; <-release }))
				var replies []func() gt.Reply
				for range 3 {
					g.Client = g.NewClient() // a connection of its own, on another loop
					replies = append(replies, g.Go(g.Request("GET", "/", nil)))
					gt.Receive(t, arrived)
				}
				g.Get("/").WantFault(503, "connection_limit_reached")
				close(release)
				for _, reply := range replies {
					reply().WantStatus(200)
				}
				g.Get("/").WantStatus(200)
			})
		})
	}
}
