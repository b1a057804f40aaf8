package nginx

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// The gateway tries whole paths, then regexes in file order, then the longest prefix of whole segments. nginx tries
// whole paths, finds the longest prefix of any text, and then tries the regexes that this prefix allows. A prefix
// therefore takes one of three tiers.
type tier int

const (
	// asPrefix is a path_prefix.
	asPrefix tier = iota
	// afterRegexes is a regex that follows nginx's own, for a prefix that a path_prefix cannot say.
	afterRegexes
	// beforeRegexes is a regex that precedes them, for a prefix that turns some of them off. It holds those that it keeps.
	beforeRegexes
)

// A prefixPlan is how one prefix is written.
type prefixPlan struct {
	entry
	tier tier
	// regexes are the regex locations that nginx tries under the prefix. ownRegexes are the first of them, which
	// it does not try under the next shorter prefix.
	regexes, ownRegexes []*location
	// tested are the entries of its script's tests, and routes serve the rest.
	tested []testedPaths
	routes []route
}

// fitsPathPrefix reports whether the prefix is whole segments, and its routes need no group of a regex.
func (plan *prefixPlan) fitsPathPrefix() bool {
	return strings.HasSuffix(plan.start, "/") && !strings.Contains(plan.start, "//") && !slices.ContainsFunc(plan.routes, plan.needsRegex)
}

func (plan *prefixPlan) pathPrefix() match {
	return match{PathPrefix: escapePath(strings.TrimSuffix(plan.start, "/"))}
}

// testedPaths are those that pass a test in a script.
type testedPaths struct {
	pathTest
	routes []route
}

// routes returns the site's routes in an order that makes the gateway choose as nginx does.
func (s *site) routes() []route {
	if s.server.closedBy != nil {
		return []route{s.closedRoute(s.server.closedBy)}
	}
	routes := s.orderedRoutes()
	if end := len(routes) - 1; end > 0 && routes[end].Match.hasNoPath() && routes[end].actsLike(respondWith(http.StatusNotFound)) {
		routes = routes[:end] // their group gives that answer
	}
	all := leaves(routes)
	if !slices.ContainsFunc(all, func(r *route) bool { return r.Upstream != "" }) { // then nothing reads a body
		for _, r := range all {
			r.MaxBody = ""
		}
	}
	return routes
}

func (s *site) orderedRoutes() []route {
	everything := entry{kind: byPrefix, start: "/", location: s.server.root}
	if s.scriptAnswersAll() {
		routes, _ := s.routesFor(everything)
		return s.place(routes, everything, match{})
	}
	plans := s.planPrefixes()
	all := s.exactRoutes(plans)
	all = append(all, s.serverTestRoutes()...)
	longestFirst := slices.Clone(plans)
	slices.SortStableFunc(longestFirst, func(a, b *prefixPlan) int { return len(b.start) - len(a.start) })
	for _, plan := range longestFirst {
		all = append(all, s.earlyRoutes(plan)...)
	}
	for _, plan := range longestFirst {
		if plan.tier != beforeRegexes {
			all = append(all, s.testRoutes(plan.tested, plan.entry)...)
		}
		if plan.tier == afterRegexes {
			all = append(all, s.placeByRegex(plan)...)
		}
	}
	for _, plan := range slices.Concat(plans[1:], plans[:1]) { // the catch-all reads best at the end
		if plan.tier == asPrefix {
			all = append(all, s.place(plan.routes, plan.entry, plan.pathPrefix())...)
		}
	}
	return withoutShadowed(all, "")
}

// withoutShadowed drops the routes whose regex an earlier one has already served in full. The gateway would rank them
// with that one, by their other conditions. outer is the regex of their group.
func withoutShadowed(routes []route, outer string) (kept []route) {
	served := map[string]bool{}
	for _, r := range routes {
		regex := r.Match.PathRegex
		if served[regex] || served[outer] {
			continue
		}
		if r.children != nil {
			r.children = withoutShadowed(r.children, regex)
		}
		served[regex] = regex != "" && r.Match.conditions() == 0
		kept = append(kept, r)
	}
	return kept
}

// scriptAnswersAll reports whether no request gets as far as a location, as in a server that only redirects.
func (s *site) scriptAnswersAll() bool {
	asked := &questions{values: map[part][]string{}}
	r := s.newRequest(entry{kind: byPrefix, start: "/"}, nil, asked)
	r.scope = s.server.scope
	outcome, blocked := r.runScript(r.scope)
	return (blocked != nil || outcome.answer != nil) && asked.count() == 0 && len(asked.pathTests) == 0
}

