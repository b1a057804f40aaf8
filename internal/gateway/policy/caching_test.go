package policy_test

import (
	"net/http"
	"net/url"
	"strconv"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

// dictated takes its status from the path, and its headers from the query.
func dictated(w http.ResponseWriter, r *http.Request) {
	for name, values := range r.URL.Query() {
		w.Header()[name] = values
	}
	status, _ := strconv.Atoi(r.URL.Path[1:])
	w.WriteHeader(status)
}

func TestReplyWithAnApprovalsCookieIsPrivate(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		service := newService(t, func(w http.ResponseWriter, r *http.Request) { w.Header()["Set-Cookie"] = r.Header["Renew"] })
		g := start(s, dictated, "auth: {forward: {url: %q, timeout: 20s}}", service)
		for want, sent := range map[string][]string{
			"private":                               nil,
			"private, max-age=60":                   {"public, max-age=60"},
			"private, max-age=5, immutable":         {"S-MaxAge=600,max-age=5", "PUBLIC, immutable"},
			`private, no-cache="a, public", x`:      {`private="a, b", no-cache="a, public", x`},
			"private, no-store, must-revalidate":    {"no-store, must-revalidate"},
			`private, a="\", public", no-transform`: {`a="\", public", public, no-transform`},
		} {
			g.Get("/200?"+url.Values{"Cache-Control": sent}.Encode(), "Renew: s=1").WantHeader("Set-Cookie", "s=1").WantHeader("Cache-Control", want)
		}
		for _, name := range []string{"CDN-Cache-Control", "Cloudflare-CDN-Cache-Control", "Surrogate-Control", "Edge-Control", "X-Accel-Expires"} {
			g.Get("/404?"+name+"=600", "Renew: s=1").WantHeader(name, "").WantHeader("Cache-Control", "private")
			g.Get("/200?Cache-Control=public&"+name+"=600").WantHeader(name, "600").WantHeader("Cache-Control", "public")
		}
		g = start(s, dictated, "auth: {forward: {url: %q, timeout: 20s}}, response_headers: {set: {Cache-Control: 'public, max-age=9', Surrogate-Control: max-age=9}}", service)
		g.Get("/200", "Renew: s=1").WantHeader("Cache-Control", "private, max-age=9").WantHeader("Surrogate-Control", "")
	})
}

func TestConfiguredLifetimeIsNotGivenToErrors(t *testing.T) {
	s := alone(t)
	backend := s.Backend(dictated)
	for _, c := range []struct{ name, value, onError string }{
		{"Cache-Control", "public, max-age=31536000", "theirs"},
		{"cache-control", "max-age=0, s-maxage=600", "theirs"},
		{"Cache-Control", "immutable", "theirs"},
		{"Cache-Control", "private, max-age=600", "private, theirs"},
		{"Expires", "Thu, 31 Dec 2237 23:55:55 GMT", "theirs"},
		{"CDN-Cache-Control", "max-age=600", "theirs"},
		{"Surrogate-Control", "max-age=600+60", "theirs"},
		{"X-Accel-Expires", "600", "theirs"},
		{"Cache-Control", "no-store", "no-store"},
		{"Cache-Control", "No-Cache, max-age=600", "No-Cache, max-age=600"},
		{"Cache-Control", "max-age=0, must-revalidate", "max-age=0, must-revalidate"},
		{"Expires", "0", "0"},
		{"Expires", "Thu, 01 Jan 1970 00:00:00 GMT", "Thu, 01 Jan 1970 00:00:00 GMT"},
	} {
		g := s.Start("upstreams: {app: {%s}}\nroutes: {upstream: app, response_headers: {set: {%s: %q}}}", backend, c.name, c.value)
		for path, want := range map[string]string{"/200": c.value, "/304": c.value, "/404": c.onError, "/500": c.onError} {
			g.Get(path+"?"+c.name+"=theirs").WantHeader(c.name, want)
		}
	}
}

func TestOwnFailuresAreNeverStored(t *testing.T) {
	s := alone(t)
	down, _ := s.Refusing()
	login := newService(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		http.Redirect(w, r, "https://login.test/", http.StatusFound)
	})
	g := s.Start(`upstreams: {app: {%s}}
		routes:
		- {upstream: app, response_headers: &long {set: {Cache-Control: max-age=600, Expires: "Thu, 31 Dec 2237 23:55:55 GMT", CDN-Cache-Control: max-age=600}}}
		- {match: {path: /key}, upstream: app, response_headers: *long, auth: {api_keys: {keys: a}}}
		- {match: {path: /denied}, upstream: app, response_headers: *long, deny: 127.0.0.1}
		- {match: {path: /login}, upstream: app, response_headers: *long, auth: {forward: {url: %q, timeout: 20s}}}
		- {match: {path: /removed}, upstream: app, deny: 127.0.0.1, response_headers: {remove: Cache-Control}}
		- {match: {path: /weaker}, upstream: app, deny: 127.0.0.1, response_headers: {set: {Cache-Control: no-cache}}}
		- {match: {path: /moved}, redirect: {path: /}, response_headers: *long}
		- {match: {path: /closed}, respond: 503, response_headers: *long}`, down, login)
	for path, status := range map[string]int{"/": 502, "/key": 401, "/denied": 403, "/login": 302, "/removed": 403, "/weaker": 403} {
		g.Get(path).WantStatus(status).WantHeader("Cache-Control", "no-store").WantHeader("Expires", "").WantHeader("CDN-Cache-Control", "")
	}
	g.Get("/moved").WantStatus(308).WantHeader("Cache-Control", "max-age=600")
	g.Get("/closed").WantStatus(503).WantHeader("Cache-Control", "").WantHeader("Expires", "")
}
