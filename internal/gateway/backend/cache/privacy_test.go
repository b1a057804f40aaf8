package cache_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// wantApart checks that each list of headers has a response of its own, and keeps it.
func wantApart(g *gatewaytest.Gateway, target string, requests ...[]string) {
	for range 2 {
		for i, fields := range requests {
			g.Get(target, fields...).Want(200, fmt.Sprint(i+1))
		}
	}
}

func TestForwardingHeadersAreInTheKey(t *testing.T) {
	s := gatewaytest.New(t)
	o := newOrigin(s, nil)
	g := s.Start("\n\ttrusted_proxies: [127.0.0.1]"+cachedRoute, o)
	wantApart(g, "/", nil, []string{"Host: other"}, []string{"Host: other:81"}, []string{"X-Forwarded-Proto: https"},
		[]string{"X-Forwarded-Host: evil"}, []string{"X-Forwarded-Prefix: /evil"}, []string{"X-Forwarded-Port: 1"},
		[]string{"Forwarded: for=10.0.0.1;host=evil"}, []string{"X-Forwarded-User: ann"}, []string{"X-Forwarded-Proto: http, https"},
		[]string{"X-Original-URI: /evil"})
	g.Get("/", "X-Forwarded-For: 10.0.0.2", "X-Real-IP: 10.0.0.2", "Forwarded: for=10.0.0.2").Want(200, "1")
	g.Get("/", "Host: OTHER:80").Want(200, "2")
}

func TestVariablesAreInTheKey(t *testing.T) {
	s := gatewaytest.New(t)
	o := newOrigin(s, nil)
	g := s.Start(`
		trusted_proxies: [127.0.0.1]
		upstreams: {app: {%s}}
		routes:
		- upstream: app
		  cache: {default_ttl: 1h}
		  rewrite: {host: "a{{header X-Tenant}}.test"}
		  request_headers: {remove: [Cookie], set: {X-User: "{{cookie user}}", X-Real-IP: "{{client_ip}}", X-Id: "{{request_id}}"}}`, o)
	wantApart(g, "/", nil, []string{"Cookie: user=ann"}, []string{"Cookie: user=bob"}, []string{"X-Tenant: b"})
	g.Get("/", "Cookie: unseen=1", "X-Forwarded-For: 10.0.0.1").Want(200, "1")

	// Vary speaks of the request as the server got it.
	o.requests.Store(0)
	wantApart(g, "/?Vary=X-Real-IP", []string{"X-Forwarded-For: 10.0.0.1"}, []string{"X-Forwarded-For: 10.0.0.2"})
}

func TestAnAddressInTheRoutesOwnHeaderIsInTheKey(t *testing.T) {
	s := gatewaytest.New(t)
	g := s.Start(`
		trusted_proxies: [127.0.0.1]
		upstreams: {app: {%s}}
		routes: [{upstream: app, cache: true, request_headers: {set: {X-Who: "{{client_ip}}"}}}]`, newOrigin(s, nil))
	wantApart(g, "/", []string{"X-Forwarded-For: 10.0.0.1"}, []string{"X-Forwarded-For: 10.0.0.2"})
}

func TestDefaultTTLSkipsAKeyOfAnyName(t *testing.T) {
	s := gatewaytest.New(t)
	g := s.Start(`
		upstreams: {app: {%s}}
		routes: [{upstream: app, cache: {default_ttl: 1h}, auth: {api_keys: {header: X-Pass, keys: [a key that is long enough]}}}]`, newOrigin(s, nil))
	for _, want := range []string{"1", "2"} {
		g.Get("/?Cache-Control=public", "X-Pass: a key that is long enough").Want(200, want)
	}
}

func TestEachSideOfASplitHasItsOwnResponses(t *testing.T) {
	s := gatewaytest.New(t)
	say := func(name string) *origin {
		return newOrigin(s, func(w http.ResponseWriter, _ *http.Request, _ int64) { fmt.Fprint(w, name) })
	}
	a, b := say("a"), say("b")
	g := s.Start(`
		upstreams: {a: {%s}, b: {%s}}
		routes:
		- {match: {path: /cached}, cache: true, split: [{upstream: a, weight: 1}, {upstream: b, weight: 1}], split_by: "header:User"}
		- {match: {path: /plain}, split: [{upstream: a, weight: 1}, {upstream: b, weight: 1}], split_by: "header:User"}`, a, b)
	const users = 30
	for i := range users {
		user := fmt.Sprint("User: ", i)
		g.Get("/cached", user).Want(200, g.Get("/plain", user).Body)
	}
	if n := a.requests.Load() + b.requests.Load(); n != users+2 {
		t.Errorf("%d requests missed, want one for each side", n-users)
	}
}

