package upstream

// An Outcome is what one attempt says about its server.
type Outcome uint8

// The outcomes, from best to worst.
const (
	// Success is a good response.
	Success Outcome = iota
	// Rejection is a response that blames the request, such as 404.
	Rejection
	// Error is a response that counts in balancing, but not toward ejection.
	Error
	// Failure counts in both.
	Failure
)

const (
	// errorMemory is about how many outcomes a pool's error rate remembers.
	errorMemory = 32
	// errorMargin is just under what one error adds to the rate, so that the first one already counts.
	errorMargin = 0.02
	// negligibleRate is where a decaying error rate becomes zero, which restores the fast path.
	negligibleRate = 0.005
	// usualRejections is how many rejections in a row are still put down to the requests. A server that
	// answers everything with 404 or 401 fails as fast as one that answers 500.
	usualRejections = 8
)

// recentOutcomes is what one loop remembers of a server's recent outcomes.
type recentOutcomes struct {
	errorRate  float64 // a moving average, from 0 to 1
	rejections int     // in a row
	// turns is how many requests a server that fails more than the others may still be given.
	turns float64
}

// Observe notes the outcome of the attempt that the claim was granted for.
func (c *Claim) Observe(outcome Outcome) {
	p := c.counted
	if p == nil {
		return
	}
	c.observed = true
	if outcome != Success || p.errorRate != 0 || p.rejections != 0 {
		p.updateErrorRate(outcome)
	}
	p.balancer.outcomes.add(outcome)
	switch from := c.divertedFrom; {
	case from == nil:
	case from.role == p.role:
		from.streak.diverted.add(outcome)
	default:
		from.streak.trial.outcomes.add(outcome)
	}
	if outcome <= Rejection {
		p.Server.noteSuccess(p.loop.Now())
	}
	if outcome == Failure {
		p.countFailure()
	} else if p.Server.failuresInRow.Load() != 0 {
		p.clearFailures()
	}
}

func (p *Pool) updateErrorRate(outcome Outcome) {
	if outcome == Rejection {
		p.rejections++
	} else {
		p.rejections = 0
	}
	p.errorRate -= p.errorRate / errorMemory
	if outcome >= Error || p.rejections > usualRejections {
		p.errorRate += 1.0 / errorMemory
		p.balancer.seesErrors = true
	}
	if p.errorRate < negligibleRate {
		p.errorRate = 0
	}
}

// failsMoreThan reports whether the pool's error rate is clearly above another.
func (p *Pool) failsMoreThan(rate float64) bool { return p.errorRate > 1.5*rate+errorMargin }
