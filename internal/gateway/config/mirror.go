package config

import (
	"cmp"
	"slices"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// SharesAndMirror is Shares with the route's mirror, if it has one: every upstream that may get its requests.
func SharesAndMirror(r *Route) []Share {
	if r.Mirror == "" {
		return Shares(*r)
	}
	return append(slices.Clip(Shares(*r)), Share{Upstream: r.Mirror})
}

// checkMirror checks the keys that need a backend which takes the request: mirror and buffer_request.
func (c *Config) checkMirror(r *report, at yamlfile.Path, i int, upstreams []string) {
	rt := &c.Routes[i]
	if rt.Mirror == "" && !rt.BufferRequest {
		return
	}
	if rt.respondsItself() && rt.BufferRequest {
		r.Addf(at.Key("buffer_request"), "buffer_request has no effect on a route that answers without reading the body")
	}
	if rt.respondsItself() && rt.Mirror != "" {
		r.Addf(at.Key("mirror"), "mirror copies what an upstream gets, and this route answers by itself")
	}
	if rt.Mirror == "" {
		return
	}
	u, known := c.Upstreams[rt.Mirror]
	switch {
	case !known && !r.IsUnread("upstreams"):
		r.Addf(at.Key("mirror"), "%s mirrors to upstream %q%s", c.routeTitle(c.writerOf(i, "mirror")), rt.Mirror,
			cmp.Or(r.Hint(rt.Mirror, upstreams), ", which is not defined"))
	case len(u.Servers) > 0 && (u.Servers[0].protocol() == Frame || u.Servers[0].protocol() == TCP):
		r.Addf(at.Key("mirror"), "upstream %q speaks no HTTP, so it cannot be a mirror", rt.Mirror)
	}
}
