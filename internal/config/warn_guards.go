package config

import (
	"cmp"
	"net/netip"
	"net/url"
	"strings"

	"github.com/fullbore-go/fullbore/internal/route"
)

// A serverPath is a path, or a prefix without its final slash, as the servers of an upstream see it.
type serverPath struct{ upstream, path string }

// paths returns the path that a rule matches, and what its server sees in place of that.
func (rt *Route) paths() (matched, sent string) {
	m := rt.Match
	if matched = m.Path + m.PathPrefix; m.GRPCService != "" {
		matched = "/" + m.GRPCService + "/" + m.GRPCMethod
	}
	if matched = strings.TrimRight(matched, "/"); rt.replacesPrefix() {
		return matched, strings.TrimRight(rt.Rewrite.Prefix, "/")
	}
	return matched, matched
}

// warnOfOpenDoors finds each guarded path that an unguarded route leads to as well.
func (c *Config) warnOfOpenDoors(r *report, table *route.Table) {
	open := map[serverPath][]int{}
	for i := range c.Routes {
		if rt := &c.Routes[i]; !rt.keepsOut() {
			_, sent := rt.paths()
			for _, share := range Shares(*rt) {
				at := serverPath{share.Upstream, sent}
				open[at] = append(open[at], i)
			}
		}
	}
	listeners := c.listenerNames()
	for i := range c.Routes {
		if !c.Routes[i].keepsOut() {
			continue
		}
		if door, path := c.findOpenDoor(&c.Routes[i], open, table, listeners); door >= 0 {
			r.addf(place("routes").index(i), "%s is guarded, but %s is not, and takes %s to the same path on its servers",
				c.routeTitle(i), c.routeAndLine(door), path)
		}
	}
}

// findOpenDoor returns an unguarded route and the path to ask of it, or -1. A route to somewhere below
// the guarded path is taken to be an exception made on purpose.
func (c *Config) findOpenDoor(guarded *Route, open map[serverPath][]int, table *route.Table, listeners []string) (door int, path string) {
	_, target := guarded.paths()
	for _, share := range Shares(*guarded) {
		for end := len(target); end >= 0; end = strings.LastIndexByte(target[:end], '/') {
			for _, door := range open[serverPath{share.Upstream, target[:end]}] {
				matched, _ := c.Routes[door].paths()
				if path := cmp.Or(matched+target[end:], "/"); table.Takes(door, path, listeners) {
					return door, path
				}
			}
		}
	}
	return -1, ""
}

func (c *Config) warnOfWeakGuards(r *report) {
	for i, l := range c.Listen {
		for j, prefix := range l.ProxyProtocol {
			if prefix.Bits() == 0 {
				r.addf(place("listen").index(i).key("proxy_protocol").index(j), "%s trusts every client, so any can forge its address", prefix)
			}
		}
	}
	for i, rt := range c.Routes {
		if rt.Auth == nil || rt.Auth.JWT == nil {
			continue
		}
		if u, err := url.Parse(rt.Auth.JWT.JWKSURL); err == nil && u.Scheme == "http" && u.Hostname() != "localhost" {
			if ip, _ := netip.ParseAddr(u.Hostname()); !ip.IsLoopback() {
				r.addf(place("routes").index(i).key("auth").key("jwt").key("jwks_url"),
					"jwks_url has no TLS, so whoever can alter the traffic can forge tokens")
			}
		}
	}
}
