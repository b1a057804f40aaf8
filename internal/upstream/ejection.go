package upstream

import "github.com/fullbore-go/fullbore/internal/loop"

// ejectionDoublings caps the time that a server which keeps failing is left out, at 8 times the first.
const ejectionDoublings = 3

func (s *Server) ejected(now loop.Time) bool { return int64(now) < s.ejectedUntil.Load() }

// Succeeded notes that the pool's server answered a request well.
func (p *Pool) Succeeded() {
	if s := p.Server; s.strikes.Load() != 0 && !s.ejected(p.loop.Now()) {
		s.strikes.Store(0)
		if s.ejections.Swap(0) != 0 {
			s.log.Info("server is back from ejection")
		}
	}
}

// Failed notes that the pool's server failed a request, and ejects it if that is one too many. Its
// strikes stay until it succeeds, so after its time is up one more failure ejects it again.
func (p *Pool) Failed() {
	b, s, now := p.balancer, p.Server, p.loop.Now()
	if b.EjectAfter == 0 || len(b.servers) < 2 || s.ejected(now) {
		return
	}
	if int(s.strikes.Load()) < b.EjectAfter && int(s.strikes.Add(1)) < b.EjectAfter {
		return
	}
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
	// Beyond half, the requests are the likelier cause, and the rest could not carry the load.
	if out > len(b.servers)/2 || s.ejected(now) {
		return
	}
	period := b.EjectFor << min(s.ejections.Add(1)-1, ejectionDoublings)
	s.ejectedUntil.Store(int64(now.Add(period)))
	b.Counts.Ejections++
	s.log.Warn("server ejected: requests failed in a row", "for", period)
}
