package cache

import (
	"maps"
	"reflect"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/forward"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/variable"
)

// A Plan says how one route caches. All loops share it.
type Plan struct {
	policy      rules.Policy
	origins     []origin
	split       *forward.Plan // nil unless there are several origins
	compresses  bool
	stripPrefix func(target []byte) []byte
	// identity holds the settings that decide what a URL stands for, apart from the origins.
	identity config.Route

	// What the route changes in a request, as far as that differs between requests.
	replaced []string
	headers  []variableHeader
	target   *variable.Target
	host     *variable.Host
}

// An origin is one upstream of a route, or its only backend of another kind. Each has its own responses.
type origin struct {
	route    uint64 // in the store's keys
	upstream string
	servers  []config.Server
	timeouts config.Timeouts
}

// A variableHeader is one that the route writes from the request.
type variableHeader struct {
	*variable.Header
	// keyed says that it passes on the client's own words, by which the server may tell users apart.
	keyed bool
}

// A Source is what a Plan is compiled from.
type Source struct {
	*config.Route
	Rule      *route.Table // of this route alone
	Upstreams map[string]config.Upstream
	// Split is nil unless the route has one, and Strip unless it strips its prefix.
	Split *forward.Plan
	Strip func(target []byte) []byte
	// Former is the plan that the route had before a reload, or nil.
	Former *Plan
}

// NewPlan compiles a route that has a cache. Its responses stay unless its match or its backend has changed.
func (c *Cache) NewPlan(s Source) *Plan {
	p := &Plan{
		policy: rules.Policy{DefaultTTL: s.Cache.DefaultTTL}, split: s.Split, compresses: s.Compress != nil, stripPrefix: s.Strip,
		identity: config.Route{
			Match: s.Match, Handler: s.Handler, Files: s.Files,
			StripPrefix: s.StripPrefix, Rewrite: s.Rewrite, RequestHeaders: s.RequestHeaders,
		},
	}
	for layer := range config.Layers(s.Route) {
		p.policy.Authenticated = p.policy.Authenticated || layer.Auth != nil
	}
	p.compileEdits(s)

	for _, share := range config.Shares(*s.Route) {
		u := s.Upstreams[share.Upstream]
		p.origins = append(p.origins, origin{upstream: share.Upstream, servers: u.Servers, timeouts: config.RouteTimeouts(*s.Route, u)})
	}
	if len(p.origins) == 0 {
		p.origins = []origin{{timeouts: s.Timeouts}}
	}
	var candidates []origin
	if s.Former != nil && p.keepsResponsesOf(s.Former) {
		candidates = s.Former.origins
	}
	for i := range p.origins {
		o := &p.origins[i]
		if same := slices.IndexFunc(candidates, o.continues); same >= 0 {
			o.route = candidates[same].route
		} else {
			o.route = c.store.NewRoute()
		}
	}
	return p
}

func (p *Plan) keepsResponsesOf(former *Plan) bool {
	if former.compresses && !p.compresses { // it would go on sending compressed bodies, and ranges of them
		return false
	}
	a, b := p.identity, former.identity
	if a.Handler != nil && reflect.ValueOf(a.Handler).Comparable() && a.Handler == b.Handler {
		a.Handler = nil // or SameRoute would take them for different
		b.Handler = nil
	}
	return config.SameRoute(&a, &b)
}

// continues takes an upstream that gains or loses servers for the same, and one that keeps none for another.
func (o *origin) continues(former origin) bool {
	stays := func(s config.Server) bool {
		return slices.ContainsFunc(former.servers, func(f config.Server) bool { return f.URL == s.URL })
	}
	return o.upstream == former.upstream && (len(o.servers)+len(former.servers) == 0 || slices.ContainsFunc(o.servers, stays))
}

func (p *Plan) compileEdits(s Source) {
	edits := s.RequestHeaders
	p.replaced = slices.AppendSeq(slices.Clone(edits.Remove), maps.Keys(edits.Set))
	if p.compresses { // compress reads it before the edits
		p.replaced = slices.DeleteFunc(p.replaced, func(name string) bool { return message.Alike([]byte(name), acceptEncoding) })
	}
	for _, written := range []map[string]string{edits.Set, edits.Add} {
		for _, name := range slices.Sorted(maps.Keys(written)) {
			if value := written[name]; variable.In(value) {
				keyed := slices.ContainsFunc(variable.HeadersRead(value), func(read string) bool { return mayNameUser(name, read) })
				p.headers = append(p.headers, variableHeader{variable.NewHeader(name, value, s.Rule), keyed})
			}
		}
	}
	if variable.In(s.Rewrite.Path) {
		p.target = variable.NewRewriteTarget(s.Rewrite.Path, s.Rule)
	}
	if variable.In(s.Rewrite.Host) {
		p.host = variable.NewHost(s.Rewrite.Host, s.Rule)
	}
}

// mayNameUser reports whether a server may tell users apart by a header that the route writes from another. Nearly every
// server is given a request's id, and the client's address in a forwarding header, only to log them.
func mayNameUser(written, read string) bool {
	source := []byte(read)
	if message.OnlyFromProxies(source) && namesAddress(source) {
		return !message.OnlyFromProxies([]byte(written))
	}
	return !message.EqualFold(source, "X-Request-Id")
}

// Wrap answers the requests of next from the cache, on one loop.
func (l *Local) Wrap(p *Plan, next backend.Backend) backend.Backend {
	return &wrapper{Plan: p, local: l, next: next}
}
