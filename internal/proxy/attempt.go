package proxy

import (
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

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
	if x.body.Len() > maxReplayBody {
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
