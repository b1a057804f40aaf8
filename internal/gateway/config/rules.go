package config

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// Rules returns the conditions of each route of a valid Config, in the order of Routes. Its groups are
// flattened, as they are with its defaults filled in.
func Rules(c *Config) []route.Rule {
	rules := make([]route.Rule, len(c.Routes))
	plain := c.plainListeners()
	guards := guardNumbers{numbers: map[string]int{}, groups: map[*Route][]route.Check{}}
	for i := range c.Routes {
		r := &c.Routes[i]
		m := &r.Match
		rules[i] = route.Rule{
			Listener:     m.Listener,
			Host:         m.Host,
			Hosts:        hostPatterns(m.Hosts),
			Path:         m.Path,
			PathPrefix:   m.PathPrefix,
			GRPCService:  m.GRPCService,
			GRPCMethod:   m.GRPCMethod,
			ParamSources: r.paramSources(),
			Headers:      m.Headers,
			Query:        m.Query,
			Cookies:      m.Cookies,
			GroupPrefix:  r.lineage.replacedPrefix,
			StripPrefix:  r.replacesPrefix(),
			NewPrefix:    r.Rewrite.Prefix,
			Guarded:      Guarded(r),
			Checks:       guards.checksOf(r),
			PlainOnly:    plain[m.Listener] || m.wantsPlainProto(),
			ToHTTPS:      r.Redirect != nil && r.Redirect.Scheme == "https",
		}
		host, err := hostPattern(m.Host)
		if err == nil {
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
func (m *Match) wantsPlainProto() bool {
	for name, value := range m.Headers {
		if strings.EqualFold(name, "X-Forwarded-Proto") && (strings.EqualFold(value, "http") || strings.EqualFold(value, "ws")) {
			return true
		}
	}
	return false
}

// guardNumbers numbers guards by their settings, so that routes can be compared.
type guardNumbers struct {
	numbers map[string]int
	last    int // the highest number given
	// previous is the last route with guards, and shared the checks of it that other routes can have too.
	// Neighbours often have the same guards, and comparing is much cheaper than spelling them out.
	previous *Route
	shared   []route.Check
	groups   map[*Route][]route.Check // of each, with those of the groups around it
}

func (n *guardNumbers) checksOf(r *Route) []route.Check {
	if !Guarded(r) {
		return nil
	}
	checks := n.layeredChecks(r)
	if r.alwaysRefuses() { // no other route can stand in for it
		n.last++
		return append(slices.Clip(checks), route.Check{ID: n.last})
	}
	return checks
}

// layeredChecks returns the checks of a route's groups, and then its own.
func (n *guardNumbers) layeredChecks(r *Route) []route.Check {
	if r == nil {
		return nil
	}
	checks, known := n.groups[r]
	if known {
		return checks
	}
	checks = n.layeredChecks(r.lineage.group)
	own := n.ownChecks(r)
	if len(checks) == 0 {
		checks = own
	} else if len(own) > 0 {
		checks = slices.Concat(checks, own)
	}
	if r.lineage.isGroup {
		n.groups[r] = checks
	}
	return checks
}

func (n *guardNumbers) ownChecks(r *Route) []route.Check {
	if n.previous == nil || !sameSharedGuards(n.previous, r) {
		n.previous = r
		n.shared = slices.Clip(n.sharedChecks(r))
	}
	// Only routes of one group can stand in for each other here: each has its own buckets, and an auth service may judge by path.
	asksService := r.Auth != nil && r.Auth.Forward != nil
	if len(r.RateLimit) > 0 || asksService {
		n.last++
		return append(n.shared, route.Check{ID: n.last})
	}
	return n.shared
}

func sameSharedGuards(a, b *Route) bool {
	sameAddresses := slices.Equal(a.Allow, b.Allow) && slices.Equal(a.Deny, b.Deny)
	return sameAddresses && a.MaxBody == b.MaxBody && samePointer(a.Auth, b.Auth, sameAuth)
}

func (n *guardNumbers) sharedChecks(r *Route) (checks []route.Check) {
	add := func(limit int64, settings string) {
		if n.numbers[settings] == 0 {
			n.last++
			n.numbers[settings] = n.last
		}
		checks = append(checks, route.Check{ID: n.numbers[settings], Limit: limit})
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
	if r.Auth == nil {
		return checks
	}
	if r.Auth.ClientCert != nil {
		add(0, fmt.Sprintf("client_cert %q", *r.Auth.ClientCert))
	}
	if r.Auth.APIKeys != nil {
		add(0, fmt.Sprintf("api_keys %q", *r.Auth.APIKeys))
	}
	if r.Auth.Basic != nil {
		add(0, fmt.Sprintf("basic %q %q", r.Auth.Basic.UsersFile, r.Auth.Basic.UserHeader))
	}
	if r.Auth.JWT != nil {
		add(0, fmt.Sprintf("jwt %q", *r.Auth.JWT))
	}
	return checks
}

// guardHEAD gives HEAD to each guarded rule for GET, since servers answer both with the same code
// (RFC 9110 §9.3.2). A rule that names HEAD, and is otherwise the same, keeps it.
func guardHEAD(rules []route.Rule) {
	namesHEAD := map[otherConditions]bool{}
	for i := range rules {
		if slices.Contains(rules[i].Methods, http.MethodHead) {
			namesHEAD[otherConditionsOf(&rules[i])] = true
		}
	}
	for i := range rules {
		r := &rules[i]
		if r.Guarded && slices.Contains(r.Methods, http.MethodGet) && !namesHEAD[otherConditionsOf(r)] {
			r.Methods = append(r.Methods, http.MethodHead)
		}
	}
}

// otherConditions are those of a rule besides its methods.
type otherConditions struct{ listener, host, path, pathPrefix, grpcService, grpcMethod, rest string }

func otherConditionsOf(r *route.Rule) otherConditions {
	conditions := otherConditions{r.Listener, r.Host, r.Path, r.PathPrefix, r.GRPCService, r.GRPCMethod, ""}
	if len(r.Hosts)+len(r.Headers)+len(r.Query)+len(r.Cookies) > 0 {
		conditions.rest = fmt.Sprintf("%q%q%q%q", r.Hosts, r.Headers, r.Query, r.Cookies)
	}
	for _, source := range r.ParamSources {
		if source.Regex != nil {
			conditions.rest += strconv.Quote(source.Regex.String())
		}
	}
	return conditions
}

// hostPatterns is hostPattern for a list, which it copies only if need be.
func hostPatterns(patterns []string) []string {
	respelled := patterns
	for i, pattern := range patterns {
		host, err := hostPattern(pattern)
		if err != nil || host == pattern {
			continue
		}
		if &respelled[0] == &patterns[0] {
			respelled = slices.Clone(patterns)
		}
		respelled[i] = host
	}
	return respelled
}

// hostPattern spells a route's host as clients send it.
func hostPattern(pattern string) (string, error) {
	name, wildcard := strings.CutPrefix(pattern, "*.")
	if pattern == "" || isPlainName(name) {
		return pattern, nil
	}
	host, err := endpoint.ParseHost(name)
	switch {
	case wildcard:
		host = "*." + host
	case strings.Contains(host, ":"):
		host = "[" + host + "]"
	}
	return host, err
}

// isPlainName reports whether a host name is valid and already spelled as clients send it. Most are, and
// they skip IDNA (BenchmarkNextConfig).
func isPlainName(name string) bool {
	const maxLabel = 63 // no label of a name this short is too long
	if len(name) > maxLabel {
		return false
	}
	afterSeparator := true
	for _, c := range []byte(name) {
		switch {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9':
			afterSeparator = false
		case (c == '.' || c == '-') && !afterSeparator:
			afterSeparator = true
		default:
			return false
		}
	}
	return !afterSeparator
}
