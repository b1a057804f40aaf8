package upstream

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
)

// sampled is how many servers LeastRequests compares. More choices than a few gain almost nothing.
const sampled = 8

// A Balancer is one loop's view of an Upstream. Its counts are that loop's own.
type Balancer struct {
	Upstream *Upstream
	*history

	*roster // the snapshot that pools matches
	local   *conn.Local
	pools   []*Pool
	turn    int
	earned  int
	random  rand.PCG
	closed  bool
}

// A history passes from a Balancer to its successor, and both go on adding to it.
type history struct {
	// Counts covers the pools of former servers too.
	Counts Counts

	witnessed  tally // of all its servers
	seesErrors bool  // some pool may have an error rate
}

// Counts are what one loop did with an upstream.
type Counts struct {
	Open                     int
	Opened, Failed           uint64
	Ejections, RetriesDenied uint64
	// Replies counts final replies by the first digit of their status.
	Replies [10]uint64
}

// NewBalancer makes the Balancer of one loop. The seed breaks ties, so that loops do not move in step.
func NewBalancer(u *Upstream, local *conn.Local, seed uint64) *Balancer {
	b := &Balancer{Upstream: u, history: new(history), local: local, turn: local.Loop.Index()}
	b.random.Seed(seed, uint64(local.Loop.Index()))
	b.Refresh()
	return b
}

// pickFirst returns the pool for a request's first attempt, or nil. Under Hash that may stand in for
// a server on trial.
func (b *Balancer) pickFirst(key uint64) (p, divertedFrom *Pool) {
	b.Refresh()
	if len(b.pools) == 1 && b.pools[0].Server.sickness.Load() == nil {
		return b.pools[0], nil
	}
	p = b.pickNext(key, nil)
	if p != nil && b.Rule == Hash && p.onTrial() {
		return b.divert(p, key)
	}
	return p, nil
}

// pickNext returns the pool of the best server that is not among those tried, or nil. It passes over
// servers that are not Up while there are others. key matters only under Hash.
func (b *Balancer) pickNext(key uint64, tried []*Pool) *Pool {
	b.Refresh()
	if p := b.pick(key, tried, true); p != nil {
		return p
	}
	return b.pick(key, tried, false)
}

func (b *Balancer) pick(key uint64, tried []*Pool, onlyUp bool) (best *Pool) {
	n := len(b.pools)
	if n == 0 {
		return nil
	}
	at, wanted := b.turn%n, n
	switch {
	case b.Rule == LeastRequests && b.seesErrors:
		return b.pickAmongFailing(tried, onlyUp)
	case b.Rule == LeastRequests:
		at, wanted = int(b.random.Uint64()%uint64(n)), sampled
	case b.Rule == RoundRobin && !b.weighted:
		wanted = 1
	}
	var bestScore float64
	var offered int
	for seen := 0; seen < n && wanted > 0; seen++ {
		p, weight := b.pools[at], b.weights[at]
		at++
		if at == n {
			at = 0
		}
		if !p.eligible(onlyUp) || slices.Contains(tried, p) {
			continue
		}
		if score := b.score(p, weight, key); best == nil || score < bestScore {
			best, bestScore = p, score
		}
		wanted, offered = wanted-1, offered+weight
	}
	b.turn = at
	if best != nil && b.Rule == RoundRobin {
		best.credit -= offered
	}
	return best
}

func (p *Pool) eligible(onlyUp bool) bool {
	state := p.Server.State(p.loop.Now())
	return state == Up || !onlyUp && state != Unhealthy
}

// score is lowest for the best server.
func (b *Balancer) score(p *Pool, weight int, key uint64) float64 {
	switch b.Rule {
	case RoundRobin: // each server gains its weight, and the richest pays for all: turns come evenly spaced
		p.credit += weight
		return float64(-p.credit)
	case Hash: // rendezvous: a server that comes or goes moves only its own keys, and every process agrees
		return b.lot(mix(key^p.Server.hash), weight)
	}
	const tieBreak = 1e-9
	return float64(p.requests)/float64(weight) + tieBreak*b.lot(b.random.Uint64(), weight)
}

// lot turns random bits into a number whose chance to be the lowest goes by weight.
func (b *Balancer) lot(bits uint64, weight int) float64 {
	uniform := float64(bits>>11) / (1 << 53)
	if !b.weighted {
		return uniform
	}
	return -math.Log1p(-uniform) / float64(weight)
}

// HashKey is FNV-1a, mixed.
func HashKey(text []byte) uint64 {
	h := uint64(14695981039346656037)
	for _, c := range text {
		h = (h ^ uint64(c)) * 1099511628211
	}
	return mix(h)
}

// HashAddress is the HashKey of a client.
func HashAddress(client netip.Addr) uint64 {
	address := client.As16()
	return HashKey(address[:])
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Refresh catches up with the Upstream, and closes the pools of servers that have left it.
func (b *Balancer) Refresh() {
	if latest := b.Upstream.roster.Load(); latest != b.roster {
		b.follow(latest)
	}
}

func (b *Balancer) follow(latest *roster) {
	former, byServer := b.pools, make(map[*Server]*Pool, len(b.pools))
	for _, p := range former {
		byServer[p.Server] = p
	}
	b.roster, b.pools = latest, make([]*Pool, len(latest.servers))
	for i, s := range latest.servers {
		b.pools[i] = byServer[s]
		if b.pools[i] == nil {
			b.pools[i] = newPool(b, s, &s.target)
			b.pools[i].closed = b.closed
		}
		delete(byServer, s)
	}
	for _, p := range former {
		if byServer[p.Server] != nil {
			b.dismiss(p)
		}
	}
}

// HandOver returns the Balancer for a later version of the upstream, with the pools of the servers that
// stay. Exchanges under way go on picking from b, and so among the servers that they began with.
func (b *Balancer) HandOver(u *Upstream) *Balancer {
	b.Refresh()
	if u == b.Upstream {
		return b
	}
	next := &Balancer{Upstream: u, history: b.history, local: b.local, pools: b.pools, turn: b.turn, earned: b.earned, random: b.random}
	next.Refresh()
	for _, p := range next.pools {
		p.withSides(func(p *Pool) { p.balancer = next })
	}
	return next
}

// dismiss closes the pool of a server that has left, and cuts it off from the other pools. Through them,
// one long exchange would keep every later Balancer in memory.
func (b *Balancer) dismiss(p *Pool) {
	p.close()
	alone := &Balancer{Upstream: b.Upstream, history: b.history, roster: &roster{Spec: p.balancer.Spec}, local: b.local, closed: true}
	p.withSides(func(p *Pool) { p.balancer = alone })
}

// Close lets go of each connection as soon as it is unused. Exchanges under way can still pick.
func (b *Balancer) Close() {
	b.closed = true
	for _, p := range b.pools {
		p.close()
	}
}

// Requests calls visit with each server and the requests that this loop has on it.
func (b *Balancer) Requests(visit func(s *Server, weight, requests int)) {
	b.Refresh()
	for i, p := range b.pools {
		visit(p.Server, b.weights[i], p.requests)
	}
}
