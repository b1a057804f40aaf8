package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
	"github.com/fullbore-go/fullbore/internal/input/units"
)

// proxy completes a guarded route for the proxy_pass or grpc_pass of location l.
func (r *request) proxy(result route, l *location, pass *conf.Directive) (route, *obstacle) {
	if d := r.scope.own("try_files"); d != nil {
		return route{}, blockedBy(d, "before %s, it passes on only the paths of files, and routes cannot test for one", pass.Name)
	}
	to, uri, err := r.parsePass(pass)
	if err == nil {
		result.target, err = r.proxyTarget(l, pass, uri)
	}
	if err != nil {
		return route{}, blockedBy(pass, "%v", err)
	}
	var blocked *obstacle
	result.Upstream, blocked = r.upstreamFor(to, r.scope)
	if blocked == nil {
		blocked = r.setRequestHeaders(&result, to)
	}
	if blocked != nil || r.isAuthRequest {
		return result, blocked
	}
	result.Timeouts.Connect = r.timeout(r.scope, to.module()+"connect_timeout")
	result.Timeouts.Response = r.timeout(r.scope, to.module()+"read_timeout")
	result.Timeouts.StreamIdle = result.Timeouts.Response
	result.BufferRequest = pass.Name == "proxy_pass" && r.scope.isOn("proxy_request_buffering", true)
	if !r.scope.isOn("proxy_pass_request_body", true) {
		r.lose(r.scope.find("proxy_pass_request_body"), "the body is always passed on")
	}
	if pass.Name == "proxy_pass" {
		r.rewriteLocation(&result, l, to, uri)
		result.Cache = r.cache()
	}
	r.mirror(&result)
	r.shapeResponse(&result)
	passesServer := func(d *conf.Directive) bool { return strings.EqualFold(d.Args[0], "Server") }
	if !r.scope.isOn("server_tokens", true) && !slices.ContainsFunc(r.scope.all("proxy_pass_header"), passesServer) {
		result.ResponseHeaders.remove("Server") // nginx puts its own in place of the app's
	}
	for _, d := range r.scope.all(to.module() + "hide_header") {
		r.hideHeader(&result.ResponseHeaders, d)
	}
	return result, nil
}

func (r *request) parsePass(pass *conf.Directive) (to destination, uri template, err error) {
	url, err := r.expand(pass.Args[0])
	if err != nil {
		return to, "", err
	}
	if pass.Name == "grpc_pass" && !url.has("://") {
		url = "grpc://" + url
	}
	scheme, address, uri := splitURL(url)
	if address == "unix:" {
		var path template
		path, uri = uri.cutText(":")
		address += path
		uri, _ = uri.cutPrefix(":")
	}
	to = destination{pass: pass, scheme: strings.ToLower(string(r.settle(scheme))), address: string(r.settle(address))}
	to.block = r.upstreamBlocks[to.address]
	schemes := map[string][]string{"proxy_pass": {"http", "https"}, "grpc_pass": {"grpc", "grpcs"}}[pass.Name]
	switch {
	case !slices.Contains(schemes, to.scheme):
		return to, "", fmt.Errorf("the address must start with %s:// or %s://", schemes[0], schemes[1])
	case !template(to.address).isConstant():
		return to, "", errors.New("an upstream's servers are fixed, and cannot come from the request")
	}
	return to, uri, nil
}

// proxyTarget is the path and query that nginx sends.
func (r *request) proxyTarget(l *location, pass *conf.Directive, uri template) (target, error) {
	hasVariables := strings.Contains(pass.Args[0], "$")
	switch {
	case uri == "" || r.isRewritten && !hasVariables:
		return r.currentTarget(), nil
	case hasVariables: // then it is sent as it is
		return parseTarget(uri)
	case l.kind == byRegex || l.kind == byName:
		return target{}, errors.New("nginx takes no path here in a regex or named location")
	}
	sent, err := parseTarget(r.simplify(uri + r.after(l, r.path).mapText(escapePath)))
	sent.query, sent.keepsQuery = cmp.Or(sent.query, r.query), r.keepsQuery
	return sent, err
}

