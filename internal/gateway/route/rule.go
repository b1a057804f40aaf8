// Package route picks the route for a request, at a cost that does not grow with the number of routes.
package route

import (
	"maps"
	"slices"
	"strings"
)

// A Rule holds the conditions of one route, which must all be met. An empty one is always met.
type Rule struct {
	Listener string
	// Host is an ASCII name, or "*.name" for the names at any depth below it.
	Host string
	// A rule has at most one of Path, PathPrefix and GRPCService. Paths may be percent-encoded.
	Path, PathPrefix        string
	GRPCService, GRPCMethod string
	Methods                 []string
	// Headers are each met by any one line of that name with exactly that value.
	Headers map[string]string

	// StripPrefix says that the server sees only the path behind PathPrefix.
	StripPrefix bool
	// NewPrefix, with StripPrefix, is what it sees before that.
	NewPrefix string
	// Guarded says that no other spelling of the rule's paths may reach a server by another route.
	Guarded bool
	// Checks, if given, are all that guards the rule. Such a spelling may take a rule that makes them too.
	Checks []Check

	// PlainOnly says that the conditions limit the rule to traffic without TLS.
	PlainOnly bool
	// ToHTTPS says that the rule redirects to HTTPS. With PlainOnly, it beats every rule without.
	ToHTTPS bool
}

// A Check is one guard of a rule. Those with the same ID differ only in Limit, and the lower is the stricter.
type Check struct {
	ID    int
	Limit int64
}

// covers reports whether every request that passes r's guards would pass those of other.
func (r *rule) covers(other *rule) bool {
	for _, wanted := range other.Checks {
		if !slices.ContainsFunc(r.Checks, func(c Check) bool { return c.ID == wanted.ID && c.Limit <= wanted.Limit }) {
			return false
		}
	}
	return len(other.Checks) > 0
}

// A rule is a Rule in the form that requests are compared with.
type rule struct {
	Rule
	host     string // lower case; a wildcard keeps only its ".name"
	wildcard bool
	path     string // decoded; a prefix has no final slash, so that of "/" is empty
	exact    bool
	headers  []header
}

type header struct{ name, value string }

// compile fills in a zero rule from its source.
func (r *rule) compile(source *Rule) {
	r.Rule = *source
	r.Methods = slices.Clone(source.Methods)
	r.Headers = nil
	if r.Host != "" {
		r.host, r.wildcard = strings.CutPrefix(string(appendHost(nil, []byte(r.Host))), "*")
	}
	switch {
	case r.GRPCMethod != "":
		r.path = "/" + r.GRPCService + "/" + r.GRPCMethod
		r.exact = true
	case r.GRPCService != "":
		r.path = "/" + r.GRPCService
	case r.Path != "":
		r.path = decodePath(r.Path)
		r.exact = true
	default:
		r.path = strings.TrimRight(decodePath(r.PathPrefix), "/")
	}
	if len(source.Headers) > 0 {
		r.headers = compileHeaders(source.Headers)
	}
}

func decodePath(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	return string(appendDecoded(nil, []byte(path)))
}

func compileHeaders(values map[string]string) (headers []header) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		h := header{strings.ToLower(name), values[name]}
		if h.name == upgradeName {
			h.value = strings.ToLower(h.value)
		}
		headers = append(headers, h)
	}
	return headers
}

func (r *rule) hasPath() bool { return r.Path != "" || r.PathPrefix != "" || r.GRPCService != "" }
