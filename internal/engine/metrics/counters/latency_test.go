package counters

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// read is a route's totals as a scrape of one loop would have them.
func read(r *Route) Totals {
	var s Snapshot
	s.AddRoute("r", r)
	return s.RouteTotals()["r"]
}

func TestQuantilesAreWithinTwoPercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for typical := 30 * time.Microsecond; typical < 10*time.Hour; typical = typical * 11 / 10 {
		var r Route
		r.ObserveStatus(200, typical*100) // before the window
		earlier := read(&r)
		samples := make([]time.Duration, 200)
		for i := range samples {
			samples[i] = typical + time.Duration(random.Int64N(int64(typical)))
			r.ObserveStatus(200, samples[i])
		}
		slices.Sort(samples)
		recent := Sum(read(&r).Since(earlier))
		for q, want := range map[float64]time.Duration{0.5: samples[99], 0.9: samples[179], 0.99: samples[197]} {
			if got, _ := recent.Quantile(q); math.Abs(float64(got-want)) > 0.02*float64(want) {
				t.Fatalf("quantile %v is %v, want %v", q, got, want)
			}
		}
	}
}

func TestPrometheusBucketsAreExactAtTheirBounds(t *testing.T) {
	for i, bound := range latencyBounds {
		var r Route
		for _, took := range []time.Duration{bound - 1, bound, bound + 1} {
			r.ObserveStatus(200, took)
		}
		if r.buckets[i] != 2 || r.buckets[i+1] != 1 {
			t.Errorf("around %v the buckets are %v", bound, r.buckets)
		}
	}
	var r Route
	r.ObserveStatus(200, -1)
	r.ObserveStatus(200, math.MaxInt64)
	if r.buckets[0] != 1 || r.buckets[len(latencyBounds)] != 1 {
		t.Errorf("for the extremes the buckets are %v", r.buckets)
	}
}

func TestNarrowCountsMayWrapAround(t *testing.T) {
	var r Route
	r.addStatus(200, math.MaxUint32)
	r.narrow.add(narrowBucket(time.Second), math.MaxUint32)
	earlier := read(&r)
	for _, took := range []time.Duration{time.Second, time.Second, time.Millisecond} {
		r.ObserveStatus(200, took)
	}
	gain := read(&r).Since(earlier)
	if median, _ := gain.Quantile(0.5); gain.Requests != 3 || median.Round(100*time.Millisecond) != time.Second {
		t.Errorf("got %d requests with a median of %v", gain.Requests, median)
	}
}

func TestRouteThatBeganAgainAndOvertookItsOldCount(t *testing.T) {
	var old, fresh Route
	old.ObserveStatus(200, time.Second)
	fresh.ObserveStatus(200, time.Millisecond)
	fresh.ObserveStatus(200, time.Millisecond)
	gain := read(&fresh).Since(read(&old))
	if slowest, _ := gain.Quantile(1); gain.Requests != 2 || slowest > 2*time.Millisecond {
		t.Errorf("got %d requests of up to %v", gain.Requests, slowest)
	}
}

func BenchmarkObserve(b *testing.B) {
	var r Route
	for i := 0; b.Loop(); i++ {
		r.ObserveStatus(200, time.Duration(300+i&1023)*time.Microsecond)
	}
}
