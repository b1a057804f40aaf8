package route

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func request(method, host, target string, fields ...string) *message.Head {
	h := &message.Head{Method: []byte(method), Authority: []byte(host), Target: []byte(target)}
	for _, line := range fields {
		if name, value, _ := strings.Cut(line, ": "); name == "Upgrade" {
			h.Upgrade = []byte(value)
		} else {
			h.Fields = append(h.Fields, message.NewField(name, value))
		}
	}
	return h
}

func TestMostSpecificWins(t *testing.T) {
	table := NewTable([]Rule{
		0:  {PathPrefix: "/"},
		1:  {},
		2:  {PathPrefix: "/a/"},
		3:  {PathPrefix: "/a", Headers: map[string]string{"X-A": "1"}},
		4:  {PathPrefix: "/a", Methods: []string{"PUT"}},
		5:  {Path: "/a"},
		6:  {Host: "*.test"},
		7:  {Host: "*.b.test", PathPrefix: "/b"},
		8:  {Host: "a.b.test"},
		9:  {GRPCService: "p.S"},
		10: {GRPCService: "p.S", GRPCMethod: "M"},
		11: {Host: "[::1]"},
		12: {Headers: map[string]string{"Upgrade": "WebSocket"}},
	})
	const grpc = "content-type: application/grpc+proto"
	for _, test := range []struct {
		want int
		head *message.Head
	}{
		{0, request("GET", "", "/ab")},
		{0, request("GET", "test", "/a%2Fb")},
		{1, request("OPTIONS", "x", "*")},
		{2, request("GET", "x", "/%61/", "X-A: 2")},
		{3, request("GET", "x", "/a/b", "X-A: 2", "x-a: 1")},
		{4, request("PUT", "x", "/a/b", "X-A: 1")},
		{5, request("PUT", "x", "/public/../a?b")},
		{6, request("GET", "x.y.b.test", "/a")},
		{7, request("GET", "x.y.b.test", "/b")},
		{8, request("GET", "A.b.test.:80", "/b")},
		{0, request("POST", "x", "/p.S/M", "content-type: application/grpc-web")},
		{9, request("POST", "x", "/p.S/N", grpc)},
		{10, request("POST", "x", "/p.S/M", grpc)},
		{11, request("GET", "[::1]:80", "/")},
		{12, request("GET", "x", "/", "Upgrade: h2c, websocket")},
	} {
		if got, _ := table.Match("", test.head, new(Scratch)); got != test.want {
			t.Errorf("%s %s%s: got rule %d, want %d", test.head.Method, test.head.Authority, test.head.Target, got, test.want)
		}
	}
}

func TestWhatTheServerGets(t *testing.T) {
	table := NewTable([]Rule{{PathPrefix: "/v1/"}, {PathPrefix: "/"}, {PathPrefix: "/a%2fb/c"}})
	for _, test := range [][3]string{
		{"/a%2Fb/c;v=1?x=1;y=%zz", "/a%2Fb/c;v=1?x=1;y=%zz", "/a%2Fb/c;v=1?x=1;y=%zz"},
		{"/a%2Fb/c/d", "/a%2Fb/c/d", "/d"},
		{"/public/%2e%2E/v1/./a?/../b", "/v1/a?/../b", "/a?/../b"},
		{"/../../v1/a/..", "/v1/", "/"},
		{"/%76%31/%61%", "/%76%31/%61%", "/%61%"},
		{"/v1", "/v1", "/"},
		{"/v1?/x", "/v1?/x", "/?/x"},
		{"/v1/.../.a//b", "/v1/.../.a//b", "/.../.a//b"},
		{`/v1//\host/a`, `/v1//\host/a`, "/%5Chost/a"},
		{`/v1/\../a`, `/v1/\../a`, `/%5C../a`},
		{"//a", "//a", "//a"},
	} {
		h := request("GET", "x", test[0])
		index, _ := table.Match("", h, new(Scratch))
		resolved := string(h.Target)
		if stripped := string(table.StripPrefix(index, h.Target)); resolved != test[1] || stripped != test[2] {
			t.Errorf("got %q and %q, want %q", resolved, stripped, test)
		}
	}
}

var guardedRules = []Rule{
	{},
	{PathPrefix: "/admin", Guarded: true},
	{Path: "/admin/login"},
	{Path: "/keys", Guarded: true},
	{PathPrefix: "/v1", StripPrefix: true},
	{PathPrefix: "/v1/private", Guarded: true},
	{Path: "/Keys"},
	{PathPrefix: "/put", Methods: []string{"PUT"}, Guarded: true},
}

