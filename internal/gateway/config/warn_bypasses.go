package config

import (
	"cmp"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A serverPath is a path, or a prefix without its final slash, as the servers of an upstream see it.
type serverPath struct{ upstream, path string }

// anySegment is what warnings show in place of a {name} segment.
const anySegment = "_"

// paths returns the path that a rule matches, and what its server sees in place of that.
func (rt *Route) paths() (matched, sent string) {
	m := rt.Match
	matched = route.SamplePath(m.Path+m.PathPrefix, anySegment)
	if m.GRPCService != "" {
		matched = "/" + m.GRPCService + "/" + m.GRPCMethod
	}
	matched = strings.TrimRight(matched, "/")
	if rt.replacesPrefix() {
		segments := strings.Split(matched, "/")
		replaced := strings.Count(strings.TrimRight(rt.replacedPrefix(), "/"), "/")
		segments[replaced] = strings.TrimRight(rt.Rewrite.Prefix, "/")
		return matched, strings.Join(segments[replaced:], "/")
	}
	if rt.Rewrite.Path != "" {
		return matched, rt.sentPrefix(matched)
	}
	return matched, matched
}

// A bypass is an unguarded route, with a request path that it forwards to a guarded path of the servers.
// The zero value means that there is none.
type bypass struct {
	route int
	path  string
}

// An openGroup is what the unguarded routes of one group have in common.
type openGroup struct {
	host, matched string
	sent          serverPath
	exact         bool
}

// A bypassSearch finds unguarded routes to guarded paths. Many routes may guard the same path, as one for
// each host does, so it searches once for each.
type bypassSearch struct {
	routes    []Route
	table     *route.Table
	listeners []string
	// Routes that match one path lead to that path alone, and others to all below theirs.
	exact, prefixes map[serverPath][]openGroup
	groups          map[openGroup][]int
	found           map[serverPath]bypass
}

// warnOfBypasses finds each guarded path that an unguarded route leads to as well.
func (c *Config) warnOfBypasses(r *report, table *route.Table) {
	search := bypassSearch{
		routes:    c.Routes,
		table:     table,
		listeners: c.listenerNames(),
		exact:     map[serverPath][]openGroup{},
		prefixes:  map[serverPath][]openGroup{},
		groups:    map[openGroup][]int{},
		found:     map[serverPath]bypass{},
	}
	for i := range c.Routes {
		// warnOfOutrankedGuards sees to regexes.
		if !c.Routes[i].restrictsClients() && c.Routes[i].Match.PathRegex == "" && !c.Routes[i].rewritesFreely() {
			search.addOpen(i, &c.Routes[i])
		}
	}
	for i := range c.Routes {
		if !c.Routes[i].restrictsClients() || c.Routes[i].Match.PathRegex != "" {
			continue
		}
		_, sent := c.Routes[i].paths()
		for _, to := range c.Routes[i].serverPaths(sent) {
			if found := search.bypassTo(to); found != (bypass{}) {
				r.Addf(routesPath.Index(i), "%s is guarded, but %s is not, and takes %s to the same %s",
					c.routeTitle(i), c.routeAndLine(found.route), found.path, to.kind())
				break
			}
		}
	}
}

func (s *bypassSearch) addOpen(i int, rt *Route) {
	matched, sent := rt.paths()
	for _, to := range rt.serverPaths(sent) {
		group := openGroup{
			host:    rt.Match.Host + strings.Join(rt.Match.Hosts, " "),
			matched: matched,
			sent:    to,
			exact:   rt.Match.Path != "" || rt.Match.GRPCMethod != "",
		}
		groupsByPath := s.prefixes
		if group.exact {
			groupsByPath = s.exact
		}
		if s.groups[group] == nil {
			groupsByPath[group.sent] = append(groupsByPath[group.sent], group)
		}
		s.groups[group] = append(s.groups[group], i)
	}
}

// bypassTo searches the routes that lead to the guarded path, or to a prefix of it. It leaves out those that
// lead below it, since such an exception is made on purpose.
func (s *bypassSearch) bypassTo(guarded serverPath) bypass {
	found, known := s.found[guarded]
	if known {
		return found
	}
	target := guarded.path
	found = s.firstOpen(s.exact[guarded], "")
	for end := len(target); end >= 0 && found == (bypass{}); end = strings.LastIndexByte(target[:end], '/') {
		found = s.firstOpen(s.prefixes[serverPath{guarded.upstream, target[:end]}], target[end:])
	}
	s.found[guarded] = found
	return found
}

// firstOpen finds a route that takes a request for its own path followed by rest.
func (s *bypassSearch) firstOpen(groups []openGroup, rest string) bypass {
	for _, group := range groups {
		routes := s.groups[group]
		path := cmp.Or(group.matched+rest, "/")
		if s.table.Yields(routes[0], path) {
			continue
		}
		for _, i := range routes {
			isServed := func(listener string, h message.Head) bool {
				return group.sent.upstream != "" || !s.filesRefuse(i, rest, listener, h)
			}
			if s.table.TakesFunc(i, path, s.listeners, isServed) {
				return bypass{i, path}
			}
		}
	}
	return bypass{}
}

// filesRefuse reports whether the files of an open route keep back what lies at its own path followed by rest, as
// they do for a file that is guarded at its path in their root.
func (s *bypassSearch) filesRefuse(open int, rest, listener string, h message.Head) bool {
	rt := &s.routes[open]
	guardOf := func(path string) int {
		h.Target = []byte(path)
		return s.table.GuardOf(listener, &h, open, new(route.Scratch))
	}
	_, sent := rt.paths()
	guard := guardOf(cmp.Or(sent+rest, "/"))
	if guard < 0 || !rt.replacesPrefix() {
		return false
	}
	return ServesPathsFrom(&s.routes[guard], rt.Files.Root) && guard != guardOf(strings.TrimRight(rt.Rewrite.Prefix, "/")+"/")
}
