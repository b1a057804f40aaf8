package status

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// A gateway stands in for one with counters and a clock that the test moves.
type gateway struct {
	routes  map[string]*metrics.Route
	servers []metrics.Server
	frames  counters.Frames
	now     time.Time
	history history

	config      config.Config
	reloadError error
	reloadedAt  time.Time
	foundLimit  int
	phase       record.Phase // in which requests spend their time
}

func newGateway() *gateway {
	g := &gateway{routes: map[string]*metrics.Route{}, now: time.Unix(1e9, 0)}
	g.history.restart(g.read())
	return g
}

func (g *gateway) serve(route string, n, status int, took time.Duration) {
	if g.routes[route] == nil {
		g.routes[route] = new(metrics.Route)
	}
	for range n {
		r := &record.Request{Route: route, Status: status, Ended: loop.Time(took)}
		r.Timing[g.phase] = took
		g.routes[route].Observe(r)
	}
}

func (g *gateway) read() reading {
	r := read(func(s *metrics.Snapshot) {
		s.Config, s.ReloadError = g.config, g.reloadError
		s.ReloadedAt = g.reloadedAt
		for name, route := range g.routes {
			s.AddRoute(name, route)
		}
		s.AddFrames("billing", &g.frames)
		s.AddUpstream("app", metrics.Upstream{Servers: g.servers, FoundLimit: g.foundLimit})
	})
	r.at = g.now
	return r
}

func (g *gateway) pass(d time.Duration) {
	g.now = g.now.Add(d)
	g.history.add(g.read())
}

func (g *gateway) draw(t *testing.T, address string, wanted ...string) string {
	t.Helper()
	v := g.history.view()
	query, _ := url.ParseQuery(address)
	v.focus = focusOf(query)
	var page strings.Builder
	if err := v.page().Write(&page); err != nil {
		t.Fatal(err)
	}
	for _, text := range wanted {
		if !strings.Contains(page.String(), text) {
			t.Errorf("the page lacks %q", text)
		}
	}
	return page.String()
}

func TestFiguresCoverOnlyTheWindow(t *testing.T) {
	g := newGateway()
	g.serve("api", 9000, 500, time.Minute)
	g.pass(2 * time.Second)
	for range 5 {
		g.serve("api", 150, 200, 2*time.Millisecond)
		g.serve("api", 40, 404, 2*time.Millisecond)
		g.serve("api", 10, 503, 80*time.Millisecond)
		g.pass(2 * time.Second)
	}
	g.draw(t, "", "the last 10 s", ">100/s<", ">5%<", ">20%<", ">2.02 ms<", ">80.7 ms<", ">10,000<", "no servers", "Upstreams down: 1")
}

func TestARouteThatStartsAgainCountsFromZero(t *testing.T) {
	g := newGateway()
	g.serve("api", 500, 200, time.Millisecond)
	g.history.restart(g.read())
	delete(g.routes, "api")
	g.serve("api", 6, 200, time.Millisecond)
	g.pass(2 * time.Second)
	g.draw(t, "", ">3/s<")
}

