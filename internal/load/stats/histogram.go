// Package stats holds the arithmetic of measuring: a latency histogram, and ratios with intervals.
package stats

import (
	"math"
	"math/bits"
	"time"
)

const (
	// Each doubling of the value is cut into 1<<precision buckets of equal width.
	precision   = 6
	bucketCount = (64 - precision) << precision

	// relativeError bounds the distance from a quantile to the sample that it stands for.
	relativeError = 1.0 / (2 << precision)
)

// Histogram counts durations in log-linear buckets. Its count, minimum, maximum and sum are exact, and merging loses
// nothing. The zero value is empty and grows to the range that it sees. It is not safe for concurrent use.
type Histogram struct {
	first           int // the bucket that buckets[0] counts
	buckets         []uint64
	count           uint64
	min, max        time.Duration
	sumHigh, sumLow uint64 // 64 bits of nanoseconds overflow in a long overloaded run
	// packed stands in for buckets in a histogram that was read and not changed since. It is many times smaller, which
	// counts when a log holds a thousand runs with hundreds of histograms each.
	packed []byte
}

// NewHistogram returns a histogram with room for every duration, so that Record never allocates.
func NewHistogram() *Histogram {
	return &Histogram{buckets: make([]uint64, bucketCount)}
}

func bucketOf(d time.Duration) int {
	shift := max(bits.Len64(uint64(d))-precision-1, 0)
	return shift<<precision + int(d>>shift)
}

func middleOf(bucket int) time.Duration {
	shift := max(bucket>>precision-1, 0)
	return time.Duration(bucket-shift<<precision)<<shift + time.Duration(1)<<shift>>1
}

// Record counts one duration. A negative one counts as zero.
func (h *Histogram) Record(d time.Duration) {
	d = max(d, 0)
	bucket := bucketOf(d)
	if uint(bucket-h.first) >= uint(len(h.buckets)) {
		h.cover(bucket, bucket)
	}
	h.buckets[bucket-h.first]++
	if d < h.min || h.count == 0 {
		h.min = d
	}
	h.max = max(h.max, d)
	h.count++
	h.addSum(0, uint64(d))
}

func (h *Histogram) addSum(high, low uint64) {
	var carry uint64
	h.sumLow, carry = bits.Add64(h.sumLow, low, 0)
	h.sumHigh += high + carry
}

// cover makes room for the buckets from low to high, in whole doublings so that it is seldom needed.
func (h *Histogram) cover(low, high int) {
	const mask = 1<<precision - 1
	if h.packed != nil {
		h.first, h.buckets = h.used()
		h.packed = nil
	}
	if len(h.buckets) == 0 {
		h.first = low &^ mask
	}
	first, end := min(h.first, low&^mask), max(h.first+len(h.buckets), high|mask+1)
	if end-first == len(h.buckets) {
		return
	}
	grown := make([]uint64, end-first)
	copy(grown[h.first-first:], h.buckets)
	h.first = first
	h.buckets = grown
}

// used returns the buckets from the minimum's to the maximum's.
func (h *Histogram) used() (first int, buckets []uint64) {
	if h.count == 0 {
		return 0, nil
	}
	first = bucketOf(h.min)
	if h.packed != nil {
		buckets, _ = h.unpack() // UnmarshalJSON has checked it
		return first, buckets
	}
	return first, h.buckets[first-h.first : bucketOf(h.max)-h.first+1]
}

// Merge adds every sample of other.
func (h *Histogram) Merge(other *Histogram) {
	first, buckets := other.used()
	if len(buckets) == 0 {
		return
	}
	h.cover(first, first+len(buckets)-1)
	into := h.buckets[first-h.first:]
	for i, n := range buckets {
		into[i] += n
	}
	if other.min < h.min || h.count == 0 {
		h.min = other.min
	}
	h.max = max(h.max, other.max)
	h.count += other.count
	h.addSum(other.sumHigh, other.sumLow)
}

// Reset empties the histogram and keeps its memory.
func (h *Histogram) Reset() {
	_, buckets := h.used()
	clear(buckets)
	*h = Histogram{first: h.first, buckets: h.buckets}
}

// Count returns the number of samples.
func (h *Histogram) Count() uint64 { return h.count }

// Min returns the smallest sample, or zero.
func (h *Histogram) Min() time.Duration { return h.min }

// Max returns the largest sample, or zero.
func (h *Histogram) Max() time.Duration { return h.max }

// Mean returns the samples' mean, or zero.
func (h *Histogram) Mean() time.Duration {
	if h.count == 0 {
		return 0
	}
	mean, _ := bits.Div64(h.sumHigh, h.sumLow, h.count)
	return time.Duration(mean)
}

// rankOf returns the place, from 1, of a quantile among count samples.
func rankOf(q float64, count uint64) float64 {
	// The last factor keeps a product such as 0.07*100 = 7.000000000000001 from rounding up a whole rank.
	return math.Ceil(q * float64(count) * (1 - 1e-14))
}

// Quantile returns, within relativeError, the smallest sample with at least the share q of all samples at or below
// it. It never interpolates between samples. An empty histogram gives zero.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := rankOf(q, h.count)
	if rank >= float64(h.count) {
		return h.max
	}
	if rank <= 1 {
		return h.min
	}
	first, buckets := h.used()
	var seen uint64
	for i, n := range buckets {
		seen += n
		if seen >= uint64(rank) {
			return min(max(middleOf(first+i), h.min), h.max)
		}
	}
	return h.max
}
