package record

import "time"

// A Phase is what a request is waiting for. At any moment it is in exactly one.
type Phase uint8

// The phases, in their usual order.
const (
	PhaseGuards   Phase = iota // the verdict of the route's guards
	PhaseQueue                 // a connection that this request did not open
	PhaseConnect               // a connection that it did
	PhaseRequest               // the client's body
	PhaseUpstream              // the response's headers
	PhaseResponse              // the response's body
	PhaseClient                // a client that reads slowly

	// PhaseCount sizes tables that are indexed by Phase.
	PhaseCount
)

var phaseNames = [PhaseCount]string{"guards", "queue", "connect", "request", "upstream", "response", "client"}

// String is the phase's key in the log, and its label in metrics.
func (p Phase) String() string { return phaseNames[p] }

// A Timing is how long one request spent in each phase.
type Timing [PhaseCount]time.Duration

// Longest is the phase that took the most time.
func (t *Timing) Longest() (longest Phase) {
	for p := range PhaseCount {
		if t[p] > t[longest] {
			longest = p
		}
	}
	return longest
}

// serverTime leaves out what a server has no say in.
func (t *Timing) serverTime() time.Duration {
	return t[PhaseQueue] + t[PhaseConnect] + t[PhaseUpstream] + t[PhaseResponse]
}

// PhaseTotals add up the Timing of many requests, in nanoseconds. Integers would overflow within days
// under many tunnels.
type PhaseTotals [PhaseCount]float64

// Add counts one request.
func (s *PhaseTotals) Add(t *Timing) {
	s[PhaseUpstream] += float64(t[PhaseUpstream])
	s[PhaseResponse] += float64(t[PhaseResponse])
	if t[PhaseGuards]|t[PhaseQueue]|t[PhaseConnect]|t[PhaseRequest]|t[PhaseClient] == 0 { // as for most requests
		return
	}
	for _, p := range [...]Phase{PhaseGuards, PhaseQueue, PhaseConnect, PhaseRequest, PhaseClient} {
		s[p] += float64(t[p])
	}
}

// Merge adds other totals.
func (s *PhaseTotals) Merge(other *PhaseTotals) {
	for p := range other {
		s[p] += other[p]
	}
}

// Seconds is the total of one phase.
func (s *PhaseTotals) Seconds(p Phase) float64 { return s[p] / float64(time.Second) }

// latencyTiming is the part of Timing that adds up to Latency.
func (r *Request) latencyTiming() Timing {
	t := r.Timing
	if r.Stream { // only the wait for the client's body has a part on each side of the response's headers
		t[PhaseResponse] = 0
		t[PhaseClient] = 0
		t[PhaseRequest] = r.Latency() - t[PhaseGuards] - t.serverTime()
	}
	return t
}

// CutToLatency makes the record of a Stream end at the response's headers.
func (r *Request) CutToLatency() {
	r.Timing = r.latencyTiming()
	r.Ended = r.Began.Add(r.Latency())
}

// AttemptTiming is the part of Timing that passed during one attempt.
func (r *Request) AttemptTiming(index int) Timing {
	t := r.Timing
	if atEnd := r.Attempts[index].timingAtEnd; atEnd != nil {
		t = *atEnd
	}
	if index > 0 {
		for p, before := range r.Attempts[index-1].timingAtEnd {
			t[p] -= before
		}
	}
	t[PhaseGuards] = 0
	return t
}
