package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// These bound the page, whatever the configuration and the servers hold.
const maxRows, maxText = 50, 160

// A table has any number of rows, of which its card shows the failing and the busiest.
type table struct {
	title, order string
	columns      []page.Column
	rows         []row
}

type row struct {
	name    string // with all else that ?find= looks in
	failing bool
	load    uint64
	cells   func() []page.Text // called only if the row is shown
}

// card keeps the rows in the order of their names while all fit, so that they stay put as figures change.
func (t table) card(find string) page.Card {
	rows := slices.DeleteFunc(t.rows, func(r row) bool { return !strings.Contains(strings.ToLower(r.name), strings.ToLower(find)) })
	card := page.Card{Title: t.title, Wide: true}
	if find != "" {
		card.Note = fmt.Sprintf("%s of %s match %q", count(len(rows)), count(len(t.rows)), printable.Clip(find, maxText))
	}
	slices.SortFunc(rows, func(a, b row) int { return strings.Compare(a.name, b.name) })
	if len(rows) > maxRows {
		card.Note = fmt.Sprintf("%d of %s, %s; add ?find=NAME to the address for others", maxRows, count(len(rows)), t.order)
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(b.priority()-a.priority(), cmp.Compare(b.load, a.load)) })
		rows = rows[:maxRows]
	}
	content := page.Table{Columns: t.columns}
	for _, r := range rows {
		content.Rows = append(content.Rows, r.cells())
	}
	card.Content = content
	return card
}

func (r row) priority() int {
	if r.failing {
		return 1
	}
	return 0
}

func text(s string) page.Text { return page.Plain.Of(printable.Clip(s, maxText)) }

func number(heading string) page.Column { return page.Column{Heading: heading, Number: true} }

// rowLabels are the first cells of a row of traffic. They name its route or listener.
type rowLabels []string

