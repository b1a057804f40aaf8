package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

// rawStatus sends a request line and headers exactly as given.
func rawStatus(g *gatewaytest.Gateway, request string, fields ...string) int {
	return g.Dial().Send(strings.Join(append([]string{request + " HTTP/1.1", "Host: a.test"}, fields...), "\r\n") + "\r\n\r\n").Reply().Status
}

func TestMethodOverrideDoesNotPassAGuard(t *testing.T) {
	gatewaytest.Pairings(t, func(_ *testing.T, s *setup) {
		g := s.Start(`upstreams: {app: {%s}}
			routes:
			- {match: {path_prefix: /items, methods: [GET, POST]}, upstream: app}
			- {match: {path_prefix: /items, methods: DELETE}, upstream: app, auth: &key {api_keys: {keys: k}}}
			- {match: {path_prefix: /form, methods: POST}, upstream: app}
			- {match: {path_prefix: /form}, upstream: app, auth: *key}
			- {upstream: app}`, s.Backend(gatewaytest.Echo))
		for _, field := range []string{
			"X-HTTP-Method-Override: DELETE", "x-http-method: delete", "X-Method-Override: Delete", "X_HTTP_Method_Override: DELETE",
			"X-HTTP-Method-Override: PUT, DELETE", "X-HTTP-Method-Override: DELETE\xa0",
		} {
			g.Post("/items/1", "", field).WantStatus(400)
		}
		for _, query := range []string{"_method=DELETE", "a=b&_method=de%6cete", "%5Fmethod=DELETE", "a;.method=DELETE", "+_method[]=DELETE", "_method=PUT&_method=DELETE"} {
			g.Post("/items/1?"+query, "").WantStatus(400)
		}
		g.Post("/form", "", "X-HTTP-Method-Override: PATCH").WantStatus(400)
		g.Post("/items/1?payment_method=DELETE&q=_method%3DDELETE", "").WantStatus(200)
		g.Post("/items/1", "", "X-HTTP-Method-Override: PATCH").WantStatus(200).WantHeader("Got-X-Http-Method-Override", "PATCH")
		g.Post("/other", "", "X-HTTP-Method-Override: DELETE").WantStatus(200)
	})
}

func TestBlanksDoNotHideAGuardedPath(t *testing.T) {
	s := alone(t)
	g := s.Start("upstreams: {app: {%s}}\nroutes: [{match: {path_prefix: /admin}, respond: 403}, {upstream: app}]", s.Backend(gatewaytest.Echo))
	for _, target := range []string{
		"/admin\xa0", "/admin\x85", "/admin\xc2\xa0", "/admin%A0", "/admin%C2%85", "/admin\ufeff", "/admin%E2%80%A8", "/admin\u3000/x",
		"/admin%0B", "/admin%0C", "/admin%1F", "/%20admin", "/\xa0admin", "/ad%09min", "/ad%0Amin", "/admin.\xa0", "/x/..\xa0/admin",
	} {
		if got := rawStatus(g, "GET "+target); got != 400 {
			t.Errorf("%q: got %d, want 400", target, got)
		}
	}
	for _, target := range []string{"/adminà", "/admin%C3%85", "/ad%20min", "/café\xa0", "/日本語/admin"} {
		if got := rawStatus(g, "GET "+target); got != 200 {
			t.Errorf("%q: got %d, want 200", target, got)
		}
	}
	g.Get("/", "X-Original-URL: /admin").WantHeader("Got-X-Original-Url", "")
}

