package upstream

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// A server that cannot be reached is probed after firstProbe, and then half as often each time.
const firstProbe, probeDoublings = 125 * time.Millisecond, 4

// probeLater keeps dialing an unreachable server, with or without traffic, so that no request has to
// find out that it is back.
func (p *Pool) probeLater() {
	if !p.closed && !p.Server.Reachable() {
		p.prober.SetAt(max(loop.Time(p.Server.probeAt.Load()), p.loop.Now().Add(firstProbe)))
	}
}

func (p *Pool) probe() {
	p.balancer.Refresh() // its name may have lost this address, while no request came to notice
	if !p.closed && !p.Server.Reachable() && p.Server.claimProbe(p.loop.Now()) {
		p.dialing++
		p.balancer.local.Dial(p.target, p.balancer.ConnectTimeout, &pooledConn{pool: p, probe: true})
	}
	p.probeLater()
}

// claimProbe reports whether a probe is due, to one loop only. A probe that gets no answer does not
// put off the next one.
func (s *Server) claimProbe(now loop.Time) bool {
	due := s.probeAt.Load()
	return int64(now) >= due && s.probeAt.CompareAndSwap(due, int64(now.Add(s.probePause())))
}

func (s *Server) probePause() time.Duration {
	return firstProbe << min(s.failedConnects.Load(), probeDoublings)
}
