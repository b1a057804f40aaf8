package config

import (
	"cmp"

	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// warnOfOutrankedGuards finds each regex or {name} segment that takes requests from a guarded prefix or regex.
func (c *Config) warnOfOutrankedGuards(r *report, table *route.Table) {
	for _, o := range table.Outrankings() {
		if c.Routes[o.Rule].alwaysRefuses() {
			continue
		}
		m := &c.Routes[o.Guard].Match
		guarded := "prefix " + cmp.Or(m.PathPrefix, "/"+m.GRPCService)
		if m.PathRegex != "" {
			guarded = "regex " + m.PathRegex
		}
		r.Addf(routesPath.Index(o.Rule).Key("match").Key(c.writtenMatch(o.Rule).pathKey()),
			"%s can outrank the guarded %s of %s, and takes %q without its guards; narrow the %s, or give the route the same guards",
			c.routeTitle(o.Rule), guarded, c.routeAndLine(o.Guard), o.Path, c.Routes[o.Rule].Match.pathKey())
	}
}
