package status

import (
	"fmt"
	"html/template"
	"math"
	"os"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/output/chart"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

const noValue = "–"

// A view is all that one drawing of the page shows.
type view struct {
	now    *metrics.Snapshot
	last   reading
	steps  []step // of the window
	recent span   // their sum
	spans  []span

	ready   bool
	started time.Time
	find    string
}

func (v *view) page() *page.Page {
	host, _ := os.Hostname() // on failure the title is empty
	p := &page.Page{
		Kind: "Gateway", Title: host, Facts: v.facts(), Verdict: v.failedReload(), Tiles: v.tiles(),
		Script: template.JS(script), //nolint:gosec // an embedded file
		Cards: []page.Card{
			{Title: "Requests", Content: v.rateChart()},
			{Title: "Latency", Note: "to within 2%", Content: v.latencyChart()},
		},
	}
	p.Badges, p.Warnings = v.condition()
	for _, table := range []table{v.servers(), v.routes(), v.frames(), v.listeners()} {
		if len(table.rows) > 0 {
			p.Cards = append(p.Cards, table.card(v.find))
		}
	}
	return p
}

func (v *view) facts() []string {
	return []string{
		"up " + figure.Duration(v.last.at.Sub(v.started).Round(time.Second)),
		"routes: " + count(len(v.now.Config.Routes)),
		fmt.Sprintf("reloads: %d applied, %d failed", v.now.Reloads, v.now.ReloadFailures),
		"figures for the last " + figure.Duration(v.recent.length().Round(shortestStep)),
		v.last.at.UTC().Format("15:04:05 UTC"),
	}
}

// failedReload stays on the page until a reload succeeds.
func (v *view) failedReload() page.Verdict {
	if v.now.ReloadError == nil {
		return page.Verdict{}
	}
	return page.Verdict{
		Headline: page.Bad.Of("The last reload failed, and the old configuration goes on"),
		Details:  shortList(strings.Split(v.now.ReloadError.Error(), "\n")),
	}
}

// shortList keeps the first few problems, and clips each.
func shortList(problems []string) []string {
	const maxProblems, maxLength = 5, 400
	var lines []string
	for _, problem := range problems[:min(len(problems), maxProblems)] {
		lines = append(lines, printable.Clip(problem, maxLength))
	}
	if len(problems) > maxProblems {
		lines = append(lines, "There are more; fullbore check lists them")
	}
	return lines
}

func (v *view) condition() (badges []page.Text, warnings []string) {
	badges = []page.Text{page.Good.Of("Serving")}
	if !v.ready {
		badges = []page.Text{page.Caution.Of("Draining")}
		warnings = append(warnings, "The gateway is shutting down. /readyz fails, and requests in flight are being finished.")
	}
	if v.now.ReloadError != nil {
		badges = append(badges, page.Bad.Of("Reload failed"))
	}
	for _, problem := range shortList(v.now.Certificates.Problems(v.last.at)) {
		warnings = append(warnings, problem+".")
	}
	var serversOut, upstreamsDown int
	for _, u := range v.now.Upstreams() {
		up := 0
		for _, s := range u.Servers {
			if s.State == upstream.Up {
				up++
			}
		}
		serversOut += len(u.Servers) - up
		if up == 0 {
			upstreamsDown++
		}
	}
	if serversOut > 0 {
		badges = append(badges, page.Caution.Of("Servers out: "+count(serversOut)))
	}
	if upstreamsDown > 0 {
		badges = append(badges, page.Bad.Of("Upstreams down: "+count(upstreamsDown)))
	}
	if v.now.LogDropped > 0 {
		warnings = append(warnings, "Lines that the access log has dropped: "+figure.Count(v.now.LogDropped)+".")
	}
	if v.now.MessagesDropped > 0 {
		warnings = append(warnings, "Lines that the gateway's own log has dropped: "+figure.Count(v.now.MessagesDropped)+".")
	}
	if m := v.now.Memory; m.Refused > 0 || m.Shed > 0 {
		warnings = append(warnings, fmt.Sprintf("For lack of memory since the start, requests refused: %s; connections and streams cut: %s.",
			figure.Count(m.Refused), figure.Count(m.Shed)))
	}
	return badges, warnings
}

func (v *view) tiles() []page.Tile {
	open := 0
	for _, l := range v.now.Listeners() {
		open += l.Open
	}
	t := v.recent.Traffic
	return []page.Tile{
		{Name: "Requests", Value: v.perSecond(t.Requests), Note: "HTTP, gRPC and frames"},
		{Name: "Failed", Value: percentage(t.Failures, t.Requests, page.Bad), Note: v.perSecond(t.Failures).Text},
		{Name: "Latency p50", Value: quantile(t, 0.5), Note: "p90 " + quantile(t, 0.9).Text},
		{Name: "Latency p99", Value: quantile(t, 0.99), Note: "p99.9 " + quantile(t, 0.999).Text},
		{Name: "In flight", Value: page.Plain.Of(count(v.now.InFlight())), Note: "open connections: " + count(open)},
	}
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

var agoAxis = chart.Axis{Title: "time", Scale: chart.Seconds, Format: func(seconds float64) string {
	if ago := time.Duration(math.Round(-seconds)) * time.Second; ago > 0 {
		return "−" + figure.Duration(ago)
	}
	return "now"
}}

// overTime is a curve that ends at 0, the present.
func (v *view) overTime(of func(span) (float64, bool)) (points []chart.Point) {
	var reached time.Time
	for _, s := range v.spans {
		if y, present := of(s); present {
			points = append(points, chart.Point{X: s.to.Sub(v.last.at).Seconds(), Y: y, AfterGap: !s.from.Equal(reached)})
			reached = s.to
		}
	}
	return points
}

func (v *view) lines(label string, y chart.Axis, series ...chart.Series) chart.Lines {
	return chart.Lines{Label: label, X: agoAxis, Y: y, Until: -time.Minute.Seconds(), Series: series}
}

func (v *view) rateChart() chart.Lines {
	requests := v.overTime(func(s span) (float64, bool) { return s.rate(s.Requests), true })
	failures := v.overTime(func(s span) (float64, bool) { return s.rate(s.Failures), true })
	return v.lines("Rate over time", chart.Axis{Title: "requests a second", Format: writeRate, Tick: figure.Short},
		chart.Series{Name: "requests", Colour: chart.Blue, Filled: true, Points: requests},
		chart.Series{Name: "failed", Colour: chart.Red, Filled: true, Points: failures})
}

func (v *view) latencyChart() chart.Lines {
	curve := func(q float64) []chart.Point {
		return v.overTime(func(s span) (float64, bool) { return milliseconds(s.Traffic, q) })
	}
	return v.lines("Latency over time", chart.Axis{Title: "latency", Scale: chart.LogIfWide, Format: figure.Milliseconds},
		chart.Series{Name: "p99", Colour: chart.Amber, Points: curve(0.99)},
		chart.Series{Name: "p50", Colour: chart.Blue, Points: curve(0.5)})
}
