package config

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/variable"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

const maxResponseBody = 1 << 20

func (rt *Route) checkRewrites(r *report, at yamlfile.Path) {
	rt.RequestHeaders.check(r, at.Key("request_headers"))
	rt.ResponseHeaders.check(r, at.Key("response_headers"))
	rt.checkRewrite(r, at.Key("rewrite"))
	rt.checkRewritePath(r, at.Key("rewrite"))
	if rt.CORS != nil {
		rt.CORS.check(r, at.Key("cors"))
	}
	if rt.Compress != nil {
		rt.Compress.check(r, at.Key("compress"))
		edited := slices.AppendSeq(slices.Clone(rt.ResponseHeaders.Remove), maps.Keys(rt.ResponseHeaders.Set))
		edited = slices.AppendSeq(edited, maps.Keys(rt.ResponseHeaders.Add))
		if slices.ContainsFunc(edited, func(name string) bool { return message.Alike([]byte(name), "Content-Encoding") }) {
			r.Addf(at.Key("response_headers"), "compress decides Content-Encoding, so editing it would make replies unreadable")
		}
	}
	if rt.Redirect != nil {
		rt.Redirect.check(r, at.Key("redirect"), rt)
	}
	if rt.Respond != nil {
		rt.Respond.check(r, at.Key("respond"))
	}
	if !rt.respondsItself() {
		return
	}
	edits := len(rt.RequestHeaders.Set)+len(rt.RequestHeaders.Add)+len(rt.RequestHeaders.Remove) > 0
	switch {
	case rt.Redirect != nil && rt.Respond != nil, len(Shares(*rt)) > 0, rt.Handler != nil:
		r.Addf(at, "a route takes only one of upstream, redirect and respond")
	case rt.StripPrefix || rt.Rewrite != (Rewrite{}) || rt.Compress != nil || edits:
		r.Addf(at, "strip_prefix, rewrite, request_headers and compress have no effect on a route without an upstream")
	}
}

func (e HeaderEdits) check(r *report, at yamlfile.Path) {
	checkHeaderValues(r, at.Key("set"), e.Set)
	checkHeaderValues(r, at.Key("add"), e.Add)
	for i, name := range e.Remove {
		checkEditable(r, at.Key("remove").Index(i), name)
	}
}

func checkHeaderValues(r *report, mapping yamlfile.Path, headers map[string]string) {
	checkEditedNames(r, mapping, headers)
	for _, name := range sortedNames(headers) {
		if !isHeaderValue(headers[name]) {
			r.Addf(mapping.Key(name), "the value of header %q has a control character, or a space at one end", name)
		}
	}
}

func checkEditedNames(r *report, mapping yamlfile.Path, headers map[string]string) {
	seen := map[string]string{}
	for _, name := range sortedNames(headers) {
		checkEditable(r, mapping.Key(name), name)
		lower := strings.ToLower(name)
		if seen[lower] != "" {
			r.Addf(mapping.Key(name), "header %q repeats %q; case does not matter in names", name, seen[lower])
		}
		seen[lower] = name
	}
}

// checkEditable checks the name of a header that a policy reads or writes.
func checkEditable(r *report, at yamlfile.Path, name string) {
	kind := message.KindOf([]byte(name))
	switch {
	case !message.IsToken([]byte(name)) || strings.Contains(name, "*"):
		r.Addf(at, "%q is not the name of a header", name)
	case kind == message.Host:
		r.Addf(at, "change the Host header with rewrite: {host: NAME}")
	case kind.HopByHop(), kind == message.ContentLength, kind == message.Expect, kind == message.GRPCTimeout:
		r.Addf(at, "header %q steers the exchange, so only the gateway handles it", name)
	}
}

func (rt *Route) checkRewrite(r *report, at yamlfile.Path) {
	refuseEmpty(r, at, "prefix", len(rt.Rewrite.Prefix), "to remove the prefix, write strip_prefix: true")
	refuseEmpty(r, at, "host", len(rt.Rewrite.Host), "remove it to keep the client's")
	checkNewPrefix(r, at.Key("prefix"), rt.Rewrite.Prefix, rt)
	if rt.Rewrite.Prefix != "" && rt.StripPrefix {
		r.Addf(at.Key("prefix"), "a route takes strip_prefix or rewrite.prefix, not both")
	}
	if host := rt.Rewrite.Host; !message.IsAuthority([]byte(variable.Sample(host))) {
		r.Addf(at.Key("host"), "host %q is not a name or address with an optional port", host)
	}
}

