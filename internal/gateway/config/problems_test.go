package config

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// file is a valid file with three lines to fill: 2 at the top level, 6 in an upstream, 9 in a route.
func file(top, upstream, route string) string {
	return "listen: :8080\n" + top + "\nupstreams:\n  api:\n    servers: [http://a]\n    " + upstream +
		"\nroutes:\n  - upstream: api\n    " + route + "\n"
}

func withListen(value string) string { return strings.Replace(file("", "", ""), ":8080", value, 1) }
func withServer(url string) string   { return strings.Replace(file("", "", ""), "http://a", url, 1) }
func withMatch(match string) string  { return file("", "", "match: {"+match+"}") }

// Each text has exactly one problem.
var problemTests = []struct{ text, want string }{
	{"# nothing\n", "1:1: the file is empty"},
	{"just words", "1:1: the file takes keys (listen, "},
	{file("", "", "") + "---\nadmin: :1\n", "10:1: a second document"},
	{file("# caf\xe9", "", ""), "2:6: this is not text"},
	{"listen:\n\t- :80\n", "2:1: this line is indented with a tab"},
	{"listen:\n  - a: 1\n  - a: 2\n   b: 1\n", "4:4: bad YAML"},
	{"```yaml\n" + file("", "", ""), "1:1: this line is a Markdown fence"},
	{file("admin:\u00a0:1", "", ""), "no-break space"},
	{file("", "balance: Hash\n    hash_by: path", ""), `did you mean "hash"?`},
	{withMatch("host: *.example.com"), "9:19: a value that starts with * needs quotes"},
	{withServer("${WAIT}"), "${NAME} needs quotes"},
	{withListen("[::1]:80"), "an IPv6 address needs quotes"},
	{file("admin: *a", "", ""), "2:8: bad YAML: unknown anchor"},
	{file("admin: !include a", "", ""), "2:8: tags are not supported"},
	{file("admin: {<<: 1}", "", ""), "2:13: << merges keys"},
	{file("format: 2", "future: key", ""), "2:9: the file has format 2, and this fullbore reads format 1; upgrade it"},
	{file("format: json", "", ""), "2:9: format is the version of the file's keys; write 1"},
	{file("format: 1\nformat: 1", "", ""), `3:1: key "format" is repeated; it is also on line 2`},
	{file("listen: :81", "", ""), `2:1: key "listen" is repeated; it is also on line 1`},
	{file("access_logs: stdout", "", ""), `2:1: unknown key "access_logs"`},
	{strings.Replace(file("", "", ""), "upstreams", "upstream", 1), `3:1: unknown key "upstream"; did you mean "upstreams"?`},
	{strings.Replace(file("", "", ""), "servers", "sevrers", 1), `5:5: unknown key "sevrers"; did you mean "servers"?`},
	{file("", "", "path_prefix: /a"), `9:5: unknown key "path_prefix"; it belongs under "match"`},
	{withMatch("pathPrefix: /a"), `did you mean "path_prefix"?`},
	{withMatch("host:a"), `key "host" needs a space after its colon`},
	{file("", "timeouts: 5s", ""), "6:15: timeouts takes keys (connect, response, stream_idle), not a single value"},
	{file("", "timeouts: {connect: 5}", ""), `6:25: connect: duration "5" has no unit`},
	{file("", "timeouts: {response: 0}", ""), "response must be more than zero"},
	{file("", "balance: round-robin", ""), `6:14: unknown balance "round-robin"; did you mean "round_robin"?`},
	{file("", "hash_by: path", ""), "no effect without balance: hash"},
	{file("", "balance: hash\n    hash_by: header", ""), "header needs a name"},
	{file("", "http_version: 2", ""), "write h2c://"},
	{file("", "tls: {server_name: a}", ""), "no server uses it"},
	{file("", "connections: {min: -1}", ""), "min cannot be negative"},
	{file("", "connections: {min: 1.5}", ""), "not a whole number"},
	{file("admin: ${UNSET}", "", ""), "2:8: admin: the environment does not set UNSET"},
	{file("admin: ${A:-b}", "", ""), "with no default"},
	{file("trusted_proxies: [10.0.0.0/33]", "", ""), "2:19: trusted_proxies: "},
	{file("admin: localhost:8080", "", ""), `2:8: admin cannot listen on "localhost:8080": it overlaps ":8080" of listener 1`},
	{withListen("[127.0.0.1:80, 127.0.0.2:80, :0, :0, 0.0.0.0:80]"), "listener 5 cannot listen"},
	{withListen("[tcp4/:80, tcp6/:80, :80]"), "listener 3 cannot listen"},
	{withListen("[tcp6/:80, 127.0.0.1:80, tcp4/:80]"), `it overlaps "127.0.0.1:80"`},
	{file("admin: tcp4/:9901", "", ""), "only a listener takes tcp4/"},
	{withListen("8080"), "write :8080"},
	{withListen("http://a:80"), "no scheme"},
	{withListen(":65536"), "0 to 65535"},
	{withListen("[]"), "nothing to listen on"},
	{withListen("[~]"), "listen has an empty item"},
	{withListen("{address: :1, tls: }"), "tls is empty"},
	{withListen("[{address: :1, name: a}, {address: :2, name: a}]"), `listener 2 has the name "a"`},
	{withServer(""), `upstream "api" has no servers`},
	{file("", "\n  b: http://b", ""), `7:6: "b" takes keys (servers, `},
	{withServer("a:80"), "5:15: server 1 of upstream \"api\": the URL has no scheme"},
	{withServer("http://a:81/v1"), "write http://a:81"},
	{withServer("http://user:secret@a"), "cannot hold credentials"},
	{file("", "", "") + "  - upstream: apii\n", `10:15: route 2 names upstream "apii"; did you mean "api"?`},
	{file("", "", "") + "  - name: b\n", `10:5: route "b" has no upstream`},
	{file("", "", `name: "a\eb"`), "printable text"},
	{file("", "", "strip_prefix: true"), "needs a path_prefix"},
	{file("", "", "strip_prefix: maybe"), "neither true nor false"},
	{withMatch("listener: public"), `names listener "public"; expected one of :8080`},
	{withMatch("host: '${EMPTY}'"), "host is empty"},
	{withMatch("methods: []"), "methods is empty"},
	{withMatch("host: [a, b]"), "host takes a single value, not a list"},
	{withMatch("host: 'a:80'"), "no scheme, port or path"},
	{withMatch("host: a.*.b"), "only be the first label"},
	{withMatch("path: a"), "must start with /"},
	{withMatch("path: /a/*"), "no wildcards"},
	{withMatch("path_prefix: /a/%2e/b"), "can never match"},
	{withMatch("path: '/a?b'"), "can never match"},
	{withMatch("path: /a, path_prefix: /a"), "not both"},
	{withMatch("methods: 'GET, PUT'"), "is not a method"},
	{withMatch("headers: {A: b, a: b}"), `header "a" repeats "A"`},
	{withMatch("headers: {A: }"), "has no value"},
	{withMatch("headers: {Connection: close}"), "cannot match it"},
	{withMatch(`headers: {A: "secret\n"}`), "control character"},
	{withMatch("grpc_method: Get"), "needs a grpc_service"},
	{withMatch("grpc_service: a.B/Get"), "goes in grpc_method"},
}

