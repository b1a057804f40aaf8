package config

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const samplePath = "testdata/sample.yaml"

func parseText(text string) (*Config, error) {
	env := map[string]string{"EMPTY": "", "WAIT": "3s", "TRICKY": "a, b: [${WAIT}] #c"}
	return parse("f.yaml", []byte(text), func(name string) (string, bool) {
		value, set := env[name]
		return value, set
	})
}

func mustParse(t testing.TB, text string) *Config {
	t.Helper()
	c, err := parseText(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func sample() *Config {
	api := Upstream{
		Servers: []Server{{URL: "http://10.0.0.1:9000"}, {URL: "http://api.internal:9000"}},
		Balance: Hash, HashBy: Key{FromHeader, "X-User"}, ResolveInterval: 10 * time.Second,
		Timeouts: Timeouts{Connect: time.Second, Response: 30 * time.Second},
	}
	site := api
	site.Servers = []Server{{URL: "unix:///run/site.sock"}}
	return &Config{
		Listen: []Listener{
			{Address: ":8080", Name: "internal", Timeouts: ClientTimeouts{Head: 5 * time.Second, Idle: 2 * time.Minute}},
			{Address: ":8081"},
		},
		Admin:          Admin{Address: "127.0.0.1:9901"},
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("192.168.1.7/32")},
		Shutdown:       Shutdown{Delay: 5 * time.Second, Timeout: 30 * time.Second},
		Upstreams: map[string]Upstream{"api": api, "site": site, "greeter": {
			Servers: []Server{{URL: "grpcs://greeter.internal"}}, HTTPVersion: HTTP2,
			TLS:         UpstreamTLS{ServerName: "greeter.example.com"},
			Connections: Connections{Min: 2, MaxAge: 10 * time.Minute, IdleTimeout: 90 * time.Second},
		}},
		Routes: []Route{
			{Name: "v1", Upstream: "api", StripPrefix: true, Timeouts: Timeouts{Response: 5 * time.Minute}, Match: Match{
				Host: "Bücher.example", PathPrefix: "/v1", Methods: []string{"get", "PUT"}, Headers: map[string]string{"X-Canary": "010"},
			}},
			{Upstream: "greeter", Match: Match{Listener: "internal", GRPCService: "helloworld.Greeter", GRPCMethod: "SayHello"}},
			{Upstream: "api", Match: Match{Host: "*.example.com", Path: "/robots.txt"}},
			{Upstream: "site"},
		},
	}
}

func TestLoadHoweverSaved(t *testing.T) {
	text := testenv.ReadFile(t, samplePath)
	windows := "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	for name, saved := range map[string]string{
		"clean": text, "BOM and CRLF": windows, "UTF-16": string(wide), "markers": "---\n" + text + "---\n",
		"no last newline": strings.TrimSpace(text), "blank rows": strings.ReplaceAll(text, "\n", "  \n\n"),
	} {
		c, err := Load(testenv.WriteFile(t, t.TempDir(), "f.yaml", saved))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if warnings := c.Warnings(); warnings != nil {
			t.Errorf("%s: warnings %q", name, warnings)
		}
		c.Source = nil
		if !reflect.DeepEqual(c, sample()) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, c, sample())
		}
	}
}

func TestEnvironmentChangesOnlyText(t *testing.T) {
	c := mustParse(t, file("admin: ${EMPTY}\nshutdown: {delay: '${WAIT}'}", "", "match: {headers: {A: '${TRICKY}', B: '$${WAIT} $1 ${WAIT}'}}"))
	want := map[string]string{"A": "a, b: [${WAIT}] #c", "B": "${WAIT} $1 3s"}
	if got := c.Routes[0].Match.Headers; !reflect.DeepEqual(got, want) || c.Shutdown.Delay != 3*time.Second || c.Admin.Address != "" {
		t.Errorf("got %+v", c)
	}
}

