package config

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// withRoutes puts its first route on line 4.
func withRoutes(routes string) string {
	return "listen: [{address: ':80', name: a}, {address: ':81', name: b}]\nupstreams: {app: {servers: http://a}}\nroutes:\n" + routes + "\n"
}

func wantProblems(t *testing.T, err error, wanted ...string) {
	t.Helper()
	lines := strings.Split(fmt.Sprint(err), "\n")
	for i, want := range wanted {
		if len(lines) != len(wanted) || !strings.Contains(lines[i], want) {
			t.Errorf("got:\n%v\nwant:\n%s", err, strings.Join(wanted, "\n"))
			return
		}
	}
}

func TestProblemsOfGroupsAndPatterns(t *testing.T) {
	group := func(outer, inner string) string {
		return fmt.Sprintf("- {upstream: app, %s,\n   routes: [{%s}, {match: {headers: {z: z}}}]}", outer, inner)
	}
	for routes, want := range map[string]string{
		group("match: {path_prefix: /a}", "match: {path: /b}"):                  "f.yaml:5:28: the route can never match: its path lies outside",
		group("match: {path: /a}", "match: {path_prefix: /a/b}"):                "written in full",
		group(`match: {path_regex: '\.php$'}`, "match: {path: /a}"):             "written in full",
		group("match: {path_prefix: /a}", "match: {grpc_service: b.C}"):         "written in full",
		group("match: {hosts: [a.t, '*.b.t']}", "match: {hosts: [b.t, c.t]}"):   "f.yaml:5:29: the route can never match",
		group("match: {methods: GET}", "match: {methods: PUT}"):                 "can never match",
		group("match: {listener: a}", "match: {listener: b}"):                   "can never match",
		group("match: {headers: {A: 1}}", "match: {headers: {a: 2}}"):           "can never match",
		group("match: {query: {a: 1}}", "match: {query: {a: 2}}"):               "can never match",
		group("match: {listener: c}", "name: x"):                                `4:37: route 1 names listener "c"`,
		group("match: {host: 'a b'}", "name: x"):                                "f.yaml:4:",
		group("compress: {types: [html]}", "name: x"):                           `4:38: "html" is not a media type`,
		group("compress: {typez: [html]}", "name: x"):                           `unknown key "typez"`,
		group("name: x", "name: x"):                                             `route 1 has the name "x", as does route 1.1`,
		group("auth: {api_keys: {keys: k}}", "auth: false"):                     "5:20: auth cannot be switched off",
		group("deny: 10.0.0.1", "deny: []"):                                     "deny cannot be switched off",
		group("max_requests: 1", "max_requests: 0"):                             "max_requests cannot be switched off",
		group("name: x", "match: false"):                                        "match is not inherited",
		group("name: x", "upstream: '${EMPTY}', respond: 204"):                  "upstream is empty",
		group("name: x", "upstream: false"):                                     "route 1.1 has no upstream",
		group("name: x", "max_requests: -1"):                                    "5:28: max_requests cannot be negative",
		group("name: x", "respond: 204, compress: true"):                        "no effect",
		"- {upstream: apq, routes: [{match: {path: /a}}, {match: {path: /b}}]}": `4:14: route 1 names upstream "apq"; did you mean "app"?`,
		"- {routes: [{match: {path: /a}}]}":                                     "route 1.1 has no upstream",
		"- {upstream: app, match: {path: /users/{id}}}":                         "a path with {name} or a regex needs quotes",
		`- {upstream: app, match: {path_regex: "\.php$"}}`:                      "write a regex in single quotes",
		"- {upstream: app, routes: []}":                                         "routes is empty",
		"- &a {routes: [*a]}":                                                   "nested more than 16 deep",
		"- {upstream: app, match: {host: a, hosts: [b]}}":                       "host or hosts, not both",
		"- {upstream: app, match: {hosts: []}}":                                 "hosts is empty",
		"- {upstream: app, match: {hosts: [a, '${EMPTY}']}}":                    "4:38: hosts has an empty item",
		"- {upstream: app, match: {path_regex: '(a'}}":                          "4:39: path_regex is not valid: missing closing ) at `(a`",
		"- {upstream: app, match: {path_regex: '^/(?!a)'}}":                     "RE2 has no lookahead",
		"- {upstream: app, match: {path_regex: a, path_prefix: /a}}":            "only one of",
		"- {upstream: app, match: {path_regex: a}, strip_prefix: true}":         "needs a path_prefix",
		"- {upstream: app, match: {path_regex: a}, rewrite: {prefix: /b}}":      "does not match by",
		"- {upstream: app, match: {path: '/{a}/{a}'}}":                          "two segments named {a}",
		"- {upstream: app, match: {query: {}}}":                                 "query is empty",
		"- {upstream: app, match: {cookies: {'a b': c}}}":                       "not the name of a cookie",
		"- {upstream: app, match: {cookies: {a: 'hush;'}}}":                     "has a semicolon",
	} {
		_, err := parseText(withRoutes(routes))
		wantProblems(t, err, want)
	}
}

