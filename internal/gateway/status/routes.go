package status

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// slowestKept is how many routes are shown for their latency, however little traffic they have.
const slowestKept = 20

// A routeStatus is a route's figures over the window.
type routeStatus struct {
	name               string
	settings           *config.Route // nil for the requests that match no route
	requests, failures uint64
	// mean is since the start if no request has ended in the window.
	mean phases
	// The samples reach back a minute, to before the page was opened. Each has a nil Request if there is none.
	slowest, lastFailed recent.Sample
}

// readRoutes lists the configured routes, and what else has been counted under a route's name.
func (v *view) readRoutes() []routeStatus {
	var routes []routeStatus
	indexByName := make(map[string]int, len(v.now.Config.Routes))
	for i := range v.now.Config.Routes {
		r := &v.now.Config.Routes[i]
		indexByName[r.Name] = i
		routes = append(routes, routeStatus{name: r.Name, settings: r})
	}
	for name := range v.last.routes {
		if _, configured := indexByName[name]; !configured {
			indexByName[name] = len(routes)
			routes = append(routes, routeStatus{name: name})
		}
	}
	totals := make([]record.PhaseTotals, len(routes))
	for _, s := range v.steps {
		for name, traffic := range s.routes {
			if i, exists := indexByName[name]; exists {
				routes[i].requests += traffic.Requests
				routes[i].failures += traffic.Failures
				totals[i].Merge(new(s.phases[name]))
			}
		}
	}
	slowest := firstOfEachRoute(v.now.Samples.Slowest(recent.Filter{}, math.MaxInt))
	lastFailed := firstOfEachRoute(v.now.Samples.Failed(recent.Filter{}, math.MaxInt))
	for i := range routes {
		r := &routes[i]
		r.slowest = slowest[r.name]
		r.lastFailed = lastFailed[r.name]
		r.mean = meanOf(totals[i], r.requests)
		if r.requests == 0 {
			r.mean = meanOf(v.now.RoutePhases(r.name), v.last.routes[r.name].Requests)
		}
	}
	return routes
}

func firstOfEachRoute(samples []recent.Sample) map[string]recent.Sample {
	first := map[string]recent.Sample{}
	for _, s := range slices.Backward(samples) {
		first[s.Route] = s
	}
	return first
}

func (r *routeStatus) isFailing() bool { return r.failures > 0 || r.lastFailed.Request != nil }
func (r *routeStatus) isActive() bool  { return r.requests > 0 || r.slowest.Request != nil }

func (r *routeStatus) describe() string {
	if r.settings == nil {
		return "requests that match no route"
	}
	return config.DescribeMatch(r.settings.Match) + " → " + destination(*r.settings)
}

// destination names a route's upstreams, or says what answers in their place.
func destination(r config.Route) string {
	switch {
	case r.Redirect != nil:
		return "(redirect)"
	case r.Respond != nil:
		return "(fixed response)"
	case config.NotFound(&r):
		return "(404)"
	case r.Handler != nil:
		return "(Go handler)"
	}
	var names []string
	if r.Files != nil {
		names = append(names, "(files)")
	}
	for _, share := range config.Shares(r) {
		names = append(names, share.Upstream)
	}
	return strings.Join(names, ", ")
}

// routeTable has a row for each route that passes the test.
func (v *view) routeTable(shown func(*routeStatus) bool) table {
	t := table{title: "Routes", order: "the failing, the slowest and the busiest first", hasBars: true, columns: []page.Column{
		words("Route"), number("Requests"), number("Failed"), number("4xx"), number("p50"), number("p90"), number("p99"),
		number("Since start"), words("Where the time goes"),
	}}
	var routes []*routeStatus
	for i := range v.routes {
		if shown(&v.routes[i]) {
			routes = append(routes, &v.routes[i])
		}
	}
	slices.SortFunc(routes, func(a, b *routeStatus) int { return cmp.Compare(b.mean.total(), a.mean.total()) })
	slowRows := 0
	for _, r := range routes {
		next := row{name: r.name + " " + r.describe(), load: r.requests, cells: func() []cell { return v.routeCells(r) }}
		if r.isFailing() {
			next.urgency = failing
		} else if slowRows < slowestKept && r.isActive() {
			next.urgency = slow
			slowRows++
		}
		t.rows = append(t.rows, next)
	}
	return t
}

func (v *view) isUsed(r *routeStatus) bool { return v.last.routes[r.name].Requests > 0 }

func (v *view) routeCells(r *routeStatus) []cell {
	t := v.routeTraffic(r.name)
	picture := r.mean.cell(r.mean.total())
	if r.requests == 0 && picture.Bar != nil {
		picture.Below += " since start"
	}
	return []cell{
		linked(r.name, focus{route: r.name}, r.describe()), {Text: v.perSecond(t.Requests)},
		{Text: percentage(t.Failures, t.Requests, page.Bad)}, {Text: percentage(t.Rejections, t.Requests, page.Caution)},
		{Text: quantile(t, 0.5)}, {Text: quantile(t, 0.9)}, {Text: quantile(t, 0.99)},
		toned(page.Muted, figure.Count(v.last.routes[r.name].Requests)), picture,
	}
}

func (v *view) routeTraffic(name string) counters.Traffic {
	return v.sum(func(s step) counters.Traffic { return s.routes[name] })
}

// showRoute fills the page of one route.
func (v *view) showRoute(p *page.Page) {
	name := v.focus.route
	i := slices.IndexFunc(v.routes, func(r routeStatus) bool { return r.name == name })
	p.Title = "Route " + clip(name)
	if i < 0 {
		p.Warnings = append(p.Warnings, "The gateway has no such route now.")
		return
	}
	r := &v.routes[i]
	p.Facts = append([]string{clip(r.describe())}, v.periodFacts()...)
	p.Tiles = v.trafficTiles(v.routeTraffic(name), figure.Count(v.last.routes[name].Requests)+" since start")
	serves := func(s *serverStatus) bool { return r.settings != nil && leadsTo(r.settings, s.upstream) }
	v.addFindings(p, func(other *routeStatus) bool { return other == r }, serves)

	period := "the mean request"
	if r.requests == 0 {
		period = "the mean request since start, as none has ended just now"
	}
	p.Cards = append(p.Cards, page.Card{Title: "Where the time goes", Note: period, Wide: true, Content: r.mean.breakdown()})
	v.addTables(p, v.serverTable(serves), v.cacheTable(func(other *routeStatus) bool { return other == r }))
	v.addSamples(p, focusedSamples)
}
