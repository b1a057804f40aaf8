package inspect_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var credentials = []string{"Authorization: Bearer secret", "Cookie: id=secret", "X-Api-Key: secret"}

func TestDetailNamesServerStepAndError(t *testing.T) {
	t.Parallel()
	const ok = "HTTP/1.1 200 OK\r\n"
	for response, words := range map[string][]string{
		"HTTP/1.1 503 secret\r\nContent-Length: 6\r\n\r\nsecret": {"answered 503 Service Unavailable"},
		ok + "Content-Length: 9\r\n\r\nabc":                      {"response's body", "before the response was complete"},
		ok + "X-Token: sec\x00secret\r\n\r\n":                    {"waiting for the response", "malformed", `"X-Token"`},
		ok + "X Token: secret\r\n\r\n":                           {`"X Token"`},
		ok + "A: b\r\nX-Token secret:1\r\n\r\n":                  {`after header "A"`},
		ok + "X-Token: a\r\n secret: b\r\n\r\n":                  {`after header "X-Token"`},
		ok + "Content-Length: secret\r\n\r\n":                    {"Content-Length"},
		"secret\r\n":                                             {"status line"},
	} {
		s := gt.New(t)
		b := s.Scripted()
		g := s.Before(b)
		reply := g.Go(g.Request("POST", "/a?key=secret", nil, credentials...))
		_ = b.Accept().Answer(response).TCP().CloseWrite() // the gateway may have reset it by now
		reply()
		detail := await(t, "/a", func() []entry { return readRequests(t, g, "").Failed }).Detail
		wantWords(t, detail, append(words, b.Address)...)
		if got := readServers(t, g)[b.Address]; got.LastError != detail || got.Failed != 1 {
			t.Errorf("after %q the server is %+v", detail, got)
		}
	}
}

func TestDetailOfAnHTTP2Server(t *testing.T) {
	t.Parallel()
	for want, play := range map[string]func(*gt.Frames){
		`header "x-token"`:        func(f *gt.Frames) { f.Headers(1, true, ":status: 200", "x-token: a\nsecret") },
		"gRPC status UNAVAILABLE": func(f *gt.Frames) { f.Headers(1, true, ":status: 200", "grpc-status: 14", "grpc-message: secret") },
		"gRPC status INTERNAL": func(f *gt.Frames) {
			f.Headers(1, false, ":status: 200", "content-type: application/grpc")
			f.Headers(1, true, "grpc-status: 13")
		},
		"reset the stream": func(f *gt.Frames) { _ = f.WriteRSTStream(1, http2.ErrCodeInternal) },
		"GOAWAY": func(f *gt.Frames) {
			f.Headers(1, false, ":status: 200")
			_ = f.WriteGoAway(0, http2.ErrCodeProtocol, []byte("secret"))
		},
	} {
		s := gt.New(t)
		s.Pair = gt.Pair{Client: gt.H2, Server: gt.H2}
		b := s.Scripted()
		g := s.Before(b)
		reply := g.Go(g.Request("POST", "/a", nil, "Content-Type: application/grpc"))
		server := b.AcceptFrames()
		server.Expect(http2.FrameHeaders)
		play(server)
		reply()
		wantWords(t, await(t, "/a", func() []entry { return readRequests(t, g, "").Failed }).Detail, want, b.Address)
	}
}

func TestDetailListsEarlierAttempts(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	closed, _ := s.Refusing()
	silent := s.Scripted()
	g := s.Start("upstreams: {app: {%s, balance: round_robin, timeouts: {response: 300ms}}}", gt.Servers(closed, silent))
	g.Get("/").WantStatus(504)
	e := awaitSample(t, g, "/")
	e.wantDelayIn(t, "upstream")
	wantWords(t, e.Detail, "from server "+silent.Address+": timed out", "before that, connecting to server "+closed.Address, "refused")
	if found := readRequests(t, g, "?server="+closed.Address); len(found.Failed) != 1 {
		t.Errorf("by its first server, found %+v", found)
	}
	if got := readServers(t, g)[closed.Address]; got.State != "unreachable" || got.Failed != 1 || got.P99 != 0 {
		t.Errorf("the closed server is %+v", got)
	}
}

