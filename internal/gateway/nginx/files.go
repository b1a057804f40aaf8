package nginx

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

// A lookup is what a location without a handler tries, in the gateway's terms.
type lookup struct {
	// uri is the first name that is tried, which is usually the request's path.
	uri        template
	extensions []string
	index      []string
	// page is a fixed file that is tried last, by its URI.
	page string
	// otherwise is a URI, an @name or a status such as =404. cause is the directive that says so.
	otherwise string
	cause     *conf.Directive
}

// serveFiles completes a guarded route for root, alias, index and try_files.
func (r *request) serveFiles(result route) (route, *obstacle) {
	tried, blocked := r.lookup()
	if blocked != nil {
		return route{}, blocked
	}
	root, inRoot, blocked := r.mapToFile(tried.uri)
	if blocked != nil {
		return route{}, blocked
	}
	if root == "" || tried.uri == "" {
		return r.serveNoFile(result, tried)
	}
	if len(tried.index) > 0 && !r.wantsOneFile && r.isBareAlias(root, inRoot) {
		result.Redirect = &redirect{Status: http.StatusMovedPermanently}
		result.target = target{path: template(escapePath(r.entry.start + "/")), keepsQuery: true}
		return r.finishAnswer(result)
	}
	result.Files = &files{Root: root, Extensions: tried.extensions}
	result.target = target{path: r.simplify(inRoot).mapText(escapePath), keepsQuery: true}
	if r.wantsOneFile {
		r.shapeResponse(&result)
		return result, nil
	}
	plain := result
	r.shapeHeaders(&plain)
	result.Files.Index = r.servableIndex(tried, plain)
	switch {
	case tried.page != "":
		pageRoot, pageInRoot, _ := r.mapToFile(template(tried.page))
		if pageRoot == root && isPlainFile(string(pageInRoot)) {
			result.Files.Fallback = string(pageInRoot)
		} else {
			r.lose(r.scope.own("try_files"), "a fallback must be a file in the same root, so %s is skipped", tried.page)
		}
	case tried.otherwise != "=404":
		if passedOn, isPassedOn := r.fallBack(&result, tried, plain); isPassedOn {
			return passedOn, nil
		}
	}
	r.shapeResponse(&result)
	return result, nil
}

// isBareAlias reports whether the request is for /a in "location /a { alias /folder; }". Without a redirect to /a/,
// the relative links of its index would break.
func (r *request) isBareAlias(root string, inRoot template) bool {
	if r.entry.kind != byWholePath || r.isInternal || !r.server.root.choose(r.entry.start).aliasesFolder() || !r.settle(inRoot).isConstant() {
		return false
	}
	info, err := os.Stat(r.writtenFile(path.Join(root, string(r.settle(inRoot)))))
	return r.server.root.choose(r.entry.start).path == r.entry.start && err == nil && info.IsDir()
}

// serveNoFile is for a location that has no root, or that names no file that could exist.
func (r *request) serveNoFile(guarded route, tried lookup) (route, *obstacle) {
	if status, isStatus := parseCount(strings.TrimPrefix(tried.otherwise, "=")); isStatus && status >= 200 && status <= 599 {
		missing := respondWith(status)
		missing.Guards, missing.limitedBy = guarded.Guards, guarded.limitedBy
		return r.finishAnswer(missing)
	}
	next, blocked := r.redirectInternally(tried.cause, tried.otherwise)
	if blocked == nil && !addGuards(&next, guarded) {
		blocked = blockedBy(tried.cause, "both this location and %s have guards of one kind, and a route has one of each", tried.otherwise)
	}
	if next.MaxBody != "" || next.Upstream != "" {
		next.MaxBody = r.maxBody()
	}
	return next, blocked
}

// addGuards gives a route the guards of a location that its requests have come through, if they fit.
func addGuards(r *route, outer route) bool {
	own, more := &r.Guards, outer.Guards
	if more.RateLimit != nil { // nginx counts a request once
		own.RateLimit, r.limitedBy = more.RateLimit, outer.limitedBy
	}
	own.Deny = appendNew(slices.Clone(own.Deny), more.Deny...)
	fits := own.Allow == nil || more.Allow == nil || slices.Equal(own.Allow, more.Allow)
	if own.Allow == nil {
		own.Allow = more.Allow
	}
	a, b := &own.Auth, more.Auth
	fits = fits && (a.Basic == nil || b.Basic == nil || a.Basic.UsersFile == b.Basic.UsersFile)
	fits = fits && (a.Forward == nil || b.Forward == nil || a.Forward.URL == b.Forward.URL && maps.Equal(a.Forward.Headers, b.Forward.Headers))
	a.Basic, a.Forward = cmp.Or(a.Basic, b.Basic), cmp.Or(a.Forward, b.Forward)
	if a.ClientCert == nil {
		a.ClientCert = b.ClientCert
	}
	return fits
}

