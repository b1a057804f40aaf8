package nginx

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/pattern"
)

// An entry is a set of paths that one match can describe.
type entry struct {
	// kind is byWholePath, byPrefix or byRegex.
	kind locationKind
	// start is the path, or how each path begins.
	start string
	// location is where nginx sends them. It is nil if a test in the server's script picked them out.
	location *location
	// test is the one test of the path that they pass, if any. They fail those before it.
	test *pathTest
	// onlyServer says that only the tests of the server's script are of interest.
	onlyServer bool
}

func (e entry) directive(s *server) *conf.Directive {
	switch {
	case e.test != nil:
		return e.test.directive
	case e.location == nil:
		return s.opener
	}
	return e.location.opener
}

// A request stands for all the requests of one entry and one case, on their way through nginx's phases.
type request struct {
	*site
	entry   entry
	assumed requestCase
	asked   *questions

	scope *scope
	// path is $uri, with its text decoded. query and keepsQuery are as in a target.
	path, query template
	keepsQuery  bool
	variables   map[string]value
	// ifMissing is the location's if for the requests that find no file, if any.
	ifMissing *scope
	// isInternal says that a directive, and not the client, chose the path.
	isInternal bool
	// isRewritten says that the location's script changed the path, after which proxy_pass ignores its own.
	isRewritten bool
	// passedTest says that entry.test is behind.
	passedTest bool
	// needsCert says that an if has refused the clients without a certificate.
	needsCert bool
	// isGuarded says that some clients have been refused on the way here.
	isGuarded bool
	// wantsOneFile says that the request is for a page that is taken to exist, such as an error page.
	wantsOneFile bool
	// isAuthRequest says that it is the subrequest of auth_request.
	isAuthRequest bool
	// isMirrored says that it is the subrequest of mirror.
	isMirrored bool
	// isHandlingError says that an error_page has led it here, which happens only once.
	isHandlingError bool
	hops            int
	mapDepth        int
}

const goesOnToLocations = "its paths go on to locations, and a route cannot match both"

// maxHops is nginx's limit on internal redirects.
const maxHops = 10

func (s *site) newRequest(e entry, c requestCase, asked *questions) *request {
	return &request{site: s, entry: e, assumed: c, asked: asked, path: wholePath, keepsQuery: true}
}

// answer returns the route that does for these requests what nginx did, or else one that refuses them.
func (r *request) answer() route {
	result, blocked := r.enterServer()
	if blocked != nil {
		result = r.closedRoute(blocked)
	}
	result.missedTest = r.entry.test != nil && !r.passedTest
	return result
}

func (r *request) enterServer() (route, *obstacle) {
	r.scope = r.server.scope
	pathBefore := r.path
	outcome, blocked := r.runScript(r.scope)
	switch {
	case blocked != nil:
		return route{}, blocked
	case r.entry.onlyServer:
		return route{}, nil
	case outcome.answer != nil:
		return r.finishAnswer(*outcome.answer)
	case r.path != pathBefore || r.hops > 0 || r.entry.kind == byWholePath:
		return r.findLocation(cmp.Or(outcome.rewrite, r.server.opener))
	case r.entry.location == nil && !r.passedTest:
		return route{}, nil
	case r.entry.location == nil:
		return route{}, blockedBy(r.entry.test.directive, "%s", goesOnToLocations)
	}
	if r.entry.location.kind == byRegex {
		r.setOuterGroups(r.entry.location)
	}
	return r.enterLocation(r.entry.location)
}

func (r *request) setOuterGroups(l *location) {
	if l.outer.kind == byRegex {
		r.setOuterGroups(l.outer)
	}
	r.setRouteGroups(l.regex)
}

// knownPath returns how the path begins, and whether that is all of it.
func (r *request) knownPath() (start string, whole bool) {
	path := r.path
	if r.entry.kind == byWholePath {
		path = path.replace(wholePath, template(r.entry.start))
	}
	if path.has(wholePath) {
		path = path.replace(wholePath, template(r.entry.start)+restOfPath)
	}
	return path.start(), path.isConstant()
}