// after is what follows a location's prefix in a path.
func (r *request) after(l *location, path template) template {
	whole := template(r.entry.start)
	if r.entry.kind != byWholePath {
		whole += restOfPath
	}
	rest, _ := path.replace(wholePath, whole).cutPrefix(template(l.path))
	return rest
}

// rewriteLocation carries over proxy_redirect. Its default matters where the server is sent its own name, and so
// may redirect to that.
func (r *request) rewriteLocation(result *route, l *location, to destination, uri template) {
	const maxKeySize = 256
	add := func(from, replacement string) bool {
		isUsable := from != "" && len(from) <= maxKeySize && replacement != "" && escapeURL(from+replacement) == from+replacement
		if isUsable && result.RewriteLocation[from] == "" {
			result.RewriteLocation = with(result.RewriteLocation, from, replacement)
		}
		return isUsable
	}
	rules := r.scope.all("proxy_redirect")
	if rules == nil && result.Rewrite.Host == to.defaultHost() {
		rules = []*conf.Directive{{Args: []string{"default"}}}
	}
	for _, d := range rules {
		origin := to.scheme + "://" + to.address
		switch {
		case d.Args[0] == "off", d.Args[0] == "default" && strings.Contains(to.pass.Args[0], "$"):
		case d.Args[0] == "default" && uri == "":
			add(origin+"/", "/")
		case d.Args[0] == "default":
			add(origin+string(uri), escapePath(l.path))
		default:
			from, fromErr := r.constant(d.Args[0])
			replacement, err := r.constant(strings.TrimPrefix(strings.TrimPrefix(d.Args[len(d.Args)-1], "$scheme://$host"), "$scheme://$http_host"))
			if fromErr != nil || err != nil || len(d.Args) != 2 || strings.HasPrefix(from, "~") || !add(from, replacement) {
				r.lose(d, "rewrite_location replaces fixed text at the start with fixed text")
			}
		}
	}
}

func (r *request) maxBody() string {
	size, ok := parseSize(r.scope.value("client_max_body_size", "1m"))
	if !ok {
		r.lose(r.scope.find("client_max_body_size"), "this is not a size such as 10m, so the default of 1m is kept")
		size = 1 << 20
	}
	if size == 0 {
		return ""
	}
	return units.Size(size).String()
}

func (r *request) mirror(result *route) {
	for _, d := range r.scope.all("mirror") {
		if d.Args[0] == "off" || r.isMirrored {
			return
		}
		subrequest := *r
		subrequest.isMirrored = true
		copied, blocked := subrequest.redirectInternally(d, d.Args[0])
		switch {
		case blocked != nil:
			r.lose(d, "%s", blocked.reason)
		case copied.Upstream == "" || copied.target != result.target || result.Mirror != "":
			r.lose(d, "mirror sends one upstream the same path that the route's own gets")
		case !r.scope.isOn("mirror_request_body", true):
			r.lose(d, "a copy always has the body, so with mirror_request_body off none is sent")
		default:
			result.Mirror = copied.Upstream
		}
	}
}

// setRequestHeaders carries over proxy_set_header, and the Host that nginx sends without it.
func (r *request) setRequestHeaders(result *route, to destination) *obstacle {
	r.setVariable("proxy_host", template(to.defaultHost()), nil)
	r.setVariable("proxy_add_x_forwarded_for", clientIPAddress, nil)
	if message.IsAuthority([]byte(to.defaultHost())) {
		result.Rewrite.Host = to.defaultHost()
	}
	for _, d := range r.scope.all(to.module() + "set_header") {
		name := d.Args[0]
		err := r.setRequestHeader(result, name, d.Args[1])
		switch {
		case err == nil:
		case r.isAuthRequest:
			return blockedBy(d, "the auth service would not get %s: %v", name, err)
		case isEditable(name) && !message.OnlyFromProxies([]byte(name)):
			// The server believes this header, since nginx always replaced it.
			result.RequestHeaders.remove(name)
			r.lose(d, "%s is removed, and not set: %v", name, err)
		default:
			r.lose(d, "%s is not set: %v", name, err)
		}
	}
	return nil
}

