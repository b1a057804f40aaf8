package result

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// CauseTimeout is the one cause of failure whose latency counts although no response came.
const CauseTimeout = "timeout"

// Recorder counts the requests of one loop or goroutine, with no lock and no allocation for a request. It hands them
// to its Collector whenever time enters a new interval. It is not safe for concurrent use.
//
// Every time "at" is when the request ended, counted from the start of the run.
type Recorder struct {
	collector *Collector
	from      time.Duration // where the current interval begins
	current   Interval
	lag       *stats.Histogram
	bytes     Bytes
	statuses  []namedCount
	causes    []namedCount
	steps     []Step
}

type namedCount struct {
	name  string
	count uint64
	err   error
}

// Failure is a request that did not succeed.
type Failure struct {
	At time.Duration
	// Latency counts if there is a Status, or if Cause is CauseTimeout.
	Latency time.Duration
	// Status is empty if no response came.
	Status string
	// Cause is a key of Run.Errors, such as "connection_refused". It is empty if Status alone is the fault.
	Cause string
	// Err gives the cause's sample message. It may be nil, and must not change afterwards.
	Err error
}

// Succeed counts a request that succeeded. The status is a key of Run.Status, such as "200" or "OK".
func (r *Recorder) Succeed(at, latency time.Duration, status string) {
	r.advance(at)
	r.current.Requests++
	r.current.Histogram.Record(latency)
	count(&r.statuses, status, nil)
}

// Fail counts a request that failed.
func (r *Recorder) Fail(failure Failure) {
	r.advance(failure.At)
	r.current.Requests++
	r.current.Failed++
	if failure.Status != "" || failure.Cause == CauseTimeout {
		r.current.Histogram.Record(failure.Latency)
	}
	if failure.Status != "" {
		count(&r.statuses, failure.Status, nil)
	}
	if failure.Cause != "" {
		count(&r.causes, failure.Cause, failure.Err)
	}
}

// Lag counts how long after its planned time the generator got to a send.
func (r *Recorder) Lag(late time.Duration) { r.lag.Record(late) }

// Transfer counts bytes sent and received.
func (r *Recorder) Transfer(sent, received int) {
	r.bytes.Sent += uint64(sent)
	r.bytes.Received += uint64(received)
}

// Flush hands everything to the collector. Call it when the run ends, and every 100 ms under a live view.
func (r *Recorder) Flush() {
	r.collector.take(r)
	r.bytes = Bytes{}
	r.current.reset()
	r.lag.Reset()
	for i := range r.steps {
		r.steps[i].reset()
	}
	r.statuses = r.statuses[:0]
	r.causes = r.causes[:0]
}

func (r *Recorder) advance(at time.Duration) {
	if at-r.from >= firstInterval {
		r.Flush()
		r.from = at - at%firstInterval
	}
}

// count searches a list because an interval sees one name or a few, and comparing them is cheaper than hashing one.
func count(counts *[]namedCount, name string, err error) {
	for i := range *counts {
		if t := &(*counts)[i]; t.name == name {
			t.count++
			return
		}
	}
	*counts = append(*counts, namedCount{name, 1, err})
}
