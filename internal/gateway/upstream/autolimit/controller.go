package autolimit

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

type state uint8

const (
	watching state = iota // there is no limit
	inTrial               // requests beyond the limit wait
	limiting              // requests beyond the limit are refused
)

// A sample is the end of one admitted request.
type sample struct {
	latency  time.Duration
	position int
	outcome  Outcome
}

// A controller turns samples into a state and a limit.
type controller struct {
	state state
	limit int

	window        window
	unsettled     int // how many requests must still end before the window shows the present limit
	recentLatency time.Duration

	watch   watch
	runaway runaway
	trial   trial
	track   track
}

func (c *controller) observe(s sample, inFlight int, now loop.Time) {
	if c.state == limiting && c.track.draining {
		c.judgeDraining(s, inFlight, now)
		return
	}
	if c.state != limiting {
		if proof := c.runaway.observe(s, now); proof != nil {
			c.beginLimiting(c.firstLimit(proof), inFlight, now)
			return
		}
	}
	c.trial.ended++
	if c.state == inTrial && c.trial.demandHasPaused(inFlight) { // the first and the last responses of bursts must not be compared
		c.resumeWatching(now)
	}
	if c.unsettled > 0 {
		c.unsettled--
		c.window.began = now
		return
	}
	if s.outcome == Untimed {
		return
	}
	c.watch.noteFirst(s)
	c.window.add(s)
	if now.Sub(c.window.began) < minWindow || c.window.latencies.count < c.samplesWanted() || c.canAffordMoreSamples(now) {
		return
	}
	w := c.window
	c.window = window{began: now}
	c.recentLatency = w.latencies.quantileTime(0.5)
	switch c.state {
	case watching:
		c.judgeWatched(&w, inFlight, now)
	case inTrial:
		c.judgeTrial(&w, inFlight, now)
	case limiting:
		c.judgeLimited(&w, inFlight, now)
	}
}

// samplesWanted follows the limit, so that a window covers a whole round trip. A change of the limit makes requests
// travel in waves, and a part of a wave is no fair sample.
func (c *controller) samplesWanted() int {
	switch c.state {
	case inTrial:
		return max(c.limit, minSamples)
	case limiting:
		return max(c.limit, 4*c.window.samplesToJudge()/3)
	}
	return c.window.samplesToJudge()
}

// canAffordMoreSamples lengthens the windows that decide on a limit, as far as that takes little time.
func (c *controller) canAffordMoreSamples(now loop.Time) bool {
	return c.state != watching && c.window.latencies.count < ampleSamples && now.Sub(c.window.began) < ampleWindow
}

func (c *controller) tick(now loop.Time) {
	switch {
	case c.state == inTrial && now > c.trial.deadline:
		c.resumeWatching(now)
	case c.state == limiting && now.Sub(c.track.lastRefusal) > max(calmToLift, 4*c.recentLatency):
		c.resumeWatching(now)
	}
}

func (c *controller) noteRefusal(now loop.Time) {
	c.window.refused++
	c.track.lastRefusal = now
}

// setLimit also starts a new window, which skips the requests that were admitted under the former limit.
func (c *controller) setLimit(limit, inFlight int, now loop.Time) {
	c.limit = limit
	c.unsettled = max(inFlight, limit)
	c.window = window{began: now}
}

func (c *controller) resumeWatching(now loop.Time) {
	c.state = watching
	c.watch.suspect = load{}
	c.setLimit(0, 0, now)
}
