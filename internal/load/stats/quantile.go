package stats

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"
)

const (
	resamples = 700
	// maxResampledPairs bounds the work, and joins neighbours, which resemble each other.
	maxResampledPairs = 20
)

// CompareQuantiles compares a quantile of two sets of latencies whose parts were measured in turns: first[i] and
// second[i] are neighbours in time. Lower is better.
//
// The interval is a bootstrap over whole pairs. One stall can decide a high quantile, so the interval may reach much
// further on one side than on the other: as far as the ratio would move if that stall had come twice, or never.
func CompareQuantiles(q float64, first, second []*Histogram) Ratio {
	pairs := min(len(first), len(second), maxResampledPairs)
	a, b := newParts(first, pairs), newParts(second, pairs)
	overallA, overallB := float64(a.whole.Quantile(q)), float64(b.whole.Quantile(q))
	ratio := overallB / overallA
	if min(a.filled, b.filled) < minBatches {
		return Unbounded(overallA, overallB)
	}
	weights := slices.Repeat([]uint64{1}, pairs)
	centre := math.Log(b.quantile(q, weights) / a.quantile(q, weights))
	random := rand.New(rand.NewPCG(1, 1)) // the same data always gives the same interval
	distances := make([]float64, resamples)
	for i := range distances {
		clear(weights)
		for range pairs {
			weights[random.IntN(pairs)]++
		}
		distances[i] = math.Log(b.quantile(q, weights)/a.quantile(q, weights)) - centre
	}
	slices.Sort(distances)
	// A bootstrap of few pairs is too narrow, as a normal interval is beside Student's.
	n := float64(pairs)
	t := studentT(n - 1)
	widening := t / normal95 * math.Sqrt(n/(n-1))
	// Two equal latencies can fall on either side of a bucket's edge in every pair.
	margin := func(distance float64) float64 { return math.Hypot(widening*distance, t*relativeError) }
	// Neighbouring pairs are not quite independent, so a little less than 2.5% is cut from each end.
	const tail = resamples / 70
	return Metric{}.Between(ratio, margin(min(distances[tail], 0)), margin(max(distances[resamples-1-tail], 0)))
}

// parts is latencies cut into consecutive parts, in a form that gives a quantile of any mix of them quickly.
type parts struct {
	whole Histogram
	// atOrBelow holds, for each part, the running count over the buckets that the whole uses.
	atOrBelow [][]uint64
	// filled is the number of parts that have a sample.
	filled int
}

func newParts(histograms []*Histogram, count int) *parts {
	p := &parts{atOrBelow: make([][]uint64, count)}
	for _, h := range histograms {
		p.whole.Merge(h)
	}
	first, all := p.whole.used()
	for part := range p.atOrBelow {
		counts := make([]uint64, len(all)+1)
		for _, h := range histograms[part*len(histograms)/count : (part+1)*len(histograms)/count] {
			from, buckets := h.used()
			for i, n := range buckets {
				counts[from-first+i] += n
			}
		}
		for i := 1; i < len(counts); i++ {
			counts[i] += counts[i-1]
		}
		if counts[len(all)] > 0 {
			p.filled++
		}
		p.atOrBelow[part] = counts
	}
	return p
}

// quantile counts each part as often as its weight says, and returns nanoseconds, at least one.
func (p *parts) quantile(q float64, weights []uint64) float64 {
	upTo := func(bucket int) (count uint64) {
		for part, weight := range weights {
			count += weight * p.atOrBelow[part][bucket]
		}
		return count
	}
	last := len(p.atOrBelow[0]) - 1
	rank := uint64(rankOf(q, upTo(last)))
	bucket := sort.Search(last, func(bucket int) bool { return upTo(bucket) >= rank })
	return float64(max(middleOf(bucketOf(p.whole.min)+bucket), 1))
}
