package policy_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

func TestAPIKeys(t *testing.T) {
	gatewaytest.Pairings(t, func(_ *testing.T, s *setup) {
		g := start(s, gatewaytest.Echo, `auth: {api_keys: {header: X-API-Key, query: key, keys: [one, "t o/+"]}}`)
		g.Post("/", "body", "X-API-Key: one").Want(200, "body")
		g.Get("/?a=%zz&k%65y=t+o%2F%2b").WantStatus(200)
		for _, fields := range [][]string{
			nil, {"X-API-Key: "}, {"X-API-Key: on"}, {"X-API-Key: ONE"}, {"X_API_Key: one"},
			{"X-API-Key: one", "X-API-Key: two"}, {"X-API-Key: one", "X_API_KEY: two"},
		} {
			g.Get("/", fields...).WantFault(401, "http_request_denied").WantHeader("WWW-Authenticate", `ApiKey realm="fullbore"`)
		}
		for _, target := range []string{"/?key=", "/?key=one&key=two", "/?akey=one", "/?key=one%"} {
			g.Get(target).WantStatus(401)
		}
		g.Get("/?key=two", "X-API-Key: one").WantStatus(401)
		g.Post("/", strings.Repeat("x", 10<<10)).WantStatus(401)
		g.AwaitMetric(13, "errors_total", "cause=unauthenticated")
	})
}

func TestEverySpellingOfAGuardedPath(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		var calls atomic.Int64
		g := s.Start(`upstreams: {app: {%s}}
			routes:
			- {match: {path_prefix: /admin}, upstream: app, auth: {api_keys: {keys: k}}}
			- {match: {path: /login}, upstream: app, rate_limit: 1/h}
			- {match: {path_prefix: /private}, respond: 404}
			- {match: {path_prefix: /p}, upstream: app, rewrite: {prefix: /admin/public}}
			- {upstream: app}`, s.Backend(counting(&calls, gatewaytest.Echo)))
		for want, targets := range map[int][]string{
			401: {"/admin", "/admin/", "/%61dmin", "/public/../admin", "/public/%2e%2E/admin/x", "/./admin", "/admin/x;y", "/admin//x"},
			400: {
				"//admin", "/admin%2Fx", "/admin%2fx", "/admin;x", "/x\\..\\admin", "/x/..%2Fadmin", "/x/..;/admin", "/ADMIN", "/%2561dmin",
				"/admin%00", "/admin.", "/admin%20", "/admin%3Fx", "/%5Cadmin", "//x/admin", "/;/admin", "/x/%252e%252e/admin",
				"//login", "/login/", "/login;x", "//private", "/p/..%2Fx", "/p/..;/x", "/p/%252e%252e/x", "/p/a\\..\\..\\x",
			},
		} {
			for _, target := range targets {
				if got := statusOf(g, s, target); got != want {
					t.Errorf("%s: got %d, want %d", target, got, want)
				}
			}
		}
		if calls.Load() != 0 {
			t.Errorf("the server had %d requests", calls.Load())
		}
		g.Get("/administrator").WantStatus(200)
		g.Get("/a%2Fb;c//d").WantStatus(200)
		g.Get("/admin/a%2Fb", "X-API-Key: k").WantStatus(200)
	})
}

// statusOf sends a request by hand, since net/http would tidy its target.
func statusOf(g *gatewaytest.Gateway, s *setup, target string) (status int) {
	if !s.Client.IsH2() {
		return g.Dial().Send("GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n").Reply().Status
	}
	frames := g.DialFrames()
	frames.Request(1, true, "GET", target)
	status, _ = strconv.Atoi(strings.TrimPrefix(frames.Expect(http2.FrameHeaders).Fields[0], ":status: "))
	return status
}

func TestAddressLists(t *testing.T) {
	g := alone(t).Start(`trusted_proxies: 127.0.0.1
		routes: {respond: 204, allow: [10.1.0.0/16, 10.0.0.0/8, 192.0.2.7, "2001:db8::/32"], deny: 10.9.0.0/16}`)
	for client, want := range map[string]int{
		"10.0.0.0": 204, "10.255.255.255": 204, "::ffff:10.2.3.4": 204, "192.0.2.7": 204, "2001:db8::1": 204, "11.0.0.0, 10.1.0.1": 204,
		"9.255.255.255": 403, "11.0.0.0": 403, "10.9.1.1": 403, "::ffff:10.9.1.1": 403, "192.0.2.8": 403, "2001:db9::": 403,
		"10.1.0.1, 11.0.0.0": 403, "unknown": 403,
	} {
		if got := g.Get("/", "X-Forwarded-For: "+client).Status; got != want {
			t.Errorf("%s: got %d, want %d", client, got, want)
		}
	}
	untrusting := gatewaytest.New(t).Start(`routes: {respond: 204, allow: 10.0.0.0/8}`)
	untrusting.Get("/", "X-Forwarded-For: 10.0.0.1").WantFault(403, "http_request_denied")
}

