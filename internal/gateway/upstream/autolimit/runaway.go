package autolimit

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	// minClimbRate is in seconds of latency gained each second. Three times a backend's peak gives 0.67.
	minClimbRate = 0.3
	// A backlog has run away when latency has climbed by minClimb, and by minOrderlyClimb since requests began to end in order.
	minClimb        = 500 * time.Millisecond
	minOrderlyClimb = 200 * time.Millisecond
)

// A runaway recognizes a queue that grows so fast that a trial, which takes several round trips, would come too late.
// Requests then end in the order in which they came, and each has waited longer than the one before.
type runaway struct {
	window         window
	whole, orderly climb
}

// observe returns the window that completes the proof, or nil.
func (r *runaway) observe(s sample, now loop.Time) *window {
	if s.outcome != Answered {
		return nil
	}
	r.window.add(s)
	if now.Sub(r.window.began) < minWindow || r.window.latencies.count < r.window.samplesToJudge() {
		return nil
	}
	recent := r.window
	r.window = window{began: now}
	r.whole.add(&recent, now)
	if !recent.isInOrder() {
		r.orderly = climb{}
		return nil
	}
	r.orderly.add(&recent, now)
	if !r.whole.reaches(minClimb, 2, 4) || !r.orderly.reaches(minOrderlyClimb, 1.25, 2) {
		return nil
	}
	// A request in a queue waits for those ahead of it, at the rate at which responses have been coming.
	responseRate := float64(r.whole.answered) / float64(now.Sub(r.whole.began).Microseconds())
	if responseRate < 0.7*recent.throughput() || responseRate > 1.4*recent.throughput() {
		return nil
	}
	return new(recent)
}

// A climb is windows in a row over which latency has risen at minClimbRate or more.
type climb struct {
	first, last load
	began       loop.Time
	windows     int
	answered    int // after the first window
}

func (c *climb) add(w *window, now loop.Time) {
	present := w.load()
	gain := present.latency - c.first.latency
	if c.windows == 0 || gain.Seconds() < minClimbRate*now.Sub(c.began).Seconds() {
		*c = climb{first: present, last: present, began: now, windows: 1}
		return
	}
	c.last = present
	c.windows++
	c.answered += w.latencies.count
}

// reaches reports whether the climb has gained so much latency, over so many windows, and whether both latency and
// concurrency have grown by the factor.
func (c *climb) reaches(gain time.Duration, factor float64, windows int) bool {
	return c.windows >= windows && c.last.latency-c.first.latency >= gain &&
		float64(c.last.latency) >= factor*float64(c.first.latency) && c.last.concurrency >= factor*c.first.concurrency
}
