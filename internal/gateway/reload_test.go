package gateway_test

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func reload(g *gt.Gateway, cfg *config.Config) error {
	return g.Reload(func() (*config.Config, error) { return cfg, nil })
}

func TestReloadKeepsWhatIsUnderWay(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start(`upstreams: {app: {%s}}`, s.Backend(gt.Echo))
		upload, feed := io.Pipe()
		go func() { _, _ = io.WriteString(feed, "before") }()
		stream := g.Open(g.Request("POST", "/", upload))
		gt.Expect(t, stream, "before")

		testenv.Must(t, reload(g, s.Config("upstreams: {other: {%s}}\nroutes: {upstream: other}", s.Backend(gt.Say("new")))))
		g.Get("/").Want(200, "new")
		_, _ = io.WriteString(feed, "after")
		testenv.Must(t, feed.Close())
		rest, err := io.ReadAll(stream)
		testenv.Must(t, err)
		equal(t, "the rest of the stream", string(rest), "after")
		equal(t, "requests, counted across the reload", g.Metric("requests_total"), 2)
	})
}

func TestReloadKeepsConnectionsToServersThatStay(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		stays, joins := s.Backend(gt.Say("a")), s.Backend(gt.Say("b"))
		g := s.Before(stays)
		g.Get("/").Want(200, "a")
		testenv.Must(t, reload(g, s.Config(`upstreams: {app: {%s, balance: round_robin}}`, gt.Servers(stays, joins))))
		equal(t, "requests to the new server", tally(g, 10)["b"], 5)
		equal(t, "connections to the old one", stays.Accepted(), 1)
		testenv.Must(t, reload(g, s.Config(`upstreams: {app: {%s}}`, joins)))
		g.AwaitMetric(1, "upstream_connections")
	})
}

func TestReloadAddsAndRemovesListeners(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(gt.Echo)
		g := s.Before(b)
		open := g.Dial().Send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\n")
		g.AwaitMetric(1, "requests_in_flight")

		testenv.Must(t, reload(g, s.Config("listen: 'localhost:0'\nupstreams: {app: {%s}}", b)))
		equal(t, "listeners", len(g.Addresses()), 1)
		open.Send("ok").Reply().Want(200, "ok").WantHeader("Got-Method", "POST")
		open.ExpectEnd()
		g.URL = "http://" + g.Addresses()[0].String()
		g.Post("/", "hello").Want(200, "hello")
	})
}

func TestFailedReloadChangesNothing(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		g, other := s.Proxy(gt.Say("old")), s.Backend(gt.Say("new"))
		for _, load := range []func() (*config.Config, error){
			func() (*config.Config, error) { return nil, errors.New("a bad file") },
			func() (*config.Config, error) {
				return s.Config("listen: [{%s}, 'localhost:0', %q]\nupstreams: {app: {%s}}", s.Listener(), other.Address, other), nil
			},
			func() (*config.Config, error) {
				return s.Config("access_log: no/such/folder.log\nupstreams: {app: {%s}}", other), nil
			},
		} {
			if g.Reload(load) == nil {
				t.Error("the reload did not fail")
			}
			g.Get("/").Want(200, "old")
		}
		equal(t, "failed reloads", g.Metric("reloads_total", "result=failed"), 3)
		equal(t, "listeners", len(g.Addresses()), 1)
	})
}

func TestReloadTakesANewCertificate(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Client = gt.H1TLS
	b := s.Backend(gt.Say("hello"))
	g := s.Before(b)
	g.Get("/").Want(200, "hello")
	s.Certificate = testenv.NewCertificate(t, "renewed.test")
	testenv.Must(t, reload(g, s.Config(`upstreams: {app: {%s}}`, b)))
	c, err := tls.Dial("tcp", g.Address, &tls.Config{RootCAs: s.Certificate.Roots, ServerName: "renewed.test"})
	testenv.Must(t, err)
	_ = c.Close()
	g.Get("/").Want(200, "hello") // on the connection from before
}

type logLine struct {
	Client, Method, Path, Route, Upstream, Server, Error string
	UserAgent                                            string `json:"user_agent"`
	Status                                               int
	RequestBytes                                         int `json:"request_bytes"`
	ResponseBytes                                        int `json:"response_bytes"`
}

func awaitLogLines(t *testing.T, path string, n int) (text string, lines []logLine) {
	testenv.Eventually(t, "the lines are written", func() bool {
		raw, _ := os.ReadFile(path)
		text = string(raw)
		return strings.Count(text, "\n") == n
	})
	for line := range strings.Lines(text) {
		lines = append(lines, logLine{})
		testenv.Must(t, json.Unmarshal([]byte(line), &lines[len(lines)-1]))
	}
	return text, lines
}

func TestAccessLogHoldsNoCredentialsAndRotates(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		path, b := filepath.Join(t.TempDir(), "access.log"), s.Backend(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(w, "hello")
		})
		const file = "access_log: %q\nupstreams: {app: {%s}}\nroutes: {name: v1, match: {path_prefix: /v1}, strip_prefix: true, upstream: app}"
		g := s.Start(file, path, b)
		const agent = "a \"quoted\" \\ é \u009b31m 😀"
		g.Post("/v1/a?token=secret", "abc", "Authorization: Bearer secret", "Cookie: id=secret", "User-Agent: "+agent).WantStatus(200)
		g.Get("/nowhere").WantStatus(404)

		text, lines := awaitLogLines(t, path, 2)
		if strings.Contains(text, "secret") || strings.ContainsFunc(text, func(r rune) bool { return r > '~' }) {
			t.Errorf("the log holds a credential, or more than ASCII:\n%s", text)
		}
		equal(t, "the first line", lines[0], logLine{"127.0.0.1", "POST", "/v1/a", "v1", "app", b.Address, "", agent, 200, 3, 5})
		equal(t, "the second line's error", lines[1].Error, "no_route")

		testenv.Must(t, os.Rename(path, path+".1"))
		testenv.Must(t, reload(g, s.Config(file, path, b)))
		g.Get("/v1").WantStatus(200)
		awaitLogLines(t, path, 1)
	})
}

func TestReloadKeepsCountingAgainstARoutesLimit(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		const file = "upstreams: {app: {%s}}\nroutes: {upstream: app, max_requests: 1}"
		b := s.Backend(holding("held"))
		g := s.Start(file, b)
		held := g.Open(g.Request("GET", "/hold", nil))
		testenv.Must(t, reload(g, s.Config(file, b)))
		g.Get("/").WantFault(503, "connection_limit_reached")
		testenv.Must(t, held.Close())
		g.AwaitMetric(0, "requests_in_flight")
		g.Get("/").Want(200, "held")
	})
}

// Otherwise reloads that come more often than resolve_interval would keep the first addresses for ever.
func TestReloadLooksNamesUpAgain(t *testing.T) {
	t.Parallel()
	const file = "upstreams: {app: {servers: 'http://app.test:1', resolve_interval: 1h}}"
	var dns fakeDNS
	dns.address.Store(new(netip.MustParseAddr("127.0.0.1")))
	s := gt.New(t)
	s.Resolver = dns.resolve
	testenv.Must(t, reload(s.Start(file), s.Config(file)))
	testenv.Eventually(t, "the name is looked up again", func() bool { return dns.lookups.Load() == 2 })
}