func TestRateLimitIsExactAcrossLoops(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		s.Loops = 4
		var calls atomic.Int64
		g := start(s, counting(&calls, gatewaytest.Echo), "rate_limit: {rate: 1/h, burst: 50}")
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				client := g.NewClient()
				for range 20 {
					if response, err := client.Get(g.URL); err == nil {
						_, _ = io.Copy(io.Discard, response.Body)
						_ = response.Body.Close()
					}
				}
			})
		}
		clients.Wait()
		g.AwaitMetric(110, "errors_total", "cause=rate_limited")
		wait, _ := strconv.Atoi(g.Get("/").WantStatus(429).Header.Get("Retry-After"))
		if calls.Load() != 50 || wait < 3500 || wait > 3600 {
			t.Errorf("the server had %d requests, and Retry-After is %d", calls.Load(), wait)
		}
	})
}

func TestRateLimitKeys(t *testing.T) {
	g := alone(t).Start(`trusted_proxies: 127.0.0.1
		routes:
		- {match: {path: /ip}, respond: 204, rate_limit: 1/h}
		- {match: {path: /header}, respond: 204, rate_limit: {rate: 1/h, by: "header:X-Team"}}
		- {match: {path: /query}, respond: 204, rate_limit: {rate: 1/h, by: "query:q"}}
		- {match: {path: /key}, respond: 204, rate_limit: {rate: 1/h, by: api_key}, auth: {api_keys: {header: K, query: k, keys: [a, b]}}}
		- {match: {path: /two}, respond: 204, rate_limit: [1/h, {rate: 2/h, by: route}]}
		- {match: {path: /quick}, respond: 204, rate_limit: {rate: 20/s, burst: 1}}`)
	const from = "X-Forwarded-For: "
	for i, c := range []struct {
		target, field string
		want          int
	}{
		{"/ip", from + "192.0.2.1", 204}, {"/ip", from + "192.0.2.2", 204}, {"/ip", from + "::ffff:192.0.2.1", 429},
		{"/ip", from + "2001:db8::1", 204}, {"/ip", from + "2001:db8::ffff:2", 429}, {"/ip", from + "2001:db8:0:1::1", 204},
		{"/header", "X-Team: a", 204}, {"/header", "X-Team: b", 204}, {"/header", "X-Team: a", 429},
		{"/header", "A: b", 204}, {"/header", "A: b", 429}, {"/header", from + "192.0.2.1", 204},
		{"/query?q=a", "A: b", 204}, {"/query?q=%61", "A: b", 429}, {"/query?q=b", "A: b", 204},
		{"/key", "K: c", 401}, {"/key", "K: a", 204}, {"/key?k=a", "A: b", 429}, {"/key?k=b", "A: b", 204},
		{"/two", from + "192.0.2.1", 204}, {"/two", from + "192.0.2.1", 429}, {"/two", from + "192.0.2.2", 204}, {"/two", from + "192.0.2.3", 429},
	} {
		if got := g.Get(c.target, c.field).Status; got != c.want {
			t.Errorf("request %d, %v: got %d", i, c, got)
		}
	}
	await(t, "the limit is met", func() bool { return g.Get("/quick").Header.Get("Retry-After") == "1" })
	await(t, "the bucket refills", func() bool { return g.Get("/quick").Status == 204 })
}

func TestBodyLimit(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		var whole atomic.Int64
		g := start(s, func(_ http.ResponseWriter, r *http.Request) {
			if _, err := io.Copy(io.Discard, r.Body); err == nil {
				whole.Add(1)
			}
		}, "max_body: 100KiB")
		most := strings.Repeat("x", 100<<10)
		g.Post("/", most).WantStatus(200)
		g.Do(g.Request("POST", "/", unsized(most))).WantStatus(200)
		g.Post("/", most+"x", "Expect: 100-continue").WantStatus(413)
		g.Do(g.Request("POST", "/", unsized(most+"x"))).WantStatus(413)
		g.Get("/").WantStatus(200)
		if whole.Load() != 3 {
			t.Errorf("the server took %d requests for whole, want 3", whole.Load())
		}
	})
}

func TestTunnelIsNoBody(t *testing.T) {
	s := alone(t)
	backend := s.Scripted()
	g := s.Start("upstreams: {app: {%s}}\nroutes: {upstream: app, max_body: 4, compress: true, request_id: true}", backend)
	client := g.Dial().Send("GET / HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n")
	server := backend.Accept().Answer("HTTP/1.1 101 OK\r\nContent-Type: text/plain\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n")
	client.Head()
	client.Send("more than four")
	server.Expect("more than four").Send("plain")
	client.Expect("plain").CloseWrite()
	server.ExpectEnd()
}

func TestGuardsOverGRPC(t *testing.T) {
	t.Parallel()
	t.Run("keys and rate", func(t *testing.T) {
		call := startGRPC(t, "auth: {api_keys: {keys: k}}, rate_limit: {rate: 1/h, by: api_key}, request_id: true, compress: {types: '*/*'}")
		call(codes.Unauthenticated, "x-api-key", "j")
		if got := call(codes.OK, "x-api-key", "k", "accept-encoding", "gzip"); len(got["x-request-id"]) != 1 || got["content-encoding"] != nil {
			t.Errorf("got %v", got)
		}
		if got := call(codes.ResourceExhausted, "x-api-key", "k"); len(got["retry-after"]) != 1 {
			t.Errorf("got %v", got)
		}
	})
	t.Run("address", func(t *testing.T) { startGRPC(t, "deny: 127.0.0.0/8")(codes.PermissionDenied) })
	t.Run("size", func(t *testing.T) { startGRPC(t, "max_body: 4")(codes.ResourceExhausted) })
}

