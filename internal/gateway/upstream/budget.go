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

// A retryBudget keeps retries to a share of an upstream's requests, so that they cannot turn trouble into
// overload. It counts what was spent, so it starts full.
type retryBudget struct {
	spent    atomic.Int64
	creditAt atomic.Int64 // when retries were last earned by time alone
}

// change adds to what was spent. It reports false, and changes nothing, if that would exceed the budget.
func (b *retryBudget) change(by int64) bool {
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

// CountRequest counts a request toward the retry budget.
func (b *Balancer) CountRequest() {
	b.uncredited++
	if b.uncredited == earnEvery {
		b.deposit()
	}
}

func (b *Balancer) deposit() {
	b.Upstream.retryBudget.change(-int64(b.uncredited * b.RetryPercent))
	b.uncredited = 0
}

// SpendRetry reports whether the budget allows one more retry, and takes it.
func (b *Balancer) SpendRetry() bool {
	b.deposit()
	shared := &b.Upstream.retryBudget
	now := int64(b.local.Loop.Now())
	last := shared.creditAt.Load()
	if now-last >= int64(retryFloor) && shared.creditAt.CompareAndSwap(last, now) {
		shared.change(-(now - last) / (int64(retryFloor) / retryCost))
	}
	if shared.change(retryCost) {
		return true
	}
	b.Counts.RetriesDenied++
	return false
}
