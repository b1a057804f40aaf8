package cache

import (
	"bytes"
	"hash/maphash"
	"net/http"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// maxFlights is how many flights a request may wait for before it goes alone. The first tells it the response's Vary.
const maxFlights = 2

// A miss is the further state of an exchange that found no fresh response.
type miss struct {
	head    message.Head // the request's, as it reached the cache
	reason  forwardReason
	flights int    // that it has joined
	vary    []byte // as far as it is known

	member *member // nil unless it is in a flight
	fetch  *fetch  // nil unless that carries its own request

	// following says that the response is the flight's, and has begun.
	following bool
	// sent is of the body so far, in case the rest must come from a second request.
	sent maphash.Hash
}

func newMiss(h *message.Head) *miss {
	m := new(miss)
	m.head.CopyFrom(h, nil)
	return m
}

func (x *exchange) isFollowing() bool { return x.miss != nil && x.miss.following }

func (x *exchange) isRelayed() bool {
	return x.miss != nil && x.miss.fetch != nil && x.miss.fetch.state == relaying
}

// proceed looks the request up, and answers it or has it wait for a flight.
func (x *exchange) proceed() {
	l, m := x.local, x.miss
	x.request.Record.Cache = record.CacheMiss
	q := x.describe(x.request, &m.head)
	x.lookUp(q)
	if q.varied {
		m.vary = append(m.vary[:0], q.vary...)
	}
	if x.found {
		m.vary = append(m.vary[:0], l.reader.Response(x.object).Vary...)
	}
	m.reason = x.forwardReason(q)
	switch {
	case x.isUsable() && x.use == rules.Stale:
		x.serveStale(q)
	case x.isUsable():
		x.serveHit()
	case x.asks.OnlyIfCached:
		x.refuseUncached()
	default:
		x.forward(q)
	}
}

func (x *exchange) forwardReason(q *query) forwardReason {
	switch {
	case x.found && x.use == rules.Validate:
		return forwardStale
	case x.found, x.use == rules.Skip:
		return forwardRequest
	case q.varied:
		return forwardVaryMiss
	}
	return forwardURIMiss
}

// serveStale also has the response refreshed, unless that is under way.
func (x *exchange) serveStale(q *query) {
	l := x.local
	var refresh *fetch
	if l.unattended < maxUnattended && !x.asks.OnlyIfCached && !x.asks.NoStore() {
		key := q.flightKey(x.miss.vary)
		f, leads := l.flightFor(key, q, func() bool { return true })
		if leads {
			refresh = x.newFetch(q, f, true)
			refresh.head.Method = []byte(http.MethodGet)
			refresh.leaveUnattended()
		} else {
			f.release()
		}
	}
	x.header = l.reader.Response(x.object).Header
	x.serveHit()
	if refresh != nil {
		refresh.start()
	}
}

// refuseUncached answers only-if-cached (RFC 9111 §5.2.1.7).
func (x *exchange) refuseUncached() {
	l := x.local
	h := l.newResponse(http.StatusGatewayTimeout)
	h.Length = 0
	h.Fields = append(h.Fields, l.conns.Date(), cacheStatus.With([]byte("fullbore; detail=only-if-cached")))
	x.conclude(func(downstream conn.Stream) { downstream.Head(h, true) })
}

// forward has the request sent, or wait for another like it.
func (x *exchange) forward(q *query) {
	l, m := x.local, x.miss
	x.request.Retrier = x
	if x.goesAlone(q) {
		x.lead(q, l.newFlight(q.key), false)
		return
	}
	// A flight may have ended since the lookup. It stores its response before it leaves the table.
	f, leads := l.flightFor(q.flightKey(m.vary), q, func() bool {
		x.lookUp(q)
		return !x.isUsable()
	})
	m.flights++
	switch {
	case leads:
		x.lead(q, f, true)
	case f == nil:
		x.proceed()
	default:
		m.member = f.join(x)
		f.release()
		x.follow()
	}
}

func (x *exchange) goesAlone(q *query) bool {
	l := x.local
	return x.miss.flights >= maxFlights || x.miss.head.IsHEAD() || x.asks.NoStore() || refusesStored(&x.asks) ||
		l.passes.has(l.hash(q.flightKey(nil)), l.loop.Now())
}

// refusesStored reports whether a request, as with no-cache, would not even take a response that has just arrived.
func refusesStored(r *rules.Request) bool {
	fresh := rules.Freshness{Lifetime: (24 * time.Hour).Milliseconds()}
	return fresh.Use(r, time.Unix(0, 0)) == rules.Refused
}

// lead sends the exchange's request for a flight. wantsWhole leaves out its conditions and ranges.
func (x *exchange) lead(q *query, f *flight, wantsWhole bool) {
	m := x.miss
	m.fetch = x.newFetch(q, f, wantsWhole)
	m.fetch.attach(x)
	m.member = f.join(x)
	m.fetch.start()
}

// leave takes the exchange out of its flight, and lets go of its fetch.
func (x *exchange) leave(fault message.Fault) {
	m := x.miss
	m.following = false
	x.leaveFlight()
	if f := m.fetch; f != nil {
		m.fetch = nil
		f.detach(fault)
	}
}

func (x *exchange) leaveFlight() {
	if member := x.miss.member; member != nil {
		x.miss.member = nil
		member.leave()
	}
}

// retry starts over, since the flight has nothing for this request.
func (x *exchange) retry() {
	x.leave(unwanted)
	x.proceed()
}

func (x *exchange) retryAlone() {
	x.miss.flights = maxFlights
	x.retry()
}

// follow acts on what has become of the flight.
func (x *exchange) follow() {
	f := x.miss.member.flight
	p := f.progress()
	switch {
	case x.miss.following && p.state == failed:
		x.followCut(p)
	case x.miss.following:
		x.sendBody()
	case p.state == pending:
	case p.state == filling, p.state == complete:
		x.followHead(f, p)
	default:
		x.followFailure(p)
	}
}

// followCut passes on what did arrive, as far as the client takes it now.
func (x *exchange) followCut(p progress) {
	watch := x.life.Watch()
	x.sendBody()
	if watch.Alive() && x.isFollowing() {
		x.fail(p.fault)
	}
}

func (x *exchange) followFailure(p progress) {
	m := x.miss
	serverStatus := p.serverStatus
	if p.fault.Cause != message.Finished {
		serverStatus = p.fault.Cause.Status()
	}
	switch {
	case rules.IsError(serverStatus) && x.mayServeOnError():
		x.serveOnError(p.serverStatus)
	case p.state == unshared:
		x.retryAlone()
	case p.fault.Cause == message.ResponseTimeout && !x.joinedLate(), p.fault.Cause != message.Finished && m.fetch != nil:
		x.fail(p.fault)
	default:
		x.retry()
	}
}

// joinedLate reports whether the request has had too little of its own time to share another's timeout.
func (x *exchange) joinedLate() bool {
	return x.local.loop.Now().Sub(x.request.Record.Began) < x.request.Timeouts.Response/2
}

func (x *exchange) mayServeOnError() bool {
	return x.found && x.freshness.UseOnError(&x.asks, x.local.now()) && !x.object.Purged() && !x.miss.member.flight.fill.Purged()
}

func (x *exchange) serveOnError(serverStatus int) {
	l := x.local
	x.leave(unwanted)
	x.request.Record.Cache = record.CacheStale
	h := x.storedHead(l.reader.Response(x.object).Header)
	l.addAge(h, x.freshness)
	l.addStatus(h, status{reason: x.miss.reason, serverStatus: serverStatus, detail: "stale-if-error"})
	x.respond(h)
}

// followHead begins the response, if the flight's is for this request.
func (x *exchange) followHead(f *flight, p progress) {
	m := x.miss
	awaitsLength := x.awaitsLength(&f.head)
	switch {
	case m.fetch != nil: // the response is to its own request
	case f.fill.Purged():
		x.retry()
		return
	case !bytes.Equal(x.describe(x.request, &m.head).variantFor(f.vary), f.variant):
		m.vary = append(m.vary[:0], f.vary...)
		x.retry()
		return
	case !isServed(f.freshness.Use(&x.asks, x.local.now())):
		x.retryAlone()
		return
	}
	switch {
	case p.overflows && (awaitsLength || m.fetch == nil && p.tailStart > p.stored):
		x.retryAlone()
	case !awaitsLength || p.state == complete:
		x.beginFollowing(f, p)
	}
}

// awaitsLength reports whether the request has a range that cannot be worked out before the body's end. If the server
// itself has seen the range and ignored it, the client gets the whole.
func (x *exchange) awaitsLength(h *message.Head) bool {
	m := x.miss
	ignored := m.fetch != nil && !m.fetch.dropsRange
	return x.asks.Range && !ignored && h.Length == message.UnknownLength && rules.WantsRange(&m.head, h) != nil
}

func isServed(use rules.Use) bool { return use == rules.Fresh || use == rules.Stale }

func (x *exchange) beginFollowing(f *flight, p progress) {
	l, m := x.local, x.miss
	x.releaseObject()
	x.object, x.found = f.fill.Hold(l.reader)
	m.following = true

	h := l.newResponse(f.head.Status)
	h.Reason = f.head.Reason
	h.Fields = append(h.Fields, f.head.Fields...)
	h.Length = f.head.Length
	if p.state == complete && (len(p.trailers) == 0 || x.asks.Range) {
		h.Length = p.size
	}
	leads := m.fetch != nil
	switch {
	case !leads:
		x.request.Record.Cache = record.CacheCollapsed
		h.Fields = slices.DeleteFunc(h.Fields, func(f message.Field) bool { return !rules.Stores(&f) })
		l.addAge(h, f.freshness)
	case p.confirmed:
		x.request.Record.Cache = record.CacheRevalidated
	}
	l.addStatus(h, status{reason: m.reason, serverStatus: p.serverStatus, stored: leads, collapsed: !leads})
	x.respond(h)
}

// readFlight returns nothing if the bytes at the offset have not come, or are gone.
func (x *exchange) readFlight(offset int64, limit int) []byte {
	m := x.miss
	stored, piece := m.member.read(offset)
	if offset < stored {
		piece = x.readObject(offset, int(min(int64(limit), stored-offset)))
	}
	piece = piece[:min(len(piece), limit)]
	_, _ = m.sent.Write(piece) // it cannot fail
	return piece
}

// caughtUp acts when the flight has no next piece for the exchange.
func (x *exchange) caughtUp() {
	m, rest := x.miss, x.unsent[0]
	p := m.member.flight.progress()
	switch {
	case rest.Offset >= p.stored && rest.Offset < p.tailStart:
		x.fetchRest()
	case rest.Offset < p.size: // more has come from another loop, whose wake-up is on its way
	case p.state == failed:
		x.fail(p.fault)
	case p.state != complete:
	case m.fetch != nil && len(p.trailers) > 0:
		x.conclude(func(downstream conn.Stream) { downstream.Trailers(p.trailers) })
	default:
		x.conclude(func(downstream conn.Stream) { downstream.Data(nil, true) })
	}
}