func TestOddPathIsServedIfItEscapesNoGuard(t *testing.T) {
	s := alone(t)
	backend := s.Backend(gatewaytest.Echo)
	const key = "auth: {api_keys: {keys: k}}"
	for _, c := range []struct {
		api, rest string
		want      int
	}{
		{"max_body: 1MiB", "max_body: 1MiB", 200},
		{"max_body: 1MiB", "max_body: 1KiB, rate_limit: 1000/s", 200},
		{"allow: [127.0.0.1, 10.0.0.0/8]", "allow: [10.0.0.0/8, 127.0.0.1], deny: 10.0.0.1", 200},
		{key + ", max_body: 1MiB", key + ", max_body: 1MiB", 200},
		{"max_body: 1KiB", "max_body: 1MiB", 400},
		{"max_body: 1MiB", "request_id: true", 400},
		{key + ", max_body: 1MiB", "max_body: 1MiB", 400},
		{"auth: {api_keys: {keys: other}}", key, 400},
		{"allow: 10.0.0.0/8", "deny: 10.0.0.0/8", 400},
		{"rate_limit: 1000/s", "rate_limit: 1000/s", 400}, // the buckets are each route's own
	} {
		g := s.Start("upstreams: {app: {%s}}\nroutes: [{match: {path_prefix: /api}, upstream: app, %s}, {upstream: app, %s}]", backend, c.api, c.rest)
		for _, target := range []string{"//api/x", "/API/x", "/api;v=1"} {
			if got := rawStatus(g, "GET "+target, "X-API-Key: k"); got != c.want {
				t.Errorf("%s with %q beside %q: got %d, want %d", target, c.api, c.rest, got, c.want)
			}
		}
	}
}

func TestRedirectToHTTPSBeatsRoutesForAllTraffic(t *testing.T) {
	for _, plain := range []string{"listener: main", "headers: {x-forwarded-proto: http}"} {
		t.Run(plain, func(t *testing.T) {
			s := alone(t)
			secure := fmt.Sprintf(`{name: secure, address: "127.0.0.1:0", tls: {cert: %q, key: %q}}`, s.Certificate.CertFile, s.Certificate.KeyFile)
			g := s.Start(`listen: [{%s}, %s]
				routes:
				- {respond: 200}
				- {match: {path_prefix: /api}, respond: 201}
				- {match: {host: a.test, path: /login, methods: GET}, respond: 202}
				- {match: {path_prefix: /open/admin}, respond: 203, deny: 10.0.0.1}
				- {match: {%s}, redirect: {scheme: https}}
				- {match: {%[3]s, path_prefix: /open}, respond: 204}
				- {match: {listener: secure, path_prefix: /api/old}, redirect: {scheme: https, prefix: /api}}
				- {match: {path_prefix: /api/old/kept}, respond: 205}`, s.Listener(), secure, plain)
			for target, want := range map[string]int{
				"/": 308, "/api/login": 308, "/login": 308, "/open/admin": 308, "//open/admin": 308, "/open/x": 204, "/open/x/..%2Fadmin": 400,
			} {
				if got := rawStatus(g, "GET "+target); got != want {
					t.Errorf("%s without TLS: got %d, want %d", target, got, want)
				}
			}
			s.Client = gatewaytest.H1TLS
			for target, want := range map[string]int{"/": 200, "/api/login": 201, "/login": 202, "/open/admin": 203, "/api/old/kept": 205} {
				s.Dial(g.Addresses()[1].String()).Send("GET " + target + " HTTP/1.1\r\nHost: a.test\r\n\r\n").Reply().WantStatus(want)
			}
		})
	}
}

func TestMaxForwardsIsObeyedAfterTheGuards(t *testing.T) {
	gatewaytest.Pairings(t, func(_ *testing.T, s *setup) {
		g := s.Start(`upstreams: {app: {%s}}
			routes:
			- {match: {path: /denied}, upstream: app, deny: 127.0.0.1}
			- {match: {path: /key}, upstream: app, auth: {api_keys: {keys: k}}}
			- {match: {path: /closed}, respond: 404}
			- {match: {path: /set}, upstream: app, request_headers: {set: {Max-Forwards: 5}}}`, s.Backend(gatewaytest.Echo))
		for _, method := range []string{"OPTIONS", "TRACE"} {
			for path, want := range map[string]int{"/denied": 403, "/key": 401, "/closed": 404} {
				g.Do(g.Request(method, path, nil, "Max-Forwards: 0")).WantStatus(want)
			}
			g.Do(g.Request(method, "/key", nil, "Max-Forwards: 2", "X-API-Key: k")).WantHeader("Got-Max-Forwards", "1")
			g.Do(g.Request(method, "/set", nil)).WantHeader("Got-Max-Forwards", "5") // as the route sets it
		}
		g.Do(g.Request("OPTIONS", "/key", nil, "Max-Forwards: 0", "X-API-Key: k")).Want(200, "").WantHeader("Got-Method", "")
	})
}
