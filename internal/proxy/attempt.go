package proxy

import (
	"cmp"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

const (
	// maxReplays bounds how often a request that may have been processed is sent again, so that one
	// which kills its server cannot kill them all.
	maxReplays = 2
	// maxUnprocessed bounds the same for a request that servers take and then provably decline.
	maxUnprocessed = 10
)

// attempt asks pool for a connection. Without a pool, the exchange fails with the fault given.
func (x *exchange) attempt(pool *upstream.Pool, otherwise message.Fault) {
	x.claim.Release()
	if x.pool = pool; pool == nil {
		x.fail(otherwise)
		return
	}
	x.claim.ConnectTimeout, x.claim.Tunnel = x.plan.timeouts.Connect, len(x.head.Upgrade) > 0
	generation := x.generation
	if pool.Acquire(&x.claim); x.generation == generation && x.server == nil {
		x.setTimer(x.plan.timeouts.Connect)
	}
}

// Granted sends the request, as far as it has come.
func (s *fromServer) Granted(c conn.Client, reused bool) {
	x := (*exchange)(s)
	if x.hostless {
		x.head.Authority = x.pool.Server.Authority
	}
	server := x.open(c)
	x.server, x.reused = server, reused
	x.restartTimer()
	generation, attempts := x.generation, x.replays+x.unprocessed
	current := func() bool { return x.generation == generation && x.replays+x.unprocessed == attempts }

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
	if x.body.Len() > maxReplayBody {
		x.forgetBody()
	}
	if more {
		s.Resume()
	} else {
		x.clientHeld = true
	}
}

// Denied moves on to another server. Nothing was sent, so that is safe for any request.
func (s *fromServer) Denied(fault message.Fault) {
	x := (*exchange)(s)
	x.tried = append(x.tried, x.pool)
	next := x.balancer.Pick(x.hashKey, x.tried)
	if next != nil {
		x.counters.Replays++
	}
	x.attempt(next, fault)
}

// replay sends the request again if that is safe, and reports whether it did.
func (x *exchange) replay(fault message.Fault) bool {
	switch {
	case !x.replayable:
		return false
	case fault.Unprocessed && x.unprocessed < maxUnprocessed:
		x.unprocessed++
	case fault.Cause == message.ConnectionLost && x.head.Idempotent() && x.replays < maxReplays:
		x.replays++
	default:
		return false
	}
	x.counters.Replays++
	if x.reused && !fault.Unprocessed {
		x.pool.DropIdle()
	}
	// A stale connection says nothing against its server, where a hashed key should stay.
	next := x.pool
	if !x.reused || x.replays == maxReplays {
		next = cmp.Or(x.balancer.Pick(x.hashKey, append(x.tried, x.pool)), next)
	}
	x.attempt(next, fault)
	return true
}
