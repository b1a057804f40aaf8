package upstream

import (
	"math/rand/v2"
	"slices"

	"github.com/fullbore-go/fullbore/internal/conn"
)

// sampled is how many servers LeastRequests compares. More choices than a few gain almost nothing.
const sampled = 8

// A Balancer is one loop's view of an Upstream. Its counts are that loop's own.
type Balancer struct {
	*Upstream
	local   *conn.Local
	servers *[]*Server // the snapshot that pools matches
	pools   []*Pool
	turn    int
	random  rand.PCG
	// Counts covers the pools of former servers too.
	Counts Counts
}

// Counts are the connections of an upstream on one loop.
type Counts struct {
	Open           int
	Opened, Failed uint64
}

// NewBalancer makes the Balancer of one loop. The seed breaks ties, so that loops do not move in step.
func NewBalancer(u *Upstream, local *conn.Local, seed uint64) *Balancer {
	b := &Balancer{Upstream: u, local: local, turn: local.Loop.Index()}
	b.random.Seed(seed, uint64(local.Loop.Index()))
	return b
}

// Pick returns the pool of the best server that is not among those tried, or nil. It passes over
// unreachable servers while there are others. key matters only under Hash.
func (b *Balancer) Pick(key uint64, tried []*Pool) *Pool {
	if latest := b.Upstream.servers.Load(); latest != b.servers {
		b.follow(latest)
	}
	if len(b.pools) == 1 && len(tried) == 0 {
		return b.pools[0]
	}
	if p := b.pick(key, tried, true); p != nil {
		return p
	}
	return b.pick(key, tried, false)
}

func (b *Balancer) pick(key uint64, tried []*Pool, onlyReachable bool) (best *Pool) {
	n := len(b.pools)
	if n == 0 {
		return nil
	}
	at, wanted := b.turn%n, 1
	switch b.Rule {
	case LeastRequests:
		at, wanted = int(b.random.Uint64()%uint64(n)), sampled
	case Hash:
		wanted = n
	}
	var bestScore uint64
	for seen := 0; seen < n && wanted > 0; seen++ {
		p := b.pools[at]
		if at++; at == n {
			at = 0
		}
		if onlyReachable && !p.Server.Reachable() {
			p.probe()
			continue
		}
		if slices.Contains(tried, p) {
			continue
		}
		if score := b.score(p, key); best == nil || score < bestScore {
			best, bestScore = p, score
		}
		wanted--
	}
	b.turn = at
	return best
}

// score is lowest for the best server. Hash is rendezvous hashing: a server that comes or goes moves
// only its own share of the keys, and every process agrees.
func (b *Balancer) score(p *Pool, key uint64) uint64 {
	if b.Rule == Hash {
		return mix(key ^ p.Server.hash)
	}
	return uint64(p.requests)<<16 | b.random.Uint64()&0xffff
}

// HashKey is FNV-1a, mixed.
func HashKey(text []byte) uint64 {
	h := uint64(14695981039346656037)
	for _, c := range text {
		h = (h ^ uint64(c)) * 1099511628211
	}
	return mix(h)
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (b *Balancer) follow(latest *[]*Server) {
	former := make(map[*Server]*Pool, len(b.pools))
	for _, p := range b.pools {
		former[p.Server] = p
	}
	pools := make([]*Pool, len(*latest))
	for i, s := range *latest {
		if pools[i] = former[s]; pools[i] == nil {
			pools[i] = newPool(b, s, &s.target)
		}
		delete(former, s)
	}
	for _, p := range b.pools {
		if former[p.Server] != nil {
			p.close()
		}
	}
	b.servers, b.pools = latest, pools
}

// Close lets go of each connection as soon as it is unused. Exchanges under way can still pick.
func (b *Balancer) Close() {
	b.follow(b.Upstream.servers.Load())
	for _, p := range b.pools {
		p.close()
	}
}
