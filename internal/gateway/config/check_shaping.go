package config

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

const maxResponseBody = 1 << 20

func (rt *Route) checkShaping(r *report, at place) {
	rt.RequestHeaders.check(r, at.key("request_headers"))
	rt.ResponseHeaders.check(r, at.key("response_headers"))
	rt.checkRewrite(r, at.key("rewrite"))
	if rt.CORS != nil {
		rt.CORS.check(r, at.key("cors"))
	}
	if rt.Compress != nil {
		rt.Compress.check(r, at.key("compress"))
		edited := slices.AppendSeq(slices.Clone(rt.ResponseHeaders.Remove), maps.Keys(rt.ResponseHeaders.Set))
		if slices.ContainsFunc(edited, func(name string) bool { return message.Alike([]byte(name), "Content-Encoding") }) {
			r.addf(at.key("response_headers"), "compress decides Content-Encoding, so editing it would make replies unreadable")
		}
	}
	if rt.Redirect != nil {
		rt.Redirect.check(r, at.key("redirect"), rt.Match)
	}
	if rt.Respond != nil {
		rt.Respond.check(r, at.key("respond"))
	}
	if !rt.answers() {
		return
	}
	edits := len(rt.RequestHeaders.Set)+len(rt.RequestHeaders.Remove) > 0
	switch {
	case rt.Redirect != nil && rt.Respond != nil, len(Shares(*rt)) > 0, rt.Handler != nil:
		r.addf(at, "a route takes only one of upstream, redirect and respond")
	case rt.StripPrefix || rt.Rewrite != (Rewrite{}) || rt.Compress != nil || edits:
		r.addf(at, "strip_prefix, rewrite, request_headers and compress have no effect on a route without an upstream")
	}
}

func (e HeaderEdits) check(r *report, at place) {
	checkEditedNames(r, at.key("set"), e.Set)
	for _, name := range slices.Sorted(maps.Keys(e.Set)) {
		if !isHeaderValue(e.Set[name]) {
			r.addf(at.key("set").key(name), "the value of header %q has a control character, or a space at one end", name)
		}
	}
	for i, name := range e.Remove {
		checkEditable(r, at.key("remove").index(i), name)
	}
}

func checkEditedNames(r *report, mapping place, headers map[string]string) {
	seen := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		checkEditable(r, mapping.key(name), name)
		lower := strings.ToLower(name)
		if seen[lower] != "" {
			r.addf(mapping.key(name), "header %q repeats %q; case does not matter in names", name, seen[lower])
		}
		seen[lower] = name
	}
}

// checkEditable checks the name of a header that a policy reads or writes.
func checkEditable(r *report, at place, name string) {
	switch kind := message.KindOf([]byte(name)); {
	case !message.IsToken([]byte(name)) || strings.Contains(name, "*"):
		r.addf(at, "%q is not the name of a header", name)
	case kind == message.Host:
		r.addf(at, "change the Host header with rewrite: {host: NAME}")
	case kind.HopByHop(), kind == message.ContentLength, kind == message.Expect, kind == message.GRPCTimeout:
		r.addf(at, "header %q steers the exchange, so only the gateway handles it", name)
	}
}

func (rt *Route) checkRewrite(r *report, at place) {
	refuseEmpty(r, at, "prefix", len(rt.Rewrite.Prefix), "to remove the prefix, write strip_prefix: true")
	refuseEmpty(r, at, "host", len(rt.Rewrite.Host), "remove it to keep the client's")
	checkNewPrefix(r, at.key("prefix"), rt.Rewrite.Prefix, rt.Match)
	if rt.Rewrite.Prefix != "" && rt.StripPrefix {
		r.addf(at.key("prefix"), "a route takes strip_prefix or rewrite.prefix, not both")
	}
	if host := rt.Rewrite.Host; !message.IsAuthority([]byte(host)) {
		r.addf(at.key("host"), "host %q is not a name or address with an optional port", host)
	}
}

