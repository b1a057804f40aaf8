package config

import (
	"cmp"

	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// warnOfOutrankedGuards finds each regex or {name} segment that takes requests from under a guarded prefix.
func (c *Config) warnOfOutrankedGuards(r *report, table *route.Table) {
	for _, o := range table.Outrankings() {
		if c.Routes[o.Rule].alwaysRefuses() {
			continue
		}
		r.Addf(routesPath.Index(o.Rule).Key("match").Key(c.writtenMatch(o.Rule).pathKey()),
			"%s can outrank the guarded prefix %s of %s, and takes %q without its guards; narrow the %s, or give the route the same guards",
			c.routeTitle(o.Rule), cmp.Or(c.Routes[o.Guard].Match.PathPrefix, "/"+c.Routes[o.Guard].Match.GRPCService), c.routeAndLine(o.Guard),
			o.Path, c.Routes[o.Rule].Match.pathKey())
	}
}
