package config

import (
	"fmt"

	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// Warnings lists what a valid Config allows but its author is unlikely to want, each led by its place.
func (c *Config) Warnings() []string {
	r := report{source: c.source}
	table := route.NewTable(Rules(c))
	c.warnOfOpenDoors(&r, table)
	c.warnOfWeakGuards(&r)
	c.warnOfMixedAuthorities(&r)
	c.warnOfForeignSyntax(&r)
	c.warnOfCertificates(&r)
	c.warnOfOpenCommands(&r)
	for _, s := range table.Shadows(c.listenerNames()) {
		r.addf(place("routes").index(s.Rule), "%s can never match: %s comes first and takes its requests",
			c.routeTitle(s.Rule), c.routeAndLine(s.By))
	}
	used := map[string]bool{}
	for _, l := range c.Listen {
		used[l.Upstream] = true
	}
	for _, rt := range c.Routes {
		for _, share := range Shares(rt) {
			used[share.Upstream] = true
		}
	}
	for _, name := range c.upstreamNames() {
		at := place("upstreams").key(name)
		if !used[name] {
			r.addf(at, "no route uses upstream %q", name)
		}
		c.Upstreams[name].warn(&r, at, name)
	}
	for i, prefix := range c.TrustedProxies {
		if prefix.Bits() == 0 {
			r.addf(place("trusted_proxies").index(i), "%s trusts every client, so any can forge its address", prefix)
		}
	}
	return r.lines()
}

func (u Upstream) warn(r *report, at place, name string) {
	if u.TLS.InsecureSkipVerify {
		r.addf(at.key("tls").key("insecure_skip_verify"), "upstream %q accepts any certificate; set ca instead", name)
	}
	seen := map[string]bool{}
	for i, server := range u.Servers {
		if e, err := EndpointOf(server); err == nil {
			if seen[e.String()] {
				r.addf(at.key("servers").index(i), "upstream %q lists %s twice", name, server.URL)
			}
			seen[e.String()] = true
		}
	}
}

func (c *Config) routeAndLine(i int) string {
	if c.source == nil {
		return c.routeTitle(i)
	}
	return fmt.Sprintf("%s (line %d)", c.routeTitle(i), c.source.locate(place("routes").index(i)).line)
}
