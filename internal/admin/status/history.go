package status

import (
	"math"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/metrics"
)

const (
	shortestStep = 500 * time.Millisecond // between readings
	window       = 10 * time.Second       // that the figures cover
	memory       = 3 * time.Minute        // that the charts cover
	chartStep    = 1500 * time.Millisecond
)

// A reading is the counters at one time. It never changes.
type reading struct {
	at             time.Time
	routes, frames map[string]metrics.Traffic
}

func read(fill func(*metrics.Snapshot)) (reading, *metrics.Snapshot) {
	s := new(metrics.Snapshot)
	fill(s)
	return reading{time.Now(), s.RouteTraffic(), s.FrameTraffic()}, s
}

// A span is the traffic of the whole gateway between two readings.
type span struct {
	metrics.Traffic
	from, to time.Time
}

func between(earlier, later reading) span {
	s := span{from: earlier.at, to: later.at}
	for name, t := range later.routes {
		s.Add(t.Since(earlier.routes[name]))
	}
	for name, t := range later.frames {
		s.Add(t.Since(earlier.frames[name]))
	}
	return s
}

func (s span) length() time.Duration { return s.to.Sub(s.from) }

func (s span) rate(count uint64) float64 { return float64(count) / s.length().Seconds() }

// A history holds readings for the window, and only their totals for the charts.
type history struct {
	readings []reading
	spans    []span
	latest   *metrics.Snapshot
}

func (h *history) age(now time.Time) time.Duration {
	if len(h.readings) == 0 {
		return math.MaxInt64
	}
	return now.Sub(h.readings[len(h.readings)-1].at)
}

// restart begins again after a time when nobody looked, which the charts show as a gap.
func (h *history) restart(r reading, s *metrics.Snapshot) { h.readings, h.latest = []reading{r}, s }

func (h *history) add(r reading, s *metrics.Snapshot) {
	step := between(h.readings[len(h.readings)-1], r)
	if n := len(h.spans); n > 0 && h.spans[n-1].to.Equal(step.from) && h.spans[n-1].length() < chartStep {
		h.spans[n-1].Add(step.Traffic)
		h.spans[n-1].to = step.to
	} else {
		h.spans = append(h.spans, step)
	}
	h.spans = slices.DeleteFunc(h.spans, func(s span) bool { return r.at.Sub(s.to) > memory })
	h.readings, h.latest = append(h.readings, r), s
	for len(h.readings) > 2 && r.at.Sub(h.readings[1].at) >= window {
		h.readings = slices.Delete(h.readings, 0, 1)
	}
}

func (h *history) view() view {
	first, last := h.readings[0], h.readings[len(h.readings)-1]
	return view{now: h.latest, first: first, last: last, recent: between(first, last), spans: slices.Clone(h.spans)}
}
