package proxy

import (
	"math/bits"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// chooseTarget picks the request's upstream, and its place there under the Hash rule.
func (x *exchange) chooseTarget() {
	targets := x.plan.targets
	x.target = &targets[0]
	if len(targets) > 1 {
		lot := x.forwarder.random.Uint64()
		if x.plan.splitBy != nil {
			lot = x.hash(x.plan.splitBy, x.address)
		}
		// Scaling, unlike a remainder, keeps a key on its side when that side's share grows.
		point, _ := bits.Mul64(lot, targets[len(targets)-1].upTo)
		for i := 1; point >= x.target.upTo; i++ {
			x.target = &targets[i]
		}
	}
	if x.target.hashBy != nil {
		x.hashKey = x.hash(x.target.hashBy, x.address)
	}
}

// forward sends on a request that its policies have let through. They may have taken a while, so the
// forwarder's table may no longer be the one that routed it.
//
// A limit refuses at once, with no queue. That keeps the requests that are let in fast, and leaves
// no backlog to work off afterwards.
func (x *exchange) forward() {
	x.chooseTarget()
	if x.plan.stripPrefix != nil {
		x.head.Target = x.plan.stripPrefix(x.head.Target)
	}
	x.hostless = len(x.head.Authority) == 0
	if !x.plan.limit.enter() {
		x.fail(message.Fault{Cause: message.Overloaded})
		return
	}
	if !x.target.limit.enter() {
		x.plan.limit.leave()
		x.fail(message.Fault{Cause: message.Overloaded})
		return
	}
	x.admitted = true
	if h := x.plan.handler; h != nil {
		generation := x.generation
		if x.send(x.forwarder.handlers.Client(h, x.peer)); x.generation == generation {
			x.forgetBody()
		}
		return
	}
	x.balancer = x.balancers[x.target.place]
	x.balancer.Earn()
	x.attempt(x.balancer.Pick(x.hashKey, nil), message.Fault{Cause: message.NoServer})
}

// A limit bounds requests in flight over all loops. The zero limit allows any number, and counts none.
type limit struct {
	most     int64
	inFlight *atomic.Int64
}

func newLimit(most int, inFlight *atomic.Int64) limit {
	if most == 0 {
		return limit{}
	}
	return limit{int64(most), inFlight}
}

func (l *limit) enter() bool {
	if l.inFlight == nil {
		return true
	}
	for n := l.inFlight.Load(); n < l.most; n = l.inFlight.Load() {
		if l.inFlight.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (l *limit) leave() {
	if l.inFlight != nil {
		l.inFlight.Add(-1)
	}
}
