package config

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// Rules returns the conditions of each route of a valid Config, in the order of Routes.
func Rules(c *Config) []route.Rule {
	rules := make([]route.Rule, len(c.Routes))
	plain, checks := c.plainListeners(), checkNumbers{}
	for i, r := range c.Routes {
		m := r.Match
		rules[i] = route.Rule{
			Listener: m.Listener, Host: m.Host, Path: m.Path, PathPrefix: m.PathPrefix,
			GRPCService: m.GRPCService, GRPCMethod: m.GRPCMethod, Headers: m.Headers,
			StripPrefix: r.replacesPrefix(), NewPrefix: r.Rewrite.Prefix, Guarded: Guarded(&r), Checks: checks.of(i, &r),
			PlainOnly: plain[m.Listener] || m.wantsPlainProto(), ToHTTPS: r.Redirect != nil && r.Redirect.Scheme == "https",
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

// plainListeners holds the name of each listener without TLS.
func (c *Config) plainListeners() map[string]bool {
	plain := map[string]bool{}
	for i, name := range c.listenerNames() {
		plain[name] = !HasTLS(c.Listen[i])
	}
	return plain
}

// wantsPlainProto reports whether m is met only by requests that reached the first proxy without TLS.
func (m Match) wantsPlainProto() bool {
	for name, value := range m.Headers {
		if strings.EqualFold(name, "X-Forwarded-Proto") && (strings.EqualFold(value, "http") || strings.EqualFold(value, "ws")) {
			return true
		}
	}
	return false
}

// checkNumbers numbers guards by their settings, so that routes can be compared.
type checkNumbers map[string]int

// of lists the guards of route i.
func (n checkNumbers) of(i int, r *Route) (checks []route.Check) {
	add := func(limit int64, settings string) {
		if n[settings] == 0 {
			n[settings] = len(n) + 1
		}
		checks = append(checks, route.Check{ID: n[settings], Limit: limit})
	}
	if r.MaxBody > 0 {
		add(int64(r.MaxBody), "max_body")
	}
	if len(r.Allow) > 0 {
		add(0, fmt.Sprint("allow", slices.SortedFunc(slices.Values(r.Allow), netip.Prefix.Compare)))
	}
	if len(r.Deny) > 0 {
		add(0, fmt.Sprint("deny", slices.SortedFunc(slices.Values(r.Deny), netip.Prefix.Compare)))
	}
	auth := cmp.Or(r.Auth, &Auth{})
	if auth.ClientCert != nil {
		add(0, fmt.Sprintf("client_cert %q", *auth.ClientCert))
	}
	if auth.APIKeys != nil {
		add(0, fmt.Sprintf("api_keys %q", *auth.APIKeys))
	}
	if auth.JWT != nil {
		add(0, fmt.Sprintf("jwt %q", *auth.JWT))
	}
	// No other route can stand in for these: each has its own buckets, and an auth service may judge by path.
	if len(r.RateLimit) > 0 || auth.Forward != nil || r.refuses() {
		add(0, fmt.Sprint("route ", i))
	}
	return checks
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
