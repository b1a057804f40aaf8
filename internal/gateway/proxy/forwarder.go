// Package proxy takes a request of any protocol from its client's connection to its route's backend. It
// holds routing, the call to the guards, timeouts and the request's record, each written once.
//
// A request passes through request.go, policies.go and response.go, in that order. exchange.go holds its
// state and its end, and backends.go says what answers it.
package proxy

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/accesslog"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/buffer"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/files"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/forward"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/handler"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/policy"
	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// unrouted is the route label of requests that matched none.
const unrouted = "(none)"

// maxSpare bounds the finished exchanges that a loop keeps for reuse.
const maxSpare = 1024

// A Forwarder forwards the requests of one loop.
type Forwarder struct {
	local  *conn.Local
	loop   *loop.Loop
	random rand.PCG

	table     *Table
	balancers map[string]*upstream.Balancer // by upstream
	routes    []*boundRoute                 // in the table's order, and nil until a route is first used
	noRoute   *boundRoute
	byName    map[string]*metrics.Route

	policies   *policy.Local
	forwarding *forward.Local
	files      *files.Local
	buffering  *buffer.Local
	caching    *cache.Local
	handlers   *handler.Runner
	accessLog  *accesslog.Buffer
	recent     recent.Store
	scratch    route.Scratch
	spare      []*exchange
	inFlight   int
}

// NewForwarder makes the Forwarder of one loop, which needs a table from Install. The seed decides
// its random choices.
func NewForwarder(local *conn.Local, handlers *handler.Runner, accessLog *accesslog.Buffer, bodies *buffer.Disk, responses *cache.Cache, seed uint64) *Forwarder {
	f := &Forwarder{local: local, loop: local.Loop, handlers: handlers, accessLog: accessLog, byName: map[string]*metrics.Route{}}
	f.policies = policy.NewLocal(local)
	f.forwarding = forward.NewLocal(f.loop, &f.random)
	f.files = files.NewLocal(local)
	f.buffering = buffer.NewLocal(f.loop, bodies)
	f.caching = responses.NewLocal(local, f.forwarding)
	f.random.Seed(seed, uint64(f.loop.Index()))
	return f
}

// Install routes new requests by a table. Those under way finish by the one that they began with.
// Routes keep their counts, and upstreams their connections, for as long as their names stay.
func (f *Forwarder) Install(table *Table) {
	f.table = table
	f.installUpstreams()
	f.caching.Sweep()

	// A table reuses a plan only if its upstreams are unchanged, so the plan's backend is still good too.
	former := f.routes
	f.routes = make([]*boundRoute, len(table.routes))
	for _, bound := range former {
		if bound == nil {
			continue
		}
		i, found := table.indexByName[bound.plan.name]
		if found && table.routes[i] == bound.plan {
			f.routes[i] = bound
		}
	}
	maps.DeleteFunc(f.byName, func(name string, _ *metrics.Route) bool {
		_, stays := table.indexByName[name]
		return !stays && name != unrouted
	})
}

func (f *Forwarder) installUpstreams() {
	former := f.balancers
	f.balancers = make(map[string]*upstream.Balancer, len(f.table.upstreams))
	for _, u := range f.table.upstreams {
		if b := former[u.Name]; b != nil {
			f.balancers[u.Name] = b.Successor(u)
			delete(former, u.Name)
		} else {
			f.balancers[u.Name] = upstream.NewBalancer(u, f.local, f.random.Uint64())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(former)) { // in order, so that a simulation repeats
		former[name].Close()
	}
}

// RefreshServers catches up with a change to the servers of one upstream.
func (f *Forwarder) RefreshServers(upstream string) {
	if b := f.balancers[upstream]; b != nil {
		b.Refresh()
	}
}

// A boundRoute is a route with its backend and counters on one loop.
type boundRoute struct {
	plan     *routePlan
	counters *metrics.Route
	backend  backend.Backend
}

// routeAt returns a route of the present table, or for a negative index a placeholder for "no route".
func (f *Forwarder) routeAt(index int) *boundRoute {
	if index < 0 {
		if f.noRoute == nil {
			f.noRoute = &boundRoute{plan: &routePlan{}, counters: f.countersFor(unrouted)}
		}
		return f.noRoute
	}
	if f.routes[index] == nil {
		f.routes[index] = f.bind(f.table.routes[index])
	}
	return f.routes[index]
}

func (f *Forwarder) bind(plan *routePlan) *boundRoute {
	b := plan.backend(f)
	for _, wrap := range slices.Backward(plan.wrappers) {
		b = wrap(f, b)
	}
	return &boundRoute{plan: plan, counters: f.countersFor(plan.name), backend: b}
}

func (f *Forwarder) countersFor(route string) *metrics.Route {
	if f.byName[route] == nil {
		f.byName[route] = new(metrics.Route)
	}
	return f.byName[route]
}

// Report adds this loop's figures to s.
func (f *Forwarder) Report(s *metrics.Snapshot) {
	s.AddInFlight(f.inFlight)
	s.AddSamples(&f.recent, f.loop.Now())
	for name, counters := range f.byName {
		s.AddRoute(name, counters)
	}
	for _, b := range f.balancers {
		s.AddBalancer(b, f.loop.Now())
	}
}

// Sample offers the loop's samples a record that no exchange made.
func (f *Forwarder) Sample(r *record.Request, bar *recent.Bar) { f.recent.Offer(r, bar) }

// Log writes such a record to the access log, if that is on.
func (f *Forwarder) Log(r *record.Request) {
	if f.table.logs {
		f.accessLog.Add(r)
	}
}

// A Listener is the conn.Handler through which one listener's requests reach a Forwarder.
type Listener struct {
	Forwarder *Forwarder
	Name      string
	// Refusals counts what the listener's connections turned away.
	Refusals counters.Causes
	bar      recent.Bar
}

// Open begins an exchange.
func (e *Listener) Open(downstream conn.Stream, peer *conn.Peer) conn.Stream {
	x := e.Forwarder.newExchange()
	x.downstream = downstream
	x.request.Peer = peer
	x.record.Listener = e.Name
	return (*fromDownstream)(x)
}

// Refused counts a refusal.
func (e *Listener) Refused(cause message.Cause) { e.Refusals[cause]++ }

// RecordRefusal logs a request that could not be read far enough to be routed.
func (e *Listener) RecordRefusal(h *message.Head, peer *conn.Peer, fault message.Fault) {
	f := e.Forwarder
	now := f.loop.Now()
	r := record.Request{Listener: e.Name, Began: now, Ended: now, Status: fault.Cause.Status(), Cause: fault.Cause, Err: fault.Err}
	r.NoteHead(h, peer.Address.Addr())
	f.Log(&r)
	if !r.Failed() { // a 501 or 505 that has no route is not in fullbore_failures_total
		f.Sample(&r, &e.bar)
	}
}
