package config

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/endpoint"
	"github.com/fullbore-go/fullbore/internal/route"
)

// Rules returns the conditions of each route of a valid Config, in the order of Routes.
func Rules(c *Config) []route.Rule {
	rules := make([]route.Rule, len(c.Routes))
	for i, r := range c.Routes {
		m := r.Match
		rules[i] = route.Rule{
			Listener: m.Listener, Host: m.Host, Path: m.Path, PathPrefix: m.PathPrefix,
			GRPCService: m.GRPCService, GRPCMethod: m.GRPCMethod, Headers: m.Headers,
			StripPrefix: r.replacesPrefix(), NewPrefix: r.Rewrite.Prefix, Guarded: r.guarded(),
		}
		if host, err := hostPattern(m.Host); err == nil {
			rules[i].Host = host
		}
		for _, method := range m.Methods {
			rules[i].Methods = append(rules[i].Methods, strings.ToUpper(method))
		}
	}
	guardHEAD(rules)
	return rules
}

// guardHEAD gives HEAD to each guarded rule for GET, since servers answer both with the same code
// (RFC 9110 §9.3.2). A rule that names HEAD, and is otherwise the same, keeps it.
func guardHEAD(rules []route.Rule) {
	others := func(r route.Rule) string {
		return fmt.Sprintf("%q %q", []string{r.Listener, r.Host, r.Path, r.PathPrefix, r.GRPCService, r.GRPCMethod}, r.Headers)
	}
	named := map[string]bool{}
	for _, r := range rules {
		if slices.Contains(r.Methods, http.MethodHead) {
			named[others(r)] = true
		}
	}
	for i, r := range rules {
		if r.Guarded && slices.Contains(r.Methods, http.MethodGet) && !named[others(r)] {
			rules[i].Methods = append(r.Methods, http.MethodHead)
		}
	}
}

// hostPattern spells a route's host as clients send it.
func hostPattern(pattern string) (string, error) {
	name, wildcard := strings.CutPrefix(pattern, "*.")
	host, err := endpoint.ParseHost(name)
	switch {
	case wildcard:
		host = "*." + host
	case strings.Contains(host, ":"):
		host = "[" + host + "]"
	}
	return host, err
}
