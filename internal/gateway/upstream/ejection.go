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

// An outcomeCounts counts outcomes.
type outcomeCounts struct{ served, failed int }

func (t *outcomeCounts) add(outcome Outcome) {
	switch outcome {
	case Success, Rejection:
		t.served++
	case Failure:
		t.failed++
	case Error:
	}
}

func (t outcomeCounts) failureRate() float64 { return float64(t.failed) / float64(t.served+t.failed) }

// A failureStreak is what one loop has seen during a server's present streak of failures. A bad request fails on
// every server, so the streak counts against this one only if the others did better meanwhile.
type failureStreak struct {
	streak   int64 // which of the server's streaks it is about
	began    loop.Time
	inFlight int           // requests that the server had at its first failure
	failures int           // the server's own
	before   outcomeCounts // the balancer's, when the streak began
	diverted outcomeCounts // of the requests that Hash sent elsewhere
	trial    backupTrial
}

func (s *Server) ejected(now loop.Time) bool { return int64(now) < s.ejectedUntil.Load() }

func (p *Pool) clearFailures() {
	s := p.Server
	if s.ejected(p.loop.Now()) {
		return
	}
	s.failuresInRow.Store(0)
	s.streaksEnded.Add(1)
	if s.ejections.Swap(0) != 0 {
		s.log.Info("server is back from ejection")
	}
}

// countFailure counts a failure, and ejects the server once the evidence is enough. The count stays until
// it succeeds, so after its time is up one more failure ejects it again.
func (p *Pool) countFailure() {
	b, s, now := p.balancer, p.Server, p.loop.Now()
	if b.EjectAfter == 0 || len(b.servers) < 2 {
		return
	}
	if streak := s.streaksEnded.Load() + 1; p.streak.streak != streak {
		p.streak = failureStreak{streak: streak, began: now, inFlight: p.requests, before: b.outcomes}
		p.streak.before.failed-- // leave out the present failure
	}
	p.streak.failures++
	if s.ejected(now) {
		return
	}
	failuresInRow := int(s.failuresInRow.Add(1))
	if failuresInRow < b.EjectAfter || !p.outlastsBurst() {
		return
	}
	if p.othersDoBetter(failuresInRow) || p.backupsDoBetter(failuresInRow) {
		p.eject(failuresInRow)
	}
}

// outlastsBurst is false while all the failures may come from one burst of bad requests, whose share on the
// other servers has not failed yet.
func (p *Pool) outlastsBurst() bool {
	return p.streak.failures > p.streak.inFlight || p.loop.Now().Sub(p.streak.began) >= burstTime
}

func (p *Pool) othersDoBetter(failuresInRow int) bool {
	b, t := p.balancer, &p.streak
	others := outcomeCounts{served: b.outcomes.served - t.before.served, failed: b.outcomes.failed - t.before.failed - t.failures}
	needed := max(b.EjectAfter-1, 1)
	if b.Algorithm == Hash { // the others have keys of their own, so only the requests that were diverted tell
		others = t.diverted
		needed = 2 * b.EjectAfter
	}
	if others.served < needed {
		return false
	}
	return isUnlikely(failuresInRow, max(others.failureRate(), b.errorRateOfOthers(p)))
}

// isUnlikely reports whether a streak is too long to be put down to requests that fail at this rate.
func isUnlikely(failuresInRow int, rate float64) bool {
	return math.Pow(rate, float64(failuresInRow)) < ejectionChance
}

// errorRateOfOthers returns the mean error rate of the other servers of its role that are up.
func (b *Balancer) errorRateOfOthers(p *Pool) float64 {
	var sum float64
	var n int
	for _, other := range b.pools {
		if other != p && other.role == p.role && other.Server.State(p.loop.Now()) == Up {
			sum += other.errorRate
			n++
		}
	}
	return sum / float64(max(n, 1))
}

// suspected reports whether the server has failed often enough in a row, and waits only for evidence.
func (p *Pool) suspected() bool {
	after := p.balancer.EjectAfter
	return after > 0 && int(p.Server.failuresInRow.Load()) >= after
}

// canSpare reports whether half of the servers would still be up without s, to carry the load. Those that
// carry none now, since they are drained or are backups that are down, do not count.
func (b *Balancer) canSpare(s *Server, now loop.Time) bool {
	up, out := 0, 1
	for i, other := range b.servers {
		switch {
		case other == s, b.roles[i] == Drained:
		case other.State(now) == Up:
			up++
		case b.roles[i] == Primary:
			out++
		}
	}
	return up >= out
}

func (p *Pool) eject(failuresInRow int) {
	b, s, now := p.balancer, p.Server, p.loop.Now()
	if !b.Upstream.mu.TryLock() { // a loop never waits, and the next failure will try again
		return
	}
	defer b.Upstream.mu.Unlock()
	canLeave := b.canSpare(s, now) || p.role == Primary && b.onlyBackupsAreTrusted()
	if !canLeave || s.ejected(now) {
		return
	}
	period := b.EjectFor << min(s.ejections.Add(1)-1, ejectionDoublings)
	s.ejectedUntil.Store(int64(now.Add(period)))
	b.Counts.Ejections++
	s.log.Warn("server ejected: its requests fail while those of the others succeed", "failures", failuresInRow, "for", period)
}