func checkNewPrefix(r *report, at yamlfile.Path, prefix string, rt *Route) {
	switch {
	case prefix == "":
	case !message.IsTarget([]byte(prefix)) || !route.IsPath(prefix):
		r.Addf(at, "prefix %q must be a percent-encoded path that starts with /, with no query or dot segment", prefix)
	case !rt.hasPrefixToReplace():
		r.Addf(at, "prefix replaces a path_prefix, which this route does not match by")
	}
}

func (d *Redirect) check(r *report, at yamlfile.Path, rt *Route) {
	if *d == (Redirect{Status: d.Status}) && !r.HasUnread(at) {
		r.Addf(at, "redirect changes nothing; give it a scheme, host, port, path or prefix")
	}
	if d.Scheme != "" && d.Scheme != "http" && d.Scheme != "https" && d.Scheme != "{{scheme}}" {
		r.Addf(at.Key("scheme"), "scheme %q is neither https nor http", d.Scheme)
	}
	if !message.IsAuthority([]byte(variable.Sample(d.Host))) || strings.LastIndex(d.Host, ":") > strings.LastIndex(d.Host, "]") {
		r.Addf(at.Key("host"), "host %q is not a name or address; scheme, port and path have keys of their own", d.Host)
	}
	if d.Port > 65535 {
		r.Addf(at.Key("port"), "the port must be a number from 1 to 65535")
	}
	if d.Path != "" && !message.IsTarget([]byte(sampleTarget(d.Path))) {
		r.Addf(at.Key("path"), "path %q must be percent-encoded and start with /%s", d.Path, falseVariableHint(d.Path))
	}
	checkNewPrefix(r, at.Key("prefix"), sampleTarget(d.Prefix), rt)
	if d.Path != "" && d.Prefix != "" {
		r.Addf(at.Key("prefix"), "a redirect takes path or prefix, not both")
	}
	if d.Status > 0 && !slices.Contains([]int{301, 302, 303, 307, 308}, d.Status) {
		r.Addf(at.Key("status"), "the status of a redirect is 301, 302, 303, 307 or 308")
	}
}

func (d *Response) check(r *report, at yamlfile.Path) {
	status := d.Status
	switch {
	case status > 0 && (status < 200 || status > 599):
		r.Addf(at.Key("status"), "status must be from 200 to 599")
	case d.Body != "" && (status == http.StatusNoContent || status == http.StatusResetContent || status == http.StatusNotModified):
		r.Addf(at.Key("body"), "a reply with status %d has no body", status)
	case len(d.Body) > maxResponseBody:
		r.Addf(at.Key("body"), "body cannot be more than 1MiB")
	}
}

func (c *CORS) check(r *report, at yamlfile.Path) {
	if len(c.Origins) == 0 {
		r.Addf(at.Key("origins"), `cors needs origins, such as [https://app.example.com], or "*" for all`)
	}
	for i, origin := range c.Origins {
		item := at.Key("origins").Index(i)
		switch {
		case origin == "*" && c.Credentials:
			r.Addf(item, `with credentials, "*" would let every site act as your users; list the origins`)
		case origin != "*" && !isOrigin(strings.Replace(origin, "://*.", "://", 1)):
			r.Addf(item, "%q is not an origin as browsers send it; write it like https://app.example.com, with no path or default port", origin)
		}
	}
	checkTokens(r, at, "methods", c.Methods)
	checkTokens(r, at, "headers", c.Headers)
	checkTokens(r, at, "expose_headers", c.ExposeHeaders)
}

// checkTokens checks a list of methods or header names.
func checkTokens(r *report, mapping yamlfile.Path, key string, names []string) {
	refuseEmpty(r, mapping, key, len(names), "remove it for the default")
	for i, name := range names {
		if !message.IsToken([]byte(name)) {
			r.Addf(mapping.Key(key).Index(i), "%q in %s is not one name; list them as in [A, B]", name, key)
		}
	}
}

func isOrigin(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || !message.IsAuthority([]byte(u.Host)) {
		return false
	}
	hasDefaultPort := u.Scheme+u.Port() == "https443" || u.Scheme+u.Port() == "http80"
	return !hasDefaultPort && strings.EqualFold(text, u.Scheme+"://"+u.Host)
}

func (c *Compress) check(r *report, at yamlfile.Path) {
	refuseEmpty(r, at, "encodings", len(c.Encodings), "remove it for zstd and gzip")
	refuseEmpty(r, at, "types", len(c.Types), "remove it for the usual types of text")
	if slices.Contains(c.Encodings, "") {
		r.Addf(at.Key("encodings"), "encodings has an empty item")
	}
	for i, name := range c.Types {
		kind, subtype, _ := strings.Cut(name, "/")
		if !message.IsToken([]byte(kind)) || !message.IsToken([]byte(subtype)) {
			r.Addf(at.Key("types").Index(i), "%q is not a media type such as text/html, text/* or */*+json", name)
		}
	}
}
