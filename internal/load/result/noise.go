package result

import (
	"cmp"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// SendLag returns how late the load tester sent at a quantile, on the side where that was worse. It returns zero for a
// closed loop, and for the small lag that timers have on any machine.
func (c *Comparison) SendLag(q float64) time.Duration {
	const usualLag = time.Millisecond
	lag := max(c.First.Generator.LagHistogram.Quantile(q), c.Second.Generator.LagHistogram.Quantile(q))
	if lag <= usualLag {
		return 0
	}
	return lag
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
