package policy_test

import (
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestVariablesInRequestsAndResponses(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		g := s.Start(`upstreams: {app: {%s}}
			routes:
			- match: {path: "/users/{id}"}
			  upstream: app
			  rewrite: {path: "/v2/people/{{param id}}", host: "inner.{{host}}"}
			  request_headers:
			    set: {X-Real-IP: "{{client_ip}}", A: "{{header B}}", B: "{{header A}}", Plan: "{{cookie plan}}", Id: "{{request_id}}"}
			    add: {List: "{{host}}{{path}}"}
			  response_headers: {set: {Asked: "{{method}} {{host}}{{path}} {{param id}}"}, add: {Got-List: last}}
			- {match: {path_regex: '^/wiki/(.+)$'}, upstream: app, rewrite: {path: "/w/{{param 1}}?title={{param 1}}"}}
			- {match: {path_regex: '^/cut(?P<rest>.*)'}, upstream: app, rewrite: {path: "/public/{{param rest}}"}}
			- {match: {path_prefix: /v1}, upstream: app, strip_prefix: true, request_headers: {set: {A: "{{path}}"}}}`, s.Backend(gatewaytest.Echo))
		reply := g.Post("/users/a%0d%0aB:%2Fc?q=1", "body", "Host: Site.test:81", "A: 1", "B: {{host}}", "X-Real-IP: 10.0.0.1", "Plan: forged", "List: first")
		reply.Want(200, "body").WantHeader("Got-Target", "/v2/people/a%0d%0aB:%2Fc?q=1").WantHeader("Got-Host", "inner.site.test").
			WantHeader("Got-X-Real-Ip", "127.0.0.1").WantHeader("Got-A", "{{host}}").WantHeader("Got-B", "1").WantHeader("Got-Plan", "").
			WantHeader("Got-List", "first|site.test/users/a%0d%0aB:%2Fc|last").WantHeader("Asked", "POST site.test/users/a%0d%0aB:%2Fc a%0D%0AB:/c")
		if id := reply.Header.Get("Got-Id"); id == "" || id != reply.Header.Get("X-Request-Id") {
			t.Errorf("the server got the id %q, and the client %q", id, reply.Header.Get("X-Request-Id"))
		}
		g.Get("/wiki/a/b&c?d").WantHeader("Got-Target", "/w/a/b&c?title=a/b%26c&d")
		g.Get("/v1/a").WantHeader("Got-Target", "/a").WantHeader("Got-A", "/v1/a")
		for _, target := range []string{"/users/..%2Fadmin", "/users/..;", "/users/..%5Cadmin", "/cut../admin", "/cut%2e%2E/admin", "/cut."} {
			g.Get(target).WantStatus(400)
		}
	})
}

func TestResponseVariablesOnRefusalsAndAfterGuards(t *testing.T) {
	users := testenv.TempFile(t, "users", userLine(t, "ann", "a"))
	g := start(alone(t), gatewaytest.Echo, `auth: {basic: {users_file: %q, user_header: X-User}},
		response_headers: {set: {Cache-Control: "max-age={{header Age}}", Who: "{{header X-User}}@{{path}}"}}`, users)
	g.Get("/a", "X-User: root", "Age: 5").WantStatus(401).WantHeader("Who", "@/a").WantHeader("Cache-Control", "no-store")
	g.Get("/b", basic("ann:a"), "Age: 5").WantStatus(200).WantHeader("Who", "ann@/b").WantHeader("Cache-Control", "max-age=5")
}

func TestVariablesOverGRPC(t *testing.T) {
	call := startGRPC(t, `response_headers: {set: {asked: "{{path}} {{header a}}"}}`)
	if got := call(codes.OK, "a", "b").Get("asked"); len(got) != 1 || got[0] != "/grpc.health.v1.Health/Check b" {
		t.Errorf("got %q", got)
	}
}

func TestVariablesInRedirects(t *testing.T) {
	g := alone(t).Start(`routes:
		- {match: {path: "/t/{name}"}, redirect: {scheme: https, host: "{{param name}}.example.com", path: "/?"}}
		- {match: {path_regex: '^/old(.*)'}, redirect: {path: "/{{param 1}}"}}
		- {match: {path_prefix: /docs}, redirect: {prefix: "/{{cookie lang}}/docs"}}
		- {match: {path: /www}, redirect: {host: "www.{{host}}"}}
		- {match: {path: /port}, redirect: {host: "www.{{host}}", port: 82}}
		- {redirect: {scheme: "{{scheme}}", host: "www.{{host}}", path: "{{path}}"}}`)
	for target, want := range map[string]string{
		"/t/shop?a":          "https://shop.example.com/",
		"/t/other.test%23":   "",
		"/old//other.test?a": "http://site.test:81/other.test?a",
		"/www":               "http://www.site.test:81/www",
		"/port":              "http://www.site.test:82/port",
		"/old../a":           "",
		"/docs/a?b":          "http://site.test:81/de%2F/docs/a?b",
		"/a%20b?c":           "http://www.site.test/a%20b?c",
	} {
		status := http.StatusPermanentRedirect
		if want == "" {
			status = http.StatusBadRequest
		}
		g.Get(target, "Host: site.test:81", "Cookie: lang=de/").WantStatus(status).WantHeader("Location", want)
	}
}

