package nginx

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/pattern"
)

// A server is a server block of http.
type server struct {
	*scope
	root      *location
	named     map[string]*location
	locations []*location // at any depth, but for the named ones
	// hosts are its names as routes spell them.
	hosts []string
	// mentions holds the variables that it reads, and sets those that it gives a value.
	mentions, sets map[string]bool
	// dependsOnHost says that its routes may differ from one host to the next. testedHosts are those that it singles out.
	dependsOnHost bool
	testedHosts   []string
	// lostNames are those that routes cannot match.
	lostNames []lostName
	// closedBy makes it a stand-in that refuses all requests for some hosts.
	closedBy *obstacle
}

func (t *translator) newServer(d *conf.Directive) *server {
	s := &server{scope: t.http.enter(d), named: map[string]*location{}, mentions: map[string]bool{}, sets: map[string]bool{}}
	s.root = &location{scope: s.scope}
	s.root.readInner(s.named)
	s.locations = s.root.descendants()
	for _, names := range s.byName["server_name"] {
		for _, name := range names.Args {
			s.hosts = append(s.hosts, s.hostsOf(names, name)...)
		}
	}
	s.scan(d.Block)
	for name, m := range t.maps {
		if m.Args[0] != "$host" || !s.mentions[name] {
			continue
		}
		s.dependsOnHost = true
		for _, entry := range m.Block {
			if entry.Name != "default" {
				s.testedHosts = append(s.testedHosts, strings.ToLower(entry.Name))
			}
		}
	}
	slices.Sort(s.testedHosts)
	return s
}

func (s *server) scan(directives []*conf.Directive) {
	for _, d := range directives {
		readsHost := false
		for _, spelled := range reference.FindAllString(strings.Join(d.Args, " "), -1) {
			name := variableName(spelled)
			s.mentions[name] = true
			readsHost = readsHost || name == "host" || name == "http_host"
		}
		if readsHost && slices.Contains([]string{"if", "set", "root", "alias", "proxy_pass"}, d.Name) {
			s.dependsOnHost = true
		}
		switch {
		case d.Name == "set":
			s.sets[variableName(d.Args[0])] = true
		case d.Name == "if" && readsHost:
			c, _ := parseCondition(d)
			hosts, _ := c.words()
			s.testedHosts = append(s.testedHosts, strings.Fields(strings.ToLower(strings.Join(hosts, " ")))...)
		}
		if d.Name == "if" || d.Name == "location" || d.Name == "limit_except" {
			s.scan(d.Block)
		}
	}
}

// hostsOf spells one argument of server_name for routes.
func (s *server) hostsOf(d *conf.Directive, name string) []string {
	if source, isRegex := strings.CutPrefix(name, "~"); isRegex {
		if p, err := pattern.Compile(source, false); err == nil {
			words, anchored := p.Words()
			if anchored && !slices.ContainsFunc(words, func(word string) bool { return !isHost(word) }) {
				return words
			}
		}
		s.lostNames = append(s.lostNames, lostName{d, name})
		return nil
	}
	name = strings.ToLower(name)
	domain := strings.TrimPrefix(strings.TrimPrefix(name, "*"), ".")
	switch {
	case name == "" || name == "_":
		return nil
	case !isHost(domain) || name == "*"+domain:
		s.lostNames = append(s.lostNames, lostName{d, name})
		return nil
	case name == "."+domain:
		return []string{domain, "*." + domain}
	}
	return []string{name}
}

func isHost(name string) bool {
	if address, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil {
		return address.Is4() != strings.HasPrefix(name, "[")
	}
	spelled, err := endpoint.ParseHost(name)
	return err == nil && spelled == name
}

// firstName is $server_name.
func (s *server) firstName() string {
	if names := s.byName["server_name"]; names != nil {
		return strings.TrimPrefix(strings.ToLower(names[0].Args[0]), ".")
	}
	return ""
}

// hasLocationBelow reports whether a prefix or exact location takes only some of the paths that begin with start.
func (s *server) hasLocationBelow(start string) bool {
	return slices.ContainsFunc(s.locations, func(l *location) bool {
		return l.kind != byRegex && strings.HasPrefix(l.path, start) && (l.path != start || l.kind == byWholePath)
	})
}

// A site is a server as the clients of one listener see it.
type site struct {
	*translator
	server   *server
	listener *listener
	// host is empty if the requests may have any of the server's, but for its testedHosts.
	host string
}