func TestDetailNamesTheGuard(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	closed, _ := s.Refusing()
	refusing := s.Backend(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	for keys, want := range map[string]string{
		"upstream: app, deny: [127.0.0.1]":                                      "deny",
		"upstream: app, max_body: 1":                                            "max_body",
		"upstream: app, auth: {api_keys: {keys: [0123456789abcdef]}}":           "key is unknown",
		fmt.Sprintf("upstream: app, auth: {forward: '%s/?secret'}", closed.URL): closed.Address + " gave no verdict: dial",
		fmt.Sprintf("upstream: app, auth: {forward: %q}", refusing.URL):         refusing.Address + " answered 403",
		"upstream: app, match: {host: other}":                                   "no route",
		"respond: {status: 503}":                                                "the route itself answered 503",
	} {
		g := s.Start("upstreams: {app: {%s}}\nroutes: {%s}", closed, keys)
		g.Post("/a?key=secret", "body", credentials...)
		wantWords(t, awaitSample(t, g, "/a").Detail, want)
	}
}

func TestLogHasTheIDOfAValidTraceparent(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		const id = "4bf92f3577b34da6a3ce929d0e0e4736"
		const valid = "Traceparent: 00-" + id + "-00f067aa0ba902b7-01"
		log := filepath.Join(t.TempDir(), "log")
		g := s.Start("access_log: %q\nupstreams: {app: {%s}}", log, s.Backend(gt.Say("hello")))
		g.Get("/valid", valid).WantStatus(200)
		g.Get("/repeated", valid, valid).WantStatus(200)
		g.Get("/long", valid+"-1").WantStatus(200)
		for path, want := range map[string]string{"/valid": id, "/repeated": "", "/long": ""} {
			if got := awaitLine(t, log, path).TraceID; got != want {
				t.Errorf("%s has the trace %q", path, got)
			}
		}
	})
}

func TestSampleShowsTheRequestAsTheClientSentIt(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	b := s.Backend(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20)) })
	for _, keys := range []string{"", "strip_prefix: true", "rewrite: {path: /other}", "request_headers: {remove: [User-Agent]}"} {
		g := s.Start("upstreams: {app: {%s}}\nroutes: {match: {path_prefix: /v1}, upstream: app, %s}", b, keys)
		for _, method := range []string{"GET", "HEAD"} {
			path := "/v1/" + method
			g.Do(g.Request(method, path+"?secret", nil, "User-Agent: probe", "Traceparent: 00-"+strings.Repeat("a", 32)+"-00f067aa0ba902b7-00")).WantStatus(200)
			if e := awaitSample(t, g, path); e.UserAgent != "probe" || e.TraceID != strings.Repeat("a", 32) {
				t.Errorf("with %q the sample is %+v", keys, e)
			}
		}
	}
}

func TestFloodOfOneRouteLeavesTheOthersSamples(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Loops = 2
	g := s.Start("upstreams: {app: {%s}}\nroutes: [{name: rare, match: {path: /rare}, upstream: app}, {name: flood, respond: {status: 500}}]",
		s.Backend(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(delay)
			w.WriteHeader(http.StatusBadGateway)
		}))
	g.Get("/rare?key=secret", credentials...).WantStatus(502)
	for i := range 500 {
		g.Get(fmt.Sprintf("/%d/%s", i, strings.Repeat("x", 2000))).WantStatus(500)
	}
	all := readRequests(t, g, "")
	first, last := all.Failed[len(all.Failed)-1], all.Failed[0]
	if all.Slowest[0].Route != "rare" || first.Route != "rare" || !strings.HasPrefix(last.Path, "/499/") {
		t.Errorf("the slowest is %+v, and the failed run from %+v to %+v", all.Slowest[0], first, last)
	}
	if len(all.Failed) > 100 || len(all.Slowest) > 100 || len(last.Path) > 256 || time.Since(first.Time).Abs() > time.Minute {
		t.Errorf("%d failed and %d slowest, such as %+v", len(all.Failed), len(all.Slowest), last)
	}
	if rare := readRequests(t, g, "?route=rare"); len(rare.Failed) != 1 || len(rare.Slowest) != 1 {
		t.Errorf("the route has %+v", rare)
	}
}

