package config

import (
	"regexp"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/variable"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

const variablesAdvice = "the variables are {{client_ip}}, {{scheme}}, {{host}}, {{method}}, {{path}}, {{query}}, {{path_and_query}}, " +
	"{{request_id}}, {{param x}}, {{header X}} and {{cookie x}}"

var bracedText = regexp.MustCompile(`\{\{.*\}\}`)

// falseVariableHint ends the error about a path that a misspelled variable, such as {{ host }}, may have spoiled.
func falseVariableHint(path string) string {
	if !bracedText.MatchString(variable.Sample(path)) {
		return ""
	}
	return "; " + variablesAdvice
}

// warnOfFalseVariables finds text that looks like a variable, and is none. A header's value may be a
// secret, so it is not repeated.
func (rt *Route) warnOfFalseVariables(r *report, at yamlfile.Path) {
	warnOfHeaders := func(mapping yamlfile.Path, headers map[string]string) {
		for _, name := range sortedNames(headers) {
			if rest := variable.Sample(headers[name]); valueVariable.MatchString(rest) || bracedText.MatchString(rest) {
				r.Addf(mapping.Key(name), "the value of header %q seems to hold a variable, but that text is sent as written; %s", name, variablesAdvice)
			}
		}
	}
	warnOfPath := func(key yamlfile.Path, path string) {
		if pathVariable.MatchString(variable.Sample(path)) {
			r.Addf(key, "%q seems to hold a variable, but that text is used as written; %s", path, variablesAdvice)
		}
	}
	warnOfHeaders(at.Key("request_headers").Key("set"), rt.RequestHeaders.Set)
	warnOfHeaders(at.Key("request_headers").Key("add"), rt.RequestHeaders.Add)
	warnOfHeaders(at.Key("response_headers").Key("set"), rt.ResponseHeaders.Set)
	warnOfHeaders(at.Key("response_headers").Key("add"), rt.ResponseHeaders.Add)
	if rt.Auth != nil && rt.Auth.Forward != nil {
		warnOfHeaders(at.Key("auth").Key("forward").Key("headers"), rt.Auth.Forward.Headers)
	}
	warnOfPath(at.Key("rewrite").Key("path"), rt.Rewrite.Path)
	if rt.Redirect != nil {
		warnOfPath(at.Key("redirect").Key("path"), rt.Redirect.Path)
		warnOfPath(at.Key("redirect").Key("prefix"), rt.Redirect.Prefix)
	}
	if prefix := rt.Rewrite.Prefix; pathVariable.MatchString(prefix) {
		r.Addf(at.Key("rewrite").Key("prefix"), "%q seems to hold a variable, but is used as written; rewrite.path takes variables", prefix)
	}
}

// rewrittenPath returns what the server is sent for a path that the route matches. If that depends on more than
// the path, it is only the text that it starts with, and whole is false.
func (rt *Route) rewrittenPath(matched string) (sent string, whole bool) {
	template, _, _ := strings.Cut(rt.Rewrite.Path, "?")
	template = strings.ReplaceAll(template, "{{path_and_query}}", "{{path}}")
	lead := variable.Lead(template)
	switch template {
	case lead:
		return strings.TrimRight(lead, "/"), true
	case lead + "{{path}}":
		return strings.TrimRight(lead, "/") + matched, true
	}
	return lead, false
}

// sentPrefix returns the whole segments that start every path which rewrite.path makes.
func (rt *Route) sentPrefix(matched string) string {
	sent, whole := rt.rewrittenPath(matched)
	if whole {
		return sent
	}
	return sent[:max(strings.LastIndexByte(sent, '/'), 0)]
}

// rewritesFreely reports whether rewrite.path does something other than put a prefix before the path.
func (rt *Route) rewritesFreely() bool {
	_, whole := rt.rewrittenPath("")
	return rt.Rewrite.Path != "" && (!whole || !strings.Contains(rt.Rewrite.Path, "{{path"))
}

// warnOfRewritesToGuardedPaths finds each unguarded route whose rewrite.path can lead to a guarded path of its
// servers. As in warnOfBypasses, one that always leads below such a path is taken to be on purpose.
func (c *Config) warnOfRewritesToGuardedPaths(r *report) {
	type guardedPath struct {
		route int
		path  string
	}
	byUpstream := map[string][]guardedPath{}
	for i := range c.Routes {
		if rt := &c.Routes[i]; rt.restrictsClients() && rt.Match.PathRegex == "" {
			_, sent := rt.paths()
			for _, share := range Shares(*rt) {
				byUpstream[share.Upstream] = append(byUpstream[share.Upstream], guardedPath{i, sent})
			}
		}
	}
	for i := range c.Routes {
		rt := &c.Routes[i]
		if rt.restrictsClients() || !rt.rewritesFreely() {
			continue
		}
		sent, whole := rt.rewrittenPath("")
		for _, share := range Shares(*rt) {
			for _, guarded := range byUpstream[share.Upstream] {
				if whole && guarded.path == sent || !whole && strings.HasPrefix(guarded.path+"/", sent) {
					r.Addf(routesPath.Index(i).Key("rewrite").Key("path"), "%s is not guarded, and can rewrite a request to %s/, which %s guards",
						c.routeTitle(i), guarded.path, c.routeAndLine(guarded.route))
					break
				}
			}
		}
	}
}
