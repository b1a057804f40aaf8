package proxy

import (
	"net/http"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/forward"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// Purges and invalidation are the exchange's work and not a wrapper's, since the request that outdates a URL may take
// another route than the one that stored it.

const errMayNotPurge record.Reason = "the client is not in cache.purge_from"

var (
	getMethod = []byte(http.MethodGet)
	plainText = message.NewField("Content-Type", "text/plain; charset=utf-8")
	noStore   = message.NewField("Cache-Control", "no-store")
)

// compileCache returns nil for a route that does not cache.
func (t *Table) compileCache(r routeSource, former *Table) *cache.Plan {
	if r.Cache == nil {
		return nil
	}
	source := cache.Source{Route: r.Route, Rule: r.rule, Upstreams: r.settings, Strip: r.stripPrefix()}
	if len(r.Split) > 1 {
		source.Split = forward.NewPlan(r.Route, r.settings, r.upstreams)
	}
	if i, found := former.indexByName[r.Name]; found {
		source.Former = former.routes[i].cache
	}
	return t.cache.NewPlan(source)
}

// CachePlans are those of the routes that cache.
func (t *Table) CachePlans() []*cache.Plan { return t.cachePlans }

func (t *Table) listCachePlans() {
	for _, plan := range t.routes {
		if plan.cache != nil {
			t.cachePlans = append(t.cachePlans, plan.cache)
		}
	}
}

func (x *exchange) mayBePurge() bool {
	return x.forwarder.table.cachePlans != nil && string(x.head.Method) == "PURGE"
}

// purge takes the result of routing a PURGE. Its guard is purge_from, and not those of a route. One for a route that
// does not cache goes on to its backend, which may have a cache of its own, unless it dropped something here.
func (x *exchange) purge(index int, cause message.Cause, named bool) {
	f, t := x.forwarder, x.forwarder.table
	if cause == message.BadRequest {
		x.dispatch(index, cause, named)
		return
	}
	if x.route.plan.cache == nil {
		x.takeRouteOfGET()
	}
	allowed := named && contains(t.config.Cache.PurgeFrom, x.request.Client)
	found := allowed && f.caching.Purge(&x.head)
	if x.route.plan.cache == nil && !found && (index >= 0 || !allowed) {
		x.dispatch(index, cause, named)
		return
	}
	x.record.Cache = record.CachePurge
	if !allowed {
		x.fail(message.Fault{Cause: message.Forbidden, Err: errMayNotPurge})
		return
	}
	status, body := http.StatusOK, "Purged\n"
	if !found {
		status, body = http.StatusNotFound, "Not in the cache\n"
	}
	fields := []message.Field{f.local.Date(), plainText, noStore}
	x.answer(&message.Head{Status: status, Length: int64(len(body)), Fields: fields, Close: true}, []byte(body))
}

// takeRouteOfGET finds a route that caches the URL, and that lists its methods.
func (x *exchange) takeRouteOfGET() {
	f, method := x.forwarder, x.head.Method
	x.head.Method = getMethod
	index, _ := f.table.matcher.Match(x.record.Listener, &x.head, &f.scratch)
	x.head.Method = method
	if index >= 0 && f.table.routes[index].cache != nil {
		x.route = f.routeAt(index)
	}
}

// A changedURL is that of an unsafe request, before any rewrite.
type changedURL struct {
	backend.URL
	scheme string // empty for any other request
}

// noteChangedURL must precede the backend's Open.
func (x *exchange) noteChangedURL() {
	switch string(x.head.Method) {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodConnect:
		return
	}
	if x.record.GRPC {
		return
	}
	r := &x.request
	start := len(r.Text)
	r.Text = append(append(r.Text, x.head.Authority...), x.head.Target...)
	authority, target := r.Text[start:start+len(x.head.Authority)], r.Text[start+len(x.head.Authority):]
	x.changed = changedURL{backend.URL{Authority: authority, Target: target}, x.head.ForwardedScheme()}
}

// invalidate takes the final head as the client gets it, since rewrite_location makes its URLs the client's.
func (x *exchange) invalidate(h *message.Head) {
	x.forwarder.caching.Invalidate(x.changed.scheme, x.changed.Authority, x.changed.Target, h)
}
