package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

func (c *Config) checkRoutes(r *report, list yamlfile.Path, upstreams []string) {
	if len(c.Routes) == 0 && c.servesHTTP() {
		r.Addf(list, "there are no routes; to send everything to one upstream, add routes: [{upstream: NAME}]")
	}
	c.checkRouteNames(r, list)
	c.checkHostCount(r)
	listeners := slices.Sorted(slices.Values(c.listenerNames()))
	c.checkParams(r, list)
	askForCerts := c.listenersWithClientCerts()
	for i := range c.Routes {
		rt := &c.Routes[i]
		at := list.Index(i)
		match := at.Key("match")
		c.checkTargets(r, at, i, upstreams)
		written := c.writtenMatch(i)
		listener := written.Listener
		_, known := slices.BinarySearch(listeners, listener)
		if !known && listener != "" && !r.IsUnread(listenPath) {
			r.Addf(match.Key("listener"), "%s names listener %q%s", c.routeTitle(i), listener,
				cmp.Or(r.Hint(listener, listeners), ", which is not defined"))
		}
		if rt.StripPrefix && rt.replacedPrefix() == "" && !r.IsUnread(match.Key("path_prefix")) {
			r.Addf(at.Key("strip_prefix"), "strip_prefix needs a path_prefix to strip")
		}
		written.check(r, match, rt.Match.GRPCService != "")
		rt.checkGuards(r, at, askForCerts[rt.Match.Listener])
		rt.checkRewrites(r, at)
		rt.checkFiles(r, at)
		c.checkMirror(r, at, i, upstreams)
		c.Routes[i].checkCache(r, at)
		rt.checkRewriteLocation(r, at.Key("rewrite_location"))
	}
}

// checkRouteNames checks the names that are given. They are the labels of metrics, so they must differ across groups and files.
func (c *Config) checkRouteNames(r *report, list yamlfile.Path) {
	first := make(map[string]int, len(c.Routes))
	for i := range c.Routes {
		name := c.Routes[i].Name
		if name == "" {
			continue
		}
		at := list.Index(i).Key("name")
		checkName(r, at, name)
		if other, taken := first[name]; taken {
			r.Addf(at, "route %s has the name %q, as does route %s%s", c.routeNumber(i), name, c.routeNumber(other), c.otherFile(other, i))
		} else {
			first[name] = i
		}
	}
}

// listenerNames gives each listener's name, or its default.
func (c *Config) listenerNames() []string {
	names := make([]string, len(c.Listen))
	for i := range c.Listen {
		names[i] = c.Listen[i].Name
	}
	fillNames(names, func(i int) string { return c.Listen[i].Address })
	return names
}

// refuseEmptyConditions reports a condition that is written but empty, perhaps by an empty variable. It
// would widen the route to every request.
func (m *Match) refuseEmptyConditions(r *report, at yamlfile.Path) {
	v := reflect.ValueOf(m).Elem()
	for _, f := range yamlfile.FieldsOf(v.Type()) {
		refuseEmpty(r, at, f.Key, v.Field(f.Index).Len(), "remove it to match every request")
	}
}

// check is told whether the route or a group of it names a gRPC service.
func (m *Match) check(r *report, at yamlfile.Path, hasService bool) {
	if r.Source() != nil {
		m.refuseEmptyConditions(r, at)
	}
	if m.Host != "" {
		checkHost(r, at.Key("host"), m.Host)
	}
	if m.Host != "" && len(m.Hosts) > 0 {
		r.Addf(at.Key("hosts"), "a match takes host or hosts, not both")
	}
	for i, host := range m.Hosts {
		if host == "" {
			r.Addf(at.Key("hosts").Index(i), "hosts has an empty item")
		} else {
			checkHost(r, at.Key("hosts").Index(i), host)
		}
	}
	checkPath(r, at, "path", m.Path)
	checkPath(r, at, "path_prefix", m.PathPrefix)
	if m.Path != "" && m.PathPrefix != "" {
		r.Addf(at.Key("path_prefix"), "a match takes path or path_prefix, not both")
	}
	m.checkRegex(r, at.Key("path_regex"))
	m.checkGRPC(r, at, hasService)
	for i, method := range m.Methods {
		if !message.IsToken([]byte(method)) || method == "*" {
			r.Addf(at.Key("methods").Index(i), "%q is not a method; list them as in [GET, HEAD]", method)
		}
	}
	checkHeaders(r, at.Key("headers"), m.Headers)
	for _, name := range sortedNames(m.Query) {
		if name == "" {
			r.Addf(at.Key("query").Key(name), "a query parameter needs a name")
		}
	}
	checkCookies(r, at.Key("cookies"), m.Cookies)
}

func (m *Match) checkRegex(r *report, at yamlfile.Path) {
	if m.PathRegex == "" {
		return
	}
	if m.Path != "" || m.PathPrefix != "" || m.GRPCService != "" {
		r.Addf(at, "a match takes only one of path, path_prefix, path_regex and grpc_service; to need two, put the route in a group")
	}
	if _, err := route.ParseRegex(m.PathRegex); err != nil {
		r.Addf(at, "path_regex is not valid: %v", err)
	}
}

// checkCookies does not repeat a value, which may be a secret.
func checkCookies(r *report, mapping yamlfile.Path, cookies map[string]string) {
	for _, name := range sortedNames(cookies) {
		value := cookies[name]
		switch {
		case !message.IsToken([]byte(name)):
			r.Addf(mapping.Key(name), "%q is not the name of a cookie", name)
		case !isHeaderValue(value) || strings.ContainsAny(value, `;"`):
			r.Addf(mapping.Key(name), "the value of cookie %q has a semicolon, a quote, a control character, or a space at one end", name)
		}
	}
}

