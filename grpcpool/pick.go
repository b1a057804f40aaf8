package grpcpool

import (
	"context"
	"math/rand/v2"

	"google.golang.org/grpc"
)

// acquire returns the member that is to carry a call, with the call counted.
func (p *Pool) acquire(ctx context.Context, method string, opts []grpc.CallOption) (*member, error) {
	if m := p.pick(); m != nil {
		return m, nil
	}
	return p.await(ctx, method, opts)
}

func (p *Pool) release(m *member) {
	if p.waiting.Load() > 0 && m.ready() && m.busy.Load() <= m.limit.Load() {
		select {
		case p.freed <- m:
			return
		default:
		}
	}
	m.busy.Add(-1)
	// A hint that no pick takes would lie in recent until the next collection.
	if members := p.active(); p.samples(members, members[0].busy.Load()) {
		p.recent.Put(m)
	}
}

// samples says whether a call looks beyond the first member, given its load. A
// lone caller stays there, which lets the others go.
func (p *Pool) samples(members []*member, firstLoad int64) bool {
	return len(members) > 1 && (firstLoad > 0 || p.size > 0)
}

// pick takes a stream on a ready member, or returns nil if none has one free.
func (p *Pool) pick() *member {
	members := p.active()
	m, load := members[0], members[0].load()
	if p.samples(members, load) {
		m, load = p.sample(members)
	}
	for load == unlimited || !m.take(m.limit.Load()) {
		members = p.active()
		m, load = leastLoaded(members...)
		if load == unlimited {
			return nil
		}
	}
	if load >= busyThreshold && len(members) < p.maxSizeForLoad {
		p.growIfBusy()
	}
	return m
}

// sample chooses among two or more members without looking at them all.
func (p *Pool) sample(members []*member) (m *member, load int64) {
	n := len(members)
	// Callers whose replies came together send together if they stay where they
	// were, and so share system calls. They move if another member is idle, or
	// clearly less busy.
	if m, ok := p.recent.Get().(*member); ok && !m.retired.Load() {
		i := rand.IntN(n)
		if members[i] == m {
			i = (i + 1) % n
		}
		load, other := m.load(), members[i].load()
		if load != unlimited && load < other+other/2 {
			return m, load
		}
	}
	// Trying more pairs is cheaper than looking at every member of a large pool.
	for range 1 + n/8 {
		i := rand.IntN(n)
		m, load = leastLoaded(members[i], members[(i+1+rand.IntN(n-1))%n])
		if load != unlimited {
			break
		}
	}
	return m, load
}

func leastLoaded(members ...*member) (best *member, least int64) {
	least = unlimited
	for _, m := range members {
		if load := m.load(); load < least {
			best, least = m, load
		}
	}
	return best, least
}