// findLocation chooses a location by a path that the directive cause has made.
func (r *request) findLocation(cause *conf.Directive) (route, *obstacle) {
	start, whole := r.knownPath()
	if !whole {
		chosen, regexes := r.server.root.chooseByPrefix(start)
		if slices.ContainsFunc(regexes, r.mayNowMatch) || r.server.hasLocationBelow(start) {
			return route{}, blockedBy(cause, "the new path could lead to more than one location")
		}
		return r.enterLocation(chosen)
	}
	chosen := r.server.root.choose(start)
	switch {
	case chosen.addsSlash:
		r.scope = chosen.scope
		moved := route{Redirect: &redirect{Status: http.StatusMovedPermanently}}
		moved.target = target{path: template(escapePath(chosen.path)), keepsQuery: true}
		return r.finishAnswer(moved)
	case chosen.kind == byRegex:
		r.setMatchedGroups(chosen.regex, start)
	}
	return r.enterLocation(chosen.location)
}

// mayNowMatch reports whether a regex location could take the new path. It cannot if it has already had its turn at
// the same end of the path, as \.php$ has when only a prefix was replaced.
func (r *request) mayNowMatch(l *location) bool {
	folder, keepsRest := r.path.replace(wholePath, template(r.entry.start)+restOfPath).cutSuffix(restOfPath)
	_, tried := r.server.root.chooseByPrefix(r.entry.start)
	replacedFolder := r.entry.kind == byPrefix && strings.HasSuffix(r.entry.start, "/") && keepsRest && folder.isConstant()
	return !replacedFolder || !slices.Contains(tried, l) || !l.regex.IgnoresFolder(string(folder))
}

func (r *request) enterLocation(l *location) (route, *obstacle) {
	r.hops++
	r.scope, r.ifMissing, r.isRewritten = l.scope, nil, false
	switch {
	case r.hops > maxHops:
		return route{}, blockedBy(l.opener, "internal redirects go in circles")
	case l.inexact != nil:
		return route{}, blockedBy(l.opener, "%v", notRE2(l.inexact))
	case r.scope.find("internal") != nil && !r.isInternal:
		return r.finishAnswer(respondWith(http.StatusNotFound))
	}
	r.reached[l] = true
	if d := l.own("limit_except"); d != nil {
		exempt := exemptMethods(d)
		if !areMethods(exempt) {
			return route{}, blockedBy(d, "it takes a list of methods")
		}
		if !r.isOneOf(theMethod, exempt) {
			r.scope = l.enter(d)
		}
	}
	if l.outer != nil { // the server's script has run
		outcome, blocked := r.runScript(r.scope)
		switch {
		case blocked != nil:
			return route{}, blocked
		case outcome.answer != nil:
			return r.finishAnswer(*outcome.answer)
		case outcome.rewrite != nil && !outcome.staysInLocation:
			return r.findLocation(outcome.rewrite)
		}
		r.isRewritten = outcome.rewrite != nil
	}
	return r.serve(l)
}

func exemptMethods(limitExcept *conf.Directive) []string {
	methods := strings.Fields(strings.ToUpper(strings.Join(limitExcept.Args, " ")))
	if slices.Contains(methods, http.MethodGet) {
		methods = appendNew(methods, http.MethodHead)
	}
	return methods
}

// serve takes the phases after the script: limits, access and content.
func (r *request) serve(l *location) (route, *obstacle) {
	if blocked := r.lostGuard(); blocked != nil {
		return route{}, blocked
	}
	var guarded route
	if !r.isAuthRequest && !r.isMirrored { // a subrequest skips the access phase
		var blocked *obstacle
		guarded, blocked = r.guard()
		if blocked != nil {
			return route{}, blocked
		}
		if guarded.answersItself() {
			return r.finishAnswer(guarded)
		}
		r.isGuarded = r.isGuarded || guarded.Guards.checksClient()
	}
	handler := r.scope
	if handler.isBranch() && handler.lostHandler == nil && handler.own("proxy_pass") == nil && handler.own("grpc_pass") == nil {
		handler = l.scope
	}
	if d := handler.lostHandler; d != nil {
		_, reason := lossOf(d)
		return route{}, blockedBy(d, "%s", reason)
	}
	if pass := cmp.Or(handler.own("proxy_pass"), handler.own("grpc_pass")); pass != nil {
		return r.proxy(guarded, l, pass)
	}
	return r.serveFiles(guarded)
}

