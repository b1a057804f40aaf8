package upstream

import (
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream/autolimit"
)

// A Limit bounds requests in flight over all loops. The zero Limit allows any number, and counts none.
type Limit struct {
	max      int64
	inFlight *atomic.Int64
}

// NewLimit allows up to maxRequests, or any number for 0, and counts them in inFlight.
func NewLimit(maxRequests int, inFlight *atomic.Int64) Limit {
	if maxRequests == 0 {
		return Limit{}
	}
	return Limit{int64(maxRequests), inFlight}
}

// Enter takes a place if there is one.
func (l *Limit) Enter() bool {
	if l.inFlight == nil {
		return true
	}
	for n := l.inFlight.Load(); n < l.max; n = l.inFlight.Load() {
		if l.inFlight.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Leave gives the place back.
func (l *Limit) Leave() {
	if l.inFlight != nil {
		l.inFlight.Add(-1)
	}
}

// AutoLimit returns the limiter for max_requests: auto. All versions of the upstream share it, so what it has found outlasts a reload.
func (u *Upstream) AutoLimit() *autolimit.Limiter {
	u.monitor.mu.Lock()
	defer u.monitor.mu.Unlock()
	if u.autoLimit.Load() == nil {
		u.autoLimit.Store(autolimit.New(u.current != nil))
	}
	return u.autoLimit.Load()
}

// FoundLimit is the present limit under max_requests: auto, or 0 if there is none.
func (u *Upstream) FoundLimit(now loop.Time) int {
	if l := u.autoLimit.Load(); l != nil {
		return l.Limit(now)
	}
	return 0
}
