package generator

import (
	"maps"
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// counters holds what a worker measures besides the result: how long the run was, and what limited its rate.
type counters struct {
	sent, overdue, abandoned uint64
	lastSend, lastFinish     loop.Time

	// Service times run from the actual send to the end of a request, without the wait for a lane.
	served           uint64
	service, fastest time.Duration
	// paused sums the pauses that service leaves out.
	paused time.Duration
	// overrun sums how long after the cutoff requests ended.
	overrun time.Duration

	minStreams int
	warnings   map[string]bool
}

func newCounters(streams int) counters {
	return counters{fastest: math.MaxInt64, minStreams: streams, warnings: map[string]bool{}}
}

func (t *counters) finished(call *Call, now, cutoff loop.Time) {
	took := now.Sub(call.sent) - call.paused
	t.paused += call.paused
	t.served++
	t.service += took
	t.fastest = min(t.fastest, took)
	t.lastFinish = now
	if now > cutoff {
		t.overrun += now.Sub(cutoff)
	}
}

func (t *counters) add(other *counters) {
	t.sent += other.sent
	t.overdue += other.overdue
	t.abandoned += other.abandoned
	t.served += other.served
	t.service += other.service
	t.paused += other.paused
	t.overrun += other.overrun
	t.lastSend = max(t.lastSend, other.lastSend)
	t.lastFinish = max(t.lastFinish, other.lastFinish)
	t.fastest = min(t.fastest, other.fastest)
	t.minStreams = min(t.minStreams, other.minStreams)
	maps.Copy(t.warnings, other.warnings)
}
