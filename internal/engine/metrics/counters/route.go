// Package counters counts what a server does. Each loop counts in plain memory of its own, with no
// lock. A reader asks the loops for their counts and adds them up in a Snapshot.
package counters

import (
	"iter"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// latencyBounds are the upper ends of the latency histogram's buckets.
var latencyBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
}

// firstBound says, for each block of narrow buckets, where in latencyBounds the search can begin.
var firstBound = func() (first [blockCount]uint8) {
	for _, bound := range latencyBounds {
		for block := narrowBucket(bound)>>precision + 1; block < blockCount; block++ {
			first[block]++
		}
	}
	return first
}()

// Causes counts faults by their cause.
type Causes [message.CauseCount]uint64

func (c *Causes) add(other *Causes) {
	for i, n := range other {
		c[i] += n
	}
}

// A Route counts the requests of one route. What every request touches comes first, to share cache lines.
type Route struct {
	RequestBytes, ResponseBytes uint64
	nanoseconds                 float64
	statuses                    []statusCount // few, and the usual one first
	buckets                     [len(latencyBounds) + 1]uint64
	narrow                      narrowHistogram

	// Failures counts the requests that a server or the gateway failed, whatever the protocol calls that.
	Failures uint64
	Replays  uint64
	GRPC     [message.GRPCCodeCount]uint64
	Errors   Causes
}

type statusCount struct {
	status int
	count  uint64
}

// ObserveStatus counts a finished request by its status and duration.
func (r *Route) ObserveStatus(status int, took time.Duration) {
	r.addStatus(status, 1)
	r.nanoseconds += float64(took)
	bucket := narrowBucket(took)
	r.narrow.add(bucket, 1)
	i := int(firstBound[bucket>>precision])
	for i < len(latencyBounds) && took > latencyBounds[i] {
		i++
	}
	r.buckets[i]++
}

// Statuses yields each status that was seen, with its count.
func (r *Route) Statuses() iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		for _, s := range r.statuses {
			if !yield(s.status, s.count) {
				return
			}
		}
	}
}

// Histogram returns the number of requests, their total duration, and for each bound how many took
// no longer. Times are in seconds.
func (r *Route) Histogram() (count uint64, sum float64, cumulative map[float64]uint64) {
	cumulative = make(map[float64]uint64, len(latencyBounds))
	for i, n := range r.buckets {
		count += n
		if i < len(latencyBounds) {
			cumulative[latencyBounds[i].Seconds()] = count
		}
	}
	return count, r.nanoseconds / float64(time.Second), cumulative
}

func (r *Route) addStatus(status int, n uint64) {
	for i := range r.statuses {
		if r.statuses[i].status == status {
			r.statuses[i].count += n
			return
		}
	}
	r.statuses = append(r.statuses, statusCount{status, n})
}

func (r *Route) add(other *Route) {
	r.RequestBytes += other.RequestBytes
	r.ResponseBytes += other.ResponseBytes
	r.nanoseconds += other.nanoseconds
	r.narrow.merge(&other.narrow)
	r.Failures += other.Failures
	r.Replays += other.Replays
	for _, s := range other.statuses {
		r.addStatus(s.status, s.count)
	}
	for i, n := range other.buckets {
		r.buckets[i] += n
	}
	for i, n := range other.GRPC {
		r.GRPC[i] += n
	}
	r.Errors.add(&other.Errors)
}
