package upstream

import "slices"

// A candidate is a server that a pick compares.
type candidate struct {
	pool   *Pool
	weight int
}

// pickAmongFailing is LeastRequests while some server has been failing. One that fails fast always has
// the fewest requests in flight, and would draw all traffic. So a server that fails more than the best
// of the sample competes only as often as its weight's share.
func (b *Balancer) pickAmongFailing(tried []*Pool, among tier) (best *Pool) {
	var room [sampleSize]candidate
	candidates := room[:0]
	n := len(b.pools)
	totalWeight := 0
	lowestRate := 1.0
	start := int(b.random.Uint64() % uint64(n))
	for seen := 0; seen < n && len(candidates) < sampleSize; seen++ {
		at := (start + seen) % n
		if p := b.pools[at]; b.inTier(at, among) && !slices.Contains(tried, p) {
			candidates = append(candidates, candidate{p, b.weights[at]})
			totalWeight += b.weights[at]
			lowestRate = min(lowestRate, p.errorRate)
		}
	}
	var bestScore float64
	for _, c := range candidates {
		if c.pool.failsMoreThan(lowestRate) {
			c.pool.turns = min(c.pool.turns+float64(c.weight)/float64(totalWeight), 1)
			if c.pool.turns < 1-1e-9 {
				continue
			}
		}
		score := b.score(c.pool, c.weight, 0)
		if best == nil || score < bestScore {
			best, bestScore = c.pool, score
		}
	}
	if best != nil {
		best.turns = 0
	}
	b.seesErrors = slices.ContainsFunc(b.pools, func(p *Pool) bool { return p.errorRate != 0 })
	return best
}

// divert sends half of the requests that Hash gives to a suspected server to their second choice. If they
// succeed there, the server is at fault and not the requests.
func (b *Balancer) divert(first *Pool, key uint64) (p, divertedFrom *Pool) {
	if b.random.Uint64()&1 == 0 {
		return first, nil
	}
	second := b.pick(key, []*Pool{first}, tier{first.role, true})
	if second == nil {
		return first, nil
	}
	return second, first
}
