// Package forward is the backend that sends a request to an upstream. It picks a server, holds the
// request for as long as it may be sent again, and tells the balancer how each attempt went.
//
// call.go has a request's state and its end, attempt.go sends the request, and response.go takes the response.
package forward

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream/autolimit"
)

// A Plan says where the requests of one route go. All loops share it.
type Plan struct {
	targets []target
	splitBy *config.Key
}

// A target is one upstream of a route.
type target struct {
	upstream  *upstream.Upstream
	timeouts  config.Timeouts
	upTo      uint64      // the sum of the weights so far
	hashBy    *config.Key // nil unless it balances by hash
	limit     upstream.Limit
	autoLimit *autolimit.Limiter // in place of limit, or nil

	retry         config.Retry
	retryGRPC     [message.GRPCCodeCount]bool
	ejectStatuses []int
}

// NewPlan compiles a route that has an upstream or a split. The settings have their defaults filled in,
// and running holds the Upstream for each of their names.
func NewPlan(r *config.Route, settings map[string]config.Upstream, running map[string]*upstream.Upstream) *Plan {
	p := &Plan{splitBy: r.SplitBy}
	var weights uint64
	for _, share := range config.Shares(*r) {
		u := settings[share.Upstream]
		weights += uint64(share.Weight)
		t := target{
			upstream: running[share.Upstream], timeouts: config.RouteTimeouts(*r, u), upTo: weights,
			retry: u.Retry, ejectStatuses: u.Ejection.Statuses,
		}
		if u.MaxRequests == config.MaxRequestsAuto {
			t.autoLimit = t.upstream.AutoLimit()
		} else {
			t.limit = upstream.NewLimit(u.MaxRequests, &t.upstream.InFlight)
		}
		if u.Balance == config.Hash {
			t.hashBy = new(u.HashBy)
		}
		for _, name := range u.Retry.GRPCStatuses {
			t.retryGRPC[slices.Index(message.GRPCCodeNames(), strings.ToUpper(name))] = true
		}
		p.targets = append(p.targets, t)
	}
	return p
}

// A Local is what the forwarding routes of one loop share.
type Local struct {
	loop   *loop.Loop
	random *rand.PCG
	spare  []*call
}

// NewLocal makes the Local of a loop. random decides splits.
func NewLocal(l *loop.Loop, random *rand.PCG) *Local { return &Local{loop: l, random: random} }

// Backend binds a plan to the loop's balancers, which are keyed by the names of their upstreams.
func (l *Local) Backend(p *Plan, balancers map[string]*upstream.Balancer) backend.Backend {
	r := &route{local: l, plan: p}
	for i := range p.targets {
		t := &p.targets[i]
		r.destinations = append(r.destinations, destination{t, balancers[t.upstream.Name]})
	}
	return r
}

// A route is a Plan on one loop.
type route struct {
	local        *Local
	plan         *Plan
	destinations []destination
}

// A destination is a target on one loop.
type destination struct {
	*target
	balancer *upstream.Balancer
}

func (r *route) Open(request *backend.Request, downstream conn.Stream) conn.Stream {
	c := r.local.newCall()
	c.request = request
	c.downstream = downstream
	c.grpc = request.Record.GRPC
	c.to = r.choose(request)
	c.followLogin(r.destinations)
	if c.to.hashBy != nil {
		c.hashKey = hashOf(c.to.hashBy, request)
	}
	request.Timeouts = &c.to.timeouts
	request.Retrier = c
	c.isRetrier = true
	request.Record.Upstream = c.to.upstream.Name
	return c
}

// choose picks a request's side of a split.
func (r *route) choose(request *backend.Request) *destination {
	if len(r.destinations) == 1 {
		return &r.destinations[0]
	}
	if request.Share != nil {
		return &r.destinations[*request.Share]
	}
	return &r.destinations[r.local.ChooseShare(r.plan, request)]
}

// ChooseShare returns the index of the upstream of a split that gets a request.
func (l *Local) ChooseShare(p *Plan, request *backend.Request) int {
	lot := l.random.Uint64()
	if p.splitBy != nil {
		lot = hashOf(p.splitBy, request)
	}
	// Scaling, unlike a remainder, keeps a key on its side when that side's share grows.
	point, _ := bits.Mul64(lot, p.targets[len(p.targets)-1].upTo)
	i := 0
	for point >= p.targets[i].upTo {
		i++
	}
	return i
}

// hashOf hashes a part of a request. A request that lacks it goes by its client's address, so that all
// such do not land on one server.
func hashOf(key *config.Key, request *backend.Request) uint64 {
	if text := config.FindKey(*key, request.Head); len(text) > 0 {
		return upstream.HashKey(text)
	}
	return upstream.HashAddress(request.Client)
}
