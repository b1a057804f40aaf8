package cache_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

func TestPurge(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		o := newOrigin(s, nil)
		g := s.Start(`
			trusted_proxies: [127.0.0.1]
			cache: {purge_from: [127.0.0.1]}
			upstreams: {app: {%s}}
			routes: [{upstream: app, cache: true, match: {path_prefix: /a, methods: [GET]}}]`, o)
		const target = "/a?Vary=Kind&Surrogate-Key=x+y"
		variants := [][]string{{"X-Forwarded-Proto: http"}, {"X-Forwarded-Proto: https"}, {"Kind: other"}}
		wantApart(g, target, variants...)
		purge(g, target, "X-Forwarded-For: 10.0.0.1").WantStatus(403)
		purge(g, target, "X-Forwarded-For: unknown").WantStatus(403)
		wantApart(g, target, variants...)
		for _, drop := range [][]string{{target}, {"/", "Surrogate-Key: z y"}} {
			purge(g, drop[0], drop[1:]...).WantStatus(200)
			purge(g, "/", "Surrogate-Key: x").WantStatus(404)
			purge(g, target).WantStatus(404)
			o.requests.Store(0)
			wantApart(g, target, variants...)
			o.wantRequests(t, 3)
		}
		purge(g, target, "Surrogate-Key: z").WantStatus(404)
	})
}

func TestPurgeCoversBothSchemesOnTheirUsualPorts(t *testing.T) {
	s := gatewaytest.New(t)
	g := s.Start("\n\ttrusted_proxies: [127.0.0.1]"+cachedRoute, newOrigin(s, nil))
	for _, host := range []string{"Host: a.test:443", "Host: b.test:80"} {
		for _, schemes := range [][2]string{{"http", "https"}, {"https", "http"}} {
			wantStatus(t, g.Get("/", host, "X-Forwarded-Proto: "+schemes[0]), "fwd=uri-miss")
			purge(g, "/", host, "X-Forwarded-Proto: "+schemes[1]).WantStatus(200)
		}
	}
}

func TestNobodyPurgesByDefault(t *testing.T) {
	s := gatewaytest.New(t)
	g := s.Start(`
		upstreams: {app: {%s}}
		routes: [{upstream: app, cache: true}, {upstream: app, match: {path: /theirs}}]`, newOrigin(s, nil))
	g.Get("/").Want(200, "1")
	purge(g, "/").WantStatus(403)
	purge(g, "/theirs").Want(200, "2")
	g.Get("/").Want(200, "1")
}

func TestPurgeVoidsFills(t *testing.T) {
	for _, fields := range [][]string{nil, {"Surrogate-Key: a"}} {
		s := gatewaytest.New(t)
		proceed := make(chan struct{})
		o := newOrigin(s, func(w http.ResponseWriter, _ *http.Request, n int64) {
			if n == 1 {
				<-proceed
			}
			fmt.Fprint(w, n)
		})
		g := s.Start(cachedRoute, o)
		const target = "/?Surrogate-Key=a"
		before := g.Go(g.Request("GET", target, nil))
		await(t, "the first request", func() bool { return o.requests.Load() == 1 })
		purge(g, target, fields...)
		after := g.Go(g.Request("GET", target, nil))
		await(t, "the second request", func() bool { return o.requests.Load() == 2 || g.InFlight() == 2 })
		close(proceed)
		before().Want(200, "1")
		after().Want(200, "2")
		g.Get(target).Want(200, "2")
	}
}

func TestUnsafeMethodsInvalidate(t *testing.T) {
	s := gatewaytest.New(t)
	o := newOrigin(s, func(w http.ResponseWriter, r *http.Request, n int64) {
		w.Header()["Location"] = r.Header["Tell"]
		if r.Header.Get("Fail") != "" {
			w.WriteHeader(http.StatusConflict)
		}
		fmt.Fprint(w, n)
	})
	g := s.Start(`
		upstreams: {app: {%s}}
		routes:
		- {upstream: app, cache: true, match: {methods: [GET]}}
		- {upstream: app, rewrite: {path: /elsewhere}}`, o)
	g.Get("/a").Want(200, "1")
	g.Get("/b").Want(200, "2")
	g.Post("/a", "", "Fail: yes").Want(409, "3")
	g.Post("/c", "", "Tell: http://other.test/b").Want(200, "4")
	g.Get("/a").Want(200, "1")
	g.Get("/b").Want(200, "2")
	g.Post("/a", "text", "Tell: /b").Want(200, "5")
	g.Get("/a").Want(200, "6")
	g.Get("/b").Want(200, "7")
}

func TestReload(t *testing.T) {
	s := gatewaytest.New(t)
	a, b := newOrigin(s, nil), newOrigin(s, nil)
	const file = `
		upstreams: {app: {%s}, other: {%s}}
		routes: [{name: site, %s}, {upstream: other, match: {path: /other}}, {upstream: app, match: {path: /app}}]`
	g := s.Start(file, a, b, "upstream: app, cache: true")
	g.Get("/a").WantStatus(200)
	for _, step := range []struct{ servers, route, want string }{
		{a.String(), "upstream: app, cache: true", "hit"},
		{a.String(), "upstream: app, cache: {default_ttl: 1m}, request_id: true, timeouts: {response: 9s}", "hit"},
		{gatewaytest.Servers(a.Backend, b.Backend), "upstream: app, cache: true", "hit"},
		{a.String(), "upstream: app, cache: true, match: {path_prefix: /a}", "fwd"},
		{a.String(), "upstream: app, cache: true, match: {path_prefix: /a}, strip_prefix: true", "fwd"},
		{a.String(), "upstream: app, cache: true", "fwd"},
		{b.String(), "upstream: app, cache: true", "fwd"},
		{b.String(), "upstream: other, cache: true", "fwd"},
	} {
		reload(t, g, s.Config(file, step.servers, b, step.route))
		t.Log(step.route)
		wantStatus(t, g.Get("/a").WantStatus(200), step.want)
		wantStatus(t, g.Get("/a").WantStatus(200), "hit")
	}
}