func (r *request) setRequestHeader(result *route, name, text string) error {
	kind := message.KindOf([]byte(name))
	auth := &result.Guards.Auth
	copied, isCopied := r.copiedHeader(text)
	switch {
	case kind.HopByHop(), !isEditable(name) && kind != message.Host && (text == "" || text == "$content_length"):
		return nil // the gateway handles connections and upgrades by itself
	case strings.EqualFold(name, "X-Forwarded-For") && text == "$proxy_add_x_forwarded_for", strings.EqualFold(name, "Proxy") && text == "":
		return nil
	case kind != message.Host && !isEditable(name):
		return errors.New("only the gateway handles this header")
	case text == "$remote_user" && auth.Basic != nil && auth.Basic.UserHeader == "" && kind != message.Host:
		auth.Basic.UserHeader = name
		return nil
	case isCopied && auth.Forward != nil && message.Alike([]byte(name), copied):
		auth.Forward.CopyHeaders = append(auth.Forward.CopyHeaders, name)
		return nil
	case isCopied && auth.Forward != nil:
		return fmt.Errorf("copy_headers cannot rename the auth service's %s", copied)
	case isCopied, text == "$remote_user" && auth.Basic == nil:
		text = ""
	case strings.EqualFold(name, "X-Sendfile-Type"):
		return errors.New("the gateway does not follow X-Accel-Redirect, so the app must send its files itself")
	case strings.HasPrefix(text, "$ssl_client_"):
		return errors.New("the gateway describes a client's certificate in X-Client-Subject, -Names and -Fingerprint")
	}
	content, err := r.expand(text)
	switch {
	case err != nil:
		return err
	case kind == message.Host:
		return setHost(result, content)
	case r.isSentAnyway(name, content):
		return nil
	case content == "":
		result.RequestHeaders.remove(name)
		return nil
	}
	if len(r.clientIP.trustedProxies()) > 0 { // the gateway's would be the one that a proxy forwarded
		content = content.replace(schemeVariable, template(r.listener.scheme()))
	}
	value, err := content.headerValue()
	if err == nil {
		result.RequestHeaders.Set = withHeader(result.RequestHeaders.Set, name, value)
	}
	return err
}

func setHost(result *route, host template) error {
	sample := host.replace(hostVariable, "host").replace(hostHeader, "host")
	switch {
	case host == hostHeader:
		result.Rewrite.Host = ""
	case sample == "" || !message.IsAuthority([]byte(sample)):
		return errors.New("rewrite.host takes a name, with the client's host in it or not")
	default:
		result.Rewrite.Host = host.String()
	}
	return nil
}

// isSentAnyway reports whether the gateway sends a header with that value by itself.
func (r *request) isSentAnyway(name string, content template) bool {
	lowerName := strings.ToLower(name)
	if strings.EqualFold(string(content), string(variable("header "+name))) && !r.isAuthRequest {
		return true
	}
	own := map[string]template{forwardedFor: clientIPAddress, "x-forwarded-proto": schemeVariable, "x-forwarded-host": hostHeader}
	isReplaced := len(r.clientIP.trustedProxies()) == 0 || r.isAuthRequest
	return content != "" && own[lowerName] == content && isReplaced
}

// isEditable reports whether a route may set or remove a header.
func isEditable(name string) bool {
	kind := message.KindOf([]byte(name))
	steersExchange := kind.HopByHop() || slices.Contains([]message.Kind{message.Host, message.ContentLength, message.Expect, message.GRPCTimeout}, kind)
	return message.IsToken([]byte(name)) && !strings.ContainsAny(name, "*$") && !steersExchange && len(name) <= 200
}

// withHeader adds a line to a header, as a list in one value.
func withHeader(headers map[string]string, name, value string) map[string]string {
	if known := headerKey(headers, name); known != "" {
		return with(headers, known, headers[known]+", "+value)
	}
	return with(headers, name, value)
}

// headerKey returns the spelling that a header has in a map, or nothing.
func headerKey(headers map[string]string, name string) string {
	for known := range headers {
		if strings.EqualFold(known, name) {
			return known
		}
	}
	return ""
}

func (e *headerEdits) remove(name string) { e.Remove = appendNew(e.Remove, name) }