// planPrefixes returns the plan for "/", and then the others in alphabetical order.
func (s *site) planPrefixes() []*prefixPlan {
	prefixes := []string{"/"}
	for _, l := range s.server.locations {
		if l.kind == byPrefix && s.canBeAskedFor(l) {
			prefixes = append(prefixes, l.path)
			// The folder that "location /a { alias /b; }" is meant for can then be the root, and may be a link.
			if l.aliasesFolder() {
				prefixes = append(prefixes, l.path+"/")
			}
		}
	}
	slices.Sort(prefixes)
	var plans, enclosing []*prefixPlan
	for _, prefix := range slices.Compact(prefixes) {
		for len(enclosing) > 0 && !strings.HasPrefix(prefix, enclosing[len(enclosing)-1].start) {
			enclosing = enclosing[:len(enclosing)-1]
		}
		plan := s.planPrefix(prefix, enclosing)
		plans, enclosing = append(plans, plan), append(enclosing, plan)
	}
	return plans
}

// canBeAskedFor reports whether some request can have the location's path. nginx, too, resolves dot segments first.
func (s *site) canBeAskedFor(l *location) bool {
	path := l.path
	if l.kind == byWholePath {
		path += "/"
	}
	return strings.HasPrefix(l.path, "/") && !strings.Contains(path, "/./") && !strings.Contains(path, "/../")
}

// planPrefix is given the plans of the shorter prefixes that this one starts with.
func (s *site) planPrefix(prefix string, enclosing []*prefixPlan) *prefixPlan {
	plan := &prefixPlan{entry: entry{kind: byPrefix, start: prefix}}
	plan.location, plan.regexes = s.server.root.chooseByPrefix(prefix)
	plan.routes, plan.tested = s.routesAndTests(plan.entry)

	var shared []*location
	if len(enclosing) > 0 {
		outer := enclosing[len(enclosing)-1]
		plan.tier = outer.tier
		shared = slices.DeleteFunc(slices.Clone(outer.regexes), func(l *location) bool { return !l.regex.MayMatchUnder(prefix) })
		if slices.ContainsFunc(outer.tested, func(t testedPaths) bool { return t.regex.MayMatchUnder(prefix) }) {
			plan.tier = max(plan.tier, afterRegexes)
		}
	}
	if !plan.fitsPathPrefix() {
		plan.tier = max(plan.tier, afterRegexes)
	}
	if plan.tier == asPrefix && prefix != "/" && s.guardsBarePath(plan) {
		plan.tier = afterRegexes
	}
	own := max(len(plan.regexes)-len(shared), 0)
	plan.ownRegexes = plan.regexes[:own]
	staysInside := slices.Equal(plan.regexes[own:], shared)
	for _, l := range plan.ownRegexes {
		staysInside = staysInside && strings.HasPrefix(l.regex.Start, prefix)
	}
	for _, t := range plan.tested {
		staysInside = staysInside && strings.HasPrefix(t.regex.Start, prefix)
	}
	if !staysInside {
		plan.tier = beforeRegexes
	}
	return plan
}

// guardsBarePath reports whether the prefix without its slash would need a route with guards that the prefix lacks.
// Beside a guarded path /a, the gateway refuses /a/.
func (s *site) guardsBarePath(plan *prefixPlan) bool {
	bare := strings.TrimSuffix(plan.start, "/")
	chosen := s.server.root.choose(bare)
	if chosen.isFinal {
		return false
	}
	routes, _ := s.routesFor(entry{kind: byWholePath, start: bare, location: chosen.location})
	own := plan.routes[len(plan.routes)-1]
	return slices.ContainsFunc(routes, func(r route) bool {
		cannotBeShared := r.refuses() || r.Guards.RateLimit != nil || r.Guards.Auth.Forward != nil
		return cannotBeShared || r.MaxBody != own.MaxBody && r.MaxBody != "" || !r.Guards.equal(own.Guards) && !r.Guards.equal(guards{})
	})
}

// routesAndTests also follows the paths that pass each test in the location's script.
func (s *site) routesAndTests(e entry) (routes []route, tested []testedPaths) {
	routes, tests := s.routesFor(e)
	for _, test := range tests {
		if !test.inServer {
			tested = append(tested, s.followTest(test, e))
		}
	}
	return routes, tested
}

func (s *site) followTest(test pathTest, outer entry) testedPaths {
	e := testEntry(test, outer)
	routes, _ := s.routesFor(e)
	return testedPaths{test, routes}
}

func testEntry(test pathTest, outer entry) entry {
	e := entry{kind: byRegex, start: outer.start, location: outer.location, test: &test}
	if start := test.regex.Start; strings.HasPrefix(start, e.start) {
		e.start = start
	}
	return e
}

func (s *site) testRoutes(tested []testedPaths, outer entry) (routes []route) {
	for _, t := range tested {
		routes = append(routes, s.place(t.routes, testEntry(t.pathTest, outer), match{PathRegex: t.regex.String()})...)
	}
	return routes
}

// serverTestRoutes serve the paths that the server's own script picks out, before any location.
func (s *site) serverTestRoutes() (routes []route) {
	_, tests := s.routesFor(entry{kind: byPrefix, start: "/", location: s.server.root, onlyServer: true})
	everything := entry{start: "/"}
	for _, test := range tests {
		routes = append(routes, s.testRoutes([]testedPaths{s.followTest(test, everything)}, everything)...)
	}
	return routes
}

