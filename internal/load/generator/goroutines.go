package generator

import (
	"runtime"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

// A GoroutineProtocol is a Protocol whose clients work on goroutines off the event loops, as scenarios do.
// The loops share the processors with them, and the run starts only when every Connect has been answered.
type GoroutineProtocol interface {
	Protocol
	// Conclude ends the goroutines of a run whose loops have stopped. It may add to the result.
	Conclude(*result.Run)
}

func (r *run) conclude(report *Report) *Report {
	if r.goroutines != nil {
		r.goroutines.Conclude(report.Run)
	}
	return report
}

// cores is how many the generator can keep busy.
func (r *run) cores() int {
	if r.goroutines != nil {
		return runtime.GOMAXPROCS(0)
	}
	return r.loops
}

// Number is the lane's place among those of all shards.
func (l *Lane) Number() int { return int(l.worker.run.overall(uint64(l.Index))) }

// Timeout is how long a call may take.
func (l *Lane) Timeout() time.Duration { return l.worker.run.Timeout }

// Step counts one step of a scenario.
func (l *Lane) Step(sample result.StepSample) { l.worker.recorder.Step(sample) }

// Measured reports whether the call comes after the warm-up.
func (c *Call) Measured() bool { return c.planned >= c.lane.worker.start }

// Waited is how long after its planned time the call was sent.
func (c *Call) Waited() time.Duration { return c.sent.Sub(c.planned) }

// TimedOut tells Client.Cancel why the call is cancelled: true for its timeout, false for the end of the run.
func (c *Call) TimedOut() bool { return !c.lane.worker.done }

// Pause excludes d from the call's latency and its timeout. A run of a set length still ends
// one timeout after its cutoff.
func (c *Call) Pause(d time.Duration) {
	w := c.lane.worker
	c.paused += d
	c.timer.SetAt(c.sent.Add(w.run.Timeout + c.paused))
	if w.cutoff != loop.Never && !w.stopTimer.Pending() {
		w.stopTimer.SetAt(w.cutoff.Add(w.run.Timeout))
	}
}
