// Package metrics counts what the gateway does, and presents it to Prometheus. Each loop counts in
// plain memory of its own; a scrape asks the loops for their figures and adds them up.
package metrics

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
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

// Causes counts faults.
type Causes [message.CauseCount]uint64

func (c *Causes) add(other *Causes) {
	for i, n := range other {
		c[i] += n
	}
}

// A Route counts the requests of one route. What every request touches comes first, to share cache lines.
type Route struct {
	RequestBytes, ReplyBytes uint64
	nanoseconds              float64
	statuses                 []statusCount // few, and the usual one first
	buckets                  [len(latencyBounds) + 1]uint64
	narrow                   narrowHistogram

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

// Observe counts a request that is over.
func (r *Route) Observe(request *record.Request) {
	r.ObserveStatus(request.Status, request.Duration())
	if request.GRPC {
		r.GRPC[request.GRPCCode]++
	}
	if request.Cause != message.Finished {
		r.Errors[request.Cause]++
	}
	if request.Failed() {
		r.Failures++
	}
	if n := request.Replays(); n > 0 {
		r.Replays += uint64(n)
	}
}

// ObserveStatus counts only a status and a time.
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
	r.ReplyBytes += other.ReplyBytes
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