func (s *site) earlyRoutes(plan *prefixPlan) (routes []route) {
	if plan.tier != beforeRegexes {
		return s.regexRoutes(plan.ownRegexes, "/")
	}
	inside := append(s.regexRoutes(plan.regexes, plan.start), s.testRoutes(plan.tested, plan.entry)...)
	return group(match{PathRegex: "^" + quoteRegex(plan.start)}, plan.location, inside, s.placeByRegex(plan))
}

// group puts routes that must also meet a match before those that serve the rest of it.
func group(m match, l *location, inside, rest []route) []route {
	if len(inside) == 0 {
		return rest
	}
	return []route{{Match: m, children: append(inside, rest...), title: l.title()}}
}

// regexRoutes serve regex locations, for the paths that begin with start.
func (s *site) regexRoutes(locations []*location, start string) (routes []route) {
	for _, l := range locations {
		e := entry{kind: byRegex, start: start, location: l}
		if own := l.regex.Start; strings.HasPrefix(own, start) {
			e.start = own
		}
		own, tested := s.routesAndTests(e)
		inside := append(s.regexRoutes(l.regexes, e.start), s.testRoutes(tested, e)...)
		m := match{PathRegex: l.regex.String()}
		routes = append(routes, group(m, l, inside, s.place(own, e, m))...)
	}
	return routes
}

func (s *site) placeByRegex(plan *prefixPlan) []route {
	source := "^" + quoteRegex(plan.start)
	mapsFolder := func(r route) bool { return r.Files != nil && r.target.usesRest() }
	if slices.ContainsFunc(plan.routes, mapsFolder) && plan.fitsPathPrefix() {
		// With strip_prefix, and not rewrite.path, files adds the slash of a folder.
		inside := s.place(plan.routes, plan.entry, plan.pathPrefix())
		inside[0].title = ""
		return group(match{PathRegex: source}, plan.location, inside, nil)
	}
	if slices.ContainsFunc(plan.routes, func(r route) bool { return r.target.usesRest() }) {
		source += "(?P<rest>.*)"
	}
	return s.place(plan.routes, plan.entry, match{PathRegex: source})
}

func quoteRegex(text string) string { return regexp.QuoteMeta(text) }

// exactRoutes serve the locations with =, and the paths that lack only a location's final slash.
func (s *site) exactRoutes(plans []*prefixPlan) (all []route) {
	paths := map[string]bool{}
	for _, l := range s.server.locations {
		if l.kind == byRegex || !s.canBeAskedFor(l) {
			continue
		}
		if l.kind == byWholePath || l.aliasesFolder() && s.server.root.choose(l.path).location == l {
			paths[l.path] = true
		}
		if bare := strings.TrimSuffix(l.path, "/"); bare != "" && s.server.root.choose(bare).addsSlash {
			paths[bare] = true
		}
	}
	// A path_prefix also takes the path without its slash, which nginx gives to another location.
	takenBy := map[string]*prefixPlan{}
	for _, plan := range plans[1:] {
		bare := strings.TrimSuffix(plan.start, "/")
		if plan.tier == asPrefix && !paths[bare] && s.server.root.choose(bare).kind != byRegex {
			paths[bare], takenBy[bare] = true, plan
		}
	}
	var slashRedirects, others []route
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		chosen := s.server.root.choose(path)
		e := entry{kind: byWholePath, start: path, location: chosen.location}
		routes, _ := s.routesFor(e)
		if plan := takenBy[path]; plan != nil && slices.EqualFunc(routes, plan.routes, route.actsLike) {
			continue
		}
		routes = s.place(routes, e, match{Path: escapePath(path)})
		switch {
		case chosen.addsSlash:
			slashRedirects = append(slashRedirects, routes...)
		case takenBy[path] != nil:
			others = append(others, routes...)
		default:
			all = append(all, routes...)
		}
	}
	return slices.Concat(all,
		underTitle("nginx adds the final slash of a location that proxies.", slashRedirects),
		underTitle("A path_prefix would take these too, but a location that ends in a slash does not.", others))
}

func underTitle(title string, routes []route) []route {
	for i := range routes {
		routes[i].title, title = title, ""
	}
	return routes
}

// place gives the routes of an entry their path, and the keys that make their target from it.
func (s *site) place(routes []route, e entry, path match) []route {
	placed := slices.Clone(routes)
	for i := range placed {
		r := &placed[i]
		if err := r.spellTarget(e, path); err != nil {
			conditions := r.Match
			*r = s.closedRoute(blockedBy(e.directive(s.server), "%v", err))
			r.Match = conditions
		}
		r.Match.Path, r.Match.PathPrefix, r.Match.PathRegex = path.Path, path.PathPrefix, path.PathRegex
	}
	switch {
	case len(placed) == 0:
	case e.test != nil:
		placed[0].title = e.test.directive.Name + " " + strings.Join(e.test.directive.Args, " ")
	case e.location.outer != nil:
		placed[0].title = cmp.Or(placed[0].title, e.location.title())
	}
	return placed
}
