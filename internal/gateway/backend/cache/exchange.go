package cache

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/byterange"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/store"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// maxSpare bounds the finished exchanges that a loop keeps for reuse.
const maxSpare = 256

// A wrapper is a Plan on one loop.
type wrapper struct {
	*Plan
	local *Local
	next  backend.Backend
}

func (w *wrapper) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	q := w.describe(r, r.Head)
	switch {
	case q.asks.Bypass == rules.Method:
		return w.pass(r, downstream, forwardMethod, rules.Method)
	case q.asks.Bypass != rules.Storable, r.HasBody, r.Record.GRPC, isLoggedIn(r):
		return w.pass(r, downstream, forwardBypass, rules.UnusualRequest)
	}
	x := w.local.newExchange()
	x.wrapper = w
	x.request = r
	x.downstream = downstream
	x.asks = q.asks
	if w.split != nil {
		x.share = w.chooseShare(r, q)
	}
	r.Timeouts = &w.origins[x.share].timeouts
	x.lookUp(q)
	if !x.found || x.use != rules.Fresh {
		x.miss = newMiss(r.Head) // now, since its prefix is about to be stripped
	}
	return x
}

// isLoggedIn reports whether the server knows the client by its connection, as under NTLM.
func isLoggedIn(r *backend.Request) bool {
	return r.Peer.Session != nil || message.LogsInConnection(r.Head.Fields)
}

func (w *wrapper) chooseShare(r *backend.Request, q *query) int {
	fields := r.Head.Fields
	r.Head.Fields = q.fields
	share := w.local.forwarding.ChooseShare(w.split, r)
	r.Head.Fields = fields
	return share
}

// An exchange is one GET or HEAD without a body. It is the Stream that takes the request.
type exchange struct {
	backend.Discard
	exchangeState
	life  loop.Lifetime
	parts []byterange.Part // room for unsent
}

// exchangeState is the part of an exchange that starts from zero.
type exchangeState struct {
	*wrapper
	request    *backend.Request
	downstream conn.Stream
	asks       rules.Request
	share      int   // the index of its origin
	miss       *miss // nil for a fresh hit

	// The object is held while found is set. It is the stored response, or the one that a flight is filling.
	object    store.Object
	found     bool
	freshness rules.Freshness
	use       rules.Use
	header    []byte // of a stored response, valid until the loop's next lookup

	unsent   []byterange.Part
	cursor   store.Body
	cursorAt int64
	paused   bool
}

func (l *Local) newExchange() (x *exchange) {
	if n := len(l.spare); n > 0 {
		x, l.spare = l.spare[n-1], l.spare[:n-1]
		return x
	}
	return new(exchange)
}

// lookUp replaces the object with the one that is stored now.
func (x *exchange) lookUp(q *query) {
	l := x.local
	x.releaseObject()
	q.key.Route = x.origins[x.share].route
	x.object, x.found = l.reader.Get(q.key, q.matches)
	if !x.found {
		return
	}
	stored := l.reader.Response(x.object)
	x.header = stored.Header
	x.freshness = readFreshness(stored.Meta)
	x.use = x.freshness.Use(&x.asks, l.now())
	if x.use == rules.Skip {
		x.releaseObject()
	}
}

func (x *exchange) releaseObject() {
	if x.found {
		x.found = false
		x.local.reader.Release(x.object)
	}
}

func (x *exchange) isUsable() bool { return x.found && isServed(x.use) }

func (x *exchange) Head(*message.Head, bool) {
	if x.miss == nil {
		x.serveHit()
	} else {
		x.proceed()
	}
}

// serveHit must directly follow lookUp.
func (x *exchange) serveHit() {
	l := x.local
	x.request.Record.Cache = record.CacheHit
	if x.use == rules.Stale {
		x.request.Record.Cache = record.CacheStale
	}
	h := x.storedHead(x.header)
	l.addAge(h, x.freshness)
	l.addHitStatus(h, x.freshness)
	x.respond(h)
}

// storedHead is valid until the loop's next response or lookup.
func (x *exchange) storedHead(header []byte) *message.Head {
	h := x.local.newResponse(0)
	readHead(h, header)
	h.Length = x.object.Len()
	return h
}

func (x *exchange) Resume() {
	switch {
	case x.isRelayed():
		x.miss.fetch.resume()
	case x.paused:
		x.paused = false
		x.sendBody()
	}
}

func (x *exchange) Reset(fault message.Fault) {
	if x.miss != nil {
		x.leave(fault)
	}
	x.finish()
}

// TimedOut ignores a wait for the server, which the fetch times for all of its clients.
func (x *exchange) TimedOut(fault message.Fault) {
	if fault.Cause == message.ClientStalled {
		x.fail(fault)
	}
}

func (x *exchange) SinceSent() time.Duration {
	if x.isRelayed() {
		return conn.SinceSentBy(x.miss.fetch.server)
	}
	return time.Duration(loop.Never)
}

// Held leaves out the object, which counts against the cache's memory.
func (x *exchange) Held() int {
	switch {
	case x.miss == nil:
		return 0
	case x.isRelayed():
		return 2*x.miss.head.Size() + conn.HeldBy(x.miss.fetch.server)
	}
	return x.miss.head.Size()
}

func (x *exchange) fail(fault message.Fault) {
	downstream := x.downstream
	x.Reset(fault)
	downstream.Reset(fault)
}

// conclude frees the exchange, and then has last end the response. That may still read the object.
func (x *exchange) conclude(last func(downstream conn.Stream)) {
	downstream, reader, object, held := x.downstream, x.local.reader, x.object, x.found
	x.found = false
	x.Reset(unwanted)
	last(downstream)
	if held {
		reader.Release(object)
	}
}

func (x *exchange) finish() {
	l := x.local
	x.releaseObject()
	x.request.Retrier = nil
	x.exchangeState = exchangeState{}
	x.life.End()
	if len(l.spare) < maxSpare && cap(x.parts) <= 1 {
		l.spare = append(l.spare, x)
	}
}
