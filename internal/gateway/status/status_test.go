package status

import (
	"errors"
	"fmt"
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
		g.routes[route].Observe(&record.Request{Status: status, Ended: loop.Time(took)})
	}
}

func (g *gateway) read() reading {
	r := read(func(s *metrics.Snapshot) {
		s.Config, s.ReloadError = g.config, g.reloadError
		for name, route := range g.routes {
			s.AddRoute(name, route)
		}
		s.AddFrames("billing", &g.frames)
		s.AddUpstream("app", metrics.Upstream{Servers: g.servers})
	})
	r.at = g.now
	return r
}

func (g *gateway) pass(d time.Duration) {
	g.now = g.now.Add(d)
	g.history.add(g.read())
}

func (g *gateway) draw(t *testing.T, find string, wanted ...string) string {
	t.Helper()
	v := g.history.view()
	v.find = find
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
	g.servers[9002].State, g.servers[9002].UnhealthyReason = upstream.Unhealthy, strings.Repeat("x", 1<<20)
	g.pass(time.Second)
	if page := g.draw(t, "", "50 of 10,000", ">route-9000<", ">route-9001<", ">server-9002<"); len(page) > 64<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
	g.draw(t, "ROUTE-7777", ">route-7777<", "1 of 10,000 match")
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
	g.draw(t, "", ">shop.test/cart/*<", ">old, new<", ">GET /v1<", ">(redirect)<", "match no route")
	g.draw(t, "/cart", ">shop<", "1 of 3 match")
}

func TestFailedReloadIsBoundedAndStaysText(t *testing.T) {
	g := newGateway()
	g.reloadError = errors.New(strings.Repeat("f.yaml:3:1: <b>"+strings.Repeat("x", 5000)+"\n", 100))
	g.pass(time.Second)
	if page := g.draw(t, "", "Reload failed", "f.yaml:3:1: &lt;b&gt;", "There are more"); len(page) > 32<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
}
