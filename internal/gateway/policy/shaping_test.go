package policy_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

func TestHeaderEdits(t *testing.T) {
	gatewaytest.Pairings(t, func(_ *testing.T, s *setup) {
		g := start(s, gatewaytest.Echo, `rewrite: {host: "inner.test:81"},
			request_headers: {set: {X-Env: prod}, remove: [Cookie]}, response_headers: {set: {Got-Method: hidden, X-Frame-Options: DENY}, remove: got-proto}`)
		const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
		g.Get("/", "Host: outer.test", "X-Env: a", "X-Env: b", "X_Env: c", "Cookie: a=b", "Traceparent: "+trace, "Tracestate: a=1", "Tracestate: b=2", "B3: 1", "Baggage: k=v").
			WantHeader("Got-X-Env", "prod").WantHeader("Got-X_env", "").WantHeader("Got-Cookie", "").
			WantHeader("Got-Host", "inner.test:81").WantHeader("Got-X-Forwarded-Host", "outer.test").
			WantHeader("Got-Method", "hidden").WantHeader("X-Frame-Options", "DENY").WantHeader("Got-Proto", "").
			WantHeader("Got-Traceparent", trace).WantHeader("Got-Tracestate", "a=1|b=2").WantHeader("Got-B3", "1").WantHeader("Got-Baggage", "k=v")
	})
}

func TestOwnFailuresAreShapedToo(t *testing.T) {
	s := alone(t)
	backend, _ := s.Refusing()
	g := s.Start("upstreams: {app: {%s}}\nroutes: {upstream: app, request_id: true, cors: {origins: '*'}, response_headers: {set: {A: b}}}", backend)
	g.Get("/", "X-Request-Id: r1").WantStatus(502).WantHeader("A", "b").WantHeader("X-Request-Id", "r1").WantHeader("Access-Control-Allow-Origin", "*")
}

func TestRewritePrefix(t *testing.T) {
	s := alone(t)
	g := s.Start(`upstreams: {app: {%s}}
		routes:
		- {match: {path_prefix: /v1}, upstream: app, rewrite: {prefix: /api/v2}}
		- {match: {path_prefix: /dir}, upstream: app, rewrite: {prefix: /d/}}
		- {match: {path_prefix: /root}, upstream: app, rewrite: {prefix: /}}
		- {upstream: app, rewrite: {prefix: /site}}`, s.Backend(gatewaytest.Echo))
	for target, want := range map[string]string{
		"/v1": "/api/v2", "/v1/": "/api/v2/", "/v1?a=/": "/api/v2?a=/", "/%76%31/a%2Fb?x=..": "/api/v2/a%2Fb?x=..", "/v1/a..b/": "/api/v2/a..b/",
		"/dir": "/d/", "/dir/a": "/d/a", "/root": "/", "/root//a": "/a", "/": "/site/", "/v10": "/site/v10",
	} {
		g.Get(target).WantHeader("Got-Target", want)
	}
}

func TestRedirects(t *testing.T) {
	gatewaytest.Pairings(t, func(_ *testing.T, s *setup) {
		g := s.Start(`routes:
			- {match: {path_prefix: /port}, redirect: {scheme: https, port: 8443, status: 301}}
			- {match: {path_prefix: /host}, redirect: {host: www.test}}
			- {match: {path_prefix: /old}, redirect: {prefix: /new}}
			- {match: {path_prefix: /gone}, redirect: {path: /}}
			- {match: {path_prefix: /ask}, redirect: {path: "/q?a=1"}}
			- {redirect: {scheme: https}}`)
		scheme := map[bool]string{false: "http", true: "https"}[s.Client.IsTLS()]
		for target, want := range map[string]string{
			"/a%2Fb?c=d": "https://a.test/a%2Fb?c=d", "//evil.test/": "https://a.test//evil.test/", "/host?a": scheme + "://www.test/host?a",
			"/old/x?y": scheme + "://a.test:81/new/x?y", "/gone/x?y": scheme + "://a.test:81/?y", "/ask?b": scheme + "://a.test:81/q?a=1",
		} {
			g.Post(target, "body", "Host: a.test:81", "X-Forwarded-Proto: https").Want(308, "").WantHeader("Location", want)
		}
		g.Get("/port", "Host: [::1]:81").WantStatus(301).WantHeader("Location", "https://[::1]:8443/port")
		g.Get("/", "Host: [::1]").WantHeader("Location", "https://[::1]/")
	})
}

