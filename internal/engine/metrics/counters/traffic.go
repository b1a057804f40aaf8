package counters

import "time"

// Traffic is the requests of a route or a listener over a short time. Its size follows what happened
// in that time, so many can be kept.
type Traffic struct {
	Requests, Failures uint64
	// Rejections counts the 4xx statuses.
	Rejections uint64

	latencies latencies
}

// Sum adds up traffic.
func Sum(parts ...Traffic) Traffic {
	var sum Traffic
	var histogram, empty narrowHistogram
	for _, t := range parts {
		sum.Requests += t.Requests
		sum.Failures += t.Failures
		sum.Rejections += t.Rejections
		for _, b := range t.latencies {
			histogram.add(uint(b.bucket), b.count)
		}
	}
	sum.latencies = histogram.since(&empty)
	return sum
}

// Quantile is a latency to within 2%. It reports false if nothing was timed.
func (t Traffic) Quantile(q float64) (time.Duration, bool) { return t.latencies.quantile(q) }

// Totals are the counts of a route or a listener since it began.
type Totals struct {
	Requests uint64

	failures, rejections uint64
	timed                uint64
	histogram            *narrowHistogram
}

// Since returns the traffic between an earlier reading, which may be the zero value, and t. If the two
// are inconsistent, the counters were reset in between, and all of t is new.
func (t Totals) Since(earlier Totals) Traffic {
	if earlier.histogram != nil && t.atLeast(earlier) {
		gain := Traffic{
			Requests: t.Requests - earlier.Requests, Failures: t.failures - earlier.failures, Rejections: t.rejections - earlier.rejections,
			latencies: t.histogram.since(earlier.histogram),
		}
		if gain.latencies.total() == t.timed-earlier.timed {
			return gain
		}
	}
	return Traffic{Requests: t.Requests, Failures: t.failures, Rejections: t.rejections, latencies: t.histogram.since(new(narrowHistogram))}
}

func (t Totals) atLeast(other Totals) bool {
	return t.Requests >= other.Requests && t.failures >= other.failures && t.rejections >= other.rejections
}

func totalsOf(r *Route) Totals {
	t := Totals{failures: r.Failures, histogram: &r.narrow}
	for _, status := range r.statuses {
		t.timed += status.count
		if status.status/100 == 4 {
			t.rejections += status.count
		}
	}
	t.Requests = t.timed
	return t
}

// RouteTotals has each route that has had a request.
func (s *Snapshot) RouteTotals() map[string]Totals {
	routes := make(map[string]Totals, len(s.routes))
	for name, r := range s.routes {
		routes[name] = totalsOf(r)
	}
	return routes
}

// FrameTotals has each listener for frames.
func (s *Snapshot) FrameTotals() map[string]Totals {
	listeners := make(map[string]Totals, len(s.frames))
	for name, f := range s.frames {
		t := totalsOf(f.latencies())
		t.Requests = f.Requests
		for _, n := range f.Errors {
			t.failures += n
		}
		listeners[name] = t
	}
	return listeners
}

// Listeners are the connections of every listener, whatever it speaks.
func (s *Snapshot) Listeners() map[string]Listener {
	listeners := map[string]Listener{}
	for name, l := range s.listeners {
		listeners[name] = *l
	}
	for name, f := range s.frames {
		listeners[name] = Listener{Open: f.Open, Accepted: f.Accepted}
	}
	return listeners
}
