package config

import (
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/variable"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// A template is a text of a route that has variables.
type template struct {
	text     string
	at       yamlfile.Path
	inHeader bool
}

// templates lists those of a route, with their paths below at. Most routes have none, and allocate nothing here.
func (rt *Route) templates(at yamlfile.Path) (found []template) {
	add := func(text, mapping, key string) {
		if variable.In(text) {
			found = append(found, template{text: text, at: at.Key(mapping).Key(key)})
		}
	}
	addHeaders := func(headers map[string]string, mapping yamlfile.Path, outer, inner string) {
		for name, value := range headers {
			if variable.In(value) {
				found = append(found, template{text: value, at: mapping.Key(outer).Key(inner).Key(name), inHeader: true})
			}
		}
	}
	addHeaders(rt.RequestHeaders.Set, at, "request_headers", "set")
	addHeaders(rt.RequestHeaders.Add, at, "request_headers", "add")
	addHeaders(rt.ResponseHeaders.Set, at, "response_headers", "set")
	addHeaders(rt.ResponseHeaders.Add, at, "response_headers", "add")
	add(rt.Rewrite.Path, "rewrite", "path")
	add(rt.Rewrite.Host, "rewrite", "host")
	if rt.Redirect != nil {
		add(rt.Redirect.Host, "redirect", "host")
		add(rt.Redirect.Path, "redirect", "path")
		add(rt.Redirect.Prefix, "redirect", "prefix")
	}
	for layer := range Layers(rt) {
		if layer.Auth != nil && layer.Auth.Forward != nil {
			addHeaders(layer.Auth.Forward.Headers, at.Key("auth"), "forward", "headers")
		}
	}
	return found
}

// HasVariables reports whether any of a route's texts depends on the request.
func HasVariables(rt *Route) bool { return len(rt.templates(yamlfile.Untracked)) > 0 }

// NeedsRequestID reports whether a route asks for ids, or uses one in a variable.
func NeedsRequestID(rt *Route) bool {
	return rt.RequestID || slices.ContainsFunc(rt.templates(yamlfile.Untracked), func(t template) bool { return variable.UsesRequestID(t.text) })
}

// checkParams finds each {{param x}} that its route's match does not give. A header that several routes share,
// as those of a group do, needs it from only one of them, and is empty for the others.
func (c *Config) checkParams(r *report, list yamlfile.Path) {
	type use struct{ text, name string }
	type miss struct {
		template
		name  string
		known []string
	}
	given := map[use]bool{}
	var misses []miss
	for i := range c.Routes {
		for _, t := range c.Routes[i].templates(list.Index(i)) {
			for _, name := range variable.Params(t.text) {
				known := ParamNames(&c.Routes[i])
				if slices.Contains(known, name) {
					given[use{t.text, name}] = true
				} else {
					misses = append(misses, miss{t, name, known})
				}
			}
		}
	}
	for _, m := range misses {
		switch {
		case m.inHeader && given[use{m.text, m.name}]:
		case len(m.known) == 0:
			r.Addf(m.at, "{{param %s}} needs a {%s} segment in match.path, or a group in match.path_regex", m.name, m.name)
		default:
			r.Addf(m.at, "the route's match has no param %q%s", m.name, r.Hint(m.name, m.known))
		}
	}
}

// explainRewrite shows the target that rewrite.path makes of a request.
func (c *Config) explainRewrite(e *route.Explanation, table *route.Table, h message.Head) {
	i := e.Winner.Rule
	if i < 0 || c.Routes[i].Rewrite.Path == "" {
		return
	}
	h.Target = []byte(e.Target)
	asked := variable.Request{Head: &h, Paths: new(route.Scratch)}
	target, ok := variable.NewRewriteTarget(c.Routes[i].Rewrite.Path, table.Only(i)).Append(nil, asked)
	e.Target = string(target)
	if !ok || asked.Paths.HasDotDot(target) {
		e.Target = "nothing; " + e.Target + " has a dot segment, so the request gets 400"
	}
}

// sampleTarget is a path's template with a value for each variable. One that starts with a variable gets its slash.
func sampleTarget(text string) string {
	if variable.In(text) && variable.Lead(text) == "" {
		return "/" + variable.Sample(text)
	}
	return variable.Sample(text)
}

func (rt *Route) checkRewritePath(r *report, rewrite yamlfile.Path) {
	refuseEmpty(r, rewrite, "path", len(rt.Rewrite.Path), "remove it to keep the client's")
	if rt.Rewrite.Path == "" {
		return
	}
	at := rewrite.Key("path")
	sample := sampleTarget(rt.Rewrite.Path)
	path, _, _ := strings.Cut(sample, "?")
	if !message.IsTarget([]byte(sample)) || !route.IsPath(path) {
		r.Addf(at, "path %q must be percent-encoded and start with /, with no dot segment%s", rt.Rewrite.Path, falseVariableHint(rt.Rewrite.Path))
	}
	if rt.replacesPrefix() {
		r.Addf(at, "rewrite.path replaces the whole path, so the route takes no strip_prefix or rewrite.prefix")
	}
}
