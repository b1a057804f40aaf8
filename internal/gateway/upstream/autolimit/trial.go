package autolimit

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	// trialShare is the lower of a trial's two limits, as a share of the concurrency that raised the suspicion.
	trialShare = 0.55
	// A queue is proved when latency has followed the limit down and up again for minTrial, so that neither a burst
	// nor a change in the mix of requests passes for one, and when the difference is minProof standard errors.
	minTrial = 2 * time.Second
	minProof = 4
	// minKept is the share of its throughput that a backend with a queue keeps at about half the concurrency, even by bad luck.
	minKept = 0.68
	// maxTrialSteps ends a trial that stays undecided.
	maxTrialSteps = 24
)

// A trial switches between two limits. Behind a queue, the lower one shortens latency and costs no throughput.
// Without a queue latency stays as it is, and the trial ends after its first step.
type trial struct {
	suspect         load
	began, deadline loop.Time
	steps, misses   int
	// high and low gather the windows at each limit, and last is the latest of them.
	high, low window
	last      window
	// arrived and ended count the requests of the present step.
	arrived, ended int
	// widening is a last step at twice the higher limit, which shows whether the backend can take what is held.
	widening bool
}

func (t *trial) highLimit() int { return int(math.Ceil(t.suspect.concurrency)) }
func (t *trial) lowLimit() int  { return int(t.suspect.concurrency * trialShare) }
func (t *trial) isLow() bool    { return t.steps%2 == 1 }

func (t *trial) demandHasPaused(inFlight int) bool { return 3*(inFlight+1) < 2*t.lowLimit() }

// isOutrun reports whether more requests come than even a backend without a queue would serve at the higher limit.
func (t *trial) isOutrun(limit int) bool {
	return float64(t.arrived) > 1.3*float64(t.ended)*max(float64(t.highLimit())/float64(limit), 1)
}

func (t *trial) keptThroughput() bool { return t.low.throughput() > 0.8*t.high.throughput() }

func (t *trial) hasFailed() bool { return t.misses > (t.steps+2)/5 || t.steps == maxTrialSteps }

func (t *trial) isLongEnough(now loop.Time) bool {
	elapsed := now.Sub(t.began)
	return t.steps >= 5 && elapsed >= minTrial || t.steps >= 3 && t.misses == 0 && elapsed >= 2*minTrial
}

func (c *controller) beginTrial(suspect *window, inFlight int, now loop.Time) {
	c.state = inTrial
	c.trial = trial{suspect: suspect.load(), began: now, high: *suspect, last: *suspect}
	c.nextTrialStep(inFlight, now)
}

func (c *controller) nextTrialStep(inFlight int, now loop.Time) {
	t := &c.trial
	t.steps++
	limit := t.highLimit()
	if t.isLow() {
		limit = t.lowLimit()
	}
	c.beginTrialStep(limit, inFlight, now)
}

func (c *controller) beginTrialStep(limit, inFlight int, now loop.Time) {
	t := &c.trial
	t.arrived = 0
	t.ended = 0
	c.setLimit(limit, inFlight, now)
	roundTrips := float64(c.unsettled+c.samplesWanted()) / float64(t.lowLimit())
	t.deadline = now.Add(time.Second + time.Duration(2*roundTrips*t.high.latencies.mean())*time.Microsecond)
}

func (c *controller) judgeTrial(recent *window, inFlight int, now loop.Time) {
	t := &c.trial
	high, low := recent, &t.last
	gathered := &t.high
	if t.isLow() {
		high, low = low, high
		gathered = &t.low
	}
	if !followsLimit(high, low) {
		t.misses++
	}
	gathered.merge(recent)
	t.last = *recent
	proof := t.high.latencies.exceeds(&t.low.latencies)

	switch {
	case recent.collapsed():
		c.beginLimiting(min(t.lowLimit(), c.firstLimit(&t.high)), inFlight, now)
		c.drain(now)
	case recent.positions.mean() < 0.75*float64(c.limit): // the demand has gone
		c.resumeWatching(now)
	case t.widening && t.isOutrun(c.limit):
		c.beginTrial(recent, inFlight, now)
	case t.isOutrun(c.limit) && (t.hasFailed() || t.steps >= 3 && !t.keptThroughput()):
		// The trial met a stall, or began below the queue. To let all the held requests go would bury the backend.
		t.widening = true
		c.beginTrialStep(2*t.highLimit(), inFlight, now)
	case t.widening, t.hasFailed():
		c.watch.clear(t, now)
		c.resumeWatching(now)
	case t.isLongEnough(now) && proof >= minProof && t.keptThroughput():
		c.beginLimiting(c.firstLimit(&t.high), inFlight, now)
	default:
		c.nextTrialStep(inFlight, now)
	}
}

// followsLimit reports whether lower concurrency gave lower latency at about the same throughput, as a queue would.
func followsLimit(high, low *window) bool {
	kept := low.throughput() / high.throughput()
	return kept > minKept && kept < 1.7 && float64(low.load().latency) < 0.87*float64(high.load().latency)
}
