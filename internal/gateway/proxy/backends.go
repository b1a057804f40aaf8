package proxy

import (
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/compress"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/errorpage"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/files"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/forward"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/mirror"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/respond"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/policy"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// This file is the one place that knows which backends and wrappers there are.

// A backendMaker makes a route's backend on one loop, when the route is first used there. It lasts as long
// as its routePlan, so it keeps only what it needs of the configuration.
type backendMaker func(f *Forwarder) backend.Backend

// A routeSource is what a route's backend is compiled from.
type routeSource struct {
	*config.Route
	rule      *route.Table // of this route alone
	settings  map[string]config.Upstream
	upstreams map[string]*upstream.Upstream
	// restoresTags says that some route to the same servers compresses.
	restoresTags bool
	errorPages   errorpage.Pages
	cache        *cache.Plan
}

// stripPrefix returns nil unless the route strips its prefix.
func (r routeSource) stripPrefix() func(target []byte) []byte {
	if !r.StripPrefix {
		return nil
	}
	rule := r.rule // capturing r would keep the whole configuration
	return func(target []byte) []byte { return rule.StripPrefix(0, target) }
}

// compileBackend returns what answers a route's requests.
func compileBackend(r routeSource) backendMaker {
	// The closures capture these copies, since r would keep the whole configuration.
	handler := r.Handler
	response := r.Respond
	redirect := r.Redirect
	rule := r.rule
	errorPages := r.errorPages
	switch {
	case config.NotFound(r.Route):
		return func(*Forwarder) backend.Backend { return notFound{} }
	case r.Files != nil:
		return compileFiles(r)
	case handler != nil:
		return func(f *Forwarder) backend.Backend { return f.handlers.Backend(handler) }
	case response != nil:
		return func(f *Forwarder) backend.Backend { return respond.Fixed(f.local, response, errorPages) }
	case redirect != nil:
		return func(f *Forwarder) backend.Backend { return respond.Redirect(f.local, redirect, rule) }
	}
	plan := forward.NewPlan(r.Route, r.settings, r.upstreams)
	return func(f *Forwarder) backend.Backend { return f.forwarding.Backend(plan, f.balancers) }
}

// A wrapper puts one backend in front of another, on one loop.
type wrapper func(f *Forwarder, next backend.Backend) backend.Backend

// compileWrappers returns a route's wrappers, in the order in which they see a request.
func compileWrappers(r routeSource) (wrappers []wrapper) {
	if plan := r.cache; plan != nil { // first, so that it stores what compress has made
		wrappers = append(wrappers, func(f *Forwarder, next backend.Backend) backend.Backend { return f.caching.Wrap(plan, next) })
	}
	if r.Compress != nil { // before the edits, which may hide Accept-Encoding from the server
		plan := compress.NewPlan(r.Compress)
		wrappers = append(wrappers, func(f *Forwarder, next backend.Backend) backend.Backend { return plan.Wrap(f.loop, next) })
	}
	if r.restoresTags {
		wrappers = append(wrappers, func(_ *Forwarder, next backend.Backend) backend.Backend { return compress.RestoreTags(next) })
	}
	if files.NeedsURLKept(r.Route) {
		wrappers = append(wrappers, func(_ *Forwarder, next backend.Backend) backend.Backend { return files.KeepURL(next) })
	}
	if plan := policy.NewRewrite(r.Route, r.rule); plan != nil {
		wrappers = append(wrappers, func(f *Forwarder, next backend.Backend) backend.Backend { return plan.Wrap(&f.scratch, next) })
	}
	if r.BufferRequest {
		wrappers = append(wrappers, func(f *Forwarder, next backend.Backend) backend.Backend { return f.buffering.Wrap(next) })
	}
	if r.Mirror != "" { // last, since it copies the request as the backend gets it
		plan := mirror.NewPlan(r.upstreams[r.Mirror], r.settings[r.Mirror])
		wrappers = append(wrappers, func(f *Forwarder, next backend.Backend) backend.Backend {
			return plan.Wrap(f.loop, f.forwarding, f.balancers, next)
		})
	}
	return wrappers
}
