package proxy

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/policy"
	"github.com/fullbore-go/fullbore/internal/route"
	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A Table is a configuration made ready for the loops, which share it. Only its counts change.
type Table struct {
	matcher   *route.Table
	routes    []*routePlan
	upstreams []*upstream.Upstream // those that a route leads to
	trusted   []netip.Prefix
	policies  *policy.Set
	inFlight  map[string]*atomic.Int64 // for each route by name, and nil without a limit
	logs      bool
}

// A routePlan is what to do with the requests of one route. A WebSocket or a stream may keep it for
// days, so nothing in it leads back to its Table or to the configuration.
type routePlan struct {
	name        string
	policies    *policy.Chain // nil if there are none
	targets     []target      // none if the policies answer every request
	handler     http.Handler  // if set, the one target has no upstream
	splitBy     *config.Key
	stripPrefix func(target []byte) []byte // nil unless the route strips
	limit       upstream.Limit
}

// A target is one upstream of a route.
type target struct {
	*upstreamPlan
	timeouts config.Timeouts
	place    int    // among the route's targets
	upTo     uint64 // the sum of the weights so far
}

// An upstreamPlan is what the forwarder needs to know of an upstream, whichever route leads to it.
type upstreamPlan struct {
	upstream      *upstream.Upstream
	hashBy        *config.Key // nil unless it balances by hash
	limit         upstream.Limit
	retry         config.Retry
	retryGRPC     [message.GRPCCodeCount]bool
	ejectStatuses []int
}

// Compile makes the Table of a valid configuration with its defaults filled in. upstreams holds one
// for each name in it. Requests under way on former, which may be nil, still count against their routes'
// limits. The Table must be released.
func Compile(cfg *config.Config, upstreams map[string]*upstream.Upstream, holder *policy.Holder, former *Table) (*Table, error) {
	t := &Table{matcher: route.NewTable(config.Rules(cfg)), trusted: cfg.TrustedProxies, logs: cfg.AccessLog.Path != ""}
	var err error
	if t.policies, err = holder.Compile(cfg, t.matcher); err != nil {
		return nil, err
	}
	t.inFlight = make(map[string]*atomic.Int64, len(cfg.Routes))
	plans := map[string]*upstreamPlan{}
	for i, r := range cfg.Routes {
		plan := &routePlan{name: r.Name, policies: t.policies.Chain(i), splitBy: r.SplitBy}
		if t.inFlight[r.Name] = nil; r.MaxRequests > 0 {
			t.inFlight[r.Name] = former.countOf(r.Name)
		}
		plan.limit = upstream.NewLimit(r.MaxRequests, t.inFlight[r.Name])
		if r.StripPrefix {
			own := t.matcher.Only(i)
			plan.stripPrefix = func(target []byte) []byte { return own.StripPrefix(0, target) }
		}
		if plan.handler = r.Handler; r.Handler != nil {
			plan.targets = []target{{upstreamPlan: &upstreamPlan{}, timeouts: r.Timeouts}}
		}
		var weights uint64
		for place, share := range config.Shares(r) {
			u := cfg.Upstreams[share.Upstream]
			if plans[share.Upstream] == nil {
				plans[share.Upstream] = t.addUpstream(u, upstreams[share.Upstream])
			}
			weights += uint64(share.Weight)
			plan.targets = append(plan.targets, target{plans[share.Upstream], config.RouteTimeouts(r, u), place, weights})
		}
		t.routes = append(t.routes, plan)
	}
	return t, nil
}

func (t *Table) countOf(route string) *atomic.Int64 {
	if t != nil && t.inFlight[route] != nil {
		return t.inFlight[route]
	}
	return new(atomic.Int64)
}

// Release stops the background work that no other Table needs. Exchanges may still finish on t.
func (t *Table) Release() { t.policies.Release() }

func (t *Table) addUpstream(u config.Upstream, running *upstream.Upstream) *upstreamPlan {
	plan := &upstreamPlan{
		upstream: running, limit: upstream.NewLimit(u.MaxRequests, &running.InFlight),
		retry: u.Retry, ejectStatuses: u.Ejection.Statuses,
	}
	if u.Balance == config.Hash {
		plan.hashBy = new(u.HashBy)
	}
	for _, name := range u.Retry.GRPCStatuses {
		plan.retryGRPC[slices.Index(message.GRPCCodeNames(), strings.ToUpper(name))] = true
	}
	t.upstreams = append(t.upstreams, running)
	return plan
}
