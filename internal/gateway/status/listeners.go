package status

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// expiresSoon is when a certificate begins to stand out, as in the alert CertificateExpiring.
const expiresSoon = 14 * day

const day = 24 * time.Hour

func (v *view) frameTable() table {
	upstreams := map[string]string{}
	for _, l := range v.now.Config.Listen {
		upstreams[l.Name] = l.Upstream
	}
	t := table{title: "Frames", order: "the failing and the busiest first", columns: []page.Column{
		words("Listener"), words("Upstream"), number("Requests"), number("Failed"), number("p50"), number("p90"), number("p99"), number("Since start"),
	}}
	for name, totals := range v.last.frames {
		recent := v.sum(func(s step) counters.Traffic { return s.frames[name] })
		r := row{name: name + " " + upstreams[name], load: recent.Requests, cells: func() []cell {
			return []cell{
				plain(name), plain(upstreams[name]), {Text: v.perSecond(recent.Requests)}, {Text: percentage(recent.Failures, recent.Requests, page.Bad)},
				{Text: quantile(recent, 0.5)}, {Text: quantile(recent, 0.9)}, {Text: quantile(recent, 0.99)}, toned(page.Muted, figure.Count(totals.Requests)),
			}
		}}
		if recent.Failures > 0 {
			r.urgency = failing
		}
		t.rows = append(t.rows, r)
	}
	return t
}

func (v *view) listenerTable() table {
	t := table{title: "Listeners", order: "the busiest first", columns: []page.Column{
		words("Listener"), number("Open connections"), number("Accepted since start"), number("Refused before routing"),
	}}
	for name, l := range v.now.Listeners() {
		t.rows = append(t.rows, row{name: name, load: uint64(l.Open), cells: func() []cell {
			var refused uint64
			for _, n := range l.Refused {
				refused += n
			}
			refusals := plain(figure.Count(refused))
			if _, unrouted := v.last.frames[name]; unrouted {
				refusals = toned(page.Muted, noValue)
			}
			return []cell{plain(name), plain(count(l.Open)), plain(figure.Count(l.Accepted)), refusals}
		}})
	}
	return t
}

func (v *view) certificateTable() table {
	t := table{title: "Certificates", order: "those that expire first", columns: []page.Column{words("File"), number("Expires"), number("Time left")}}
	for file, expiry := range v.now.Certificates.Expiry() {
		t.rows = append(t.rows, row{name: file, load: ^uint64(max(expiry.Unix(), 0)), cells: func() []cell {
			return []cell{plain(file), plain(expiry.UTC().Format("2006-01-02 15:04 UTC")), {Text: timeLeft(expiry.Sub(v.last.at))}}
		}})
	}
	return t
}

func timeLeft(left time.Duration) page.Text {
	days := figure.Plural(int(left/day), "day")
	switch {
	case left <= 0:
		return page.Bad.Of("expired")
	case left < day:
		return page.Bad.Of(figure.Duration(left.Round(time.Minute)))
	case left < expiresSoon:
		return page.Caution.Of(days)
	}
	return page.Plain.Of(days)
}
