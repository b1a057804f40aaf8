package autolimit

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	// The limit aims at a latency of headroom times that without a queue, plus slack. The short queue that is left keeps
	// the backend busy between a response and the next request.
	headroom = 1.8
	slack    = 2 * time.Millisecond
	minLimit = 3
	// Under smallLimit, a probe of scattered latencies is slow, costly and unsure. The scatter itself shows that the queue is short.
	smallLimit = 12

	// A probe halves the limit to see the latency without a queue. That costs some throughput, so probes are at
	// least probeInterval apart, and take at most one part in probeSpacing of the time.
	probeInterval = time.Second
	probeSpacing  = 3
	// stableInterval follows a probe that found what the one before did.
	stableInterval = 3 * time.Second
	// calmToLift is the time without a refusal after which the limit is lifted.
	calmToLift = 5 * time.Second
)

// A track keeps the limit near the start of the queue while there is more demand than the backend can serve.
type track struct {
	limit       int     // outside probes
	unqueued    float64 // the mean latency of the last probe, in microseconds
	confirmed   float64 // that of the last probe that left the backend idle at times
	steady      window  // the windows since the limit last changed
	descents    int     // the probes in a row that were still in the queue
	probing     bool
	draining    bool
	drainBegan  loop.Time
	probeBegan  loop.Time
	nextProbe   loop.Time
	lastRefusal loop.Time
}

func (t *track) repeatsConfirmed() bool { return math.Abs(t.unqueued-t.confirmed) < 0.12*t.confirmed }

// limitFor applies Little's law: the throughput under a window's load, times the latency that is aimed at.
func limitFor(w *window, unqueued float64) int {
	return max(int(math.Round(w.throughput()*(headroom*unqueued+float64(slack.Microseconds())))), minLimit)
}

// firstLimit guesses the latency without a queue from the baseline. That tends to be too low, so the guess is bounded.
func (c *controller) firstLimit(queued *window) int {
	latency := queued.latencies.mean()
	lowest := latency / 5
	if queued.latencies.spread() < 1.1 {
		lowest = latency / 10
	}
	return limitFor(queued, min(max(1.2*float64(c.watch.baseline.Microseconds()), lowest), latency/2))
}

func (c *controller) beginLimiting(limit, inFlight int, now loop.Time) {
	c.state = limiting
	c.watch = watch{baseline: c.watch.baseline, hasBaseline: true}
	c.runaway = runaway{}
	c.track = track{lastRefusal: now}
	c.moveLimit(limit, inFlight, now)
}

func (c *controller) moveLimit(limit, inFlight int, now loop.Time) {
	t := &c.track
	t.limit = max(limit, minLimit)
	t.probing = false
	t.steady = window{}
	c.setLimit(t.limit, inFlight, now)
}

func (c *controller) judgeLimited(recent *window, inFlight int, now loop.Time) {
	t := &c.track
	switch {
	case recent.collapsed():
		t.limit = t.limit * 2 / 3
		c.drain(now)
	case t.probing:
		c.judgeProbe(recent, inFlight, now)
	case recent.refused*50 < recent.latencies.count: // the limit is hardly reached, and a probe would be the only cause of refusals
		t.steady = window{}
	default:
		c.judgeSteady(recent, inFlight, now)
	}
}

// drain lets almost nothing in while the backend works off requests that nobody waits for any more.
func (c *controller) drain(now loop.Time) {
	c.track.draining = true
	c.track.drainBegan = now
	c.limit = minLimit
}

func (c *controller) judgeDraining(s sample, inFlight int, now loop.Time) {
	t := &c.track
	if s.outcome == Answered && s.latency < now.Sub(t.drainBegan) {
		t.draining = false
		c.moveLimit(t.limit, inFlight, now)
	}
}

// judgeSteady may raise the limit, but lowers it only by a probe: higher latency may mean that the work itself takes longer.
func (c *controller) judgeSteady(recent *window, inFlight int, now loop.Time) {
	t := &c.track
	t.steady.merge(recent)
	latency := recent.latencies.mean()
	switch {
	case t.limit < smallLimit && recent.isWidelyScattered():
		c.moveLimit(t.limit*3/2, inFlight, now)
	case t.limit < smallLimit && t.steady.isScattered() && recent.isScattered():
		// The queue is short, so the limit stays.
	case now >= t.nextProbe, latency > 2*(headroom*t.unqueued+float64(slack.Microseconds())) && t.limit > minLimit:
		t.probing = true
		t.probeBegan = now
		c.setLimit((t.limit+1)/2, inFlight, now)
	case latency < 1.25*t.unqueued && !c.watch.isFarAbove(recent):
		t.nextProbe = min(t.nextProbe, now.Add(probeInterval))
		c.moveLimit(t.limit*3/2, inFlight, now)
	}
}

func (c *controller) judgeProbe(probe *window, inFlight int, now loop.Time) {
	t := &c.track
	slowed := t.unqueued > 0 && probe.latencies.mean() > 1.25*t.unqueued
	t.unqueued = probe.latencies.mean()
	t.nextProbe = now.Add(max(probeInterval, probeSpacing*now.Sub(t.probeBegan)))
	kept := probe.throughput() / t.steady.throughput()
	isUnsure := probe.isWidelyScattered() && probe.latencies.count < 2*ampleSamples
	stayedBusy := kept > 0.95 && !isUnsure || kept > minKept && c.watch.isFarAbove(probe)
	switch {
	case kept > minKept && t.repeatsConfirmed() && !c.watch.isFarAbove(probe):
		t.nextProbe = max(t.nextProbe, now.Add(stableInterval))
	case !stayedBusy:
		t.confirmed = t.unqueued
	case t.unqueued >= float64(slack.Microseconds()):
		c.descend(inFlight, now)
		return
	}
	t.descents = 0
	c.watch.followProbe(probe, kept <= minKept && !slowed)
	ceiling := 2 * t.limit
	if slowed || c.watch.isFarAbove(probe) { // it may have been a stall, so it takes a further probe to believe in a change
		ceiling = t.limit
		t.nextProbe = now
	}
	c.moveLimit(min(max(limitFor(&t.steady, t.unqueued), limitFor(probe, t.unqueued)), ceiling), inFlight, now)
}

// descend follows a probe that kept the backend as busy, so the queue starts further down. Once may be chance.
func (c *controller) descend(inFlight int, now loop.Time) {
	t := &c.track
	t.descents++
	limit := t.limit * 3 / 4
	if t.descents > 1 {
		limit = t.limit * 3 / 5
	}
	if limit > minLimit {
		t.nextProbe = now
	}
	c.moveLimit(limit, inFlight, now)
}
