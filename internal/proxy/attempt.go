package proxy

import (
	"math/bits"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// forward sends on a request that its policies have let through. They may have taken a while, so the
// forwarder's table may no longer be the one that routed it.
//
// A limit refuses at once, with no queue. That keeps the requests that are let in fast, and leaves
// no backlog to work off afterwards.
func (x *exchange) forward() {
	x.chooseTarget()
	var pool *upstream.Pool
	if x.plan.handler == nil {
		pool = x.followLogin()
	}
	if x.plan.stripPrefix != nil {
		x.head.Target = x.plan.stripPrefix(x.head.Target)
	}
	x.hostless = len(x.head.Authority) == 0
	if !x.plan.limit.Enter() {
		x.fail(message.Fault{Cause: message.Overloaded})
		return
	}
	if !x.target.limit.Enter() {
		x.plan.limit.Leave()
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
	if pool == nil {
		pool = x.balancer.Pick(x.hashKey, nil)
	}
	x.attempt(pool, message.Fault{Cause: message.NoServer})
}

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

// hash is the request's place under the Hash rule. One that lacks the key goes by its client's
// address, so that all such do not land on one server.
func (x *exchange) hash(key *config.Key, client netip.Addr) uint64 {
	if text := config.FindKey(*key, &x.head); len(text) > 0 {
		return upstream.HashKey(text)
	}
	return upstream.HashAddress(client)
}

// attempt asks pool for a connection. Without a pool, the exchange fails with the fault given.
func (x *exchange) attempt(pool *upstream.Pool, otherwise message.Fault) {
	x.claim.Release()
	if pool == nil {
		x.fail(otherwise)
		return
	}
	x.pool = pool
	x.claim.ConnectTimeout = x.target.timeouts.Connect
	generation := x.generation
	if pool.Acquire(&x.claim); x.generation == generation && x.server == nil {
		x.setTimer(x.target.timeouts.Connect)
	}
}

func (s *fromServer) Granted(c conn.Client, reused bool) {
	x := (*exchange)(s)
	if x.hostless {
		x.head.Authority = x.pool.Server.Authority
	}
	x.reused = reused
	x.send(c)
}

// send sends the request, as far as it has come.
func (x *exchange) send(c conn.Client) {
	server := x.open(c)
	x.server = server
	x.restartTimer()
	generation, attempts := x.generation, x.sentAgain
	current := func() bool { return x.generation == generation && x.sentAgain == attempts }

	hasBody, hasTrailers := x.body.Len() > 0, len(x.trailers) > 0
	server.Head(&x.head, x.requestEnded && !hasBody && !hasTrailers)
	more := true
	if current() && hasBody {
		more = server.Data(x.body.Bytes(), x.requestEnded && !hasTrailers)
	}
	if current() && hasTrailers {
		server.Trailers(x.trailers)
	}
	if !current() {
		return
	}
	if x.outgrowsReplay(x.body.Len()) {
		x.forgetBody()
	}
	if x.holdClient(generation, more) {
		(*fromServer)(x).Resume()
	}
}

// Denied moves on to another server. Nothing was sent, so that is safe for any request.
func (s *fromServer) Denied(fault message.Fault) {
	x := (*exchange)(s)
	x.denied, x.tried = append(x.denied, x.pool), append(x.tried, x.pool)
	next := x.balancer.Pick(x.hashKey, x.tried)
	if next == nil && len(x.denied) < len(x.tried) {
		next = x.balancer.Pick(x.hashKey, x.denied) // one that failed the request beats none
	}
	if next != nil {
		x.countReplay()
	}
	x.attempt(next, fault)
}

// dropServer gives up on the present attempt.
func (x *exchange) dropServer(fault message.Fault) {
	if server := x.server; server != nil {
		x.server = nil
		server.Reset(fault)
	}
}
