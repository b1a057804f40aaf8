package generator

import (
	"maps"
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// A tally is what a worker knows beyond the recorded figures: how long the run was, and what held it back.
type tally struct {
	sent, overdue, abandoned uint64
	lastSend, lastFinish     loop.Time

	// The times from the real send to the end of a request, in which no wait for a lane is counted.
	served           uint64
	service, fastest time.Duration
	// paused sums the pauses that service leaves out.
	paused time.Duration
	// overrun sums how long after the cutoff requests ended.
	overrun time.Duration

	fewestStreams int
	warnings      map[string]bool
}

func newTally(streams int) tally {
	return tally{fastest: math.MaxInt64, fewestStreams: streams, warnings: map[string]bool{}}
}

func (t *tally) finished(call *Call, now, cutoff loop.Time) {
	took := now.Sub(call.sent) - call.paused
	t.paused += call.paused
	t.served++
	t.service = t.service + took
	t.fastest = min(t.fastest, took)
	t.lastFinish = now
	if now > cutoff {
		t.overrun += now.Sub(cutoff)
	}
}

func (t *tally) add(other *tally) {
	t.sent += other.sent
	t.overdue += other.overdue
	t.abandoned += other.abandoned
	t.served += other.served
	t.service += other.service
	t.paused += other.paused
	t.overrun += other.overrun
	t.lastSend, t.lastFinish = max(t.lastSend, other.lastSend), max(t.lastFinish, other.lastFinish)
	t.fastest, t.fewestStreams = min(t.fastest, other.fastest), min(t.fewestStreams, other.fewestStreams)
	maps.Copy(t.warnings, other.warnings)
}