func TestGuardsAndPoliciesRunOnHits(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		const key = "X-Key: a key that is long enough"
		o := newOrigin(s, nil)
		g := s.Start(`
			upstreams: {app: {%s}}
			routes:
			- upstream: app
			  cache: true
			  request_id: true
			  cors: {origins: ["https://a.test", "https://b.test"]}
			  response_headers: {add: {X-For: "{{header X-Name}}"}}
			  auth: {api_keys: {header: X-Key, keys: [a key that is long enough]}}`, o)
		const public = "/?Cache-Control=public,max-age=1000&Set-Cookie=id=ann"
		first := g.Get(public, key, "Origin: https://a.test", "X-Name: ann").Want(200, "1").WantHeader("Set-Cookie", "id=ann")
		g.Get(public).WantStatus(401)
		hit := g.Get(public, key, "Origin: https://b.test", "X-Name: bob").Want(200, "1").WantHeader("Set-Cookie", "")
		hit.WantHeader("Access-Control-Allow-Origin", "https://b.test").WantHeader("X-For", "bob")
		if ids := hit.Header["X-Request-Id"]; len(ids) != 1 || ids[0] == first.Header.Get("X-Request-Id") {
			t.Errorf("a hit has the ids %q", ids)
		}
		wantStatus(t, g.Get("/", key).Want(200, "2"), "fwd=uri-miss; fwd-status=200; detail=")
		g.Get("/", key).Want(200, "3")
	})
}

func TestDefaultTTLSkipsUsers(t *testing.T) {
	s := gatewaytest.New(t)
	o := newOrigin(s, func(w http.ResponseWriter, _ *http.Request, n int64) {
		w.Header().Del("Cache-Control")
		fmt.Fprint(w, n)
	})
	g := s.Start(`
		upstreams: {app: {%s}}
		routes:
		- upstream: app
		  cache: {default_ttl: 1h}
		  routes: [{match: {path: /}}, {match: {path: /off}, cache: false}]`, o)
	g.Get("/", "Cookie: user=ann").Want(200, "1")
	g.Get("/").Want(200, "2")
	g.Get("/", "Cookie: user=ann").Want(200, "3")
	g.Get("/", "Authorization: Bearer ann").Want(200, "4")
	g.Get("/").Want(200, "2")
	g.Get("/off").Want(200, "5").WantHeader("Cache-Status", "")
	g.Get("/off").Want(200, "6")
}

// A 304 need not repeat Vary, and compress then adds one of its own.
func TestRevalidationKeepsVary(t *testing.T) {
	s := gatewaytest.New(t)
	o := newOrigin(s, func(w http.ResponseWriter, r *http.Request, _ int64) {
		w.Header().Set("ETag", `"v"`)
		if r.Header.Get("If-None-Match") != "" {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("Vary", "User")
		fmt.Fprint(w, r.Header.Get("User"))
	})
	g := s.Start(`
		upstreams: {app: {%s}}
		routes: [{upstream: app, cache: true, compress: true}]`, o)
	g.Get("/", "User: ann").Want(200, "ann")
	wantStatus(t, g.Get("/", "User: ann", "Cache-Control: no-cache").Want(200, "ann"), "fwd=request; fwd-status=304")
	g.Get("/", "User: bob").Want(200, "bob")
}

func TestAClientCertificateIsACredential(t *testing.T) {
	s := gatewaytest.New(t)
	s.Client = gatewaytest.H1TLS
	ann := testenv.NewCertificate(t, "ann.test")
	g := s.Start(`
		listen: {%s, client_certs: {ca: %q, optional: true}}
		upstreams: {app: {%s}}
		routes: [{upstream: app, cache: true}]`, s.Listener(), ann.CertFile, newOrigin(s, nil))
	anonymous, known := g.Client, g.NewClient()
	known.Transport.(*http.Transport).TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &ann.Certificate, nil
	}
	for i, want := range []string{"1", "2", "3", "2"} {
		g.Client = []*http.Client{known, anonymous}[i%2]
		g.Get("/").Want(200, want)
	}
}