func TestFixedReplies(t *testing.T) {
	gatewaytest.Pairings(t, func(_ *testing.T, s *setup) {
		g := s.Start(`routes:
			- {match: {path: /json}, respond: {status: 503, body: '{"a":1}'}, response_headers: {set: {Content-Type: application/json}}}
			- {match: {path: /empty}, respond: 204}
			- {respond: {body: %s}}`, strings.Repeat("x", 200_000))
		g.Post("/json", "body").Want(503, `{"a":1}`).WantHeader("Content-Type", "application/json")
		g.Get("/empty").Want(204, "")
		g.Get("/").Want(200, strings.Repeat("x", 200_000)).WantHeader("Content-Type", "text/plain; charset=utf-8")
		g.Do(g.Request("HEAD", "/", nil)).Want(200, "").WantHeader("Content-Length", "200000")
	})
}

func TestRequestIDs(t *testing.T) {
	uuid := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		path := filepath.Join(t.TempDir(), "access.log")
		g := s.Start("access_log: %q\nupstreams: {app: {%s}}\nroutes: {upstream: app, request_id: true}", path, s.Backend(gatewaytest.Echo))
		g.Get("/", "X-Request-Id: from-the.edge").WantHeader("X-Request-Id", "from-the.edge").WantHeader("Got-X-Request-Id", "from-the.edge")
		seen, id := map[string]bool{}, ""
		for _, fields := range [][]string{nil, {"X-Request-Id: a", "X-Request-Id: b"}, {"X-Request-Id: " + strings.Repeat("a", 129)}, {`X-Request-Id: <a b="c">`}} {
			r := g.Get("/", fields...)
			id = r.Header.Get("X-Request-Id")
			if !uuid.MatchString(id) || seen[id] {
				t.Errorf("%q gave the id %q", fields, id)
			}
			seen[id] = true
			r.WantHeader("Got-X-Request-Id", id)
		}
		await(t, "the id is logged, alone", func() bool {
			log, _ := os.ReadFile(path)
			return strings.Contains(string(log), `"request_id":"`+id+`"`) && strings.Count(string(log), "request_id") == 5
		})
	})
}

func TestCORS(t *testing.T) {
	const allowOrigin = "Access-Control-Allow-Origin"
	gatewaytest.Pairings(t, func(_ *testing.T, s *setup) {
		g := start(s, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(allowOrigin, "*")
			w.Header().Set("Vary", "Cookie")
		}, `auth: {api_keys: {keys: k}},
			cors: {origins: [https://App.test, "https://*.shop.test"], methods: [get, PUT], credentials: true, expose_headers: X-Total}`)
		preflight := func(origin string) gatewaytest.Reply {
			return g.Do(g.Request("OPTIONS", "/", nil, "Origin: "+origin, "Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: x-api-key"))
		}
		for _, origin := range []string{"https://app.test", "https://a.b.shop.test"} {
			preflight(origin).Want(204, "").WantHeader(allowOrigin, origin).WantHeader("Access-Control-Allow-Methods", "GET, PUT").
				WantHeader("Access-Control-Allow-Headers", "x-api-key").WantHeader("Access-Control-Max-Age", "600")
			g.Get("/", "Origin: "+origin, "X-API-Key: k").WantStatus(200).WantHeader(allowOrigin, origin).WantHeader("Vary", "Cookie|Origin").
				WantHeader("Access-Control-Allow-Credentials", "true").WantHeader("Access-Control-Expose-Headers", "X-Total")
			g.Get("/", "Origin: "+origin).WantStatus(401).WantHeader(allowOrigin, origin)
		}
		for _, origin := range []string{
			"null", "http://app.test", "https://app.test:444", "https://app.test.evil", "https://shop.test", "https://.shop.test",
			"https://evilshop.test", "https://evil.test/.shop.test",
		} {
			preflight(origin).WantStatus(403).WantHeader(allowOrigin, "")
			g.Get("/", "Origin: "+origin, "X-API-Key: k").WantStatus(200).WantHeader(allowOrigin, "").WantHeader("Vary", "Cookie|Origin")
		}
		g.Do(g.Request("OPTIONS", "/", nil, "Origin: https://app.test")).WantStatus(401)
	})
}

func TestResponseHeadersHaveTheLastWordExceptOnVary(t *testing.T) {
	const allowOrigin = "Access-Control-Allow-Origin"
	g := start(alone(t), gatewaytest.Say(strings.Repeat("text ", 1000)), `compress: true, request_id: true, cors: {origins: https://a.test},
		response_headers: {set: {Vary: Cookie, %s: https://b.test}, remove: X-Request-Id}`, allowOrigin)
	g.Get("/", "Origin: https://a.test", "Accept-Encoding: gzip").WantHeader("Content-Encoding", "gzip").
		WantHeader("Vary", "Origin|Cookie|Accept-Encoding").WantHeader(allowOrigin, "https://b.test").WantHeader("X-Request-Id", "")
}
