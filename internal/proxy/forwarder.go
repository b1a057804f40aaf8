// Package proxy is the one forwarder. It stands between a server side and a client side of any
// protocol, and holds routing, replay, timeouts and metrics, each written once.
//
// A request passes through request.go, attempt.go and reply.go, in that order; exchange.go holds its
// state and its end.
package proxy

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/fullbore-go/fullbore/internal/accesslog"
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/handler"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/metrics"
	"github.com/fullbore-go/fullbore/internal/policy"
	"github.com/fullbore-go/fullbore/internal/route"
	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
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
	byName    map[string]*metrics.Route

	policies   *policy.Local
	handlers   *handler.Runner
	accessLog  *accesslog.Buffer
	logScratch []byte
	scratch    route.Scratch
	spare      []*exchange
	inFlight   int
}

// NewForwarder makes the Forwarder of one loop, which needs a table from Install. The seed decides
// its random choices.
func NewForwarder(local *conn.Local, handlers *handler.Runner, accessLog *accesslog.Buffer, seed uint64) *Forwarder {
	f := &Forwarder{local: local, loop: local.Loop, handlers: handlers, accessLog: accessLog, byName: map[string]*metrics.Route{}}
	f.policies = policy.NewLocal(local)
	f.random.Seed(seed, uint64(f.loop.Index()))
	return f
}

// Install routes new requests by a table. Those under way finish by the one that they began with.
// Routes keep their counts, and upstreams their connections, for as long as their names stay.
func (f *Forwarder) Install(table *Table) {
	former := f.balancers
	f.table = table
	f.routes = make([]*boundRoute, len(table.routes))
	f.balancers = make(map[string]*upstream.Balancer, len(table.upstreams))
	for _, u := range table.upstreams {
		if b := former[u.Name]; b != nil {
			f.balancers[u.Name] = b.HandOver(u)
			delete(former, u.Name)
		} else {
			f.balancers[u.Name] = upstream.NewBalancer(u, f.local, f.random.Uint64())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(former)) { // in order, so that a simulation repeats
		former[name].Close()
	}
	maps.DeleteFunc(f.byName, func(name string, _ *metrics.Route) bool {
		_, stays := table.inFlight[name]
		return !stays && name != unrouted
	})
}

// A boundRoute is a route with what one loop has for it.
type boundRoute struct {
	plan      *routePlan
	counters  *metrics.Route
	balancers []*upstream.Balancer // by the place of each target
}

// routeAt returns a route of the present table.
func (f *Forwarder) routeAt(index int) *boundRoute {
	if f.routes[index] == nil {
		f.routes[index] = f.bind(f.table.routes[index])
	}
	return f.routes[index]
}

func (f *Forwarder) bind(plan *routePlan) *boundRoute {
	bound := &boundRoute{plan: plan, counters: f.countersFor(plan.name)}
	if plan.handler == nil {
		for _, t := range plan.targets {
			bound.balancers = append(bound.balancers, f.balancers[t.upstream.Name])
		}
	}
	return bound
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
	for name, counters := range f.byName {
		s.AddRoute(name, counters)
	}
	for _, b := range f.balancers {
		s.AddBalancer(b, f.loop.Now())
	}
}

// An Entrance is the conn.Handler through which one listener's requests reach a Forwarder.
type Entrance struct {
	Forwarder *Forwarder
	Listener  string
	// Refusals counts what the listener's connections turned away.
	Refusals metrics.Causes
}

// Open begins an exchange.
func (e *Entrance) Open(client conn.Stream, peer *conn.Peer) conn.Stream {
	x := e.Forwarder.newExchange()
	x.client, x.peer, x.listener = client, peer, e.Listener
	return (*fromClient)(x)
}

// Refused counts a refusal.
func (e *Entrance) Refused(cause message.Cause) { e.Refusals[cause]++ }
