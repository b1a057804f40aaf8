package proxy

import (
	"net/netip"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/policy"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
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
	backend     backendMaker
	wrappers    []wrapper
	forwards    bool                       // the gateway is a hop of its requests, not their end
	stripPrefix func(target []byte) []byte // nil unless the route strips
	limit       upstream.Limit
	timeouts    config.Timeouts
}

// Compile makes the Table of a valid configuration with its defaults filled in. upstreams holds one
// for each name in it. Requests under way on former, which may be nil, still count against their routes'
// limits. The Table must be released.
func Compile(cfg *config.Config, upstreams map[string]*upstream.Upstream, holder *policy.Holder, former *Table) (*Table, error) {
	t := &Table{matcher: route.NewTable(config.Rules(cfg)), trusted: cfg.TrustedProxies, logs: cfg.AccessLog.Path != ""}
	var err error
	t.policies, err = holder.Compile(cfg, t.matcher)
	if err != nil {
		return nil, err
	}
	t.inFlight = make(map[string]*atomic.Int64, len(cfg.Routes))
	compressed := policy.CompressedUpstreams(cfg)
	used := map[string]bool{}
	for i := range cfg.Routes {
		r := &cfg.Routes[i]
		plan := compileRoute(routeSource{
			Route: r, rule: t.matcher.Only(i), settings: cfg.Upstreams, upstreams: upstreams, restoresTags: compressed.Serves(r),
		})
		plan.policies = t.policies.Chain(i)
		t.inFlight[r.Name] = nil
		if r.MaxRequests > 0 {
			t.inFlight[r.Name] = former.countOf(r.Name)
		}
		plan.limit = upstream.NewLimit(r.MaxRequests, t.inFlight[r.Name])
		t.routes = append(t.routes, plan)
		for _, share := range config.Shares(*r) {
			if !used[share.Upstream] {
				used[share.Upstream] = true
				t.upstreams = append(t.upstreams, upstreams[share.Upstream])
			}
		}
	}
	return t, nil
}

func compileRoute(r routeSource) *routePlan {
	plan := &routePlan{
		name: r.Name, backend: compileBackend(r), wrappers: compileWrappers(r),
		forwards: r.Respond == nil && r.Redirect == nil, timeouts: r.Timeouts,
	}
	if rule := r.rule; r.StripPrefix {
		plan.stripPrefix = func(target []byte) []byte { return rule.StripPrefix(0, target) }
	}
	return plan
}

func (t *Table) countOf(route string) *atomic.Int64 {
	if t != nil && t.inFlight[route] != nil {
		return t.inFlight[route]
	}
	return new(atomic.Int64)
}

// Release stops the background work that no other Table needs. Exchanges may still finish on t.
func (t *Table) Release() { t.policies.Release() }
