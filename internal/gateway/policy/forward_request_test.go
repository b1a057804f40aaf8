package policy_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

// recite refuses every request, with the headers that it was asked with as Got-NAME.
func recite(w http.ResponseWriter, r *http.Request) {
	for name, values := range r.Header {
		w.Header()["Got-"+name] = values
	}
	w.WriteHeader(http.StatusForbidden)
}

func TestAuthServiceIsToldWhatWasRouted(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		g := s.Start("trusted_proxies: [127.0.0.1, 10.0.0.0/8]\nroutes: {respond: 204, auth: {forward: {url: %q, timeout: 20s}}}", newService(t, recite))
		reply := g.Get("/%61dmin/%2F%7E?%61", "Host: Private.Test.:81", "X-Forwarded-Host: public.test", "X-Forwarded-For: 10.0.0.9",
			"X-Forwarded-For: 192.0.2.7, 10.0.0.1", "X-Forwarded-Proto: https, http", "X-Forwarded-Client-Cert: from the proxy",
			"Forwarded: for=10.0.0.9;host=public.test", "X-Real-IP: 10.0.0.9", "True-Client-IP: 10.0.0.9", "X-Forwarded-Port: 1",
			"X-Forwarded-Server: public.test", "X-Original-Host: public.test", "X-Forwarded-Uri: /public", "X-Forwarded-Method: PUT")
		reply.WantHeader("Got-X-Forwarded-Host", "private.test:81").WantHeader("Got-X-Forwarded-For", "192.0.2.7").
			WantHeader("Got-X-Forwarded-Proto", "https").WantHeader("Got-X-Forwarded-Uri", "/admin/%2F%7E?%61").
			WantHeader("Got-X-Forwarded-Method", "GET").WantHeader("Got-X-Forwarded-Client-Cert", "from the proxy")
		for _, name := range []string{"Forwarded", "X-Real-IP", "True-Client-IP", "X-Forwarded-Port", "X-Forwarded-Server", "X-Original-Host"} {
			reply.WantHeader("Got-"+name, "")
		}
		g.Get("/", "X-Forwarded-For: 10.0.0.9, hidden").WantHeader("Got-X-Forwarded-For", "unknown")
	})
}

func TestAuthServiceIsNotAskedOfAPathThatMisleads(t *testing.T) {
	g := start(alone(t), gatewaytest.Echo, "auth: {forward: {url: %q, timeout: 20s}}", newService(t, func(http.ResponseWriter, *http.Request) {}))
	for target, want := range map[string]int{
		"/public/..%2Fadmin": 400, "/public/%2e%2e%2fadmin": 400, "/public/..%5Cadmin": 400, `/public/..\admin`: 400, "/public/..;/admin": 400,
		"/public/%252e%252e/admin": 400, "/public/..%20/admin": 400, "/public/.%09./admin": 400, "//admin/public": 400, `/\admin/public`: 400,
		"/public/../admin": 200, "/projects/a%2Fb": 200, "/a..b/c...d;v=1//e": 200, "/a?next=/../b": 200, "/caf%C3%A9": 200,
	} {
		if got := g.Dial().Send("GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n").Reply().Status; got != want {
			t.Errorf("%s: got %d, want %d", target, got, want)
		}
	}
}

func TestAuthServiceJudgesEachMethodThatAServerMayRead(t *testing.T) {
	service := newService(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Forwarded-Method") == http.MethodDelete {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	g := start(alone(t), gatewaytest.Echo, "auth: {forward: {url: %q, timeout: 20s}}", service)
	g.Post("/", "", "X-HTTP-Method-Override: delete").WantStatus(403)
	g.Post("/?_method=DELETE", "").WantStatus(403)
	g.Do(g.Request("delete", "/", nil)).WantStatus(403)
	g.Do(g.Request("DELETE", "/", nil, "X-HTTP-Method: GET")).WantStatus(403)
	g.Post("/", "", "X-HTTP-Method-Override: PUT, DELETE").WantStatus(400)
	g.Post("/", "", "X-HTTP-Method-Override: PUT").WantStatus(200).WantHeader("Got-X-Http-Method-Override", "PUT")
}

func TestLoginOfAConnectionToTheAuthServiceIsNotShared(t *testing.T) {
	var mu sync.Mutex
	loggedIn := map[string]bool{}
	service := newService(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if strings.HasPrefix(r.Header.Get("Authorization"), "Negotiate ") {
			loggedIn[r.RemoteAddr] = true
		}
		if !loggedIn[r.RemoteAddr] {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	g := alone(t).Start("routes: {respond: 204, auth: {forward: {url: %q, timeout: 20s}}}", service)
	g.Get("/").WantStatus(401)
	g.Get("/", "Authorization: Negotiate dGlja2V0").WantStatus(204)
	g.Get("/").WantStatus(401)
}
