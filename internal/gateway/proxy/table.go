package proxy

import (
	"net/netip"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/errorpage"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/policy"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/tracing"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// A Table is a configuration compiled for the loops, which share it. Only its counts change.
type Table struct {
	// KeyAuthorization, if set, answers ACME's HTTP-01 before any route, or gives "". It may block.
	KeyAuthorization func(host, token string) string
	// Tracer is nil unless tracing is on.
	Tracer *tracing.Tracer

	matcher   *route.Table
	routes    []*routePlan
	upstreams []*upstream.Upstream // those that a route leads to
	trusted   []netip.Prefix
	policies  *policy.Set
	logs      bool

	cache      *cache.Cache
	cachePlans []*cache.Plan // nil if no route caches

	// The next Table reuses what it can by comparing itself with these.
	config          *config.Config
	indexByName     map[string]int
	upstreamsByName map[string]*upstream.Upstream
	errorPages      errorpage.Set
	inFlight        map[string]*atomic.Int64 // by the name of each route or group with max_requests
}

// A routePlan is what to do with the requests of one route. A WebSocket or a stream may keep it for
// days, and later Tables may reuse it, so nothing in it leads back to a Table or to the configuration.
type routePlan struct {
	name         string
	template     string        // of its paths, for spans
	policies     *policy.Chain // nil if there are none
	backend      backendMaker
	wrappers     []wrapper
	cache        *cache.Plan                // nil unless it caches
	forwards     bool                       // the gateway is a hop of its requests, not their end
	restoresTags bool                       // see routeSource
	stripPrefix  func(target []byte) []byte // nil unless the route strips
	limit        requestLimit
	timeouts     config.Timeouts
	errorPages   errorpage.Pages
}

// Compile makes the Table of a valid configuration with its defaults filled in. upstreams holds one for
// each name in it. former is the Table in force, or nil. The new one shares the plans of the routes that
// did not change, and requests under way still count against their routes' limits. It must be released.
func Compile(cfg *config.Config, upstreams map[string]*upstream.Upstream, holder *policy.Holder, responses *cache.Cache, former *Table) (*Table, error) {
	if former == nil {
		former = &Table{config: &config.Config{}}
	}
	t := &Table{
		matcher: route.NewTable(config.Rules(cfg)), trusted: cfg.TrustedProxies, logs: cfg.AccessLog.Path != "",
		config: cfg, upstreamsByName: upstreams, cache: responses,
	}
	unchanged := t.indexRoutes(former)
	var err error
	t.errorPages, err = errorpage.Load(cfg.Routes, former.errorPages)
	if err != nil {
		return nil, err
	}
	t.policies, err = holder.Compile(cfg, t.matcher, former.policies, unchanged)
	if err != nil {
		return nil, err
	}
	t.keepCounters(former)
	t.compileRoutes(former, unchanged)
	t.listUpstreams()
	t.listCachePlans()
	return t, nil
}

// indexRoutes fills in indexByName. For each route it returns the index of an equal one in former, or -1.
func (t *Table) indexRoutes(former *Table) (unchanged []int) {
	routes := t.config.Routes
	t.indexByName = make(map[string]int, len(routes))
	unchanged = make([]int, len(routes))
	expected := 0 // most routes follow the same one as before
	for i := range routes {
		t.indexByName[routes[i].Name] = i
		unchanged[i] = -1
		j, found := former.findRoute(routes[i].Name, expected)
		if !found {
			continue
		}
		expected = j + 1
		if config.SameRoute(&routes[i], &former.config.Routes[j]) {
			unchanged[i] = j
		}
	}
	return unchanged
}

// findRoute returns the index of the route with a name. A right guess saves a map lookup.
func (t *Table) findRoute(name string, guess int) (index int, found bool) {
	if guess < len(t.routes) && t.config.Routes[guess].Name == name {
		return guess, true
	}
	index, found = t.indexByName[name]
	return index, found
}

func (t *Table) compileRoutes(former *Table, unchanged []int) {
	compressed := policy.CompressedUpstreams(t.config)
	changedUpstreams := t.upstreamsChangedSince(former)
	t.routes = make([]*routePlan, len(t.config.Routes))
	for i := range t.routes {
		r := &t.config.Routes[i]
		chain := t.policies.Chain(i)
		restoresTags := compressed.Serves(r) || r.Files != nil && r.Compress != nil
		if unchanged[i] >= 0 && !changedUpstreams.Serves(r) {
			plan := former.routes[unchanged[i]]
			if plan.policies == chain && plan.restoresTags == restoresTags && t.errorPages.Current(plan.errorPages) {
				t.routes[i] = plan
				continue
			}
		}
		source := routeSource{
			Route: r, rule: t.matcher.Only(i), settings: t.config.Upstreams, upstreams: t.upstreamsByName, restoresTags: restoresTags,
			errorPages: t.errorPages.For(r),
		}
		source.cache = t.compileCache(source, former)
		plan := compileRoute(source)
		plan.policies = chain
		plan.limit = t.requestLimitOf(r)
		t.routes[i] = plan
	}
}

// upstreamsChangedSince returns the upstreams that have a new version, or new settings for their routes.
func (t *Table) upstreamsChangedSince(former *Table) policy.UpstreamSet {
	changed := policy.UpstreamSet{}
	var now, before config.Upstream
	for name, u := range former.upstreamsByName {
		now = t.config.Upstreams[name]
		before = former.config.Upstreams[name]
		if t.upstreamsByName[name] != u || !config.SameUpstream(&now, &before) {
			changed[name] = true
		}
	}
	return changed
}

func (t *Table) listUpstreams() {
	listed := make(map[string]bool, len(t.upstreamsByName))
	for i := range t.config.Routes {
		for _, share := range config.SharesAndMirror(&t.config.Routes[i]) {
			if !listed[share.Upstream] {
				listed[share.Upstream] = true
				t.upstreams = append(t.upstreams, t.upstreamsByName[share.Upstream])
			}
		}
	}
}

func compileRoute(r routeSource) *routePlan {
	plan := &routePlan{
		name: r.Name, backend: compileBackend(r), wrappers: compileWrappers(r), restoresTags: r.restoresTags,
		forwards: r.Respond == nil && r.Redirect == nil, timeouts: r.Timeouts,
	}
	plan.stripPrefix = r.stripPrefix()
	plan.errorPages = r.errorPages
	plan.cache = r.cache
	plan.template = tracing.RouteTemplate(&r.Match)
	return plan
}

// Release stops the background work that no other Table needs. Exchanges may still finish on t.
func (t *Table) Release() { t.policies.Release() }
