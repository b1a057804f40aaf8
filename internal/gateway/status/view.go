package status

import (
	"fmt"
	"html/template"
	"os"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

const (
	noValue     = "–"
	clockLayout = "15:04:05 UTC"
)

// A view is all that one drawing of the page shows.
type view struct {
	now    *metrics.Snapshot
	last   reading
	steps  []step // of the window
	recent span   // their sum
	spans  []span

	ready   bool
	started time.Time
	focus   focus

	// page fills these in.
	routes      []routeStatus
	servers     []*serverStatus
	foundLimits map[string]int // of the upstreams that max_requests: auto is limiting
}

func (v *view) page() *page.Page {
	v.routes = v.readRoutes()
	v.servers = v.readServers()
	v.foundLimits = map[string]int{}
	for name, u := range v.now.Upstreams() {
		if u.FoundLimit > 0 && v.now.Config.Upstreams[name].MaxRequests == config.MaxRequestsAuto {
			v.foundLimits[name] = u.FoundLimit
		}
	}
	p := &page.Page{
		Kind: "Gateway", Verdict: v.failedReload(), Navigation: navigation{Back: v.focus != focus{}, Find: clip(v.focus.find)},
		Style: template.CSS(style), Script: template.JS(script), //nolint:gosec // embedded files
	}
	p.Badges, p.Warnings = v.condition()
	switch {
	case v.focus.server != "":
		v.showServer(p)
	case v.focus.route != "":
		v.showRoute(p)
	default:
		v.showGateway(p)
	}
	return p
}

func everyRoute(*routeStatus) bool   { return true }
func everyServer(*serverStatus) bool { return true }

func (v *view) showGateway(p *page.Page) {
	p.Title, _ = os.Hostname() // on failure the title is empty
	p.Facts = append([]string{
		"up " + figure.Duration(v.last.at.Sub(v.started).Round(time.Second)), figure.Plural(len(v.now.Config.Routes), "route"), v.lastReload(),
	}, v.periodFacts()...)
	if v.focus.find != "" {
		v.addTables(p, v.routeTable(everyRoute), v.serverTable(everyServer), v.cacheTable(everyRoute), v.frameTable(), v.listenerTable(), v.certificateTable())
		return
	}
	open := 0
	for _, l := range v.now.Listeners() {
		open += l.Open
	}
	p.Tiles = append(v.trafficTiles(v.recent.Traffic, "HTTP, gRPC and frames"),
		page.Tile{Name: "In flight", Value: page.Plain.Of(count(v.now.InFlight())), Note: "open connections: " + count(open)})
	v.addFindings(p, everyRoute, everyServer)
	p.Cards = append(p.Cards,
		page.Card{Title: "Requests", Content: v.rateChart()}, page.Card{Title: "Latency", Note: "to within 2%", Content: v.latencyChart()})
	v.addTables(p, v.routeTable(v.isUsed), v.serverTable(everyServer), v.cacheTable(everyRoute))
	v.addSamples(p, overviewSamples)
	v.addTables(p, v.frameTable(), v.listenerTable(), v.certificateTable())
}

func (v *view) addTables(p *page.Page, tables ...table) {
	for _, t := range tables {
		if len(t.rows) > 0 {
			p.Cards = append(p.Cards, t.card(v.focus.find))
		}
	}
}

func (v *view) periodFacts() []string {
	return []string{"figures for the last " + figure.Duration(v.recent.length().Round(shortestStep)), v.clock()}
}

func (v *view) clock() string { return v.last.at.UTC().Format(clockLayout) }

func (v *view) lastReload() string {
	if v.now.ReloadedAt.IsZero() {
		return "no reload yet"
	}
	outcome := "applied"
	if v.now.ReloadError != nil {
		outcome = "failed"
	}
	return fmt.Sprintf("last reload %s %s (%d applied, %d failed)", outcome, ago(v.last.at.Sub(v.now.ReloadedAt)), v.now.Reloads, v.now.ReloadFailures)
}

// sum adds up a part of each step of the window.
func (v *view) sum(partOf func(step) counters.Traffic) counters.Traffic {
	var parts []counters.Traffic
	for _, s := range v.steps {
		parts = append(parts, partOf(s))
	}
	return counters.Sum(parts...)
}

func (v *view) trafficTiles(t counters.Traffic, requestsNote string) []page.Tile {
	return []page.Tile{
		{Name: "Requests", Value: v.perSecond(t.Requests), Note: requestsNote},
		{Name: "Failed", Value: percentage(t.Failures, t.Requests, page.Bad), Note: v.perSecond(t.Failures).Text},
		{Name: "Latency p50", Value: quantile(t, 0.5), Note: "p90 " + quantile(t, 0.9).Text},
		{Name: "Latency p99", Value: quantile(t, 0.99), Note: "p99.9 " + quantile(t, 0.999).Text},
	}
}

func clip(s string) string { return printable.Clip(s, maxText) }

func ago(d time.Duration) string {
	if d < time.Second {
		return "just now"
	}
	return figure.Duration(d.Round(time.Second)) + " ago"
}

func count(n int) string { return figure.Count(uint64(n)) }

func (v *view) perSecond(n uint64) page.Text { return page.Plain.Of(writeRate(v.recent.rate(n))) }

func writeRate(rate float64) string { return figure.Number(rate) + "/s" }

// percentage shows a part of a whole, in the given tone unless the part is zero.
func percentage(part, whole uint64, tone page.Tone) page.Text {
	switch {
	case whole == 0:
		return page.Muted.Of(noValue)
	case part == 0:
		tone = page.Plain
	}
	return tone.Of(figure.Percent(min(float64(part)/float64(whole), 1)))
}

func milliseconds(t counters.Traffic, q float64) (float64, bool) {
	latency, timed := t.Quantile(q)
	return latency.Seconds() * 1000, timed
}

func quantile(t counters.Traffic, q float64) page.Text {
	if ms, timed := milliseconds(t, q); timed {
		return page.Plain.Of(figure.Milliseconds(ms))
	}
	return page.Muted.Of(noValue)
}