func TestAProblemInGoHasThePathThatWasWritten(t *testing.T) {
	c := &Config{Listen: []Listener{{Address: ":0"}}, Routes: []Route{
		{Handler: http.NotFoundHandler(), Compress: &Compress{Types: []string{"x"}}, Routes: []Route{{Routes: []Route{{Off: []string{"zip"}}}}}},
	}}
	wantProblems(t, c.Validate(), `routes[0].routes[0].routes[0].off[0]: "zip" is not a key`, "routes[0].compress.types[0]: ")
}

// fillWithSomething makes a field not zero.
func fillWithSomething(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	case reflect.Struct:
		fillWithSomething(v.Field(0))
	case reflect.Interface:
		v.Set(reflect.ValueOf(http.NewServeMux()))
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.SetInt(1)
	}
}

// This holds for keys that are added later, too.
func TestEveryKeyIsInheritedAndCanBeSwitchedOff(t *testing.T) {
	if n := reflect.TypeFor[Route]().NumField(); n > 64 {
		t.Fatalf("a keySet cannot hold %d fields", n)
	}
	for _, k := range routeKeys() {
		if k.rule == never {
			continue
		}
		group := Route{Match: Match{PathPrefix: "/a"}, Split: []Share{{"app", 1}}, Routes: []Route{{Routes: []Route{{}, {Off: []string{k.name}}}}}}
		if k.name == "respond" || k.name == "redirect" {
			group.Split = nil
		}
		fillWithSomething(k.in(&group))
		flat := (&Config{Routes: []Route{group}}).flatFor(newReport(nil)).Routes
		inherits, off := !k.in(&flat[0]).IsZero(), k.in(&flat[1]).IsZero()
		if inherits == (k.rule == addsUp) || !off {
			t.Errorf("%s: inherited %v, switched off %v", k.name, inherits, off)
		}
		if k.rule == addsUp && !flat[1].anyLayer(func(l *Route) bool { return !k.in(l).IsZero() }) {
			t.Errorf("%s: the guard was dropped", k.name)
		}
	}
}

