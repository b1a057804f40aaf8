package autolimit

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	// A queue is suspected when latency has doubled, and has gained at least toleratedDelay. Less is within what a
	// busy machine adds by itself.
	toleratedDelay = 20 * time.Millisecond
	// minTrialConcurrency is the least that a trial can usefully lower.
	minTrialConcurrency = 4
	// baselineSamples keeps a few lucky requests from setting the baseline.
	baselineSamples = 64

	// A trial that finds no queue clears loads up to clearedMargin times its own, for a time that grows with each such trial.
	clearedMargin = 1.5
	firstCleared  = 2 * time.Second
	maxCleared    = 5 * time.Minute
	// clearedLatencies keeps the trials of a slow backend, which take long, far apart.
	clearedLatencies = 10
)

// A watch looks for a reason to hold a trial.
type watch struct {
	baseline    time.Duration // the lowest latency of a window, as far as it still applies
	hasBaseline bool
	pooled      histogram     // for the next baseline
	previous    time.Duration // the latency of the window before
	plateau     time.Duration // a latency that was reached in one jump, with no sign of a queue
	suspect     load          // of the window before, if that was suspicious

	cleared      load
	clearedFor   time.Duration
	clearedUntil loop.Time
}

// noteFirst takes the first response for the baseline. Under overload from the start, no later one comes from an idle backend.
// It is discounted, since it also paid for connections and cold caches.
func (w *watch) noteFirst(s sample) {
	if !w.hasBaseline && s.outcome == Answered {
		w.baseline = s.latency * 2 / 3
		w.hasBaseline = true
	}
}

func (c *controller) judgeWatched(recent *window, inFlight int, now loop.Time) {
	w := &c.watch
	present := recent.load()
	former := w.suspect
	w.suspect = load{}
	w.lowerBaseline(recent)
	rise := time.Duration(2)
	if recent.isScattered() {
		rise = 4
	}
	jumped := present.latency > 3*w.previous
	w.previous = present.latency
	isCalm := !w.hasBaseline || present.latency <= max(rise*w.baseline, w.baseline+toleratedDelay)
	switch {
	case isCalm, present.latency <= w.plateau*5/4:
	case jumped && w.baseline > 0 && recent.showsNoQueue():
		w.plateau = present.latency
	case present.concurrency < minTrialConcurrency, w.isCleared(present, now):
	case former == load{}, present.isCatchingUp(former):
		w.suspect = present
	case float64(inFlight) > 1.3*present.concurrency && !recent.isInOrder():
		// Only the quicker of many new requests have ended so far, and they are no fair sample.
	default:
		c.beginTrial(recent, inFlight, now)
	}
}

func (w *watch) lowerBaseline(recent *window) {
	w.pooled.merge(&recent.latencies)
	if w.pooled.count >= baselineSamples {
		w.baseline = min(w.baseline, w.pooled.quantileTime(0.25))
		w.pooled = histogram{}
	}
}

// followProbe raises the baseline only if the probe left the backend idle, and then by steps, since a stall can look like that.
func (w *watch) followProbe(probe *window, idled bool) {
	latency := probe.load().latency
	switch {
	case !idled:
		w.baseline = min(w.baseline, latency)
	case probe.isScattered():
		w.baseline = latency
	default:
		w.baseline = min(latency, 2*w.baseline+slack)
	}
}

// isFarAbove reports whether a window is so slow that it shows either a queue or a backend that has changed.
// A long queue evens latencies out, so scattered ones show none, whatever luck the baseline had.
func (w *watch) isFarAbove(recent *window) bool {
	return !recent.isScattered() && recent.load().latency > 3*w.baseline+slack
}

// showsNoQueue reports whether requests took the same time, however many were ahead of them. A part of a burst
// that is queueing can look the same, so this excuses only the latency that was seen.
func (w *window) showsNoQueue() bool {
	return w.abandoned == 0 && w.positions.spread() > 1.8 && w.latencies.spread() < 1.1
}

// isCatchingUp reports whether concurrency is growing much faster than latency. It does so just after a backend has
// become slow, when a trial would hold back far more than it means to.
func (l load) isCatchingUp(former load) bool {
	growth := l.concurrency / former.concurrency
	return growth > 1.15 && float64(l.latency)/float64(former.latency) < math.Sqrt(growth)
}

func (w *watch) isCleared(l load, now loop.Time) bool {
	return now < w.clearedUntil && l.concurrency <= clearedMargin*w.cleared.concurrency &&
		float64(l.latency) <= clearedMargin*float64(w.cleared.latency)
}

// clear notes a trial that found no queue. One may be wrong by chance, so the baseline moves only from the
// third on, and only if that showed no sign of a queue at all.
func (w *watch) clear(t *trial, now loop.Time) {
	l := t.suspect
	if w.clearedFor > firstCleared && t.steps == 1 {
		w.baseline = l.latency
	}
	if now < w.clearedUntil {
		l = load{max(l.concurrency, w.cleared.concurrency), max(l.latency, w.cleared.latency)}
	}
	w.cleared = l
	w.clearedFor = min(max(4*w.clearedFor, firstCleared), maxCleared)
	w.clearedUntil = now.Add(max(w.clearedFor, clearedLatencies*l.latency))
}