func TestEarlierMergesWin(t *testing.T) {
	c := mustParse(t, `
listen: :80
upstreams:
  a: {servers: http://a, timeouts: &a {connect: 1s, response: 1s}}
  b: {servers: http://b, timeouts: &b {connect: 2s, response: 2s, stream_idle: 2s}}
routes: {upstream: a, timeouts: {<<: [*a, *b], connect: 3s}}`)
	if got, want := c.Routes[0].Timeouts, (Timeouts{Connect: 3 * time.Second, Response: time.Second, StreamIdle: 2 * time.Second}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWithDefaults(t *testing.T) {
	c := sample()
	c.Listen = append(c.Listen, Listener{Address: ":0"}, Listener{Address: ":0"})
	c.Routes[2].Name = "route-2"
	before := fmt.Sprint(c)
	full := WithDefaults(c)
	for _, pair := range [][2]string{
		{fmt.Sprint(full.listenerNames()), "[internal :8081 :0 :0#4]"},
		{fmt.Sprint(full.Listen[1].Timeouts), "{10s 1m15s}"},
		{fmt.Sprint(full.Routes[0].Timeouts), "{1s 5m0s 1h0m0s false}"},
		{fmt.Sprint(full.Routes[1].Timeouts), "{5s 1m0s 1h0m0s true}"},
		{full.Routes[1].Name + " " + full.Routes[3].Name, "route-2#2 route-4"},
		{string(full.Upstreams["greeter"].Balance), "least_requests"},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got %s, want %s", pair[0], pair[1])
		}
	}
	if err := full.Validate(); err != nil || !reflect.DeepEqual(WithDefaults(full), full) {
		t.Errorf("the defaults are not valid and final: %v", err)
	}
	full.Routes[0].Match.Headers["X"], full.Routes[0].Match.Methods[0], full.Upstreams["api"].Servers[0].URL = "", "", ""
	if fmt.Sprint(c) != before {
		t.Error("the copy shares memory with the original")
	}
}

func TestLimits(t *testing.T) {
	bomb := "upstreams:\n  u0: &u0 {servers: http://a}\n"
	chain := bomb
	for i := 1; i < 40; i++ {
		if i < 20 {
			bomb += fmt.Sprintf("  u%d: &u%[1]d {<<: [*u%d, *u%[2]d, *u%[2]d, *u%[2]d]}\n", i, i-1)
		}
		chain += fmt.Sprintf("  u%d: &u%[1]d {<<: *u%d}\n", i, i-1)
	}
	for _, test := range [][2]string{
		{bomb, "more than 1000000 values"},
		{chain, "more than 32 deep"},
		{"admin: &a {<<: *a}", "itself"},
		{"routes: [&a {name: " + strings.Repeat("x", 1<<20) + "}" + strings.Repeat(", *a", 70) + "]", "64 MiB"},
		{"listen: " + strings.Repeat("[", 100_000), "bad YAML"},
		{file("", "", "") + strings.Repeat("  - upstream: b\n", 150), "and 50 more"},
	} {
		if _, err := parseText(test[0]); err == nil || !strings.Contains(err.Error(), test[1]) {
			t.Errorf("got %.300v, want %q", err, test[1])
		}
	}
	if _, err := Load(testenv.WriteFile(t, t.TempDir(), "f.yaml", strings.Repeat("#", yamlfile.MaxSize+1))); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("a file over the limit: %v", err)
	}
}

var located = regexp.MustCompile(`^(f\.yaml:[1-9]\d*:[1-9]\d*: \S|and \d+ more$)`)

func FuzzParse(f *testing.F) {
	f.Add(testenv.ReadFile(f, samplePath))
	for _, test := range problemTests {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "tls") || strings.Contains(text, `\`) {
			t.Skip("could name any file on this machine")
		}
		c, err := parseText(text)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				if !located.MatchString(line) {
					t.Fatalf("a problem has no place: %q", line)
				}
			}
			return
		}
		c.Warnings()
		if _, _, err := Explain(c, "GET http://a/b", nil, ""); err != nil {
			t.Fatal(err)
		}
		full := WithDefaults(c)
		full.Source = nil
		if err := full.Validate(); err != nil {
			t.Fatalf("a loaded file is not valid: %v", err)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{1000, 10_000, 40_000} {
		var upstreams, routes strings.Builder
		for i := range n {
			fmt.Fprintf(&upstreams, "  u%d:\n    servers: [http://10.0.0.1:9000]\n", i)
			fmt.Fprintf(&routes, "  - match: {host: h%d.example.com}\n    upstream: u%[1]d\n", i)
		}
		text := "listen: :80\nupstreams:\n" + upstreams.String() + "routes:\n" + routes.String()
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				WithDefaults(mustParse(b, text)).Warnings()
			}
		})
	}
}