func checkHost(r *report, at yamlfile.Path, host string) {
	_, err := hostPattern(host)
	switch {
	case err == nil && !strings.HasPrefix(host, "*.["):
	case strings.Contains(strings.TrimPrefix(host, "*."), "*"):
		r.Addf(at, `host %q: * may only be the first label, as in "*.example.com"; for any host, leave host out`, host)
	case strings.ContainsAny(host, ":/"):
		r.Addf(at, "host %q takes no scheme, port or path; to match a port, name its listener", host)
	default:
		r.Addf(at, "%v", err)
	}
}

func checkPath(r *report, match yamlfile.Path, key, path string) {
	at := match.Key(key)
	switch {
	case path == "":
	case strings.HasSuffix(path, "*"):
		r.Addf(at, "%s %q: paths have no wildcards; a path_prefix matches all below it, and %%2A is a plain *", key, path)
	case path[0] != '/':
		r.Addf(at, "%s %q must start with /", key, path)
	case !route.IsPath(path):
		r.Addf(at, "%s %q can never match: the path of a request has no query, fragment or dot segment", key, path)
	case strings.TrimSpace(path) != path || !message.IsValue([]byte(path)):
		r.Addf(at, "%s %q ends in a space or holds a control character; percent-encode it if it is meant", key, path)
	}
	names := route.SegmentNames(path)
	for i, name := range names {
		if slices.Index(names, name) < i {
			r.Addf(at, "%s %q has two segments named {%s}; give each its own name", key, path, name)
		}
	}
}

func (m *Match) checkGRPC(r *report, at yamlfile.Path, hasService bool) {
	isName := func(name string) bool {
		return message.IsToken([]byte(name)) && !strings.ContainsAny(name, "%#*") && name[0] != '.'
	}
	service := at.Key("grpc_service")
	switch {
	case m.GRPCService == "":
		if m.GRPCMethod != "" && !hasService {
			r.Addf(service, "grpc_method needs a grpc_service")
		}
	case m.Path != "" || m.PathPrefix != "":
		r.Addf(service, "grpc_service decides the path; remove path and path_prefix")
	case !isName(m.GRPCService):
		r.Addf(service, "grpc_service %q is not a name such as helloworld.Greeter; a method goes in grpc_method", m.GRPCService)
	}
	if m.GRPCMethod != "" && !isName(m.GRPCMethod) {
		r.Addf(at.Key("grpc_method"), "grpc_method %q is not a name such as SayHello", m.GRPCMethod)
	}
}

func checkHeaders(r *report, mapping yamlfile.Path, headers map[string]string) {
	seen := map[string]string{}
	for _, name := range sortedNames(headers) {
		at := mapping.Key(name)
		lower := strings.ToLower(name)
		kind := message.KindOf([]byte(name))
		switch {
		case !message.IsToken([]byte(name)):
			r.Addf(at, "%q is not the name of a header", name)
		case seen[lower] != "":
			r.Addf(at, "header %q repeats %q; case does not matter in names", name, seen[lower])
		case kind == message.Host:
			r.Addf(at, "match the Host header with the key host")
		case kind == message.ContentLength || kind.HopByHop() && kind != message.Upgrade:
			r.Addf(at, "header %q concerns the connection, so routes cannot match it", name)
		case !isHeaderValue(headers[name]):
			r.Addf(at, "the value of header %q has a control character, or a space at one end", name)
		}
		seen[lower] = name
	}
}

// checkTargets checks where route i sends its requests.
func (c *Config) checkTargets(r *report, at yamlfile.Path, i int, upstreams []string) {
	rt := &c.Routes[i]
	if rt.lineage.notFound {
		return
	}
	checkKnown := func(at yamlfile.Path, name string) {
		_, known := c.Upstreams[name]
		switch {
		case name == "":
			r.Addf(at, "%s has no upstream", c.routeTitle(i))
		case !known && !r.IsUnread("upstreams"):
			r.Addf(at, "%s names upstream %q%s", c.routeTitle(c.writerOf(i, "upstream", "split")), name, cmp.Or(r.Hint(name, upstreams), ", which is not defined"))
		}
	}
	if rt.Handler != nil {
		if len(Shares(*rt)) > 0 {
			r.Addf(at, "%s has both a handler and an upstream", c.routeTitle(i))
		}
		return
	}
	if len(rt.Split) == 0 {
		otherTargetUnread := r.IsUnread(at.Key("split")) || r.IsUnread(at.Key("redirect")) || r.IsUnread(at.Key("respond"))
		onlyFiles := rt.Upstream == "" && (rt.Files != nil || r.IsUnread(at.Key("files")))
		if !rt.respondsItself() && !otherTargetUnread && !onlyFiles {
			checkKnown(at.Key("upstream"), rt.Upstream)
		}
		if rt.SplitBy != nil {
			r.Addf(at.Key("split_by"), "split_by has no effect without split")
		}
		return
	}
	if rt.SplitBy != nil {
		rt.SplitBy.checkHashable(r, at, "split_by")
	}
	if rt.Upstream != "" {
		r.Addf(at.Key("split"), "a route takes upstream or split, not both")
	}
	total := 0
	for j, share := range rt.Split {
		item := at.Key("split").Index(j)
		checkKnown(item.Key("upstream"), share.Upstream)
		total += share.Weight
		if share.Weight > maxWeight {
			r.Addf(item.Key("weight"), "weight cannot be more than %d", maxWeight)
		} else if r.Written(item) && !r.Written(item.Key("weight")) {
			r.Addf(item.Key("weight"), "each part of a split needs a weight; 0 sends it nothing")
		}
	}
	if total == 0 {
		r.Addf(at.Key("split"), "the weights of a split cannot all be 0")
	}
}