// sites returns the groups of routes, in the order of the servers.
func (t *translator) sites() (groups []siteGroup) {
	for _, s := range slices.Concat(t.servers, t.standInsForLostNames()) {
		var own []siteGroup
		for _, l := range t.listeners {
			if l.has[s] {
				own = mergeListeners(own, t.groupsOn(l, s))
			}
		}
		groups = append(groups, own...)
	}
	// A route without a listener would lose to another server's redirect to HTTPS, so either all have one or none.
	if !slices.ContainsFunc(groups, func(g siteGroup) bool { return len(g.listeners) < len(t.listeners) }) {
		for i := range groups {
			groups[i].listeners = nil
		}
	}
	t.shareRateLimits(groups)
	return groups
}

func mergeListeners(groups, more []siteGroup) []siteGroup {
	for _, g := range more {
		i := slices.IndexFunc(groups, func(other siteGroup) bool {
			return slices.Equal(g.hosts, other.hosts) && sameRoutes(g.routes, other.routes)
		})
		if i >= 0 {
			groups[i].listeners = append(groups[i].listeners, g.listeners...)
		} else {
			groups = append(groups, g)
		}
	}
	return groups
}

// groupsOn returns a group for each set of the server's hosts that are served alike.
func (t *translator) groupsOn(l *listener, s *server) (groups []siteGroup) {
	hosts := slices.DeleteFunc(slices.Concat(s.hosts, s.testedHosts), func(host string) bool {
		return l.serverFor(host) != s || !isHost(strings.TrimPrefix(host, "*."))
	})
	isDefault := l.defaultServer == s
	if s.closedBy != nil && !isDefault && len(hosts) == 0 {
		return nil
	}
	var general []route
	if isDefault || !s.dependsOnHost || slices.ContainsFunc(hosts, isWildcard) {
		general = (&site{t, s, l, ""}).routes()
	}
	title := strings.TrimSpace("server "+strings.Trim(s.firstName(), "_")) + " (" + t.shortPlace(s.opener) + ")"
	seen := map[string]bool{}
	for _, host := range hosts {
		routes := general
		if s.dependsOnHost && !isWildcard(host) {
			routes = (&site{t, s, l, host}).routes()
		}
		isLikeDefault := isDefault && l.wildcardServer(host) == nil && sameRoutes(routes, general)
		if isLikeDefault || seen[host] {
			continue
		}
		seen[host] = true
		i := slices.IndexFunc(groups, func(g siteGroup) bool { return sameRoutes(g.routes, routes) })
		if i < 0 {
			i = len(groups)
			groups = append(groups, siteGroup{listeners: []string{l.settings.Name}, routes: slices.Clone(routes), title: title})
		}
		groups[i].hosts = append(groups[i].hosts, host)
	}
	if isDefault {
		groups = append(groups, siteGroup{listeners: []string{l.settings.Name}, routes: general, title: title + ", the default for any host"})
	}
	return groups
}

func isWildcard(host string) bool { return strings.HasPrefix(host, "*.") }

// serverFor chooses as nginx does. The first server with a name keeps it.
func (l *listener) serverFor(host string) *server {
	return cmp.Or(l.byHost[host], l.wildcardServer(host), l.defaultServer)
}

// wildcardServer returns the server with the longest other wildcard that covers a host, or nil.
func (l *listener) wildcardServer(host string) *server {
	for domain := strings.TrimPrefix(host, "*."); strings.Contains(domain, "."); {
		_, domain, _ = strings.Cut(domain, ".")
		if s := l.byHost["*."+domain]; s != nil {
			return s
		}
	}
	return nil
}

// reportUnreached lists the internal locations that only a server's X-Accel-Redirect can have led to.
func (t *translator) reportUnreached() {
	for _, s := range t.servers {
		for _, l := range s.locations {
			serves := l.own("alias") != nil || l.own("root") != nil || l.proxies()
			if d := l.own("internal"); d != nil && serves && !t.reached[l] {
				t.lose(d, "the gateway does not follow X-Accel-Redirect, so nothing leads here; clients get 404")
			}
		}
	}
}

// addAccessLog takes the first log that is not off. That of stream does not stand for http's.
func (t *translator) addAccessLog(out *file) {
	var ofStream []*conf.Directive
	for _, d := range t.stream.directives {
		ofStream = append(append(ofStream, d), d.Block...)
	}
	for _, d := range t.all {
		if d.Name == "access_log" && t.servers != nil && slices.Contains(ofStream, d) {
			continue
		}
		if d.Name != "access_log" || d.Args[0] == "off" || d.Args[0] == "/dev/null" {
			continue
		}
		path := d.Args[0]
		switch {
		case strings.HasPrefix(path, "syslog:") || strings.Contains(path, "$") || path == "":
			t.lose(d, "access_log takes one fixed file, stdout or stderr")
		case out.AccessLog != "":
		case path == "/dev/stdout" || path == "/dev/stderr":
			out.AccessLog = strings.TrimPrefix(path, "/dev/")
		default:
			out.AccessLog = t.dataPath(path)
		}
	}
}
