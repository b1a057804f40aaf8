package upstream

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
)

// sampleSize is how many servers LeastRequests compares. More choices than a few gain almost nothing.
const sampleSize = 8

// A Balancer is one loop's view of an Upstream. Its counts are that loop's own.
type Balancer struct {
	Upstream *Upstream
	*loopStats

	*serverList // the snapshot that pools matches
	local       *conn.Local
	pools       []*Pool
	turn        int // the index at which the next search starts
	uncredited  int // requests that are not yet added to the retry budget
	random      rand.PCG
	closed      bool
}

// loopStats holds the counts that a Balancer shares with those of the upstream's other versions.
type loopStats struct {
	// Counts covers the pools of former servers too.
	Counts Counts

	outcomes   outcomeCounts // the outcomes on all its servers
	seesErrors bool          // some pool may have an error rate
}

// Counts are what one loop did with an upstream.
type Counts struct {
	Open                     int
	Opened, Failed           uint64
	Ejections, RetriesDenied uint64
	// Replies counts final replies by the first digit of their status.
	Replies [10]uint64
	Copies  CopyCounts
}

// NewBalancer makes the Balancer of one loop. The seed breaks ties, so that loops do not move in step.
func NewBalancer(u *Upstream, local *conn.Local, seed uint64) *Balancer {
	b := &Balancer{Upstream: u, loopStats: new(loopStats), local: local, turn: local.Loop.Index()}
	b.random.Seed(seed, uint64(local.Loop.Index()))
	b.Refresh()
	return b
}

// pickFirst returns the pool for a request's first attempt, or nil. A request for a server that
// is suspected of failing may be diverted to another one.
func (b *Balancer) pickFirst(key uint64) (p, divertedFrom *Pool) {
	b.Refresh()
	if len(b.pools) == 1 && b.roles[0] != Drained && b.pools[0].Server.unhealthyReason.Load() == nil {
		return b.pools[0], nil
	}
	p = b.pickNext(key, nil)
	if p == nil || !p.suspected() {
		return p, nil
	}
	if p.role == Primary && b.onlyBackupsAreTrusted() {
		if backup := b.divertToBackup(p, key); backup != nil {
			return backup, p
		}
		return p, nil // its turn must not go to another suspected primary
	}
	if b.Algorithm == Hash {
		return b.divert(p, key)
	}
	return p, nil
}

// pickNext returns the pool of the best server that is not among those tried, or nil. It passes over
// backups, and servers that are not Up, while there are others. key matters only under Hash.
func (b *Balancer) pickNext(key uint64, tried []*Pool) *Pool {
	b.Refresh()
	for _, t := range tiers {
		if p := b.pick(key, tried, t); p != nil {
			return p
		}
	}
	return nil
}

func (b *Balancer) pick(key uint64, tried []*Pool, among tier) (best *Pool) {
	n := len(b.pools)
	if n == 0 {
		return nil
	}
	at := b.turn % n
	wanted := n // how many eligible servers to compare
	switch {
	case b.Algorithm == LeastRequests && b.seesErrors:
		return b.pickAmongFailing(tried, among)
	case b.Algorithm == LeastRequests:
		at = int(b.random.Uint64() % uint64(n))
		wanted = sampleSize
	case b.Algorithm == RoundRobin && !b.weighted:
		wanted = 1
	}
	var bestScore float64
	var totalWeight int
	for seen := 0; seen < n && wanted > 0; seen++ {
		p, weight := b.pools[at], b.weights[at]
		eligible := b.inTier(at, among)
		at++
		if at == n {
			at = 0
		}
		if !eligible || slices.Contains(tried, p) {
			continue
		}
		score := b.score(p, weight, key)
		if best == nil || score < bestScore {
			best, bestScore = p, score
		}
		wanted--
		totalWeight += weight
	}
	b.turn = at
	if best != nil && b.Algorithm == RoundRobin {
		best.credit -= totalWeight
	}
	return best
}

// score is lowest for the best server.
func (b *Balancer) score(p *Pool, weight int, key uint64) float64 {
	switch b.Algorithm {
	case RoundRobin: // smooth weighted round robin: each gains its weight in credit, and the winner pays the total
		p.credit += weight
		return float64(-p.credit)
	case Hash: // rendezvous: a server that comes or goes moves only its own keys, and every process agrees
		return b.weightedDraw(mix(key^p.Server.hash), weight)
	}
	const tieBreak = 1e-9
	return float64(p.requests)/float64(weight) + tieBreak*b.weightedDraw(b.random.Uint64(), weight)
}

// weightedDraw turns random bits into a number whose chance of being the lowest is proportional to weight.
func (b *Balancer) weightedDraw(bits uint64, weight int) float64 {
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
	if latest := b.Upstream.serverList.Load(); latest != b.serverList {
		b.syncPools(latest)
	}
}

func (b *Balancer) syncPools(latest *serverList) {
	former := b.pools
	byServer := make(map[*Server]*Pool, len(former))
	for _, p := range former {
		byServer[p.Server] = p
	}
	b.serverList = latest
	b.pools = make([]*Pool, len(latest.servers))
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
			b.removePool(p)
		}
	}
	for i, p := range b.pools {
		p.setRole(latest.roles[i])
	}
}

// Successor returns the Balancer for a later version of the upstream, with the pools of the servers that
// stay. Exchanges under way go on picking from b, and so among the servers that they began with.
func (b *Balancer) Successor(u *Upstream) *Balancer {
	b.Refresh()
	if u == b.Upstream {
		return b
	}
	next := &Balancer{Upstream: u, loopStats: b.loopStats, local: b.local, pools: b.pools, turn: b.turn, uncredited: b.uncredited, random: b.random}
	next.Refresh()
	for _, p := range next.pools {
		p.eachPool(func(p *Pool) { p.balancer = next })
	}
	return next
}

// removePool closes the pool of a server that has left, and cuts it off from the other pools. Through them,
// one long exchange would keep every later Balancer in memory.
func (b *Balancer) removePool(p *Pool) {
	p.close()
	alone := &Balancer{Upstream: b.Upstream, loopStats: b.loopStats, serverList: &serverList{Spec: p.balancer.Spec}, local: b.local, closed: true}
	p.eachPool(func(p *Pool) { p.balancer = alone })
}

// Close closes each connection as soon as it is unused. Exchanges under way can still pick.
func (b *Balancer) Close() {
	b.closed = true
	for _, p := range b.pools {
		p.close()
	}
}

// Role returns the role of the server that Requests visits at an index.
func (b *Balancer) Role(index int) Role { return b.roles[index] }

// Requests calls visit with each server and the requests that this loop has on it.
func (b *Balancer) Requests(visit func(s *Server, weight, requests int)) {
	b.Refresh()
	for i, p := range b.pools {
		visit(p.Server, b.weights[i], p.requests)
	}
}