func TestWhatAChildEndsUpWith(t *testing.T) {
	const group = "- {match: {path_prefix: /a}, upstream: app, compress: true, request_id: true, strip_prefix: true, request_headers: {set: {A: b}}, routes: [%s]}"
	for child, want := range map[string]string{
		"{match: {path: /a/b}}":                                  "upstream strip_prefix request_id request_headers compress",
		"{compress: no, request_id: false, request_headers: {}}": "upstream strip_prefix",
		"{respond: 204}":                                         "request_id respond",
		"{redirect: {prefix: /b}}":                               "request_id redirect",
		"{split: [{upstream: app, weight: 1}]}":                  "split strip_prefix request_id request_headers compress",
		"{rewrite: {prefix: /b}, compress: off}":                 "upstream request_id request_headers rewrite",
		"{files: ., compress: false}":                            "upstream strip_prefix request_id request_headers files",
		"{files: ., upstream: false, match: {}}":                 "strip_prefix request_id request_headers compress files",
		"{respond: 204, routes: {upstream: app}}":                "upstream strip_prefix request_id request_headers compress",
	} {
		c := mustParse(t, withRoutes(fmt.Sprintf(group, child)))
		testenv.Must(t, c.Validate())
		var got []string
		for _, k := range routeKeys() {
			if k.rule != never && !k.in(&c.flatFor(newReport(nil)).Routes[0]).IsZero() {
				got = append(got, k.name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", child, got, want)
		}
	}
}

func TestAKeyThatAChildHasNoUseForIsNoProblem(t *testing.T) {
	c := mustParse(t, withRoutes(`- match: {path_prefix: /a}
  rewrite: {host: h, prefix: /b}
  routes:
  - {match: {path: /a/b}, respond: 204}
  - match: {path_prefix: /a/c}
    upstream: app
    strip_prefix: true
    routes: {match: {path: /a/c/d}}`))
	if got := WithDefaults(c).Routes[1]; got.Rewrite != (Rewrite{Host: "h"}) || !got.StripPrefix {
		t.Errorf("got %+v", got)
	}
}

func TestWarningsOfGroupsAndPatterns(t *testing.T) {
	const admin = "- {match: {path_prefix: /admin}, upstream: app, allow: 10.0.0.1"
	for routes, want := range map[string]string{
		admin + "}\n- {match: {path_regex: '\\.png$'}, upstream: app}":                           `5:24: route 2 can outrank the guarded prefix /admin of route 1 (line 4), and takes "/admin/.png"`,
		admin + "}\n- {match: {path_regex: '^/img/'}, upstream: app}":                            "",
		admin + ", rate_limit: 1/s, routes: [{match: {path_regex: x}}]}":                         "",
		"- {match: {path_regex: /$}, upstream: app}\n- {match: {path_regex: ^/a}, respond: 403}": `route 1 can outrank the guarded regex ^/a of route 2 (line 5), and takes "/a/"`,
		admin + ", routes: [{match: {path_regex: ^/v1}}]}":                                       "its path_regex lies outside the prefix of its group, /admin",
		admin + ", routes: [{match: {path_regex: ^/admin/v1}}]}":                                 "",
		admin + ", routes: [{}]}":                                                                                       "",
		admin + ", routes: [{}, {name: late}]}":                                                                         `route "late" can never match: route 1.1 (line 4) comes first`,
		"- {upstream: app, max_body: 1MiB, routes: [{max_body: 2MiB}]}":                                                 "4:55: max_body has no effect",
		"- {routes: [{match: {path: /a}, upstream: app}]}\n- {upstream: app}":                                           "route 2 can never match: route 1 (line 4)",
		"- {upstream: app, match: {path: '/a/{b'}}":                                                                     "only a whole segment",
		"- {upstream: app, match: {path: '/a/{b}/%7Bc%7D'}}":                                                            "",
		"- {upstream: app, match: {path: '/{a}'}}\n- {respond: 204, match: {path: '/{b}'}}":                             "route 2 can never match",
		"- {upstream: app, match: {query: {v: '^1$'}}}":                                                                 "only that very text",
		admin + "}\n- {match: {path_prefix: /x}, strip_prefix: true, upstream: app, routes: {match: {path: /x/admin}}}": "takes /x/admin to the same path",
	} {
		wantWarning(t, withRoutes(routes), want)
	}
}

func TestExplanationOfInheritance(t *testing.T) {
	c := mustParse(t, withRoutes(`- name: site
  match: {hosts: [a.t, b.t]}
  compress: true
  request_id: true
  allow: 10.0.0.0/8
  routes:
  - match: {path_prefix: /api}
    upstream: app
    strip_prefix: true
    routes:
    - {match: {path: "/api/{id}", cookies: {c: x}}, request_id: false}
    - {match: {path_regex: '[0-9]$'}}
    - {match: {path_prefix: /api/7, query: {q: 1}}}`))
	text, routed, err := Explain(c, "GET http://b.t/api/7", []string{"Cookie: c=x"}, "")
	const want = `GET http://b.t/api/7 on listener a
takes route 1.1.1 (line 14) to upstream "app"
  matched: host a.t or b.t, path /api/{id}, cookie c=x
  sent as: /7
  parameters: id=7
  inherited from route 1.1 (line 10): upstream, strip_prefix
  inherited from route "site" (line 4): allow, compress

Routes that also match:
  route 1.1.2 (line 15): a path with {name} segments comes first

Routes that miss by one condition:
  route 1.1.3 (line 16): needs query q=1
`
	if text != want || !routed || err != nil {
		t.Errorf("got %v, %v:\n%s", routed, err, text)
	}
	text, routed, _ = Explain(c, "http://a.t/other", nil, "")
	if routed || !strings.Contains(text, `meets no child of route "site" (line 4), and gets 404`) {
		t.Errorf("got %v:\n%s", routed, text)
	}
}

func TestErrorAboutAMisspelledVariableListsThem(t *testing.T) {
	for _, route := range []string{`{upstream: app, rewrite: {path: "/{{ host }}"}}`, `{redirect: {path: "/{{ host }}"}}`} {
		_, err := parseText(withRoutes("- " + route))
		if err == nil || !strings.Contains(err.Error(), variablesAdvice) {
			t.Errorf("%s: got %v", route, err)
		}
	}
}
