package nginx

import (
	"maps"
	"net/http"
	"reflect"
	"slices"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

// The types in this file are the part of the gateway's file that an import can fill, with values as they are written.

type file struct {
	Listen         []listenerSettings   `yaml:"listen"`
	TrustedProxies []string             `yaml:"trusted_proxies,omitempty"`
	AccessLog      string               `yaml:"access_log,omitempty"`
	Upstreams      map[string]*upstream `yaml:"upstreams,omitempty"`

	sites []siteGroup
	notes []string
}

type listenerSettings struct {
	Name          string            `yaml:"name,omitempty"`
	Address       string            `yaml:"address"`
	Protocol      string            `yaml:"protocol,omitempty"`
	Upstream      string            `yaml:"upstream,omitempty"`
	TLS           []keyPair         `yaml:"tls,omitempty"`
	ClientCerts   clientCerts       `yaml:"client_certs,omitempty"`
	ProxyProtocol []string          `yaml:"proxy_protocol,omitempty"`
	Timeouts      map[string]string `yaml:"timeouts,omitempty"`
}

type keyPair struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

type clientCerts struct {
	CA       string `yaml:"ca"`
	Optional bool   `yaml:"optional,omitempty"`
}

type upstream struct {
	Servers  []upstreamServer `yaml:"servers"`
	Balance  string           `yaml:"balance,omitempty"`
	HashBy   string           `yaml:"hash_by,omitempty"`
	TLS      upstreamTLS      `yaml:"tls,omitempty"`
	Ejection ejection         `yaml:"ejection,omitempty"`
	Retry    retry            `yaml:"retry,omitempty"`
	Timeouts timeouts         `yaml:"timeouts,omitempty"`
}

type upstreamServer struct {
	URL    string `yaml:"url"`
	Weight *int   `yaml:"weight,omitempty"`
	Backup bool   `yaml:"backup,omitempty"`
}

type upstreamTLS struct {
	CA                 string `yaml:"ca,omitempty"`
	Cert               string `yaml:"cert,omitempty"`
	Key                string `yaml:"key,omitempty"`
	ServerName         string `yaml:"server_name,omitempty"`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify,omitempty"`
}

type ejection struct {
	Off      bool   `yaml:"off,omitempty"`
	After    int    `yaml:"after,omitempty"`
	Duration string `yaml:"duration,omitempty"`
}

type retry struct {
	Attempts  int   `yaml:"attempts,omitempty"`
	Statuses  []int `yaml:"statuses,omitempty"`
	OnTimeout bool  `yaml:"on_timeout,omitempty"`
}

// A siteGroup is the routes of one server block, for the listeners and hosts on which they are the same.
type siteGroup struct {
	listeners []string // none stands for all
	hosts     []string
	routes    []route
	title     string
}

type route struct {
	Match    match     `yaml:"match,omitempty"`
	Respond  *respond  `yaml:"respond,omitempty"`
	Redirect *redirect `yaml:"redirect,omitempty"`
	Files    *files    `yaml:"files,omitempty"`
	Upstream string    `yaml:"upstream,omitempty"`

	StripPrefix     bool              `yaml:"strip_prefix,omitempty"`
	Rewrite         rewrite           `yaml:"rewrite,omitempty"`
	RewriteLocation map[string]string `yaml:"rewrite_location,omitempty"`

	Guards          guards         `yaml:",inline"`
	MaxBody         string         `yaml:"max_body,omitempty"`
	BufferRequest   bool           `yaml:"buffer_request,omitempty"`
	Mirror          string         `yaml:"mirror,omitempty"`
	Cache           *cacheSettings `yaml:"cache,omitempty"`
	Timeouts        timeouts       `yaml:"timeouts,omitempty"`
	RequestHeaders  headerEdits    `yaml:"request_headers,omitempty"`
	ResponseHeaders headerEdits    `yaml:"response_headers,omitempty"`
	Compress        *compress      `yaml:"compress,omitempty"`
	ErrorPages      map[int]string `yaml:"error_pages,omitempty"`

	// children makes the route a group.
	children []route
	// target is the path and query that the upstream, the files or the redirect get. layout.go turns it into keys.
	target target
	// limitedBy are the limit_req directives behind Guards.RateLimit.
	limitedBy []*conf.Directive
	// title says where the route came from, and note what its reader should know.
	title, note string
	closed      bool
	// missedTest says that in this case the requests never came to the test that their entry is for.
	missedTest bool
}

type match struct {
	Listener   string            `yaml:"listener,omitempty"`
	Host       string            `yaml:"host,omitempty"`
	Hosts      []string          `yaml:"hosts,omitempty"`
	Path       string            `yaml:"path,omitempty"`
	PathPrefix string            `yaml:"path_prefix,omitempty"`
	PathRegex  string            `yaml:"path_regex,omitempty"`
	Methods    []string          `yaml:"methods,omitempty"`
	Headers    map[string]string `yaml:"headers,omitempty"`
	Query      map[string]string `yaml:"query,omitempty"`
	Cookies    map[string]string `yaml:"cookies,omitempty"`
}

type respond struct {
	Status int    `yaml:"status"`
	Body   string `yaml:"body,omitempty"`
}

type redirect struct {
	Scheme string `yaml:"scheme,omitempty"`
	Host   string `yaml:"host,omitempty"`
	Port   int    `yaml:"port,omitempty"`
	Path   string `yaml:"path,omitempty"`
	Prefix string `yaml:"prefix,omitempty"`
	Status int    `yaml:"status"`
}

type files struct {
	Root       string   `yaml:"root"`
	Index      []string `yaml:"index,omitempty"`
	Extensions []string `yaml:"extensions,omitempty"`
	Fallback   string   `yaml:"fallback,omitempty"`
}

type rewrite struct {
	Prefix string `yaml:"prefix,omitempty"`
	Path   string `yaml:"path,omitempty"`
	Host   string `yaml:"host,omitempty"`
}

type guards struct {
	Allow     []string    `yaml:"allow,omitempty"`
	Deny      []string    `yaml:"deny,omitempty"`
	Auth      auth        `yaml:"auth,omitempty"`
	RateLimit []rateLimit `yaml:"rate_limit,omitempty"`
}

type auth struct {
	ClientCert map[string]string `yaml:"client_cert,omitempty"`
	Basic      *basicAuth        `yaml:"basic,omitempty"`
	Forward    *forwardAuth      `yaml:"forward,omitempty"`
}

type basicAuth struct {
	UsersFile  string `yaml:"users_file"`
	Realm      string `yaml:"realm,omitempty"`
	UserHeader string `yaml:"user_header,omitempty"`
}

type forwardAuth struct {
	URL         string            `yaml:"url"`
	Headers     map[string]string `yaml:"headers,omitempty"`
	CopyHeaders []string          `yaml:"copy_headers,omitempty"`
}

type rateLimit struct {
	Rate  string `yaml:"rate"`
	Burst int    `yaml:"burst"`
	By    string `yaml:"by,omitempty"`
}

type timeouts struct {
	Connect    string `yaml:"connect,omitempty"`
	Response   string `yaml:"response,omitempty"`
	StreamIdle string `yaml:"stream_idle,omitempty"`
}

type headerEdits struct {
	Set    map[string]string `yaml:"set,omitempty"`
	Add    map[string]string `yaml:"add,omitempty"`
	Remove []string          `yaml:"remove,omitempty"`
}

type cacheSettings struct {
	DefaultTTL string `yaml:"default_ttl,omitempty"`
}

type compress struct {
	Types   []string `yaml:"types,omitempty"`
	MinSize string   `yaml:"min_size,omitempty"`
}

func respondWith(status int) route { return route{Respond: &respond{Status: status}} }

func (r *route) answersItself() bool { return r.Respond != nil || r.Redirect != nil }

func (r *route) refuses() bool { return r.Respond != nil && r.Respond.Status >= 400 }

// mayRefuse reports whether some client is kept out, and not just told that there is nothing.
func (r *route) mayRefuse() bool {
	return r.Guards.checksClient() || r.refuses() && (r.Respond.Status != http.StatusNotFound || !r.Match.hasNoPath())
}

func (g guards) checksClient() bool {
	g.RateLimit = nil
	return !g.equal(guards{})
}

func (r *route) servesOnlyFiles() bool { return r.Files != nil && r.Upstream == "" }

// actsLike reports whether two routes do the same, whatever they match and wherever they came from.
func (r route) actsLike(other route) bool {
	r.Match, r.title = other.Match, other.title
	r.limitedBy = other.limitedBy
	return reflect.DeepEqual(r, other)
}

func (g guards) equal(other guards) bool { return reflect.DeepEqual(g, other) }

// with returns a map that has one more entry.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	m = maps.Clone(m)
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// appendNew appends the items that a list lacks.
func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// leaves lists the routes that are no groups.
func leaves(routes []route) (all []*route) {
	for i := range routes {
		if routes[i].children == nil {
			all = append(all, &routes[i])
		}
		all = append(all, leaves(routes[i].children)...)
	}
	return all
}

// dropUnusedUpstreams removes those that only closed or unreachable routes named.
func (f *file) dropUnusedUpstreams() {
	used := map[string]bool{}
	for _, l := range f.Listen {
		used[l.Upstream] = true
	}
	for _, site := range f.sites {
		for _, r := range leaves(site.routes) {
			used[r.Upstream] = true
			used[r.Mirror] = true
		}
	}
	maps.DeleteFunc(f.Upstreams, func(name string, _ *upstream) bool { return !used[name] })
}

func sameRoutes(a, b []route) bool { return reflect.DeepEqual(a, b) }
