package grpcpool

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// recheckEvery bounds how long a waiting call overlooks what nobody announces:
// a service config arriving, or a stream freed just before it began to wait.
const recheckEvery = 50 * time.Millisecond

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
		if m, load = leastLoaded(members...); load == unlimited {
			return nil
		}
	}
	if load >= crowd && len(members) < p.spread {
		p.relieve()
	}
	return m
}

// sample chooses among two or more members without looking at them all.
func (p *Pool) sample(members []*member) (m *member, load int64) {
	n := len(members)
	// Callers whose replies came together send together if they stay where they
	// were, and so share system calls. They move if another member is idle, or
	// clearly less busy.
	if m, ok := p.recent.Get().(*member); ok && !m.aside.Load() {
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
		if m, load = leastLoaded(members[i], members[(i+1+rand.IntN(n-1))%n]); load != unlimited {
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

// await holds a call while a connection that could take it is on its way. Once
// given to a ClientConn the call cannot be moved, and behind streams that never
// end it would wait for ever.
//
// With nothing left to wait for, the call goes to a member all the same, so
// that gRPC queues it or fails it in its own words.
func (p *Pool) await(ctx context.Context, method string, opts []grpc.CallOption) (*member, error) {
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	began := time.Now()
	for ctx.Err() == nil && !p.isClosed() {
		changed := *p.changed.Load()
		if m := p.pick(); m != nil {
			return m, nil
		}
		if !p.provide() {
			break
		}
		c := p.census()
		if c.free > 0 || c.coming == 0 && p.mayGrow(c) {
			continue // things have moved since the pick
		}
		waitForReady, timeout := p.patience(method, opts)
		if c.coming == 0 && (c.ready > 0 || c.broken == 0 || !waitForReady) {
			break
		}
		left := timeout - time.Since(began)
		if left <= 0 {
			return nil, timedOut(opts)
		}
		select {
		case m := <-p.freed:
			return m, nil
		case <-changed:
		case <-time.After(min(left, recheckEvery)):
			p.wakeIdle()
		case <-ctx.Done():
		}
	}
	return p.overbook(), nil
}

// wakeIdle covers a member that connected and fell idle again so fast that its
// watcher saw no change.
func (p *Pool) wakeIdle() {
	for _, m := range p.active() {
		if m.getState() == connectivity.Idle {
			m.conn.Connect()
		}
	}
}

// patience returns what the service config and the options say about waiting.
func (p *Pool) patience(method string, opts []grpc.CallOption) (waitForReady bool, timeout time.Duration) {
	config := p.first.conn.GetMethodConfig(method)
	timeout = math.MaxInt64
	if config.Timeout != nil && *config.Timeout >= 0 {
		timeout = *config.Timeout
	}
	waitForReady = config.WaitForReady != nil && *config.WaitForReady
	for _, o := range opts {
		if o, ok := o.(grpc.FailFastCallOption); ok {
			waitForReady = !o.FailFast
		}
	}
	return waitForReady, timeout
}

// timedOut ends a call that never reached gRPC as gRPC would have ended it.
func timedOut(opts []grpc.CallOption) error {
	err := status.FromContextError(context.DeadlineExceeded).Err()
	for _, o := range opts {
		if o, ok := o.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
	return err
}

// overbook counts a call against the least busy ready member, full or not, and
// failing that against the first, which is never sealed.
func (p *Pool) overbook() *member {
	best := p.first
	for _, m := range p.active() {
		if m.ready() && (!best.ready() || m.busy.Load() < best.busy.Load()) {
			best = m
		}
	}
	for !best.take(math.MaxInt64) {
		best = p.first
	}
	return best
}
