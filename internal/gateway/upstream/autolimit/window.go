package autolimit

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	minWindow  = 100 * time.Millisecond
	minSamples = 6

	// A window that decides on a limit goes on until it has ampleSamples, or has lasted ampleWindow.
	ampleWindow  = 500 * time.Millisecond
	ampleSamples = 64
)

// A window is the requests that ended in a short time.
type window struct {
	began                loop.Time
	latencies, positions histogram // latencies are in microseconds
	abandoned, refused   int
}

func (w *window) add(s sample) {
	w.latencies.add(float64(s.latency.Microseconds()))
	w.positions.add(float64(s.position))
	if s.outcome == Abandoned {
		w.abandoned++
	}
}

// samplesToJudge is larger the more the latencies differ.
func (w *window) samplesToJudge() int {
	switch {
	case w.latencies.count < minSamples, w.latencies.spread() < 1.2:
		return minSamples
	case w.isScattered():
		return 6 * minSamples
	}
	return 2 * minSamples
}

// isScattered reports whether latencies differ so much that a few of them say little.
func (w *window) isScattered() bool { return w.latencies.spread() > 2.2 }

// isWidelyScattered reports whether they differ more than they do behind even a short queue.
func (w *window) isWidelyScattered() bool { return w.latencies.spread() > 3 }

// collapsed reports whether nearly every request was given up before its response.
func (w *window) collapsed() bool { return w.abandoned*10 >= w.latencies.count*9 }

// throughput is in requests a microsecond, by Little's law.
func (w *window) throughput() float64 { return w.positions.mean() / w.latencies.mean() }

// merge adds the samples of another window.
func (w *window) merge(other *window) {
	w.latencies.merge(&other.latencies)
	w.positions.merge(&other.positions)
}

// isInOrder reports whether requests ended about in the order in which they came, as they do behind a long queue.
func (w *window) isInOrder() bool { return w.latencies.spread() < 1.6 && w.positions.spread() < 1.3 }

// A load is a concurrency, and the latency of the quicker requests under it. A queue delays those too, while a few
// slow requests, or a larger share of them, leave them as they are.
type load struct {
	concurrency float64
	latency     time.Duration
}

func (w *window) load() load { return load{w.positions.mean(), w.latencies.quantileTime(0.25)} }

const bucketsPerDoubling = 16

// A histogram counts values from 1 to 2³², each to within 3%.
type histogram struct {
	buckets [32 * bucketsPerDoubling]uint32
	count   int
	sum     float64
}

func (h *histogram) add(value float64) {
	value = max(value, 1)
	h.buckets[min(int(math.Log2(value)*bucketsPerDoubling), len(h.buckets)-1)]++
	h.count++
	h.sum += value
}

func (h *histogram) merge(other *histogram) {
	for i, n := range other.buckets {
		h.buckets[i] += n
	}
	h.count += other.count
	h.sum += other.sum
}

func (h *histogram) mean() float64 { return h.sum / float64(h.count) }

func (h *histogram) quantile(q float64) float64 {
	bucket := 0
	for seen := h.buckets[0]; float64(seen) < q*float64(h.count); seen += h.buckets[bucket] {
		bucket++
	}
	return math.Exp2((float64(bucket) + 0.5) / bucketsPerDoubling)
}

func (h *histogram) quantileTime(q float64) time.Duration {
	return time.Duration(h.quantile(q) * float64(time.Microsecond))
}

// spread is the ratio of the upper quartile to the lower one.
func (h *histogram) spread() float64 { return h.quantile(0.75) / h.quantile(0.25) }

// exceeds says by how many standard errors the values of h lie above those of other. It is the Mann-Whitney test,
// which assumes nothing about the shape of the two.
func (h *histogram) exceeds(other *histogram) float64 {
	var wins, below float64
	for i, n := range h.buckets {
		ties := float64(other.buckets[i])
		wins += float64(n) * (below + ties/2)
		below += ties
	}
	m, n := float64(h.count), float64(other.count)
	return (wins - m*n/2) / math.Sqrt(m*n*(m+n+1)/12)
}
