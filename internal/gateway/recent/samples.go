package recent

import (
	"cmp"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// A Sample is the record of one request, and the time at which it ended. It never changes.
type Sample struct {
	Time time.Time
	*record.Request
}

// Samples gathers those of all loops.
type Samples struct{ slowest, failed []Sample }

// Add copies a Store's samples, on its loop. Among the slowest, a stream is cut off at its response's headers.
func (s *Samples) Add(store *Store, now loop.Time) {
	first := len(s.slowest)
	s.slowest = appendSamples(s.slowest, &store.slowest, now)
	for _, sample := range s.slowest[first:] {
		sample.CutToLatency()
	}
	s.failed = appendSamples(s.failed, &store.failed, now)
}

func appendSamples(samples []Sample, list *[periodCount]period, now loop.Time) []Sample {
	wallClock := time.Now()
	for _, p := range list {
		if periodOf(now)-p.number >= periodCount {
			continue
		}
		for _, g := range p.groups {
			for _, r := range g.samples {
				sample := Sample{wallClock.Add(r.Ended.Sub(now)), new(record.Request)}
				sample.CopyFrom(r, maxText)
				samples = append(samples, sample)
			}
		}
	}
	return samples
}

// A Filter picks samples. An empty field allows any value.
type Filter struct {
	Route, Upstream string
	// Server is the address of any server that the request was tried at.
	Server string
}

func (f Filter) apply(samples []Sample) []Sample {
	return slices.DeleteFunc(slices.Clone(samples), func(s Sample) bool {
		tried := slices.ContainsFunc(s.Attempts, func(a record.Attempt) bool { return a.Server == f.Server })
		return f.Route != "" && f.Route != s.Route || f.Upstream != "" && f.Upstream != s.Upstream || f.Server != "" && !tried
	})
}

// Slowest returns up to limit samples, the slowest first. No route crowds out the others.
func (s *Samples) Slowest(f Filter, limit int) []Sample {
	samples := f.apply(s.slowest)
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(b.Latency(), a.Latency()) })
	ranks := map[string]int{}
	worth := make([]int64, len(samples))
	for i, sample := range samples {
		route := routeOf(sample.Request)
		ranks[route]++
		worth[i] = int64(slowWorth(sample.Latency(), ranks[route]))
	}
	return keepBest(samples, worth, limit)
}

// Failed returns up to limit samples, the latest first. It prefers the first and the last of each kind of failure in each period.
func (s *Samples) Failed(f Filter, limit int) []Sample {
	samples := f.apply(s.failed)
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(b.Ended, a.Ended) })
	type kind struct {
		groupKey
		period int64
	}
	members := map[kind][]int{}
	for i, sample := range samples {
		k := kind{failureKey(sample.Request), periodOf(sample.Ended)}
		members[k] = append(members[k], i)
	}
	worth := make([]int64, len(samples))
	for _, indexes := range members {
		for rank, i := range indexes {
			worth[i] = -int64(min(rank, len(indexes)-1-rank))
		}
	}
	return keepBest(samples, worth, limit)
}

// keepBest returns the samples of the highest worth, in the order that they had.
func keepBest(samples []Sample, worth []int64, limit int) []Sample {
	if len(samples) <= limit {
		return samples
	}
	indexes := make([]int, len(samples))
	for i := range indexes {
		indexes[i] = i
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(worth[b], worth[a]) })
	slices.Sort(indexes[:limit])
	best := make([]Sample, limit)
	for i := range best {
		best[i] = samples[indexes[i]]
	}
	return best
}
