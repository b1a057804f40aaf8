package counters

import "time"

// A Histogram gives quantiles of durations to within 2%. Copies share their counts.
type Histogram struct{ narrow narrowHistogram }

// Add counts a duration.
func (h *Histogram) Add(d time.Duration) { h.narrow.add(narrowBucket(d), 1) }

// Merge adds the counts of another.
func (h *Histogram) Merge(other *Histogram) { h.narrow.merge(&other.narrow) }

// Clear empties h, and keeps its memory.
func (h *Histogram) Clear() {
	for _, block := range h.narrow {
		if block != nil {
			clear(block[:])
		}
	}
}

// Quantile is zero if nothing was counted.
func (h *Histogram) Quantile(q float64) time.Duration {
	d, _ := h.narrow.since(new(narrowHistogram)).quantile(q)
	return d
}
