package upstream

import (
	"sync/atomic"
	"time"
)

// A budget is kept in hundredths of a retry.
const (
	retryCost  = 100
	retryBurst = 100 * retryCost
	// retryFloor is the time that earns a retry without any requests, so that a quiet service has some.
	retryFloor = 100 * time.Millisecond
	// earnEvery is how many requests a loop gathers before it touches the shared count.
	earnEvery = 32
)

// A budget keeps retries to a share of an upstream's requests, so that they cannot turn trouble into
// overload. It counts what was spent, so it starts full.
type budget struct {
	spent    atomic.Int64
	creditAt atomic.Int64
}

// change reports false, and changes nothing, if that would overspend.
func (b *budget) change(by int64) bool {
	for {
		spent := b.spent.Load()
		next := max(spent+by, 0)
		if next > retryBurst {
			return false
		}
		if next == spent || b.spent.CompareAndSwap(spent, next) {
			return true
		}
	}
}

// Earn counts a request toward the retry budget.
func (b *Balancer) Earn() {
	b.earned++
	if b.earned == earnEvery {
		b.deposit()
	}
}

func (b *Balancer) deposit() {
	b.Upstream.budget.change(-int64(b.earned * b.RetryPercent))
	b.earned = 0
}

// SpendRetry reports whether the budget allows one more retry, and takes it.
func (b *Balancer) SpendRetry() bool {
	b.deposit()
	shared, now := &b.Upstream.budget, int64(b.local.Loop.Now())
	if last := shared.creditAt.Load(); now-last >= int64(retryFloor) && shared.creditAt.CompareAndSwap(last, now) {
		shared.change(-(now - last) / (int64(retryFloor) / retryCost))
	}
	if shared.change(retryCost) {
		return true
	}
	b.Counts.RetriesDenied++
	return false
}