func TestGuardedPaths(t *testing.T) {
	table, open := NewTable(guardedRules), NewTable([]Rule{{}, {PathPrefix: "/admin"}})
	var s Scratch
	for _, target := range []string{
		"//admin", "/admin%2Fx", "/admin;x", `/x\..\admin`, "/x/..;/admin", "/ADMIN", "/keys/", "/KEYS/", "/%2561dmin",
		"/%25252561dmin", "/x/%252e%252e/admin", "/x%5C..%5Cadmin", "/;x/admin", "//Admin%3Bx%2fy", "/admin%00", "/admin%3Fx",
		"/admin.", "/admin%20", "//host/admin", "/%E2%84%AAeys", "/x//..%2Fadmin", "/ADMIN/login/", "/admin/..%2Fkeys",
		"/v1/..%2Fprivate", "/v1/..;/private", "/v1//private", "/%" + strings.Repeat("25", 300) + "78",
	} {
		if index, cause := table.Match("", request("GET", "x", target), &s); index >= 0 || cause != message.BadRequest {
			t.Errorf("%s: got rule %d, want a refusal", target, index)
		}
		if index, _ := open.Match("", request("GET", "x", target), &s); index < 0 {
			t.Errorf("%s: refused though nothing is guarded", target)
		}
	}
	for target, want := range map[string]int{
		"/public/../admin": 1, "/%61dmin": 1, "/admin//a%2Fb;c": 1, "/admin/LOGIN": 1, "/admin/login": 2, "/keys": 3, "/Keys": 6,
		"/administrator": 0, "/a//b;c%2Fd": 0, "/x?//admin": 0, "//put": 0, "/v1/a%2Fprivate": 4, "/": 0, "//": 0,
		"/go/https%3A%2F%2Fa.test%2F..%2Fb%3Fc%3D%2520d.;v=1//e%5Cf": 0,
	} {
		if got, _ := table.Match("", request("GET", "x", target), &s); got != want {
			t.Errorf("%s: got rule %d, want %d", target, got, want)
		}
	}
	if e := table.Explain("", request("GET", "x", "//keys")); e.Cause != message.BadRequest || e.Guard != 3 {
		t.Errorf("explained as %+v", e)
	}
}

// kinds are the ways in which the rules of a large table may differ. Each returns rule i and a request for it.
var kinds = map[string]func(id string) (Rule, *message.Head){
	"host": func(id string) (Rule, *message.Head) {
		return Rule{Host: id + ".example.com"}, request("GET", id+".example.com:80", "/a/b")
	},
	"wildcard": func(id string) (Rule, *message.Head) {
		return Rule{Host: "*." + id + ".com"}, request("GET", "a.b."+id+".com", "/a/b")
	},
	"path": func(id string) (Rule, *message.Head) {
		return Rule{Path: "/a/" + id}, request("GET", "x", "/a/"+id+"?b")
	},
	"prefix": func(id string) (Rule, *message.Head) {
		return Rule{PathPrefix: "/a/" + id}, request("GET", "x", "/a/"+id+"/b/c.js")
	},
	"guarded": func(id string) (Rule, *message.Head) {
		return Rule{PathPrefix: "/a/" + id, Guarded: true}, request("GET", "x", "/a/"+id+"/b/c.js")
	},
	"guarded-escapes": func(id string) (Rule, *message.Head) {
		return Rule{PathPrefix: "/a/" + id, Guarded: true, StripPrefix: true}, request("GET", "x", "/a/"+id+"/b%20c")
	},
	"hosts": func(id string) (Rule, *message.Head) {
		return Rule{Hosts: []string{id + ".com", "www." + id + ".com"}}, request("GET", "www."+id+".com", "/a/b")
	},
	"template": func(id string) (Rule, *message.Head) {
		return Rule{Path: "/a/" + id + "/{x}/c", Guarded: true}, request("GET", "x", "/a/"+id+"/b/c")
	},
	"regex": func(id string) (Rule, *message.Head) {
		return withRegex(Rule{Host: id + ".com"}, `^/api/[0-9]+/store$`), request("GET", id+".com", "/api/42/store")
	},
	"query": func(id string) (Rule, *message.Head) {
		return Rule{Query: map[string]string{"t": id}, Guarded: true}, request("GET", "x", "/?a=b&t="+id)
	},
	"cookie": func(id string) (Rule, *message.Head) {
		return Rule{Cookies: map[string]string{"t": id}}, request("GET", "x", "/", "Cookie: a=b; t="+id)
	},
	"method": func(id string) (Rule, *message.Head) {
		return Rule{Methods: []string{id}}, request(id, "x", "/")
	},
	"listener": func(id string) (Rule, *message.Head) { return Rule{Listener: id}, request("GET", "x", "/") },
	"header": func(id string) (Rule, *message.Head) {
		return Rule{Headers: map[string]string{"X-Env": "a", "X-Tenant": id}},
			request("GET", "x", "/", "Accept: */*", "X-Env: a", "X-Tenant: "+id)
	},
}

// matcher returns a function that routes one request for each of n rules in turn.
func matcher(t testing.TB, kind string, n int) func() {
	rules, heads, ids := make([]Rule, n), make([]*message.Head, n), make([]string, n)
	for i := range n {
		ids[i] = fmt.Sprintf("r%05d", i)
		rules[i], heads[i] = kinds[kind](ids[i])
	}
	table, s, i := NewTable(rules), new(Scratch), 0
	return func() {
		if got, _ := table.Match(ids[i], heads[i], s); got != i {
			t.Fatalf("%s: got rule %d, want %d", kind, got, i)
		}
		i = (i + 1) % n
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	for kind := range kinds {
		if n := testing.AllocsPerRun(100, matcher(t, kind, 100)); n != 0 {
			t.Errorf("%s: %v allocations", kind, n)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		for _, n := range []int{10, 10_000} {
			b.Run(fmt.Sprint(kind, "/", n), func(b *testing.B) {
				for match := matcher(b, kind, n); b.Loop(); {
					match()
				}
			})
		}
	}
}
