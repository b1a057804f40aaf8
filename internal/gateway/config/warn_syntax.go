package config

import (
	"regexp"

	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/variable"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// What other proxies and routers would expand, and we take as written. These leave out what real paths
// and values hold, such as /v1/job:cancel, /c++, /Products(1), /$metadata, $5 and JSON.
var (
	pathPattern   = regexp.MustCompile(`\[.+\]|\*|\\[dwsDWS.]|\.\+|\(.*\|.*\)|\|/|\^|\$$|\{\d+(,\d*)?\}`)
	pathParameter = regexp.MustCompile(`[{}]|/:[A-Za-z]|<[^/]+>`)
	valuePattern  = regexp.MustCompile(`^\^|^~|\.[*+]|\\[dws.]|\[\w-\w.*\]|^\(.*\|.*\)$|^\*$|[^*]/\*$| \*$`)
	pathVariable  = regexp.MustCompile(`\$\d|\\\d|` + nginxVariable + `|` + placeholder)
	bodyVariable  = regexp.MustCompile(nginxVariable)
	valueVariable = regexp.MustCompile(nginxVariable + `|` + placeholder + `|^(\w+ )?\$([a-z][a-z\d_]+|[A-Z][A-Z\d_]+|\d)$`)
)

const (
	nginxVariable = `\$((arg|binary|cookie|document|http|proxy|realip|remote|request|sent|server|ssl|time|upstream)_\w+|` +
		`(args|host|hostname|https|is_args|msec|query_string|request|scheme|status|uri)\b)`
	// placeholder is that of templates, Caddy, HAProxy, Apache or Envoy.
	placeholder = `\{\{.+\}\}|\{[a-z][\w.-]*\}|%\[.+\]|%\{.+\}|%[A-Z]{3,}[A-Z_]*(\(.*\))?%`
)

// warnOfForeignSyntax finds text that is valid, but was meant as a pattern or a variable. A header's
// value may be a secret, so it is not repeated.
func (c *Config) warnOfForeignSyntax(r *report) {
	for i := range c.Routes {
		rt := &c.Routes[i]
		at := routesPath.Index(i)
		c.writtenMatch(i).warnOfPatterns(r, at.Key("match"))
		rt.warnOfFalseVariables(r, at)
		if rt.Respond != nil && (bodyVariable.MatchString(rt.Respond.Body) || variable.In(rt.Respond.Body)) {
			r.Addf(at.Key("respond").Key("body"), "body seems to hold a variable, but is sent as written; only ${NAME} is replaced, from the environment")
		}
	}
}

func (m Match) warnOfPatterns(r *report, match yamlfile.Path) {
	key, path := "path", m.Path
	if m.PathPrefix != "" {
		key, path = "path_prefix", m.PathPrefix
	}
	const advice = "but matches only that very text; use path_regex, or percent-encode it if it is meant"
	literal := route.SamplePath(path, "x")
	switch {
	case pathPattern.MatchString(literal):
		r.Addf(match.Key(key), "%s %q looks like a regular expression or a wildcard, %s", key, path, advice)
	case pathParameter.MatchString(literal):
		r.Addf(match.Key(key), "%s %q seems to have a parameter, but only a whole segment such as {id} is one; "+
			"write it so, use path_regex, or percent-encode it if it is meant", key, path)
	}
	warnOfValuePatterns(r, match.Key("headers"), "header", m.Headers)
	warnOfValuePatterns(r, match.Key("query"), "query parameter", m.Query)
	warnOfValuePatterns(r, match.Key("cookies"), "cookie", m.Cookies)
}

func warnOfValuePatterns(r *report, mapping yamlfile.Path, what string, values map[string]string) {
	for _, name := range sortedNames(values) {
		if valuePattern.MatchString(values[name]) || valueVariable.MatchString(values[name]) {
			r.Addf(mapping.Key(name), "the value of %s %q looks like a pattern or a variable, but matches only that very text", what, name)
		}
	}
}
