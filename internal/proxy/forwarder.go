// Package proxy is the one forwarder. It stands between a server side and a client side of any
// protocol, and holds routing, replay, timeouts and metrics, each written once.
//
// A request passes through request.go, attempt.go and reply.go, in that order; exchange.go holds its
// state and its end.
package proxy

import (
	"github.com/fullbore-go/fullbore/internal/conn"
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
	local *conn.Local
	loop  *loop.Loop

	table     *Table
	balancers []*upstream.Balancer // in the table's order
	counters  []*metrics.Route     // likewise, and nil until a route is first used
	byName    map[string]*metrics.Route

	policies *policy.Local
	scratch  route.Scratch
	spare    []*exchange
	inFlight int
}

// NewForwarder makes the Forwarder of one loop. The seed decides its random choices.
func NewForwarder(local *conn.Local, table *Table, seed uint64) *Forwarder {
	f := &Forwarder{local: local, loop: local.Loop, table: table, byName: map[string]*metrics.Route{}}
	f.policies = policy.NewLocal(local)
	f.counters = make([]*metrics.Route, len(table.routes))
	for _, u := range table.upstreams {
		f.balancers = append(f.balancers, upstream.NewBalancer(u, local, seed))
	}
	return f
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
		figures := metrics.Upstream{Open: b.Counts.Open, Opened: b.Counts.Opened, Failed: b.Counts.Failed}
		for _, server := range b.Servers() {
			if server.Reachable() {
				figures.Reachable++
			} else {
				figures.Unreachable++
			}
		}
		s.AddUpstream(b.Name, figures)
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