// lostGuard finds access control in the request's blocks that has no counterpart.
func (r *request) lostGuard() *obstacle {
	for s := r.scope; s != nil; s = s.parent {
		if s.lostGuard != nil {
			_, reason := lossOf(s.lostGuard)
			return blockedBy(s.lostGuard, "%s", reason)
		}
	}
	return nil
}

// finishAnswer completes a fixed response or a redirect.
func (r *request) finishAnswer(answer route) (route, *obstacle) {
	if answer.Respond != nil && answer.Respond.Body == "" {
		if named := r.namedErrorHandler(answer.Respond.Status); named != nil {
			r.isInternal, r.isHandlingError = true, true
			return r.enterLocation(named)
		}
	}
	if answer.Respond != nil && answer.Respond.Status < http.StatusBadRequest {
		if blocked := r.lostGuard(); blocked != nil {
			return route{}, blocked
		}
	}
	blocked := r.guardByCertificate(&answer)
	r.shapeResponse(&answer)
	return answer, blocked
}

// redirectInternally returns what a copy of the request gets when the directive cause sends it to a URI or an @name.
func (r request) redirectInternally(cause *conf.Directive, uri string) (route, *obstacle) {
	r.isInternal = true
	if cause.Name == "if" {
		return r.enterLocation(&location{scope: r.ifMissing, outer: r.server.root, kind: byName})
	}
	if strings.HasPrefix(uri, "@") {
		named := r.server.named[uri]
		if named == nil {
			return route{}, blockedBy(cause, "there is no location %s", uri)
		}
		return r.enterLocation(named)
	}
	text, err := r.expand(uri)
	if err != nil {
		return route{}, blockedBy(cause, "%v", err)
	}
	r.keepsQuery = false
	if blocked := r.setURI(cause, text); blocked != nil {
		return route{}, blocked
	}
	r.hops++
	if r.hops > maxHops {
		return route{}, blockedBy(cause, "internal redirects go in circles")
	}
	return r.enterServer()
}

// setURI replaces the path, and the query if the text has one.
func (r *request) setURI(cause *conf.Directive, text template) *obstacle {
	parsed, err := parseTarget(text)
	if err != nil {
		return blockedBy(cause, "%v", err)
	}
	withoutQuery, _ := text.cutSuffix(optionalQuery)
	r.path, _ = withoutQuery.cutText("?")
	if start, _ := r.knownPath(); !strings.HasPrefix(start, "/") && !r.startsWithGroup() {
		return blockedBy(cause, "the new path does not start with /")
	}
	r.query, r.keepsQuery = parsed.query, r.keepsQuery || parsed.keepsQuery
	return nil
}

// startsWithGroup reports whether the path starts with a regex group, which may hold the slash.
func (r *request) startsWithGroup() bool { return strings.HasPrefix(string(r.path), mark+"param ") }

// pathMatches decides a regex on the path, and sets its groups. One that only some of the entry's paths match is taken
// to fail, and noted, so that those paths get an entry of their own.
func (r *request) pathMatches(d *conf.Directive, p *pattern.Pattern) (bool, error) {
	start, whole := r.knownPath()
	if whole {
		return strings.HasPrefix(start, p.Start) && r.setMatchedGroups(p, start), nil
	}
	if !p.MayMatchUnder(start) {
		return false, nil
	}
	if r.entry.test != nil && r.entry.test.directive == d && r.path == wholePath {
		r.passedTest = true
		r.setRouteGroups(p)
		return true, nil
	}
	if tail, covers := p.Covers(start); covers && (r.entry.kind == byPrefix || r.scope == r.server.scope || p.NumSubexp() == 0) {
		rest, _ := r.path.replace(wholePath, template(r.entry.start)+restOfPath).cutPrefix(template(start))
		r.setGroups(p, func(int) template { return template(tail) + rest })
		return true, nil
	}
	if r.path != wholePath || r.passedTest {
		return false, errSecondTest
	}
	isKnown := slices.ContainsFunc(r.asked.pathTests, func(known pathTest) bool { return known.directive == d })
	if !isKnown {
		r.asked.pathTests = append(r.asked.pathTests, pathTest{d, p, r.hops == 0})
	}
	return false, nil
}