func TestGuardHoldsHoweverAServerReadsMethodAndContentType(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		g := s.Start(`upstreams: {app: {%s}}
			routes:
			- {match: {path_prefix: /notes, methods: [POST, DELETE]}, upstream: app, auth: {api_keys: {keys: k}}}
			- {match: {grpc_service: a.Vault}, upstream: app, auth: {api_keys: {keys: k}}}
			- {match: {grpc_service: a.Web}, upstream: app, auth: {api_keys: {keys: k}}}
			- {match: {path_prefix: /a.Web}, upstream: app}
			- {upstream: app}`, s.Backend(gatewaytest.Echo))
		for request, want := range map[[3]string]int{
			{"DELETE", "/notes/1"}: 401, {"GET", "/notes/1"}: 200, {"delete", "/notes/1"}: 400, {"Post", "//notes"}: 400, {"delete", "/other"}: 200,
			{"POST", "/a.Vault/Open", "Application/GRPC"}: 400, {"POST", "/a.Vault/Open", "application/grpc-web"}: 400,
			{"POST", "/a.Vault/Open", "application/json"}: 400, {"POST", "/a.Vaults/Open", "application/json"}: 200,
			{"POST", "/a.Web/Open", "application/grpc-web"}: 200, {"POST", "/a.Web/..%2Fa.Vault/Open", "application/grpc-web"}: 400,
		} {
			if got := g.Do(g.Request(request[0], request[1], nil, "Content-Type: "+request[2])).Status; got != want {
				t.Errorf("%q: got %d, want %d", request, got, want)
			}
		}
	})
}

func TestAddressListsRefuseAClientThatAProxyCouldNotName(t *testing.T) {
	g := alone(t).Start(`trusted_proxies: 127.0.0.0/8
		routes:
		- {match: {path: /allow}, respond: 204, allow: 127.0.0.0/8}
		- {match: {path: /deny}, respond: 204, deny: 192.0.2.0/24}
		- {respond: 204, rate_limit: 100/s}`)
	for _, path := range []string{"/allow", "/deny"} {
		g.Get(path).WantStatus(204)
		g.Get(path, "X-Forwarded-For: 127.0.0.2").WantStatus(204)
		g.Get(path, "X-Forwarded-For: unknown").WantStatus(403)
		g.Get(path, "X-Forwarded-For: 192.0.2.1:x, 127.0.0.2").WantStatus(403)
	}
	g.Get("/deny", "X-Forwarded-For: unknown, 198.51.100.1").WantStatus(204)
	g.Get("/", "X-Forwarded-For: unknown").WantStatus(204)
}

func TestNoHeaderNamesAnotherPathToAGuardedServer(t *testing.T) {
	s := alone(t)
	g := s.Start(`upstreams: {app: {%s}, open: {%[1]s}}
		routes:
		- {match: {path_prefix: /admin}, upstream: app, allow: 10.0.0.0/8}
		- {match: {path_prefix: /open}, upstream: open}
		- {upstream: app}`, s.Backend(gatewaytest.Echo))
	fields := []string{"X-Original-URL: /admin", "X_Rewrite_URL: /admin", "X.Forwarded.For: 10.0.0.1", "X-Forwarded~Host: inner"}
	g.Get("/", fields...).WantStatus(200).WantHeader("Got-X-Original-Url", "").WantHeader("Got-X_rewrite_url", "")
	g.Get("/open", fields...).WantHeader("Got-X-Original-Url", "/admin").WantHeader("Got-X.forwarded.for", "").WantHeader("Got-X-Forwarded~host", "")
}

func TestAGuardOnGETCoversHEAD(t *testing.T) {
	s := alone(t)
	g := s.Start(`upstreams: {app: {%s}}
routes:
  - {match: {path: /secret, methods: [GET]}, upstream: app, auth: {api_keys: {keys: [k]}}}
  - {match: {path: /size, methods: [GET]}, upstream: app, auth: {api_keys: {keys: [k]}}}
  - {match: {path: /size, methods: [HEAD]}, upstream: app}
  - {match: {path: /open, methods: [GET]}, respond: 204}
  - {upstream: app}`, s.Backend(gatewaytest.Say("served")))
	g.Do(g.Request("HEAD", "/secret", nil)).WantStatus(401)
	g.Do(g.Request("head", "/secret", nil)).WantStatus(400)
	g.Do(g.Request("HEAD", "//secret", nil)).WantStatus(400)
	g.Do(g.Request("HEAD", "/secret", nil, "X-API-Key: k")).WantStatus(200)
	g.Do(g.Request("HEAD", "/size", nil)).WantStatus(200)
	g.Do(g.Request("HEAD", "/open", nil)).WantStatus(200)
	g.Post("/secret", "").WantStatus(200)
}
