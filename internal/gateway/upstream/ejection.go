package upstream

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	// ejectionDoublings caps the time that a server which keeps failing is left out, at 8 times the first.
	ejectionDoublings = 3
	// ejectionChance is how unlikely a streak of failures must be, at the rate at which the other
	// servers fail, before it is put down to the server and not to the requests.
	ejectionChance = 1e-9
	// burstTime is how long the other servers are given to fail their part of one burst of bad requests.
	burstTime = time.Second
)

// A tally counts outcomes.
type tally struct{ served, failed int }

func (t *tally) add(outcome Outcome) {
	switch outcome {
	case Success, Rejection:
		t.served++
	case Failure:
		t.failed++
	case Error:
	}
}

// A trial is what one loop has seen during a server's present streak of failures. A bad request fails on
// every server, so the streak counts against this one only if the others did better meanwhile.
type trial struct {
	streak   int64 // which of the server's streaks it is about
	began    loop.Time
	inFlight int   // requests that the server had at its first failure
	failures int   // the server's own
	before   tally // the balancer's, when the trial began
	diverted tally // of the requests that Hash sent elsewhere
}

func (s *Server) ejected(now loop.Time) bool { return int64(now) < s.ejectedUntil.Load() }

func (p *Pool) clearStrikes() {
	s := p.Server
	if s.ejected(p.loop.Now()) {
		return
	}
	s.strikes.Store(0)
	s.streaksEnded.Add(1)
	if s.ejections.Swap(0) != 0 {
		s.log.Info("server is back from ejection")
	}
}

// addStrike counts a failure, and ejects the server once the evidence is enough. Its strikes stay until
// it succeeds, so after its time is up one more failure ejects it again.
func (p *Pool) addStrike() {
	b, s, now := p.balancer, p.Server, p.loop.Now()
	if b.EjectAfter == 0 || len(b.servers) < 2 {
		return
	}
	if streak := s.streaksEnded.Load() + 1; p.trial.streak != streak {
		p.trial = trial{streak: streak, began: now, inFlight: p.requests, before: b.witnessed}
		p.trial.before.failed-- // leave out the present failure
	}
	p.trial.failures++
	if s.ejected(now) {
		return
	}
	strikes := int(s.strikes.Add(1))
	if strikes >= b.EjectAfter && p.outlastsBurst() && p.othersDoBetter(strikes) {
		p.eject(strikes)
	}
}

// outlastsBurst is false while all the failures may come from one burst of bad requests, whose share on the
// other servers has not failed yet.
func (p *Pool) outlastsBurst() bool {
	return p.trial.failures > p.trial.inFlight || p.loop.Now().Sub(p.trial.began) >= burstTime
}

func (p *Pool) othersDoBetter(strikes int) bool {
	b, t := p.balancer, &p.trial
	others := tally{served: b.witnessed.served - t.before.served, failed: b.witnessed.failed - t.before.failed - t.failures}
	needed := max(b.EjectAfter-1, 1)
	if b.Rule == Hash { // the others have keys of their own, so only the requests that were diverted tell
		others = t.diverted
		needed = 2 * b.EjectAfter
	}
	if others.served < needed {
		return false
	}
	rate := max(float64(others.failed)/float64(others.served+others.failed), b.errorRateOfOthers(p))
	return math.Pow(rate, float64(strikes)) < ejectionChance
}

// errorRateOfOthers returns the mean error rate of the other servers that are up.
func (b *Balancer) errorRateOfOthers(p *Pool) float64 {
	var sum float64
	var n int
	for _, other := range b.pools {
		if other != p && other.Server.State(p.loop.Now()) == Up {
			sum += other.errorRate
			n++
		}
	}
	return sum / float64(max(n, 1))
}

// suspected reports whether the server has failed often enough in a row, and waits only for evidence.
func (p *Pool) suspected() bool {
	after := p.balancer.EjectAfter
	return after > 0 && int(p.Server.strikes.Load()) >= after
}

func (p *Pool) eject(strikes int) {
	b, s, now := p.balancer, p.Server, p.loop.Now()
	if !b.Upstream.mu.TryLock() { // a loop never waits, and the next failure will try again
		return
	}
	defer b.Upstream.mu.Unlock()
	out := 1
	for _, other := range b.servers {
		if other.State(now) != Up && other != s {
			out++
		}
	}
	if out > len(b.servers)/2 || s.ejected(now) { // the rest could not carry the load
		return
	}
	period := b.EjectFor << min(s.ejections.Add(1)-1, ejectionDoublings)
	s.ejectedUntil.Store(int64(now.Add(period)))
	b.Counts.Ejections++
	s.log.Warn("server ejected: its requests fail while those of the others succeed", "failures", strikes, "for", period)
}
