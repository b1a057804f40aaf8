package config

import (
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// Warnings lists what a valid Config allows but its author is unlikely to want, each led by its place.
func (c *Config) Warnings() []string {
	c = c.withIncludes()
	r := newReport(c.Source)
	c = c.flatFor(r)
	table := route.NewTable(Rules(c))
	c.warnOfBypasses(r, table)
	c.warnOfOutrankedGuards(r, table)
	c.warnOfGroups(r)
	c.warnOfEmptyIncludes(r)
	c.warnOfRewritesToGuardedPaths(r)
	c.warnOfWeakGuards(r)
	c.warnOfMixedAuthorities(r)
	c.warnOfForeignSyntax(r)
	c.warnOfCertificates(r)
	c.warnOfOpenCommands(r)
	c.warnOfMissingRoots(r)
	for _, s := range table.Shadows(c.listenerNames()) {
		if c.isWithin(s.By, s.Rule) {
			continue // a group need not have requests of its own
		}
		r.Addf(routesPath.Index(s.Rule), "%s can never match: %s comes first and takes its requests",
			c.routeTitle(s.Rule), c.routeAndLine(s.By))
	}
	used := map[string]bool{}
	for _, l := range c.Listen {
		used[l.Upstream] = true
	}
	for _, rt := range c.Routes {
		used[rt.Mirror] = true
		for _, share := range Shares(rt) {
			used[share.Upstream] = true
		}
	}
	for _, name := range c.upstreamNames() {
		at := upstreamsPath.Key(name)
		if !used[name] {
			r.Addf(at, "no route uses upstream %q", name)
		}
		c.Upstreams[name].warn(r, at, name)
	}
	for i, prefix := range c.TrustedProxies {
		if prefix.Bits() == 0 {
			r.Addf(yamlfile.Path("trusted_proxies").Index(i), "%s trusts every client, so any can forge its address", prefix)
		}
	}
	return r.Problems().Lines()
}

func (u Upstream) warn(r *report, at yamlfile.Path, name string) {
	if len(u.Servers) == 0 {
		r.Addf(at.Key("servers"), "upstream %q has no servers, so its requests fail until some are set", name)
	}
	u.warnOfRoles(r, at, name)
	if u.TLS.InsecureSkipVerify {
		r.Addf(at.Key("tls").Key("insecure_skip_verify"), "upstream %q accepts any certificate; set ca instead", name)
	}
	seen := map[string]bool{}
	for i, server := range u.Servers {
		if e, err := EndpointOf(server); err == nil {
			if seen[e.String()] {
				r.Addf(at.Key("servers").Index(i), "upstream %q lists %s twice", name, server.URL)
			}
			seen[e.String()] = true
		}
	}
}
