package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/metrics"
	"github.com/fullbore-go/fullbore/internal/upstream"
)

// A gateway stands in for one with counters and a clock that the test moves.
type gateway struct {
	routes  map[string]*metrics.Route
	servers []metrics.Server
	frames  metrics.Frames
	now     time.Time
	history history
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
		if g.routes[route].Observe(status, took); status >= 500 {
			g.routes[route].Failures++
		}
	}
}

func (g *gateway) read() (reading, *metrics.Snapshot) {
	r, s := read(func(s *metrics.Snapshot) {
		for name, route := range g.routes {
			s.AddRoute(name, route)
		}
		s.AddFrames("billing", &g.frames)
		s.AddUpstream("app", metrics.Upstream{Servers: g.servers})
	})
	r.at = g.now
	return r, s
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
	g.draw(t, "", "the last 10 s", ">100/s<", ">5%<", ">20%<", ">1.79 ms<", ">90 ms<", ">10,000<", "no servers", "Upstreams down: 1")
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
	if h := g.history; len(h.readings) > 21 || len(h.spans) > 121 {
		t.Errorf("%d readings and %d spans are kept", len(h.readings), len(h.spans))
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
	g.servers[9002].State, g.servers[9002].Sickness = upstream.Unhealthy, strings.Repeat("x", 1<<20)
	g.pass(time.Second)
	if page := g.draw(t, "", "50 of 10,000", ">route-9000<", ">route-9001<", ">server-9002<"); len(page) > 64<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
	g.draw(t, "ROUTE-7777", ">route-7777<", "1 of 10,000 match")
}