// isStricter reports whether a route refuses clients that another's guards let in.
func isStricter(r, than route) bool {
	a, b := r.Guards, than.Guards
	login := a.Auth.Basic != nil && (b.Auth.Basic == nil || a.Auth.Basic.UsersFile != b.Auth.Basic.UsersFile)
	service := a.Auth.Forward != nil && (b.Auth.Forward == nil || a.Auth.Forward.URL != b.Auth.Forward.URL)
	addresses := a.Allow != nil && !slices.Equal(a.Allow, b.Allow) || a.Deny != nil && !slices.Equal(a.Deny, b.Deny)
	return login || service || addresses || a.Auth.ClientCert != nil && b.Auth.ClientCert == nil
}

func (r *request) lookup() (lookup, *obstacle) {
	tried := lookup{uri: r.path, otherwise: "=404", cause: r.scope.opener}
	if page := r.errorPageFor(http.StatusNotFound); (page.newStatus == "=" || page.newStatus == "=200") && !r.isHandlingError {
		tried.otherwise, tried.cause = page.uri, page.Directive
	}
	d := r.scope.own("try_files")
	if r.ifMissing != nil {
		tried.otherwise, tried.cause = "its block", r.ifMissing.opener
		if c, _ := parseCondition(tried.cause); c.operator == "-f" {
			return tried, nil
		}
	}
	if d == nil {
		tried.index = r.indexNames()
		return tried, nil
	}
	if last := d.Args[len(d.Args)-1]; last != "=404" {
		tried.otherwise, tried.cause = last, d
	}
	var names []template
	for _, arg := range d.Args[:len(d.Args)-1] {
		name, err := r.expand(arg)
		if err != nil {
			return tried, blockedBy(d, "%v", err)
		}
		if isMeantToExist(name) {
			names = append(names, name)
		}
	}
	isPath := func(name template) bool { return strings.HasPrefix(string(name), string(r.path)) }
	if len(names) == 0 {
		tried.uri = ""
	} else if !slices.ContainsFunc(names, isPath) {
		tried.uri = names[0]
	}
	for i, name := range names {
		suffix, isVariant := name.cutPrefix(tried.uri)
		ending := string(suffix)
		switch {
		case isVariant && ending == "":
		case isVariant && ending == "/":
			tried.index = append(tried.index, r.indexNames()...)
		case isVariant && suffix.isConstant() && path.Dir(ending) == "/":
			tried.index = append(tried.index, ending[1:])
		case isVariant && suffix.isConstant() && path.Ext(ending) == ending:
			tried.extensions = append(tried.extensions, ending)
		case name.isConstant() && i == len(names)-1 && i > 0 && !strings.HasPrefix(tried.otherwise, "@") && isPlainFile(string(name)):
			tried.page = string(name)
		default:
			r.lose(d, "files tries the path, its endings, a folder's index and one fallback, so %s is skipped", name)
		}
	}
	if len(names) > 0 && !slices.Contains(names, tried.uri) {
		return tried, blockedBy(d, "files always tries the path itself, which this keeps from being served")
	}
	return tried, nil
}

// isMeantToExist is false for the names that people write to jump straight to try_files' last argument.
func isMeantToExist(name template) bool {
	text := strings.ToLower(strings.Trim(string(name), "/"))
	return name != "" && text != "dev/null" && text != "_" && !strings.HasPrefix(text, "nonexist") && (name[0] == '/' || name[0] == mark[0])
}

// isPlainFile reports whether a path is one that files would serve.
func isPlainFile(name string) bool {
	return path.Clean(name) == name && name != "/" && !strings.Contains(name, "/.") && escapePath(name) == name
}