func TestHeadersForTheAuthService(t *testing.T) {
	s := alone(t)
	service := s.Backend(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Asked") != "GET /admin?a" || r.Header.Get("X-Plan") != "" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	g := start(s, gatewaytest.Echo, `auth: {forward: {url: %q, headers: {X-Asked: "{{method}} {{path_and_query}}", X-Plan: "{{cookie plan}}"}}}`, service.URL)
	g.Get("/%61dmin?a", "X-Plan: forged").WantStatus(200)
	g.Get("/other", "X-Asked: GET /admin?a").WantStatus(403)
	g.Get("/admin?a", "X-HTTP-Method-Override: DELETE").WantStatus(403)
}

func TestChildrenShareAHeaderWithAParam(t *testing.T) {
	g := alone(t).Start(`routes: {response_headers: {set: {Id: "{{param id}}"}}, routes: [{match: {path: "/a/{id}"}, respond: 200}, {match: {path: /b}, respond: 200}]}`)
	g.Get("/a/7").WantStatus(200).WantHeader("Id", "7")
	g.Get("/b").WantStatus(200).WantHeader("Id", "")
}

func TestCheckOfVariables(t *testing.T) {
	const guarded = "{match: {path_prefix: /admin}, upstream: app, allow: 10.0.0.0/8}, "
	for routes, want := range map[string]string{
		`{upstream: app, rewrite: {path: "/{{param id}}"}}`:                                                               "needs a {id} segment",
		`{match: {path: "/{id}"}, upstream: app, request_headers: {set: {A: "{{param idd}}"}}}`:                           `no param "idd"; did you mean "id"?`,
		`{match: {path_regex: "(a)"}, redirect: {path: "/{{param 2}}"}}`:                                                  `no param "2"`,
		`{upstream: app, rewrite: {path: "v2{{path}}"}}`:                                                                  "start with /",
		`{upstream: app, rewrite: {path: "/a/../{{host}}"}}`:                                                              "no dot segment",
		`{match: {path_prefix: /a}, upstream: app, strip_prefix: true, rewrite: {path: /b}}`:                              "replaces the whole path",
		`{redirect: {host: "{{host}}/a"}}`:                                                                                "not a name or address",
		`{upstream: app, rewrite: {path: "/{{nope}}/$1"}}`:                                                                "used as written",
		guarded + `{match: {path: "/p/{x}"}, upstream: app, rewrite: {path: "/{{param x}}"}}`:                             "can rewrite a request to /admin/",
		guarded + `{match: {path: /p}, upstream: app, rewrite: {path: /admin}}`:                                           "can rewrite a request to /admin/",
		guarded + `{match: {path: "/p/{x}"}, upstream: app, rewrite: {path: "/b/{{param x}}"}}`:                           "",
		guarded + `{upstream: app, rewrite: {path: "{{path}}?a=b"}}`:                                                      "",
		`{match: {path: "/p/{x}"}, upstream: app, allow: 10.0.0.0/8, rewrite: {path: "/b/{{param x}}"}}, {upstream: app}`: "takes /b to the same path",
	} {
		cfg, err := config.Load(testenv.TempFile(t, "fullbore.yaml", "listen: :80\nupstreams: {app: {servers: http://a}}\nroutes: ["+routes+"]"))
		var got string
		if err != nil {
			got = err.Error()
		} else {
			got = strings.Join(cfg.Warnings(), "\n")
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", routes, got, want)
		}
	}
}

func TestExplanationShowsTheRewrittenPath(t *testing.T) {
	cfg := alone(t).Config(`upstreams: {app: {servers: "http://a"}}
		routes: {match: {path: "/users/{id}"}, upstream: app, rewrite: {path: "/people/{{param id}}"}}`)
	text, _, err := config.Explain(cfg, "http://a/users/7?q", nil, "")
	if err != nil || !strings.Contains(text, "sent as: /people/7?q\n") {
		t.Errorf("got %q, %v", text, err)
	}
}
