package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// joinGroup narrows the route's Match to the requests that meet its group's too.
func (rt *Route) joinGroup(r *report, at yamlfile.Path, group *Route) {
	m, outer := &rt.Match, &group.Match
	rt.lineage = lineage{group: group, path: m.path().Text, regex: m.PathRegex}
	match := at.Key("match")
	contradicts := func(key string) {
		r.Addf(match.Key(key), "the route can never match: no request meets both this and the match of its group")
	}
	if m.Listener != "" && outer.Listener != "" && m.Listener != outer.Listener {
		contradicts("listener")
	}
	m.Listener = cmp.Or(m.Listener, outer.Listener)
	m.joinHosts(outer, contradicts)
	m.joinMethods(outer, contradicts)
	m.Headers = joinPairs(m.Headers, outer.Headers, strings.EqualFold, func() { contradicts("headers") })
	isSame := func(a, b string) bool { return a == b }
	m.Query = joinPairs(m.Query, outer.Query, isSame, func() { contradicts("query") })
	m.Cookies = joinPairs(m.Cookies, outer.Cookies, isSame, func() { contradicts("cookies") })

	key := m.pathKey()
	if !m.joinPaths(outer) || !rt.exactPathMeetsRegexes() {
		r.Addf(match.Key(key), "the route can never match: its %s lies outside the paths of its group, %s; a route's path is written in full",
			key, strings.TrimSpace(describePath(*outer)+" "+outer.PathRegex))
	}
}

// hosts lists Host or Hosts, whichever is set.
func (m *Match) hosts() []string {
	if m.Host != "" {
		return []string{m.Host}
	}
	return m.Hosts
}

func (m *Match) joinHosts(outer *Match, contradicts func(key string)) {
	if m.Host == "" && len(m.Hosts) == 0 {
		m.Host, m.Hosts = outer.Host, outer.Hosts
		return
	}
	outerHosts := hostPatterns(outer.hosts())
	if len(outerHosts) == 0 {
		return
	}
	key := "hosts"
	if m.Host != "" {
		key = "host"
	}
	both := route.CommonHosts(hostPatterns(m.hosts()), outerHosts)
	if len(both) == 0 {
		contradicts(key)
		return
	}
	m.Host, m.Hosts = "", both
}

func (m *Match) joinMethods(outer *Match, contradicts func(key string)) {
	switch {
	case len(m.Methods) == 0:
		m.Methods = outer.Methods
	case len(outer.Methods) > 0:
		allowed := sortedMethods(*outer)
		both := slices.DeleteFunc(sortedMethods(*m), func(method string) bool { return !slices.Contains(allowed, method) })
		if len(both) == 0 {
			contradicts("methods")
			return
		}
		m.Methods = both
	}
}

func joinPairs(own, outer map[string]string, sameName func(a, b string) bool, contradicts func()) map[string]string {
	if len(own) == 0 {
		return outer
	}
	if len(outer) == 0 {
		return own
	}
	both := maps.Clone(outer)
	for name, value := range own {
		for outerName, outerValue := range outer {
			if !sameName(name, outerName) {
				continue
			}
			delete(both, outerName)
			if value != outerValue {
				contradicts()
			}
		}
		both[name] = value
	}
	return both
}

// path returns the Path or PathPrefix. Its text is empty if there is neither.
func (m *Match) path() route.Path {
	return route.Path{Text: cmp.Or(m.Path, m.PathPrefix), Whole: m.Path != ""}
}

func (m *Match) grpcPath() route.Path {
	return route.Path{Text: "/" + m.GRPCService + "/" + m.GRPCMethod, Whole: m.GRPCMethod != ""}
}

// pathKey is the key by which m narrows paths.
func (m *Match) pathKey() string {
	switch {
	case m.Path != "":
		return "path"
	case m.PathRegex != "":
		return "path_regex"
	case m.GRPCMethod != "":
		return "grpc_method"
	case m.GRPCService != "":
		return "grpc_service"
	}
	return "path_prefix"
}

// joinPaths reports whether any path meets both, regexes aside. Of those, m keeps only the innermost.
func (m *Match) joinPaths(outer *Match) bool {
	m.PathRegex = cmp.Or(m.PathRegex, outer.PathRegex)
	own := m.path()
	switch {
	case outer.GRPCService != "":
		agrees := func(own, outer string) bool { return own == "" || outer == "" || own == outer }
		ok := own.Text == "" && agrees(m.GRPCService, outer.GRPCService) && agrees(m.GRPCMethod, outer.GRPCMethod)
		m.GRPCService = outer.GRPCService
		m.GRPCMethod = cmp.Or(m.GRPCMethod, outer.GRPCMethod)
		return ok
	case outer.path().Text == "":
		return true
	case m.GRPCService != "":
		both, ok := m.grpcPath().Within(outer.path())
		return ok && both.Whole == m.grpcPath().Whole && strings.TrimRight(both.Text, "/") == strings.TrimRight(m.grpcPath().Text, "/")
	case own.Text == "":
		m.Path, m.PathPrefix = outer.Path, outer.PathPrefix
		return true
	case own.Text[0] != '/' || outer.path().Text[0] != '/':
		return true // the check of the path itself says what is wrong
	}
	both, ok := own.Within(outer.path())
	if ok && both.Whole {
		m.Path, m.PathPrefix = both.Text, ""
	} else if ok {
		m.PathPrefix = both.Text
	}
	return ok
}

// exactPathMeetsRegexes settles, for a route of one path, what no request then needs to.
func (rt *Route) exactPathMeetsRegexes() bool {
	m := &rt.Match
	path := m.Path
	if m.GRPCMethod != "" {
		path = m.grpcPath().Text
	}
	if m.PathRegex == "" || path == "" || len(route.SegmentNames(path)) > 0 {
		return true
	}
	return !slices.ContainsFunc(rt.paramSources(), func(s route.ParamSource) bool { return s.Regex != nil && !s.Regex.Matches(path) })
}