func (r *request) indexNames() (names []string) {
	for _, d := range r.scope.all("index") {
		for _, name := range d.Args {
			if strings.ContainsAny(name, "/$") || !isPlainFile("/"+name) {
				r.lose(d, "files.index takes plain names, so %s is skipped", name)
			} else {
				names = append(names, name)
			}
		}
	}
	if r.scope.find("index") == nil {
		return []string{"index.html"}
	}
	return names
}

// mapToFile splits the file that a URI stands for into a fixed folder, and a path in it. The folder is empty if
// nginx would have looked in its own html.
func (r *request) mapToFile(uri template) (root string, inRoot template, blocked *obstacle) {
	d := r.scope.find("root", "alias")
	if d == nil {
		if html := r.dataPath("html"); exists(r.writtenFile(html)) {
			root = html
		}
		return root, uri, nil
	}
	if d.Name == "root" {
		folder, err := r.constant(d.Args[0])
		if err != nil {
			return "", "", blockedBy(d, "files.root is fixed: %v", err)
		}
		return r.dataPath(folder), uri, nil
	}
	alias, err := r.expand(d.Args[0])
	if err == nil && !strings.Contains(alias.start(), "/") && !alias.isConstant() {
		err = errors.New("it must start with a fixed folder")
	}
	if err != nil {
		return "", "", blockedBy(d, "%v", err)
	}
	if r.host != "" {
		alias = alias.replace(hostVariable, template(r.host))
	}
	folder, _ := path.Split(alias.start())
	if owner := r.server.ownerOf(d); owner.kind != byRegex {
		rest := r.after(owner, uri)
		if alias.isConstant() && strings.HasPrefix(string(rest), "/") {
			folder = string(alias)
		}
		alias += rest
	}
	return r.dataPath(folder), "/" + template(strings.TrimPrefix(string(alias[len(folder):]), "/")), nil
}

// ownerOf returns the location that holds an alias.
func (s *server) ownerOf(alias *conf.Directive) *location {
	for _, l := range s.locations {
		if l.own("alias") == alias {
			return l
		}
	}
	return s.root
}

// oneFile follows an internal redirect to a fixed URI. If that leads to a file, it also returns the file's path.
func (r request) oneFile(cause *conf.Directive, uri string) (route, string) {
	r.wantsOneFile = true
	uri, _, _ = strings.Cut(uri, "?")
	served, blocked := r.redirectInternally(cause, uri)
	if blocked != nil || !served.servesOnlyFiles() || !served.target.path.isConstant() || !isPlainFile(string(served.target.path)) {
		return route{}, ""
	}
	return served, path.Join(served.Files.Root, string(served.target.path))
}

// shapeHeaders sets only the headers of shapeResponse.
func (r request) shapeHeaders(result *route) {
	r.wantsOneFile = true
	r.shapeResponse(result)
}

// servableIndex leaves out each name that nginx, which sends an index through the locations again, would have run
// or guarded somewhere.
func (r *request) servableIndex(tried lookup, own route) (index []string) {
	cause := cmp.Or(r.scope.find("index"), r.scope.opener)
	for _, name := range tried.index {
		isServable := true
		for _, uri := range r.indexURIs(name) {
			served, _ := r.oneFile(cause, uri)
			if served.Files == nil || isStricter(served, own) {
				isServable = false
				r.lose(cause, "%s is not served for a folder, since nginx would run or guard it as %s", name, uri)
				break
			}
			r.comparePageHeaders(cause, served, own, tried.otherwise == uri)
		}
		if isServable {
			index = appendNew(index, name)
		}
	}
	switch {
	case index == nil:
		return []string{"none"}
	case slices.Equal(index, []string{"index.html"}):
		return nil
	}
	return index
}

// indexURIs returns examples of an index's URI under this entry, one for each other location that may take it.
func (r *request) indexURIs(name string) (uris []string) {
	start, whole := r.knownPath()
	if whole && !strings.HasSuffix(start, "/") {
		return nil // nginx redirects to the folder first
	}
	folders := []string{start}
	if !whole {
		start = strings.TrimSuffix(start, "/") + "/"
		folders = []string{start, start + "folder/"}
		for _, l := range r.server.locations {
			folder, file := path.Split(l.path)
			if l.kind == byRegex {
				folder, _ = path.Split(l.regex.Start)
			}
			if strings.HasPrefix(folder, start) && (l.kind == byRegex || file != "" && strings.HasPrefix(name, file)) {
				folders = appendNew(folders, folder)
			}
		}
	}
	for _, folder := range folders {
		here := r.server.root.choose(folder).location
		isHere := here.scope == r.scope || r.scope.isBranch() && here.scope == r.scope.parent
		if isHere && !strings.ContainsAny(folder, "$?") && r.server.root.choose(folder+name).location != here {
			uris = append(uris, folder+name)
		}
	}
	return uris
}

