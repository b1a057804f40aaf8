package policy_test

import (
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestGuardsOfGroupsAddUp(t *testing.T) {
	gatewaytest.Pairings(t, func(_ *testing.T, s *setup) {
		g := s.Start(`upstreams: {app: {%s}}
			routes:
			- {match: {path_prefix: /lan}, allow: 10.0.0.0/8, routes: {allow: 127.0.0.1, upstream: app}}
			- match: {path_prefix: /in}
			  auth: {api_keys: {keys: outer}}
			  max_body: 4B
			  routes:
			  - {match: {path: /in/plain}, upstream: app, max_body: 1MiB}
			  - {match: {path_regex: '\.txt$'}, respond: {body: text}}
			  - match: {path_prefix: /in/deep}
			    auth: {api_keys: {header: X-Inner, keys: inner}}
			    upstream: app
			    routes: {match: {path: "/in/deep/{id}"}, max_body: 2B}
			- {upstream: app}`, s.Backend(gatewaytest.Echo))
		const outer, inner = "X-API-Key: outer", "X-Inner: inner"
		g.Get("/lan").WantStatus(403)
		for _, path := range []string{"/in", "/in/none", "/in/plain", "/in/a.txt", "/in/deep", "/in/deep/1"} {
			g.Get(path).WantStatus(401)
			g.Get(path, inner).WantStatus(401)
		}
		g.Get("/in/none", outer).WantStatus(404)
		g.Get("/in/a.txt", outer).Want(200, "text")
		g.Get("/out.txt").Want(200, "")
		g.Post("/in/plain", "1234", outer).Want(200, "1234")
		g.Post("/in/plain", "12345", outer).WantStatus(413)
		g.Get("/in/deep/1", outer).WantStatus(401)
		g.Post("/in/deep/1", "12", outer, inner).Want(200, "12")
		g.Post("/in/deep/1", "123", outer, inner).WantStatus(413)
		g.Post("/in/deep/1/more", "123", outer, inner).Want(200, "123")
		for _, path := range []string{"/IN/plain", "//in/deep/1", "/in/DEEP/1", "/in/x/..%2Fdeep", "/in/deep%2Fa.txt;"} {
			g.Get(path, outer).WantStatus(400)
		}
	})
}

func TestAGroupsOwnAnswerOverGRPC(t *testing.T) {
	call := startGRPC(t, "auth: {api_keys: {keys: k}}, routes: {match: {grpc_service: grpc.health.v1.Health}, routes: "+
		"[{match: {grpc_method: Check, headers: {a: b}}, upstream: app}], upstream: false}")
	call(codes.Unauthenticated, "a", "b")
	call(codes.OK, "a", "b", "x-api-key", "k")
	call(codes.Unimplemented, "x-api-key", "k")
}

func TestAGroupsIdentityHeadersCannotBeForged(t *testing.T) {
	s := alone(t)
	service := s.Backend(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-User", "ada") })
	g := s.Start(`upstreams: {app: {%s}}
		routes:
		- {match: {path_prefix: /in}, auth: {forward: {url: "%s", copy_headers: X-User}}, routes: {upstream: app}}
		- {upstream: app}`, s.Backend(gatewaytest.Echo), service.URL)
	g.Get("/in", "X-User: root").WantHeader("Got-X-User", "ada")
	g.Get("/out", "X-User: root").WantHeader("Got-X-User", "")
}

func TestChildrenShareTheirGroupsRateLimit(t *testing.T) {
	s := alone(t)
	const text = `routes:
		%s
		- {rate_limit: 3/h, respond: 200, routes: [{match: {path: /a}, rate_limit: 1/h}, {match: {path: /b}}, {match: {path: /c}}]}
		- {rate_limit: 3/h, respond: 200, routes: [{match: {path: /other}}]}
		- {match: {path: /twin}, rate_limit: 2/h, respond: 200, routes: [{rate_limit: 2/h}]}`
	g := s.Start(text, "")
	g.Get("/a").WantStatus(200)
	g.Get("/b").WantStatus(200)
	testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config(text, "- {match: {path: /new}, respond: 200}"), nil }))
	g.Get("/none").WantStatus(200)
	g.Get("/c").WantStatus(429)
	g.Get("/other").WantStatus(200)
	g.Get("/twin").WantStatus(200)
	g.Get("/twin").WantStatus(200)
	g.Get("/twin").WantStatus(429)
}