func checkNewPrefix(r *report, at place, prefix string, m Match) {
	switch {
	case prefix == "":
	case !message.IsTarget([]byte(prefix)) || !route.IsPath(prefix):
		r.addf(at, "prefix %q must be a percent-encoded path that starts with /, with no query or dot segment", prefix)
	case m.Path != "" || m.GRPCService != "":
		r.addf(at, "prefix replaces a path_prefix, which this route does not match by")
	}
}

func (d *Redirect) check(r *report, at place, m Match) {
	if *d == (Redirect{Status: d.Status}) && !r.hasUnread(at) {
		r.addf(at, "redirect changes nothing; give it a scheme, host, port, path or prefix")
	}
	if d.Scheme != "" && d.Scheme != "http" && d.Scheme != "https" {
		r.addf(at.key("scheme"), "scheme %q is neither https nor http", d.Scheme)
	}
	if !message.IsAuthority([]byte(d.Host)) || strings.LastIndex(d.Host, ":") > strings.LastIndex(d.Host, "]") {
		r.addf(at.key("host"), "host %q is not a name or address; scheme, port and path have keys of their own", d.Host)
	}
	if d.Port > 65535 {
		r.addf(at.key("port"), "the port must be a number from 1 to 65535")
	}
	if d.Path != "" && !message.IsTarget([]byte(d.Path)) {
		r.addf(at.key("path"), "path %q must be percent-encoded and start with /", d.Path)
	}
	checkNewPrefix(r, at.key("prefix"), d.Prefix, m)
	if d.Path != "" && d.Prefix != "" {
		r.addf(at.key("prefix"), "a redirect takes path or prefix, not both")
	}
	if d.Status > 0 && !slices.Contains([]int{301, 302, 303, 307, 308}, d.Status) {
		r.addf(at.key("status"), "the status of a redirect is 301, 302, 303, 307 or 308")
	}
}

func (d *Response) check(r *report, at place) {
	switch status := d.Status; {
	case status > 0 && (status < 200 || status > 599):
		r.addf(at.key("status"), "status must be from 200 to 599")
	case d.Body != "" && (status == http.StatusNoContent || status == http.StatusResetContent || status == http.StatusNotModified):
		r.addf(at.key("body"), "a reply with status %d has no body", status)
	case len(d.Body) > maxResponseBody:
		r.addf(at.key("body"), "body cannot be more than 1MiB")
	}
}

func (c *CORS) check(r *report, at place) {
	if len(c.Origins) == 0 {
		r.addf(at.key("origins"), `cors needs origins, such as [https://app.example.com], or "*" for all`)
	}
	for i, origin := range c.Origins {
		switch at := at.key("origins").index(i); {
		case origin == "*" && c.Credentials:
			r.addf(at, `with credentials, "*" would let every site act as your users; list the origins`)
		case origin != "*" && !isOrigin(strings.Replace(origin, "://*.", "://", 1)):
			r.addf(at, "%q is not an origin as browsers send it; write it like https://app.example.com, with no path or default port", origin)
		}
	}
	for key, names := range map[string][]string{"methods": c.Methods, "headers": c.Headers, "expose_headers": c.ExposeHeaders} {
		refuseEmpty(r, at, key, len(names), "remove it for the default")
		for i, name := range names {
			if !message.IsToken([]byte(name)) {
				r.addf(at.key(key).index(i), "%q in %s is not one name; list them as in [A, B]", name, key)
			}
		}
	}
}

func isOrigin(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && message.IsAuthority([]byte(u.Host)) && strings.EqualFold(text, u.Scheme+"://"+u.Host) &&
		u.Scheme+u.Port() != "https443" && u.Scheme+u.Port() != "http80"
}

func (c *Compress) check(r *report, at place) {
	refuseEmpty(r, at, "encodings", len(c.Encodings), "remove it for zstd and gzip")
	refuseEmpty(r, at, "types", len(c.Types), "remove it for the usual types of text")
	if slices.Contains(c.Encodings, "") {
		r.addf(at.key("encodings"), "encodings has an empty item")
	}
	for i, name := range c.Types {
		if kind, subtype, _ := strings.Cut(name, "/"); !message.IsToken([]byte(kind)) || !message.IsToken([]byte(subtype)) {
			r.addf(at.key("types").index(i), "%q is not a media type such as text/html, text/* or */*+json", name)
		}
	}
}
