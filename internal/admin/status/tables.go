package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/figure"
	"github.com/fullbore-go/fullbore/internal/metrics"
	"github.com/fullbore-go/fullbore/internal/page"
	"github.com/fullbore-go/fullbore/internal/printable"
	"github.com/fullbore-go/fullbore/internal/upstream"
)

// These bound the page, whatever the configuration and the servers hold.
const maxRows, maxText = 50, 160

// A table has any number of rows, of which its card shows the most telling.
type table struct {
	title, order string
	columns      []page.Column
	rows         []row
}

type row struct {
	name    string
	trouble bool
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
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(b.urgency()-a.urgency(), cmp.Compare(b.load, a.load)) })
		rows = rows[:maxRows]
	}
	content := page.Table{Columns: t.columns}
	for _, r := range rows {
		content.Rows = append(content.Rows, r.cells())
	}
	card.Content = content
	return card
}

func (r row) urgency() int {
	if r.trouble {
		return 1
	}
	return 0
}

func text(s string) page.Text { return page.Plain.Of(printable.Clip(s, maxText)) }

func number(heading string) page.Column { return page.Column{Heading: heading, Number: true} }

func (v *view) routes() table { return v.traffic("Routes", "Route", v.first.routes, v.last.routes) }

// frames lacks the column for 4xx, which is HTTP's.
func (v *view) frames() table {
	return v.traffic("Frames", "Listener", v.first.frames, v.last.frames).without("4xx")
}

func (t table) without(heading string) table {
	at := slices.Index(t.columns, number(heading))
	t.columns = slices.Delete(t.columns, at, at+1)
	for i, r := range t.rows {
		t.rows[i].cells = func() []page.Text { return slices.Delete(r.cells(), at, at+1) }
	}
	return t
}

func (v *view) traffic(title, heading string, before, now map[string]metrics.Traffic) table {
	t := table{title: title, order: "the failing and the busiest first", columns: []page.Column{
		{Heading: heading}, number("Requests"), number("Failed"), number("4xx"), number("p50"), number("p90"), number("p99"), number("Since start"),
	}}
	for name, total := range now {
		recent := total.Since(before[name])
		t.rows = append(t.rows, row{name, recent.Failures > 0, recent.Requests, func() []page.Text {
			return []page.Text{
				text(name), v.perSecond(recent.Requests),
				share(recent.Failures, recent.Requests, page.Bad), share(recent.Rejections, recent.Requests, page.Caution),
				quantile(recent, 0.5), quantile(recent, 0.9), quantile(recent, 0.99), page.Muted.Of(figure.Count(total.Requests)),
			}
		}})
	}
	return t
}

func (v *view) servers() table {
	t := table{title: "Servers", order: "those that are out first", columns: []page.Column{
		{Heading: "Upstream"}, {Heading: "Server"}, {Heading: "State"}, number("Weight"), number("In flight"), {Heading: "Why"},
	}}
	for name, u := range v.now.Upstreams() {
		if len(u.Servers) == 0 {
			t.rows = append(t.rows, row{name: name, trouble: true, cells: func() []page.Text {
				none := page.Muted.Of(nothing)
				return []page.Text{text(name), none, page.Bad.Of("no servers"), none, none, text("no name has resolved to an address")}
			}})
		}
		for _, s := range u.Servers {
			t.rows = append(t.rows, row{name + " " + s.Name, s.State != upstream.Up, uint64(s.Requests), func() []page.Text {
				tone, why := explain(s)
				return []page.Text{text(name), text(s.Name), tone.Of(string(s.State)), text(count(s.Weight)), text(count(s.Requests)), text(why)}
			}})
		}
	}
	return t
}

func explain(s metrics.Server) (tone page.Tone, why string) {
	switch s.State {
	case upstream.Unhealthy:
		return page.Bad, "health check: " + s.Sickness
	case upstream.Unreachable:
		return page.Bad, "the last attempt to connect failed"
	case upstream.Ejected:
		return page.Caution, "requests failed in a row; it will be tried again"
	}
	return page.Good, ""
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
				refusals = page.Muted.Of(nothing)
			}
			return []page.Text{text(name), text(count(l.Open)), text(figure.Count(l.Accepted)), refusals}
		}})
	}
	return t
}
