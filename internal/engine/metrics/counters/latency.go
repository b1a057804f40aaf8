package counters

import (
	"math"
	"math/bits"
	"time"
)

// Prometheus gets a few wide buckets, since each is a series. The status page needs its percentiles to
// within 2%, and takes them from narrow buckets that never leave the process.

const (
	// tickShift makes a tick 1,024 ns.
	tickShift = 10
	// Each doubling of the ticks is one block of 1<<precision buckets of equal width.
	precision = 5
	blockSize = 1 << precision
	// blockCount reaches 39 hours. Anything longer counts in the last bucket.
	blockCount = 33
	maxTicks   = 1<<(blockCount+precision-1) - 1
)

// A narrowHistogram takes 128 bytes for each doubling in which it has seen a duration. Its counts
// wrap around, which keeps the difference between two readings right.
type narrowHistogram [blockCount]*[blockSize]uint32

func narrowBucket(d time.Duration) uint {
	ticks := min(uint64(max(d, 0))>>tickShift, maxTicks)
	shift := uint(max(bits.Len64(ticks)-precision-1, 0))
	return shift<<precision + uint(ticks>>shift)
}

func middleOf(bucket uint) time.Duration {
	shift := max(bucket>>precision, 1) - 1
	width := time.Duration(1) << (shift + tickShift)
	return time.Duration(bucket-shift<<precision)*width + width/2
}

func (h *narrowHistogram) add(bucket uint, n uint32) {
	block := h[bucket>>precision]
	if block == nil {
		block = new([blockSize]uint32)
		h[bucket>>precision] = block
	}
	block[bucket%blockSize] += n
}

func (h *narrowHistogram) merge(other *narrowHistogram) {
	for i, block := range other {
		if block == nil {
			continue
		}
		if h[i] == nil {
			h[i] = new([blockSize]uint32)
		}
		for j, n := range block {
			h[i][j] += n
		}
	}
}

// since lists the buckets that have gained over an earlier reading.
func (h *narrowHistogram) since(earlier *narrowHistogram) latencies {
	var gains latencies
	var empty [blockSize]uint32
	for i, block := range h {
		if block == nil {
			continue
		}
		before := earlier[i]
		if before == nil {
			before = &empty
		}
		for j, n := range block {
			if n != before[j] {
				gains = append(gains, bucketCount{bucket: uint16(i<<precision + j), count: n - before[j]})
			}
		}
	}
	return gains
}

// latencies are the narrow buckets that counted something in a few seconds, in order. They never change.
type latencies []bucketCount

type bucketCount struct {
	bucket uint16
	count  uint32
}

func (l latencies) total() (n uint64) {
	for _, b := range l {
		n += uint64(b.count)
	}
	return n
}

// quantile is the middle of the bucket that holds the sample of that rank.
func (l latencies) quantile(q float64) (time.Duration, bool) {
	// The last factor keeps a product such as 0.07*100 = 7.000000000000001 from rounding up a whole rank.
	rank := uint64(math.Ceil(q * float64(l.total()) * (1 - 1e-14)))
	var seen uint64
	for _, b := range l {
		seen += uint64(b.count)
		if seen >= rank {
			return middleOf(uint(b.bucket)), true
		}
	}
	return 0, false
}