func TestFramesCountWithRequests(t *testing.T) {
	g := newGateway()
	g.serve("api", 10, 200, time.Millisecond)
	g.frames.Requests, g.frames.Open = 40, 3
	g.frames.Fail("no_server")
	g.pass(time.Second)
	page := g.draw(t, "", ">billing<", ">40/s<", ">2.5%<", ">50/s<", ">2%<", "open connections: 3")
	if n := strings.Count(page, ">4xx<"); n != 1 {
		t.Errorf("%d tables have a column for 4xx, want that of the routes alone", n)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	g := newGateway()
	for range 5000 {
		g.pass(shortestStep)
	}
	if h := g.history; len(h.steps) > 20 || len(h.spans) > 121 {
		t.Errorf("%d steps and %d spans are kept", len(h.steps), len(h.spans))
	}
}

func TestThePageIsBoundedAndShowsTroubleFirst(t *testing.T) {
	g := newGateway()
	for i := range 10_000 {
		g.serve(fmt.Sprint("route-", i), 2, 200, time.Millisecond)
		g.servers = append(g.servers, metrics.Server{Name: fmt.Sprint("server-", i), State: upstream.Up})
	}
	g.serve("route-9000", 100, 200, time.Millisecond)
	g.serve("route-9001", 1, 502, time.Millisecond)
	g.serve("route-9003", 1, 200, 300*time.Millisecond)
	g.servers[9002].State, g.servers[9002].UnhealthyReason = upstream.Unhealthy, strings.Repeat("x", 1<<20)
	g.pass(time.Second)
	if page := g.draw(t, "", "50 of 10,000", ">route-9000<", ">route-9001<", ">route-9003<", ">server-9002<"); len(page) > 128<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
	g.draw(t, "find=ROUTE-7777", ">route-7777<", "1 of 10,000 match")
}

func TestServerIsUpOnlyOnEvidence(t *testing.T) {
	for _, test := range []struct {
		server metrics.Server
		want   string
	}{
		{metrics.Server{}, "no request has succeeded yet"},
		{metrics.Server{Requests: 3}, ">unknown<"},
		{metrics.Server{Answered: true, Idle: 45 * time.Second}, "the last success was 45 s ago"},
		{metrics.Server{Answered: true, Idle: time.Second}, ">up<"},
		{metrics.Server{Checked: true}, ">up<"},
	} {
		g := newGateway()
		test.server.State = upstream.Up
		g.servers = []metrics.Server{test.server}
		g.pass(time.Second)
		if page := g.draw(t, "", test.want); test.want != ">up<" && strings.Contains(page, ">up<") {
			t.Errorf("%+v is shown as up", test.server)
		}
	}
}

func TestRowsSayWhichRouteTheyAre(t *testing.T) {
	g := newGateway()
	g.config.Routes = []config.Route{
		{Name: "shop", Match: config.Match{Host: "shop.test", PathPrefix: "/cart"}, Split: []config.Share{{Upstream: "old"}, {Upstream: "new"}}},
		{Name: "moved", Match: config.Match{Path: "/v1", Methods: []string{"get"}}, Redirect: &config.Redirect{}},
	}
	for _, name := range []string{"shop", "moved", "(none)"} {
		g.serve(name, 1, 200, time.Millisecond)
	}
	g.pass(time.Second)
	g.draw(t, "", ">shop.test/cart/* → old, new<", ">GET /v1 → (redirect)<", "match no route")
	g.draw(t, "find=/cart", ">shop<", "1 of 3 match")
}

func TestFailedReloadIsBoundedAndStaysText(t *testing.T) {
	g := newGateway()
	g.reloadError = errors.New(strings.Repeat("f.yaml:3:1: <b>"+strings.Repeat("x", 5000)+"\n", 100))
	g.pass(time.Second)
	if page := g.draw(t, "", "Reload failed", "f.yaml:3:1: &lt;b&gt;", "There are more"); len(page) > 32<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
}

func TestARoutesPhasesCoverOnlyTheWindow(t *testing.T) {
	g := newGateway()
	g.serve("api", 100, 200, time.Second)
	g.history.restart(g.read())
	g.phase = record.PhaseConnect
	g.serve("api", 10, 200, 30*time.Millisecond)
	g.phase = record.PhaseResponse
	g.serve("api", 10, 200, 10*time.Millisecond)
	g.pass(time.Second)
	g.draw(t, "", ">connect 75%<")
	g.draw(t, "route=api", `class="connect" x="0.00%" width="75.00%"`, `class="response" x="75.00%" width="25.00%"`, ">15 ms<", ">5 ms<")
	g.pass(window)
	g.draw(t, "route=api", "since start, as none", `<rect class="guards"`)
	g.draw(t, "route=%3Cb%3E", "Route &lt;b&gt;", "no such route")
}

// measured is a server whose requests took these times in two phases, and of which some failed.
func measured(name string, requests, failed uint64, upstreamTime, responseTime time.Duration) metrics.Server {
	s := metrics.Server{Name: name, State: upstream.Up, Recent: record.Window{Requests: requests, Failed: failed}}
	for range requests {
		s.Recent.Phases.Add(&record.Timing{record.PhaseUpstream: upstreamTime, record.PhaseResponse: responseTime})
		s.Recent.Latencies.Add(upstreamTime + responseTime)
	}
	return s
}

func TestWhichServersAreCalledSlow(t *testing.T) {
	const ms = time.Millisecond
	quick := measured("a", 50, 0, 40*ms, 0)
	stale := measured("b", 50, 0, 900*ms, 0)
	stale.RecentAge = 2 * time.Minute
	for name, test := range map[string]struct {
		servers []metrics.Server
		slow    int
		phase   string
	}{
		"one of three":             {[]metrics.Server{quick, measured("b", 5, 0, 200*ms, 0), measured("c", 50, 0, 45*ms, 0)}, 1, "upstream"},
		"two of three":             {[]metrics.Server{quick, measured("b", 50, 0, 200*ms, 0), measured("c", 50, 0, 200*ms, 0)}, 2, "upstream"},
		"not in its longest phase": {[]metrics.Server{quick, measured("b", 50, 0, 60*ms, 50*ms)}, 1, "response"},
		"alone":                    {servers: []metrics.Server{measured("b", 50, 0, 900*ms, 0)}},
		"by microseconds":          {servers: []metrics.Server{measured("a", 50, 0, ms/10, 0), measured("b", 50, 0, ms, 0)}},
		"on one request":           {servers: []metrics.Server{quick, measured("b", 1, 0, 900*ms, 0)}},
		"long ago":                 {servers: []metrics.Server{quick, stale}},
		"beside a quick failure":   {servers: []metrics.Server{quick, measured("b", 50, 50, ms, 0)}},
	} {
		g := newGateway()
		g.servers = test.servers
		g.pass(time.Second)
		page := g.draw(t, "")
		if n := strings.Count(page, " is slow<"); n != test.slow || n > 0 && !strings.Contains(page, "extra time is in phase "+test.phase) {
			t.Errorf("%s: %d are called slow, want %d in phase %s", name, n, test.slow, test.phase)
		}
	}
}

func TestTheFoundLimitAndTheLastReloadAreShown(t *testing.T) {
	g := newGateway()
	g.servers = []metrics.Server{{Name: "a", State: upstream.Up}}
	g.config.Upstreams = map[string]config.Upstream{"app": {MaxRequests: config.MaxRequestsAuto}}
	g.pass(time.Second)
	g.draw(t, "", "max_requests auto: no queue", "no reload yet")
	g.foundLimit = 34
	g.reloadedAt = g.now
	g.pass(5 * time.Second)
	g.draw(t, "", "max_requests auto: 34", "Upstream app is at its capacity", "last reload applied 5 s ago")
}

func TestTimeLeft(t *testing.T) {
	for left, want := range map[time.Duration]string{-time.Hour: "{expired bad}", 90 * time.Minute: "{1h30m bad}", 13 * day: "{13 days caution}", 60 * day: "{60 days }"} {
		if got := fmt.Sprint(timeLeft(left)); got != want {
			t.Errorf("%v: got %s, want %s", left, got, want)
		}
	}
}

func BenchmarkPageOf5000Routes(b *testing.B) {
	g := newGateway()
	for i := range 5000 {
		g.config.Routes = append(g.config.Routes, config.Route{Name: fmt.Sprint("route-", i), Upstream: "app"})
	}
	for range 5 {
		for _, r := range g.config.Routes {
			g.serve(r.Name, 1, 200, time.Millisecond)
		}
		g.pass(2 * time.Second)
	}
	for b.Loop() {
		v := g.history.view()
		if err := v.page().Write(io.Discard); err != nil {
			b.Fatal(err)
		}
	}
}
