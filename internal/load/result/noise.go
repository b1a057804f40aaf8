package result

import (
	"cmp"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// GeneratorDelay estimates how much the load tester's own lateness added to a quantile of the latency, on the side
// where that was worse. It returns zero for the small delay that timers have on any machine.
func (c *Comparison) GeneratorDelay(q float64) time.Duration {
	const usualDelay = time.Millisecond
	delay := max(c.First.generatorDelay(q), c.Second.generatorDelay(q))
	if delay <= usualDelay {
		return 0
	}
	return delay
}

func (r *Run) generatorDelay(q float64) time.Duration {
	if r.Generator.ProbeDelays.Count() == 0 {
		return r.Generator.LagHistogram.Quantile(q)
	}
	// A stall delays one probe, and one request on each connection. Where requests are more frequent than probes, it
	// hits a smaller share of them.
	requestsPerProbe := max(float64(ProbeInterval)/float64(max(r.Histogram.Mean(), 1)), 1)
	return r.Generator.ProbeDelays.Quantile(max(1-(1-q)*requestsPerProbe, 0))
}

// CalmQuantiles returns a quantile of each side's latency in the calmer half of its time, which leaves stalls out.
// It returns zeros if a side is too short to be cut into parts.
func (c *Comparison) CalmQuantiles(q float64) (first, second time.Duration) {
	const savedRunParts = 40
	parts := c.Slices
	if c.Pairs == 0 {
		parts = [2][]Span{batchesOf(c.First)(savedRunParts), batchesOf(c.Second)(savedRunParts)}
	}
	first, second = calmQuantile(parts[0], q), calmQuantile(parts[1], q)
	if first == 0 || second == 0 {
		return 0, 0
	}
	return first, second
}

func calmQuantile(spans []Span, q float64) time.Duration {
	parts := slices.DeleteFunc(histogramsOf(spans), func(h *stats.Histogram) bool { return h.Count() == 0 })
	slices.SortFunc(parts, func(a, b *stats.Histogram) int { return cmp.Compare(a.Quantile(q), b.Quantile(q)) })
	var calm stats.Histogram
	for _, part := range parts[:len(parts)/2] {
		calm.Merge(part)
	}
	return calm.Quantile(q)
}
