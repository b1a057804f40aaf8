package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func wantWarning(t *testing.T, text, want string) {
	t.Helper()
	got := mustParse(t, text).Warnings()
	if want == "" && got != nil || want != "" && (len(got) != 1 || !strings.Contains(got[0], want) || strings.Contains(got[0], "hush")) {
		t.Errorf("%s\n got: %q\nwant: %q", text, got, want)
	}
}

func TestWarningOfPatternsAndVariables(t *testing.T) {
	for _, c := range []struct {
		format, want  string
		meant, honest []string
	}{
		{
			"match: {path_prefix: '%s'}", "regular expression",
			[]string{"/api/[0-9]+/", `/a/\d+`, "/a/.*/b", "/a/*/b", "/*.php", "/(a|b)", `/a\.php`, "/a/.+", "/a$", "/a|/b"},
			[]string{"/v1/job:cancel", "/c++", "/Products(1)", "/odata/$metadata", "/~ada/.well-known", "/a/%5B0%5D", "/@me"},
		},
		{"match: {path: '%s'}", "a parameter", []string{"/users/{id}.json", "/users/:id/posts", "/users/<int:id>"}, nil},
		{
			"request_headers: {set: {A: '%s'}}", "seems to hold a variable",
			[]string{
				"$remote_addr", "$scheme://$host", "hush $http_upgrade", "$proxy_add_x_forwarded_for", "$my_hush", "Bearer $TOKEN", "$1",
				"{remote_host}", "{{client_addr}}", "{{ host }}", "{{host}}{{}}", "%[src]", "%{REMOTE_ADDR}s", "%DOWNSTREAM_REMOTE_ADDRESS%",
			},
			[]string{"US$5", "$5.00", "pa$$word", "$2a$10$abc", `{"max_age":{"a":1}}`, "{{client_ip}}", "{{header X-A}}", "{{{{host}}", "100%", "a%20b%2F", "%C3%A9", "default-src *"},
		},
		{"response_headers: {set: {A: '%s'}}", "seems to hold a variable", []string{"$http_origin", "$upstream_addr"}, []string{"*"}},
		{"match: {headers: {A: '%s'}}", "only that very text", []string{"^v[12]$", "curl/.*", "*", "Bearer *", "$host"}, []string{"*/*", "a+json", "1.2"}},
		{"rewrite: {prefix: '%s'}", "used as written", []string{"/v2/$1", "/a$request_uri", "/{id}"}, []string{"/$metadata"}},
	} {
		for _, text := range c.meant {
			wantWarning(t, withRoute(fmt.Sprintf(c.format, text)), c.want)
		}
		for _, text := range c.honest {
			wantWarning(t, withRoute(fmt.Sprintf(c.format, text)), "")
		}
	}
	wantWarning(t, withAnswer("redirect: {path: /new$request_uri}"), "used as written")
	wantWarning(t, withAnswer("respond: {body: 'you are $remote_addr'}"), "sent as written")
	wantWarning(t, withAnswer(`respond: {body: '{"price": "$5", "$ref": "{id}"}'}`), "")
}

func TestWarningsAndExplanationsKnowTheRedirectToHTTPS(t *testing.T) {
	const routes = "\nroutes: [{respond: 200, match: {path_prefix: /api}}, {respond: 200}, {redirect: {scheme: https}, match: {listener: plain%s}}]"
	const two = "listen: [{name: plain, address: ':80'}, ':81']"
	wantWarning(t, two+fmt.Sprintf(routes, ""), "")
	wantWarning(t, "listen: {name: plain, address: ':80'}"+fmt.Sprintf(routes, ", path_prefix: /api"), "route 1 can never match: route 3")
	got, _, err := Explain(mustParse(t, two+fmt.Sprintf(routes, "")), "/api", nil, "plain")
	if err != nil || !strings.Contains(got, "takes route 3") || strings.Count(got, "a redirect of plain traffic to HTTPS comes first") != 2 {
		t.Errorf("got %q, error %v", got, err)
	}
}

func TestWarningOfMixedAuthorities(t *testing.T) {
	a, b := testenv.NewCertificate(t, "a.test"), testenv.NewCertificate(t, "b.test")
	file := func(secondCA, match string) string {
		return fmt.Sprintf(`listen:
  - {name: a, address: ':1', tls: &tls {cert: %q, key: %q}, client_certs: %[1]q}
  - {address: ':2', tls: *tls, client_certs: %[3]q}
routes: {respond: 204, auth: {client_cert: {names: x}}, %s}`, a.CertFile, a.KeyFile, secondCA, match)
	}
	wantWarning(t, file(b.CertFile, ""), "different authorities")
	wantWarning(t, file(b.CertFile, "match: {listener: a}"), "")
	wantWarning(t, file(a.CertFile, ""), "")
}

// tenants are ways to give each of many tenants an open route and a guarded one, to the same upstream.
var tenants = map[string]string{
	"hosts":   "- {upstream: a, match: {host: h#.test}}\n- {upstream: a, match: {host: h#.test, path_prefix: /admin}, allow: 10.0.0.1}\n",
	"paths":   "- {upstream: a, match: {path_prefix: /t#}, strip_prefix: true}\n- {upstream: a, match: {path_prefix: /t#/admin}, rewrite: {prefix: /admin}, allow: 10.0.0.1}\n",
	"headers": "- {upstream: a, match: {headers: {Tenant: t#}}}\n- {upstream: a, match: {path_prefix: /admin#}, allow: 10.0.0.1}\n",
	"exact":   "- {upstream: a, match: {host: h#.test, path: /}}\n- {upstream: a, match: {path_prefix: /admin#}, allow: 10.0.0.1}\n",
}

func withTenants(t testing.TB, routes string, n int) *Config {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.ReplaceAll(routes, "#", fmt.Sprint(i)))
	}
	return mustParse(t, "listen: :80\nupstreams: {a: {servers: http://a}}\nroutes:\n"+text.String())
}

// Each probe of the table allocates, so allocations count the work without a clock.
func TestWorkOfWarningsIsLinear(t *testing.T) {
	for name, routes := range tenants {
		work := func(n int) float64 {
			c := withTenants(t, routes, n)
			return testing.AllocsPerRun(1, func() {
				if warnings := c.Warnings(); warnings != nil {
					t.Errorf("%s: %q", name, warnings)
				}
			})
		}
		if small, large := work(50), work(400); large > 10*small {
			t.Errorf("%s: %v allocations for 50 tenants, and %v for 400", name, small, large)
		}
	}
	c := withTenants(t, tenants["hosts"], 20)
	c.Routes[15].Allow = nil
	if warnings := c.Warnings(); len(warnings) != 19 || !strings.Contains(warnings[0], "but route 16") {
		t.Errorf("with one host left open: %q", warnings)
	}
}

func BenchmarkWarnings(b *testing.B) {
	for name, routes := range tenants {
		for _, n := range []int{500, 5000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for c := withTenants(b, routes, n); b.Loop(); {
					c.Warnings()
				}
			})
		}
	}
}
