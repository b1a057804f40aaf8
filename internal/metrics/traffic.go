package metrics

import (
	"iter"
	"maps"
	"time"
)

// Traffic is the requests of a route or a listener in brief. Unlike a Route it can be subtracted.
type Traffic struct {
	Requests, Failures uint64
	// Rejections counts the 4xx statuses.
	Rejections uint64

	buckets [len(latencyBounds) + 1]uint64
}

// Add adds other to t.
func (t *Traffic) Add(other Traffic) {
	t.Requests += other.Requests
	t.Failures += other.Failures
	t.Rejections += other.Rejections
	for i, n := range other.buckets {
		t.buckets[i] += n
	}
}

// Since is what t has gained over an earlier reading. If a count fell, it began again at zero meanwhile.
func (t Traffic) Since(earlier Traffic) Traffic {
	if t.Requests < earlier.Requests || t.Failures < earlier.Failures || t.Rejections < earlier.Rejections {
		return t
	}
	gain := Traffic{Requests: t.Requests - earlier.Requests, Failures: t.Failures - earlier.Failures, Rejections: t.Rejections - earlier.Rejections}
	for i, n := range t.buckets {
		if n < earlier.buckets[i] {
			return t
		}
		gain.buckets[i] = n - earlier.buckets[i]
	}
	return gain
}

// Quantile estimates a latency as Prometheus does, by a straight line within its bucket, and is never
// above the last bound. It reports false if nothing was timed.
func (t Traffic) Quantile(q float64) (time.Duration, bool) {
	var count uint64
	for _, n := range t.buckets {
		count += n
	}
	rank, low := q*float64(count), time.Duration(0)
	for i, high := range latencyBounds {
		n := float64(t.buckets[i])
		if n > 0 && rank <= n {
			return low + time.Duration(float64(high-low)*rank/n), true
		}
		rank, low = rank-n, high
	}
	return low, count > 0
}

// RouteTraffic is the traffic of each route that has had any.
func (s *Snapshot) RouteTraffic() map[string]Traffic {
	routes := make(map[string]Traffic, len(s.routes))
	for name, r := range s.routes {
		t := Traffic{Failures: r.Failures, buckets: r.buckets}
		for _, status := range r.statuses {
			if t.Requests += status.count; status.status/100 == 4 {
				t.Rejections += status.count
			}
		}
		routes[name] = t
	}
	return routes
}

// FrameTraffic is the traffic of each listener for frames.
func (s *Snapshot) FrameTraffic() map[string]Traffic {
	listeners := make(map[string]Traffic, len(s.frames))
	for name, f := range s.frames {
		t := Traffic{Requests: f.Requests, buckets: f.latencies().buckets}
		for _, n := range f.errors {
			t.Failures += n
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

// Upstreams yields each upstream by name, in no order.
func (s *Snapshot) Upstreams() iter.Seq2[string, *Upstream] { return maps.All(s.upstreams) }
