package gateway_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A gate holds its callers until it is opened.
type gate struct{ arrived, opened chan struct{} }

func newGate() *gate { return &gate{make(chan struct{}, 64), make(chan struct{})} }

func (g *gate) pass(ctx context.Context) {
	g.arrived <- struct{}{}
	select {
	case <-g.opened:
	case <-ctx.Done():
	}
}

func (g *gate) resolve(ctx context.Context, _ string) ([]netip.Addr, error) {
	g.pass(ctx)
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

// before answers with a status and a text, once the gate is open.
func (g *gate) before(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		g.pass(r.Context())
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
	}
}

func startReload(s *gt.Setup, g *gt.Gateway, format string, args ...any) <-chan error {
	cfg, done := s.Config(format, args...), make(chan error, 1)
	go func() { done <- reload(g, cfg) }()
	return done
}

func TestReloadShowsNothingWhileANameIsLookedUp(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		dns := newGate()
		s.Resolver, s.Loops = dns.resolve, 2
		g := s.Proxy(gt.Say("public"))
		done := startReload(s, g, `upstreams: {app: {%s}, slow: {servers: "http://slow.test:1"}}
			routes: [{upstream: app, auth: {api_keys: {keys: [0123456789abcdef]}}}, {match: {path: /slow}, upstream: slow}]`,
			s.Backend(gt.Say("secret")))
		gt.Receive(t, dns.arrived)
		equal(t, "replies from the old server", tally(g, 50)["public"], 50)
		close(dns.opened)
		testenv.Must(t, gt.Receive(t, done))
		g.Get("/").WantStatus(401)
		g.Get("/", "X-API-Key: 0123456789abcdef").Want(200, "secret")
	})
}

func TestRequestInAGuardKeepsItsServersOverAReload(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		auth := newGate()
		g := s.Start("upstreams: {app: {%s}}\nroutes: {upstream: app, auth: {forward: {url: %q, timeout: 1m}}}",
			s.Backend(gt.Say("old")), s.Backend(auth.before(200, "")).URL)
		waiting := g.Go(g.Request("GET", "/", nil))
		gt.Receive(t, auth.arrived)
		for range 2 {
			testenv.Must(t, reload(g, s.Config("upstreams: {app: {%s}}", s.Backend(gt.Say("new")))))
			g.Get("/").Want(200, "new")
		}
		close(auth.opened)
		waiting().Want(200, "old")
		g.AwaitMetric(1, "upstream_connections")
		equal(t, "replies, counted across the reloads", g.Metric("upstream_responses_total"), 3)
	})
}

func TestRetryKeepsItsServersOverAReload(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		const file = "upstreams: {app: {%s, balance: round_robin, retry: {statuses: [503]}}}"
		first := newGate()
		failing := s.Backend(first.before(503, "failed"))
		g := s.Start(file, gt.Servers(failing, s.Backend(gt.Say("old"))))
		waiting := g.Go(g.Request("GET", "/", nil))
		gt.Receive(t, first.arrived)
		testenv.Must(t, reload(g, s.Config(file, gt.Servers(failing, s.Backend(gt.Say("new"))))))
		close(first.opened)
		waiting().Want(200, "old")
	})
}

func TestReloadFetchesNewKeysFirst(t *testing.T) {
	t.Parallel()
	s, issuer := gt.New(t), newGate()
	b := s.Backend(gt.Say("open"))
	g := s.Before(b)
	done := startReload(s, g, "upstreams: {app: {%s}}\nroutes: {upstream: app, auth: {jwt: {jwks_url: %q, issuer: me, audience: you}}}",
		b, s.Backend(issuer.before(200, `{"keys": []}`)).URL)
	gt.Receive(t, issuer.arrived)
	g.Get("/").Want(200, "open")
	close(issuer.opened)
	testenv.Must(t, gt.Receive(t, done))
	g.Get("/").WantStatus(401)
}

func TestShutdownEndsAReloadThatWaitsForAName(t *testing.T) {
	t.Parallel()
	s, dns := gt.New(t), newGate()
	s.Resolver = dns.resolve
	g := s.Proxy(gt.Say("old"))
	done := startReload(s, g, `upstreams: {app: {servers: "http://slow.test:1"}}`)
	gt.Receive(t, dns.arrived)
	go g.Shutdown(t.Context())
	if err := gt.Receive(t, done); err == nil || !strings.Contains(err.Error(), "shutting down") {
		t.Errorf("the reload ended with %v", err)
	}
}

func TestFailedReloadLeavesNoLookupAndNoPort(t *testing.T) {
	t.Parallel()
	s, cancelled := gt.New(t), make(chan struct{})
	asked := make(chan struct{})
	s.Resolver = func(ctx context.Context, _ string) ([]netip.Addr, error) {
		close(asked)
		<-ctx.Done()
		close(cancelled)
		return nil, errors.New("cancelled")
	}
	g, free := s.Proxy(gt.Say("old")), testenv.FreeAddress(t)
	err := reload(g, s.Config("listen: [{%s}, %q, %q]\nupstreams: {app: {servers: 'http://slow.test:1'}}", s.Listener(), free, s.Scripted().Address))
	if err == nil {
		t.Fatal("the reload took a port that is in use")
	}
	select {
	case <-asked:
		gt.Receive(t, cancelled)
	default: // it was called off before it began
	}
	listener, err := net.Listen("tcp", free)
	testenv.Must(t, err)
	_ = listener.Close()
	g.Get("/").Want(200, "old")
}

// The new file no longer has the route that kept this listener's requests from the server.
func TestRemovedListenerServesNoRequestByTheNewRoutes(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(gt.Say("secret"))
		g := s.Start(`listen: [{%s}, {name: inner, address: "localhost:0"}]
			upstreams: {app: {%s}}
			routes: [{match: {listener: main}, respond: {status: 403}}, {upstream: app}]`, s.Listener(), b)
		idle := g.Dial()
		idle.Send(get).Reply().WantStatus(403)
		testenv.Must(t, reload(g, s.Config("listen: {name: inner, address: 'localhost:0'}\nupstreams: {app: {%s}}", b)))
		wantNoService(idle)
	})
}

// wantNoService sends a request, which may already meet a closed socket, and expects no reply.
func wantNoService(w *gt.Wire) {
	_, _ = io.WriteString(w, get)
	w.ExpectEnd()
}