func TestServersShowTheSlowOneAndOutlastAReload(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Loops = 2
	var calls atomic.Int32
	flaky := s.Backend(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	slow := s.Backend(func(http.ResponseWriter, *http.Request) { time.Sleep(delay) })
	const file = "upstreams: {a: {%s}, b: {%s}}\nroutes: [{match: {path: /slow}, upstream: b}, {upstream: a}]"
	g := s.Start(file, flaky, slow)
	g.Get("/slow").WantStatus(200)
	for range 6 {
		g.Client = g.NewClient() // on either loop
		g.Get("/")
	}
	testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config(file, flaky.String()+", max_requests: 9", slow), nil }))
	servers := readServers(t, g)
	if got := servers[flaky.Address]; got.Upstream != "a" || got.Requests != 6 || got.Failed != 1 || !strings.Contains(got.LastError, "500") {
		t.Errorf("the flaky server is %+v", got)
	}
	if got := servers[slow.Address]; got.State != "up" || got.P50 < 290 || got.P99 < got.P50 || got.LastError != "" || got.InFlight != 0 {
		t.Errorf("the slow server is %+v", got)
	}
}

func TestMalformedRequestHasALineAndASample(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	log := filepath.Join(t.TempDir(), "log")
	g := s.Start("access_log: %q\nroutes: {respond: {status: 200}}", log)
	g.Dial().Send("GET /h1?secret HTTP/1.1\r\nHost: test\r\nX-Token: secret\x00\r\n\r\n").Reply().WantStatus(400)
	g.Dial().Send("GET http://user:secret@test/ HTTP/1.1\r\nHost: test\r\n\r\n").Reply().WantStatus(400)
	frames := g.DialFrames()
	frames.Request(1, true, "GET", "/h2?secret", "x-token: a\nsecret")
	frames.Expect(http2.FrameRSTStream)
	for path, want := range map[string]string{"/h1": `"X-Token"`, "/h2": `"x-token"`, "": "target"} {
		for _, e := range []entry{awaitLine(t, log, path), awaitSample(t, g, path)} {
			wantWords(t, e.Detail, want)
			if e.Status != 400 || e.Error != "bad_request" {
				t.Errorf("got %+v", e)
			}
		}
	}
	if lines := testenv.ReadFile(t, log); strings.Contains(lines, "secret") {
		t.Errorf("the log is %s", lines)
	}
}

func TestServersListsAnUpstreamThatNothingUses(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	spare := s.Backend(gt.Say("hello"))
	g := s.Start("upstreams: {spare: {%s}}\nroutes: {respond: {status: 200}}", spare)
	if got := readServers(t, g)[spare.Address]; got.Upstream != "spare" || got.State != "up" {
		t.Errorf("got %+v", got)
	}
}

func TestFailedHealthCheckOutlastsRecoveryAndQuotesNoHeader(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	var recovered atomic.Bool
	b := s.Backend(func(w http.ResponseWriter, _ *http.Request) {
		if recovered.Load() {
			return
		}
		if c, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = fmt.Fprint(c, "HTTP/1.1 200 OK\r\nSet-Cookie: id=secret\x00\r\n\r\n")
			_ = c.Close()
		}
	})
	g := s.Start("upstreams: {app: {%s, health: {path: /, interval: 100ms, timeout: 20s}}}", b)
	for _, state := range []string{"unhealthy", "up"} {
		testenv.Eventually(t, "the server is "+state, func() bool { return readServers(t, g)[b.Address].State == state })
		if got := readServers(t, g)[b.Address].LastError; got != "health check: the response has a malformed header" {
			t.Errorf("while it is %s, the last error is %q", state, got)
		}
		recovered.Store(true)
	}
}