// comparePageHeaders reports the headers that a page had from a location of its own, and now lacks.
func (r *request) comparePageHeaders(cause *conf.Directive, page, own route, isFallback bool) {
	wanted := page.ResponseHeaders
	if key := headerKey(wanted.Set, cacheControl); isFallback && wanted.Set[key] == "no-cache" && headerKey(own.ResponseHeaders.Set, cacheControl) == "" {
		wanted.Set = maps.Clone(wanted.Set) // a fallback has this one anyway
		delete(wanted.Set, key)
	}
	for _, pair := range [][2]map[string]string{{wanted.Set, own.ResponseHeaders.Set}, {wanted.Add, own.ResponseHeaders.Add}} {
		for name, value := range pair[0] {
			if pair[1][name] != value {
				r.lose(cause, "as an index or a fallback, %s gets this location's headers, and not those of its own", page.target.path)
			}
		}
	}
}

// fallBack carries over what happens when no file is found. If that is an upstream, it returns the route for both.
func (r *request) fallBack(result *route, tried lookup, own route) (route, bool) {
	if strings.HasPrefix(tried.otherwise, "=") {
		r.lose(tried.cause, "a file that is missing gets 404, not %s", tried.otherwise[1:])
		return route{}, false
	}
	if page, file := r.oneFile(tried.cause, tried.otherwise); page.Files != nil {
		inRoot := pathBelow(result.Files.Root, file)
		if !isPlainFile("/"+filepath.ToSlash(inRoot)) || isStricter(page, own) {
			r.lose(tried.cause, "a fallback must be in the same root, with the same guards; a file that is missing gets 404")
			return route{}, false
		}
		result.Files.Fallback = "/" + filepath.ToSlash(inRoot)
		r.comparePageHeaders(tried.cause, page, own, true)
		return route{}, false
	}
	handler := *r
	handler.isHandlingError = tried.cause.Name == "error_page"
	next, blocked := handler.redirectInternally(tried.cause, tried.otherwise)
	switch {
	case blocked != nil:
		r.lose(blocked.directive, "%s", blocked.reason)
		r.lose(tried.cause, "%s was not carried over, so a file that is missing gets 404", tried.otherwise)
	case next.Respond != nil && next.Respond.Status == http.StatusNotFound:
	case next.Upstream == "" || next.Files != nil:
		r.lose(tried.cause, "files falls back only to a file or an upstream, so a file that is missing gets 404")
	default:
		return r.filesOrUpstream(next, own, tried), true
	}
	return route{}, false
}

// filesOrUpstream joins the routes of two locations. Where they differ, the upstream's settings win.
func (r *request) filesOrUpstream(passedOn, own route, tried lookup) route {
	if isStricter(passedOn, own) {
		r.lose(tried.cause, "the guards of %s now hold for the files too", tried.otherwise)
	}
	if !addGuards(&passedOn, own) {
		return r.closedRoute(blockedBy(tried.cause, "both this location and %s have guards of one kind, and a route has one of each", tried.otherwise))
	}
	passedOn.MaxBody = r.maxBody()
	if passedOn.target.path != own.target.path {
		r.lose(tried.cause, "files and the upstream must get the same path, so all requests go to %s", tried.otherwise)
		return passedOn
	}
	passedOn.Files = own.Files
	if passedOn.Cache != nil && passedOn.Cache.DefaultTTL != "" {
		passedOn.Cache = new(cacheSettings)
		r.lose(tried.cause, "default_ttl would hide changes to the files too, so %s caches only responses that give a lifetime", tried.otherwise)
	}
	proxied := own
	proxied.Upstream, proxied.ResponseHeaders = passedOn.Upstream, headerEdits{}
	r.shapeHeaders(&proxied)
	sent := passedOn.ResponseHeaders
	if !reflect.DeepEqual(proxied.ResponseHeaders.Set, sent.Set) || !reflect.DeepEqual(proxied.ResponseHeaders.Add, sent.Add) {
		r.lose(tried.cause, "a route has one set of response headers, so the files get those of %s", tried.otherwise)
	}
	return passedOn
}
