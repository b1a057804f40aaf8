package counters

import "time"

// A Histogram gives quantiles of durations to within 2%. Copies share their counts.
type Histogram struct{ narrow narrowHistogram }

// Add counts a duration.
func (h *Histogram) Add(d time.Duration) {
	bucket := narrowBucket(d)
	if h.narrow[bucket>>precision] == nil {
		h.addBlocksAround(bucket >> precision)
	}
	h.narrow[bucket>>precision][bucket%blockSize]++
}

// addBlocksAround allocates a few at once, so that a latency's usual spread costs no more allocations.
func (h *Histogram) addBlocksAround(block uint) {
	const together = 4
	blocks := new([together][blockSize]uint32)
	for i := range uint(together) {
		if at := block - block%together + i; at < blockCount && h.narrow[at] == nil {
			h.narrow[at] = &blocks[i]
		}
	}
}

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
