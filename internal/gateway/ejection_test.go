package gateway_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

// crowd has each of several clients make requests one after another.
func crowd(g *gt.Gateway, clients, each int, request func(client, i int) *http.Request) {
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			for i := range each {
				if reply, err := g.Client.Do(request(client, i)); err == nil {
					_, _ = io.Copy(io.Discard, reply.Body)
					_ = reply.Body.Close()
				}
			}
		})
	}
	all.Wait()
}

func answerWith(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func TestServerThatFailsFastDrawsNoTraffic(t *testing.T) {
	grpcError := func(late bool) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/grpc")
			name := "Grpc-Status"
			if late {
				_ = http.NewResponseController(w).Flush()
				name = http.TrailerPrefix + name
			}
			w.Header().Set(name, "13")
		}
	}
	var turn atomic.Int32
	for name, c := range map[string]struct {
		fail          http.HandlerFunc
		keys          string
		grpc, ejected bool
	}{
		"500":              {fail: answerWith(500), ejected: true},
		"507":              {fail: answerWith(507), ejected: true},
		"500, no ejection": {fail: answerWith(500), keys: "ejection: {off: true}"},
		"429":              {fail: answerWith(429)},
		"404":              {fail: answerWith(404)},
		"two in three": {keys: "ejection: {after: 1000}", fail: func(w http.ResponseWriter, _ *http.Request) {
			if turn.Add(1)%3 != 0 {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}},
		"cut body": {ejected: true, fail: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9")
			_, _ = io.WriteString(gt.Flushing(w), "cut")
			panic(http.ErrAbortHandler)
		}},
		"gRPC status":   {fail: grpcError(false), grpc: true, ejected: true},
		"gRPC trailers": {fail: grpcError(true), grpc: true, ejected: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, contentType := gt.New(t), "text/plain"
			if c.grpc {
				s.Pair, contentType = gt.Pair{Client: gt.H2, Server: gt.H2}, "application/grpc"
			}
			var drawn atomic.Int32
			slow := func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(30 * time.Millisecond)
				w.Header().Set("Grpc-Status", "0")
			}
			bad := s.Backend(func(w http.ResponseWriter, r *http.Request) { drawn.Add(1); c.fail(w, r) })
			g := s.Start("upstreams: {app: {%s, %s}}", gt.Servers(s.Backend(slow), s.Backend(slow), bad), c.keys)
			const clients, each = 12, 30
			crowd(g, clients, each, func(int, int) *http.Request { return g.Request("POST", "/s/m", nil, "Content-Type: "+contentType) })
			const beforeItIsKnown = clients + 8
			if n := drawn.Load(); n > clients*each/3+beforeItIsKnown {
				t.Errorf("the failing server got %d of %d requests", n, clients*each)
			}
			equal(t, "it was ejected", strings.Contains(g.Log(), "server ejected"), c.ejected)
		})
	}
}

var balancingRules = []string{"least_requests", "round_robin", "hash, hash_by: path"}

func TestRequestThatFailsOnEveryServerEjectsNobody(t *testing.T) {
	for _, rule := range balancingRules {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			s := gt.New(t)
			s.Loops = 2
			handler := func(w http.ResponseWriter, r *http.Request) {
				switch r.URL.Path {
				case "/500":
					w.WriteHeader(http.StatusInternalServerError)
				case "/503":
					w.WriteHeader(http.StatusServiceUnavailable)
				case "/abort":
					panic(http.ErrAbortHandler)
				}
			}
			g := s.Start("upstreams: {app: {%s, balance: %s}}", gt.Servers(s.Backend(handler), s.Backend(handler), s.Backend(handler)), rule)
			for _, bad := range []string{"/500", "/503", "/abort"} {
				for _, share := range []float64{0, 1, 0.5, 0.9, 0.1} {
					crowd(g, 4, 60, func(client, i int) *http.Request {
						if rand.New(rand.NewPCG(uint64(client), uint64(i))).Float64() < share {
							return g.Request("POST", bad, nil)
						}
						return g.Request("POST", fmt.Sprint("/good/", i), nil)
					})
				}
			}
			equal(t, "ejections", g.Metric("upstream_ejections_total"), 0)
		})
	}
}

func TestFailingServerIsEjectedUnderEveryRule(t *testing.T) {
	for _, rule := range balancingRules {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			s := gt.New(t)
			servers := gt.Servers(s.Backend(answerWith(500)), s.Backend(answerWith(500)), s.Backend(answerWith(200)), s.Backend(answerWith(200)))
			g := s.Start("upstreams: {app: {%s, balance: %s, ejection: {duration: 1h}}}", servers, rule)
			crowd(g, 1, 1500, func(_, i int) *http.Request { return g.Request("GET", fmt.Sprint("/", i), nil) })
			equal(t, "ejected servers", g.Metric("upstream_servers", "state=ejected"), 2)
			for i := range 20 {
				g.Get(fmt.Sprint("/", i)).WantStatus(200)
			}
		})
	}
}

func TestUnreachableServerComesBackWithoutTraffic(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		b, free := s.Refusing()
		g := s.Before(b)
		g.Get("/").WantStatus(502)
		equal(t, "unreachable servers", g.Metric("upstream_servers", "state=unreachable"), 1)
		free()
		s.Revive(b, gt.Say("back"))
		g.AwaitMetric(1, "upstream_servers", "state=up")
	})
}
