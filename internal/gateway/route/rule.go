// Package route picks the route for a request, at a cost that grows only with the number of regexes on its host.
package route

import (
	"maps"
	"slices"
	"strings"
)

// A Rule holds the conditions of one route, which must all be met. An empty one is always met.
type Rule struct {
	Listener string
	// Host is an ASCII name, or "*.name" for the names at any depth below it. Hosts lists several in its place.
	Host  string
	Hosts []string
	// A rule has at most one of Path, PathPrefix and GRPCService. Paths may be percent-encoded, and a
	// segment such as {id} stands for any that is not empty.
	Path, PathPrefix        string
	GRPCService, GRPCMethod string
	// ParamSources are the paths with {name} segments and the regexes of the route's groups and of the route,
	// the outermost first. The regexes are conditions too, unless the rule is for one exact path.
	ParamSources []ParamSource
	Methods      []string
	// Headers are each met by any one line of that name with exactly that value, Query by any one
	// parameter, and Cookies by any one cookie.
	Headers, Query, Cookies map[string]string

	// StripPrefix says that the server sees only the path behind PathPrefix, or else behind GroupPrefix.
	StripPrefix bool
	// GroupPrefix, if set, is the prefix to replace. Every path that meets the rule has it.
	GroupPrefix string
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

// A pathKind is a way to match paths. A later one ranks higher.
type pathKind uint8

const (
	prefixPath pathKind = iota
	regexPath
	templatePath
	exactPath
)

// A rule is a Rule in the form that requests are compared with.
type rule struct {
	Rule
	hosts   []host // one empty host stands for any
	oneHost [1]host

	path       string // decoded, with anySegment for each {name}; a prefix has no final slash, so that of "/" is empty
	foldedPath string // only with regexes
	replaced   string // the prefix that StripPrefix removes, in the form of path
	regexes    []*Regex
	kind       pathKind
	whole      bool // path is no prefix
	templated  bool // path has anySegment

	headers, query, cookies []pair
	rank                    rank
}

// A host is a pattern in lower case. A wildcard keeps only its ".name".
type host struct {
	name     string
	wildcard bool
}

func compileHost(pattern string) (h host) {
	if pattern != "" {
		h.name, h.wildcard = strings.CutPrefix(string(appendHost(nil, []byte(pattern))), "*")
	}
	return h
}

// holds reports whether every name that meets other meets h.
func (h host) holds(other host) bool {
	return h.name == "" || h == other || h.wildcard && len(other.name) > len(h.name) && strings.HasSuffix(other.name, h.name)
}

// CommonHosts returns patterns for the names that meet one of a and one of b.
func CommonHosts(a, b []string) (common []string) {
	listed := map[host]bool{}
	for _, lists := range [...][2][]string{{a, b}, {b, a}} {
		outer := make(map[host]bool, len(lists[1]))
		for _, pattern := range lists[1] {
			outer[compileHost(pattern)] = true
		}
		for _, pattern := range lists[0] {
			if h := compileHost(pattern); !listed[h] && h.isHeldBy(outer) {
				listed[h] = true
				common = append(common, pattern)
			}
		}
	}
	return common
}

func (h host) isHeldBy(patterns map[host]bool) bool {
	for i := 1; i < len(h.name); i++ {
		if h.name[i] == '.' && patterns[host{name: h.name[i:], wildcard: true}] {
			return true
		}
	}
	return patterns[h]
}

type pair struct{ name, value string }

// compile fills in a zero rule from its source.
func (r *rule) compile(source *Rule, index int) {
	r.Rule = *source
	r.Methods = slices.Clone(source.Methods)
	r.Headers, r.Query, r.Cookies = nil, nil, nil
	r.hosts = r.oneHost[:0]
	if len(r.Hosts) == 0 {
		r.hosts = append(r.hosts, compileHost(r.Host))
	}
	for _, pattern := range r.Hosts {
		r.hosts = append(r.hosts, compileHost(pattern))
	}
	r.compilePath()
	r.headers = sortedPairs(source.Headers)
	for i := range r.headers {
		h := &r.headers[i]
		h.name = strings.ToLower(h.name)
		if h.name == upgradeName {
			h.value = strings.ToLower(h.value)
		}
	}
	r.query = sortedPairs(source.Query)
	r.cookies = sortedPairs(source.Cookies)
	r.rank = rankOf(r, index)
}

func (r *rule) compilePath() {
	switch {
	case r.GRPCMethod != "":
		r.path = "/" + r.GRPCService + "/" + r.GRPCMethod
		r.whole = true
	case r.GRPCService != "":
		r.path = "/" + r.GRPCService
	case r.Path != "":
		r.path = compilePath(r.Path)
		r.whole = true
	default:
		r.path = strings.TrimRight(compilePath(r.PathPrefix), "/")
		r.replaced = r.path
	}
	if r.GroupPrefix != "" {
		r.replaced = strings.TrimRight(compilePath(r.GroupPrefix), "/")
	}
	r.templated = strings.Contains(r.path, anySegment)
	if r.whole && !r.templated {
		r.kind = exactPath
		return
	}
	for _, source := range r.ParamSources {
		if source.Regex != nil {
			r.regexes = append(r.regexes, source.Regex)
			r.foldedPath = foldPath(r.path)
			r.kind = regexPath
		}
	}
	if r.whole {
		r.kind = templatePath
	}
}

func decodePath(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	return string(appendDecoded(nil, []byte(path)))
}

func sortedPairs(values map[string]string) (pairs []pair) {
	if len(values) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, pair{name, values[name]})
	}
	return pairs
}

func (r *rule) hasPath() bool {
	return r.Path != "" || r.PathPrefix != "" || r.GRPCService != "" || len(r.regexes) > 0
}

func (r *rule) isPattern() bool { return r.templated || len(r.regexes) > 0 }

// depth is the number of segments in the rule's path.
func (r *rule) depth() int { return strings.Count(r.path, "/") }

func (r *rule) samePath(other *rule) bool {
	return r.path == other.path && r.whole == other.whole && slices.Equal(r.regexes, other.regexes)
}

// meetsPath reports whether a decoded path meets the rule's path and regexes.
func (r *rule) meetsPath(path []byte, s *Scratch) bool {
	return meetsTemplate(r.path, r.whole, path) && (len(r.regexes) == 0 || r.meetsRegexes(s.subject(path)))
}
