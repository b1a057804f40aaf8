package config

import (
	"cmp"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A serverPath is a path, or a prefix without its final slash, as the servers of an upstream see it.
type serverPath struct{ upstream, path string }

// paths returns the path that a rule matches, and what its server sees in place of that.
func (rt *Route) paths() (matched, sent string) {
	m := rt.Match
	matched = m.Path + m.PathPrefix
	if m.GRPCService != "" {
		matched = "/" + m.GRPCService + "/" + m.GRPCMethod
	}
	matched = strings.TrimRight(matched, "/")
	if rt.replacesPrefix() {
		return matched, strings.TrimRight(rt.Rewrite.Prefix, "/")
	}
	return matched, matched
}

// A door is an unguarded route, and a path to ask of it. The zero door is none.
type door struct {
	route int
	path  string
}

// An openPlace is what the unguarded routes of one group have in common.
type openPlace struct {
	host, matched string
	sent          serverPath
	exact         bool
}

// A doorSearch finds unguarded routes to guarded paths. Many routes may guard the same path, as one for
// each host does, so it searches once for each.
type doorSearch struct {
	table     *route.Table
	listeners []string
	// Routes that match one path lead to that path alone, and others to all below theirs.
	exact, prefixes map[serverPath][]openPlace
	groups          map[openPlace][]int
	found           map[serverPath]door
}

// warnOfOpenDoors finds each guarded path that an unguarded route leads to as well.
func (c *Config) warnOfOpenDoors(r *report, table *route.Table) {
	search := doorSearch{
		table: table, listeners: c.listenerNames(), exact: map[serverPath][]openPlace{}, prefixes: map[serverPath][]openPlace{},
		groups: map[openPlace][]int{}, found: map[serverPath]door{},
	}
	for i := range c.Routes {
		if !c.Routes[i].keepsOut() {
			search.addOpen(i, &c.Routes[i])
		}
	}
	for i := range c.Routes {
		if !c.Routes[i].keepsOut() {
			continue
		}
		_, sent := c.Routes[i].paths()
		for _, share := range Shares(c.Routes[i]) {
			if d := search.doorTo(serverPath{share.Upstream, sent}); d != (door{}) {
				r.Addf(routesPath.Index(i), "%s is guarded, but %s is not, and takes %s to the same path on its servers",
					c.routeTitle(i), c.routeAndLine(d.route), d.path)
				break
			}
		}
	}
}

func (s *doorSearch) addOpen(i int, rt *Route) {
	matched, sent := rt.paths()
	for _, share := range Shares(*rt) {
		at := openPlace{rt.Match.Host, matched, serverPath{share.Upstream, sent}, rt.Match.Path != "" || rt.Match.GRPCMethod != ""}
		places := s.prefixes
		if at.exact {
			places = s.exact
		}
		if s.groups[at] == nil {
			places[at.sent] = append(places[at.sent], at)
		}
		s.groups[at] = append(s.groups[at], i)
	}
}

// doorTo takes a route to somewhere below the guarded path to be an exception made on purpose.
func (s *doorSearch) doorTo(guarded serverPath) door {
	d, known := s.found[guarded]
	if known {
		return d
	}
	target := guarded.path
	d = s.firstOpen(s.exact[guarded], "")
	for end := len(target); end >= 0 && d == (door{}); end = strings.LastIndexByte(target[:end], '/') {
		d = s.firstOpen(s.prefixes[serverPath{guarded.upstream, target[:end]}], target[end:])
	}
	s.found[guarded] = d
	return d
}

// firstOpen finds a route that takes a request for its own path followed by rest.
func (s *doorSearch) firstOpen(places []openPlace, rest string) door {
	for _, at := range places {
		routes, path := s.groups[at], cmp.Or(at.matched+rest, "/")
		if s.table.Yields(routes[0], path) {
			continue
		}
		for _, i := range routes {
			if s.table.Takes(i, path, s.listeners) {
				return door{i, path}
			}
		}
	}
	return door{}
}