func TestProblems(t *testing.T) {
	for _, test := range problemTests {
		_, err := parseText(test.text)
		if err == nil || !strings.Contains(err.Error(), test.want) || !located.MatchString(err.Error()) ||
			strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q\n got: %v\nwant: %s", test.text, err, test.want)
		}
	}
}

func wantText(t *testing.T, got string, lines ...string) {
	t.Helper()
	if want := strings.Join(lines, "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAllProblemsAtOnceInOrder(t *testing.T) {
	_, err := parseText(file("admin: 1", "timeouts: &t {connect: 5}", "timeouts: *t\n    nmae: a"))
	wantText(t, err.Error(),
		`f.yaml:2:8: admin cannot listen on "1": write :1 for every interface, or 127.0.0.1:1`,
		`f.yaml:6:28: connect: duration "5" has no unit; write 5s or 5ms`,
		`f.yaml:10:5: unknown key "nmae"; did you mean "name"?`)
}

func TestValidateNamesKeys(t *testing.T) {
	c := sample()
	c.TrustedProxies[1] = netip.Prefix{}
	c.Upstreams["a.b"] = Upstream{Balance: "random"}
	c.Routes[1].Timeouts.Connect = -time.Second
	c.Routes[3].Upstream = "sight"
	wantText(t, c.Validate().Error(),
		"trusted_proxies[1]: trusted_proxies holds a range that is not valid",
		`upstreams["a.b"].balance: unknown balance "random"; expected one of least_requests, round_robin, hash`,
		"routes[1].timeouts.connect: connect cannot be negative",
		`routes[3].upstream: route 4 names upstream "sight"; expected one of a.b, api, greeter, site`)
}

func TestWarnings(t *testing.T) {
	upstreams := "\n  b: {servers: [https://b, https://B:443], tls: {insecure_skip_verify: true}}"
	c := mustParse(t, file("trusted_proxies: 0.0.0.0/0", upstreams, "match: {listener: ':8080'}")+"  - upstream: api\n")
	wantText(t, strings.Join(c.Warnings(), "\n"),
		"f.yaml:2:18: 0.0.0.0/0 trusts every client, so any can forge its address",
		`f.yaml:7:3: no route uses upstream "b"`,
		`f.yaml:7:28: upstream "b" lists https://B:443 twice`,
		`f.yaml:7:72: upstream "b" accepts any certificate; set ca instead`,
		"f.yaml:11:5: route 2 can never match: route 1 (line 9) comes first and takes its requests")
}

func TestExplain(t *testing.T) {
	c := mustParse(t, testenv.ReadFile(t, samplePath))
	text, routed, err := Explain(c, "put http://bücher.example:8081/x/../v1/a?b", []string{"x-canary: 010"}, "")
	if err != nil || !routed {
		t.Fatal(routed, err)
	}
	wantText(t, text,
		"PUT http://xn--bcher-kva.example:8081/x/../v1/a?b on listener :8081",
		`takes route "v1" (line 29) to upstream "api"`,
		"  matched: host xn--bcher-kva.example, path prefix /v1, method GET or PUT, header x-canary: 010",
		"  sent as: /a?b",
		"",
		"Routes that also match:",
		"  route 4 (line 42): an exact host comes first\n")

	c.Routes = c.Routes[:3]
	text, routed, _ = Explain(c, "grpc://a/helloworld.Greeter/SayHello", nil, ":8081")
	wantText(t, text,
		"POST grpc://a/helloworld.Greeter/SayHello on listener :8081",
		"matches no route, and gets 404 (for gRPC, UNIMPLEMENTED)",
		"",
		"Routes that miss by one condition:",
		"  route 2 (line 38): needs listener internal\n")
	if _, _, err := Explain(c, "/", nil, "internl"); routed || err == nil || !strings.Contains(err.Error(), `"internal"?`) {
		t.Errorf("routed %v, error %v", routed, err)
	}
}