func TestChildrenShareTheirGroupsMaxRequests(t *testing.T) {
	s := alone(t)
	arrived, release := make(chan bool), make(chan bool)
	app := s.Backend(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "hold" {
			arrived <- true
			<-release
		}
	})
	const text = `upstreams: {app: {%s}}
		routes: {max_requests: %d, upstream: app, routes: [{match: {path: /a}, max_requests: 1}, {match: {path: /b}, max_requests: 9}]}`
	g := s.Start(text, app, 2)
	hold := func(path string) func() gatewaytest.Reply {
		reply := g.Go(g.Request("GET", path+"?hold", nil))
		gatewaytest.Receive(t, arrived)
		return reply
	}
	first := hold("/a")
	g.Get("/a").WantStatus(503)
	second := hold("/b")
	g.Get("/b").WantStatus(503)
	g.Get("/none").WantStatus(503)
	testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config(text, app, 3), nil }))
	third := hold("/b")
	g.Get("/b").WantStatus(503)
	close(release)
	for _, reply := range []func() gatewaytest.Reply{first, second, third} {
		reply().WantStatus(200)
	}
	g.AwaitMetric(0, "fullbore_requests_in_flight")
	g.Get("/a").WantStatus(200)
}

func TestAReloadThatChangesOnlyAGroupsGuardReachesItsChildren(t *testing.T) {
	s := alone(t)
	const text = "routes: {%s routes: {routes: {match: {path: /a}, respond: 200}}}"
	g := s.Start(text, "")
	for _, step := range []struct {
		guard string
		want  int
	}{{"deny: 127.0.0.1,", 403}, {"auth: {api_keys: {keys: k}},", 200}, {"auth: {api_keys: {keys: j}},", 401}, {"", 200}} {
		testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config(text, step.guard), nil }))
		g.Get("/a", "X-API-Key: k").WantStatus(step.want)
	}
}

func TestChildrenMeetTheirGroupsMatch(t *testing.T) {
	s := alone(t)
	g := s.Start(`upstreams: {app: {%s}}
		routes:
		- match: {path_prefix: "/t/{tenant}", query: {v: 2}}
		  strip_prefix: true
		  upstream: app
		  routes:
		  - {match: {path: /t/acme/x}}
		  - {match: {path_prefix: "/t/{tenant}/own"}, strip_prefix: true}
		  - {match: {path_prefix: "/t/{tenant}/new"}, rewrite: {prefix: /v2}}
		  - {match: {path_regex: '\.png$'}, strip_prefix: false}
		- {match: {query: {v: 3}}, strip_prefix: true, upstream: app, routes: [{match: {path_prefix: /a}}, {match: {path: /b}}]}
		- {match: {query: {v: 4}}, rewrite: {prefix: /v4}, upstream: app, routes: [{match: {path_prefix: /a}}, {match: {path: /b}}]}
		- match: {path_regex: '\.php$'}
		  respond: {body: php}
		  routes:
		  - {match: {path_prefix: /a}, respond: {body: prefix}}
		  - {match: {path_prefix: /a/b}, respond: {body: longer}}
		  - {match: {path_regex: index}, respond: {body: regex}}
		- match: {path: "/u/{id}"}
		  respond: {body: name}
		  routes: {match: {path_regex: '/[0-9]+$'}, respond: {body: number}}`, s.Backend(gatewaytest.Echo))
	for target, want := range map[string]string{
		"/t/acme/x": "/x", "/t/b/own/x": "/x", "/t/b/new/x": "/v2/x", "/t/b/a.png": "/t/b/a.png", "/t/b/other": "/other",
	} {
		g.Get(target+"?v=2").WantHeader("Got-Target", want+"?v=2")
		g.Get(target).WantStatus(404)
	}
	for target, want := range map[string]string{
		"/x.php": "php", "/a/x.php": "prefix", "/a/b/x.php": "longer", "/a/b/index.php": "regex", "/u/7": "number", "/u/ada": "name",
	} {
		g.Get(target).Want(200, want)
	}
	for target, want := range map[string]string{"/a/x?v=3": "/x", "/b?v=3": "/b", "/c?v=3": "/c", "/a/x?v=4": "/v4/a/x", "/b?v=4": "/v4/b"} {
		g.Get(target).WantHeader("Got-Target", want+target[len(target)-4:])
	}
	g.Get("/a/index").WantStatus(404)
}
