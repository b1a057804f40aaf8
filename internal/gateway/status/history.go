package status

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

const (
	shortestStep = 500 * time.Millisecond // between readings
	window       = 10 * time.Second       // that the figures cover
	chartHistory = 3 * time.Minute        // that the charts cover
	chartStep    = 1500 * time.Millisecond
)

// A reading is the counters at one time. It never changes.
type reading struct {
	at             time.Time
	snapshot       *metrics.Snapshot
	routes, frames map[string]counters.Totals
}

func read(fill func(*metrics.Snapshot)) reading {
	s := &metrics.Snapshot{Samples: new(recent.Samples)}
	fill(s)
	return reading{time.Now(), s, s.RouteTotals(), s.FrameTotals()}
}

// A span is the traffic of the whole gateway between two readings.
type span struct {
	counters.Traffic
	from, to time.Time
}

func (s span) length() time.Duration { return s.to.Sub(s.from) }

func (s span) rate(count uint64) float64 { return float64(count) / s.length().Seconds() }

// join adds up s and the span that follows it.
func (s span) join(next span) span {
	return span{counters.Sum(s.Traffic, next.Traffic), s.from, next.to}
}

// A step is a span with the share of each route and listener that had traffic in it. It never changes.
type step struct {
	span
	routes, frames map[string]counters.Traffic
	phases         map[string]record.PhaseTotals // by route
}

func between(earlier, later reading) step {
	routes, frames := trafficSince(earlier.routes, later.routes), trafficSince(earlier.frames, later.frames)
	parts := slices.AppendSeq(slices.Collect(maps.Values(routes)), maps.Values(frames))
	phases := make(map[string]record.PhaseTotals, len(routes))
	for name, gain := range routes {
		phases[name] = later.snapshot.RoutePhases(name)
		if gain.Requests < later.routes[name].Requests { // otherwise the route has only just begun
			phases[name] = phasesSince(earlier.snapshot.RoutePhases(name), phases[name])
		}
	}
	return step{span{counters.Sum(parts...), earlier.at, later.at}, routes, frames, phases}
}

func phasesSince(earlier, later record.PhaseTotals) record.PhaseTotals {
	for p := range later {
		later[p] = max(later[p]-earlier[p], 0)
	}
	return later
}

func trafficSince(earlier, later map[string]counters.Totals) map[string]counters.Traffic {
	active := map[string]counters.Traffic{}
	for name, totals := range later {
		gain := totals.Since(earlier[name])
		_, timed := gain.Quantile(0)
		if timed || gain.Requests > 0 || gain.Failures > 0 {
			active[name] = gain
		}
	}
	return active
}

// A history holds the latest reading, the steps of the window, and only their totals for the charts.
type history struct {
	latest reading
	steps  []step
	spans  []span
}

func (h *history) age(now time.Time) time.Duration {
	if h.latest.snapshot == nil {
		return math.MaxInt64
	}
	return now.Sub(h.latest.at)
}

// restart begins again after a time when nobody looked, which the charts show as a gap.
func (h *history) restart(r reading) { h.latest, h.steps = r, nil }

func (h *history) add(r reading) {
	next := between(h.latest, r)
	h.latest = r
	n := len(h.spans)
	if n > 0 && h.spans[n-1].to.Equal(next.from) && h.spans[n-1].length() < chartStep {
		h.spans[n-1] = h.spans[n-1].join(next.span)
	} else {
		h.spans = append(h.spans, next.span)
	}
	h.spans = slices.DeleteFunc(h.spans, func(s span) bool { return r.at.Sub(s.to) > chartHistory })
	h.steps = slices.DeleteFunc(append(h.steps, next), func(s step) bool { return r.at.Sub(s.to) >= window })
}

func (h *history) view() view {
	sum := h.steps[0].span
	for _, s := range h.steps[1:] {
		sum = sum.join(s.span)
	}
	return view{now: h.latest.snapshot, last: h.latest, steps: slices.Clone(h.steps), recent: sum, spans: slices.Clone(h.spans)}
}