func (v *view) routes() table {
	labelsByRoute := map[string]rowLabels{}
	for _, r := range v.now.Config.Routes {
		if _, used := v.last.routes[r.Name]; used {
			labelsByRoute[r.Name] = rowLabels{r.Name, config.DescribeMatch(r.Match), destination(r)}
		}
	}
	t := table{title: "Routes", columns: []page.Column{{Heading: "Route"}, {Heading: "Match"}, {Heading: "Upstream"}}}
	for name, totals := range v.last.routes {
		labels := labelsByRoute[name]
		if labels == nil {
			labels = rowLabels{name, "requests that match no route", noValue}
		}
		t.addTraffic(v, labels, totals, func(s step) counters.Traffic { return s.routes[name] })
	}
	return t.withTrafficColumns()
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

// frames lacks the column for 4xx, which is HTTP's.
func (v *view) frames() table {
	upstreams := map[string]string{}
	for _, l := range v.now.Config.Listen {
		upstreams[l.Name] = l.Upstream
	}
	t := table{title: "Frames", columns: []page.Column{{Heading: "Listener"}, {Heading: "Upstream"}}}
	for name, totals := range v.last.frames {
		t.addTraffic(v, rowLabels{name, upstreams[name]}, totals, func(s step) counters.Traffic { return s.frames[name] })
	}
	return t.withTrafficColumns().without("4xx")
}

func (t table) without(heading string) table {
	at := slices.Index(t.columns, number(heading))
	t.columns = slices.Delete(t.columns, at, at+1)
	for i, r := range t.rows {
		t.rows[i].cells = func() []page.Text { return slices.Delete(r.cells(), at, at+1) }
	}
	return t
}

func (t table) withTrafficColumns() table {
	t.order = "the failing and the busiest first"
	t.columns = append(t.columns, number("Requests"), number("Failed"), number("4xx"), number("p50"), number("p90"), number("p99"), number("Since start"))
	return t
}

// addTraffic adds a row. trafficIn picks its traffic out of a step.
func (t *table) addTraffic(v *view, labels rowLabels, totals counters.Totals, trafficIn func(step) counters.Traffic) {
	r := row{name: strings.Join(labels, " ")}
	for _, s := range v.steps {
		r.load += trafficIn(s).Requests
		r.failing = r.failing || trafficIn(s).Failures > 0
	}
	r.cells = func() []page.Text {
		var cells []page.Text
		for _, words := range labels {
			cells = append(cells, text(words))
		}
		var parts []counters.Traffic
		for _, s := range v.steps {
			parts = append(parts, trafficIn(s))
		}
		recent := counters.Sum(parts...)
		return append(cells, v.perSecond(recent.Requests),
			percentage(recent.Failures, recent.Requests, page.Bad), percentage(recent.Rejections, recent.Requests, page.Caution),
			quantile(recent, 0.5), quantile(recent, 0.9), quantile(recent, 0.99), page.Muted.Of(figure.Count(totals.Requests)))
	}
	t.rows = append(t.rows, r)
}

func (v *view) servers() table {
	t := table{title: "Servers", order: "those that are out first", columns: []page.Column{
		{Heading: "Upstream"}, {Heading: "Server"}, {Heading: "State"}, number("Weight"), number("In flight"), {Heading: "Why"},
	}}
	for name, u := range v.now.Upstreams() {
		if len(u.Servers) == 0 {
			t.rows = append(t.rows, row{name: name, failing: true, cells: func() []page.Text {
				none := page.Muted.Of(noValue)
				return []page.Text{text(name), none, page.Bad.Of("no servers"), none, none, text("no name has resolved to an address")}
			}})
		}
		for _, s := range u.Servers {
			t.rows = append(t.rows, row{name + " " + s.Name, s.State != upstream.Up, uint64(s.Requests), func() []page.Text {
				state, why := explain(s)
				return []page.Text{text(name), text(s.Name), state, text(count(s.Weight)), text(count(s.Requests)), text(why)}
			}})
		}
	}
	return t
}

// explain calls a server up only on evidence: a health check, or a request in the window.
func explain(s metrics.Server) (state page.Text, why string) {
	name := string(s.State)
	switch {
	case s.State == upstream.Unhealthy:
		return page.Bad.Of(name), "health check: " + s.UnhealthyReason
	case s.State == upstream.Unreachable:
		return page.Bad.Of(name), "the last attempt to connect failed"
	case s.State == upstream.Ejected:
		return page.Caution.Of(name), "requests failed in a row; it will be tried again"
	case s.State == upstream.Draining:
		return page.Caution.Of(name), "its weight is 0, so it gets no new requests"
	case s.Backup && s.Checked:
		return page.Good.Of(name), "a backup"
	case s.Backup:
		return page.Muted.Of("backup"), "it gets requests only while no other server can serve"
	case s.Checked, s.Answered && s.Idle <= window:
		return page.Good.Of(name), ""
	case s.Answered:
		return page.Muted.Of("unknown"), "no health check has run, and the last success was " + figure.Duration(s.Idle.Round(time.Second)) + " ago"
	}
	return page.Muted.Of("unknown"), "no health check has run, and no request has succeeded yet"
}

func (v *view) listeners() table {
	t := table{title: "Listeners", order: "the busiest first", columns: []page.Column{
		{Heading: "Listener"}, number("Open connections"), number("Accepted since start"), number("Refused before routing"),
	}}
	for name, l := range v.now.Listeners() {
		t.rows = append(t.rows, row{name: name, load: uint64(l.Open), cells: func() []page.Text {
			var refused uint64
			for _, n := range l.Refused {
				refused += n
			}
			refusals := text(figure.Count(refused))
			if _, unrouted := v.last.frames[name]; unrouted {
				refusals = page.Muted.Of(noValue)
			}
			return []page.Text{text(name), text(count(l.Open)), text(figure.Count(l.Accepted)), refusals}
		}})
	}
	return t
}
