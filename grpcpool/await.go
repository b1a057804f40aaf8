package grpcpool

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// recheckEvery bounds how long a waiting call can miss a change that sends no notification:
// a service config arriving, or a stream freed just before it began to wait.
const recheckEvery = 50 * time.Millisecond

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
		grew := p.growForWaiters()
		if !grew {
			break
		}
		c := p.countStates()
		if c.free > 0 || c.connecting == 0 && p.mayGrow(c) {
			continue // things have moved since the pick
		}
		waitForReady, timeout := p.waitPolicy(method, opts)
		if c.connecting == 0 && (c.ready > 0 || c.broken == 0 || !waitForReady) {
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
	return p.pickEvenIfFull(), nil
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

// waitPolicy returns what the service config and the options say about waiting.
func (p *Pool) waitPolicy(method string, opts []grpc.CallOption) (waitForReady bool, timeout time.Duration) {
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

// pickEvenIfFull counts a call against the least busy ready member, full or not, and
// failing that against the first, which is never closed early.
func (p *Pool) pickEvenIfFull() *member {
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
