package gateway_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A loginState is what a server knows of one connection.
type loginState struct {
	challenged atomic.Bool
	user       atomic.Pointer[string]
}

type loginKey struct{}

// loginBackend authenticates connections in NTLM's two steps: "SCHEME hello", and then "SCHEME user=NAME"
// on the same connection. It counts the connections that close.
func loginBackend(s *gt.Setup, closed *atomic.Int32) *gt.Backend {
	return s.Backend(func(w http.ResponseWriter, r *http.Request) {
		state := r.Context().Value(loginKey{}).(*loginState)
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if user, ok := strings.CutPrefix(token, "user="); ok && state.challenged.Load() {
			state.user.Store(new(strings.TrimRight(user, "-")))
		}
		state.challenged.Store(token == "hello")
		if user := state.user.Load(); user != nil {
			_, _ = io.WriteString(w, "page of "+*user)
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
	}, func(server *http.Server) {
		server.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, loginKey{}, new(loginState))
		}
		countAccepted := server.ConnState
		server.ConnState = func(c net.Conn, state http.ConnState) {
			countAccepted(c, state)
			if state == http.StateClosed {
				closed.Add(1)
			}
		}
	})
}

// connect gives g a client that has exactly one connection, which it returns. A login would not survive an
// http.Transport, which drops a sound connection whenever its writing goroutine is 50 ms late.
func connect(t *testing.T, s *gt.Setup, g *gt.Gateway) io.Closer {
	t.Helper()
	wire := g.Dial()
	var transport http.RoundTripper = http1Connection{wire, bufio.NewReader(wire)}
	if s.Client.IsH2() {
		var err error
		transport, err = (&http2.Transport{AllowHTTP: true}).NewClientConn(wire) //nolint:staticcheck // its successor takes no open connection
		testenv.Must(t, err)
	}
	g.Client = &http.Client{Transport: transport}
	return wire
}

type http1Connection struct {
	out io.Writer
	in  *bufio.Reader
}

func (c http1Connection) RoundTrip(r *http.Request) (*http.Response, error) {
	err := r.Write(c.out)
	if err != nil {
		return nil, err
	}
	return http.ReadResponse(c.in, r)
}

func logIn(g *gt.Gateway, scheme, user string, headers ...string) {
	g.Get("/", append(headers, "Authorization: "+scheme+" hello")...).WantStatus(401)
	largeToken := strings.Repeat("-", 6<<10) // as Kerberos tickets are
	g.Get("/", append(headers, "Authorization: "+scheme+" user="+user+largeToken)...).Want(200, "page of "+user)
}

func TestLoggedInConnectionBelongsToItsClient(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		var closed atomic.Int32
		g := s.Start(`upstreams: {a: {%s, balance: round_robin, connections: {max_age: 1ms}}, b: {%s}}
			routes: {split: [{upstream: a, weight: 1}, {upstream: b, weight: 1}]}`,
			gt.Servers(loginBackend(s, new(atomic.Int32)), loginBackend(s, new(atomic.Int32))), loginBackend(s, new(atomic.Int32)))
		stranger := g.Client
		for _, scheme := range []string{"NTLM", "Negotiate", "ntlm", "Kerberos"} {
			connect(t, s, g)
			alice := g.Client
			logIn(g, scheme, "alice")
			for range 6 {
				g.Client = stranger
				g.Get("/").WantStatus(401)
				g.Client = alice
				g.Get("/").Want(200, "page of alice")
			}
		}

		g = s.Before(loginBackend(s, &closed))
		stranger = g.Client
		bob := connect(t, s, g)
		logIn(g, "NTLM", "bob")
		testenv.Must(t, bob.Close())
		testenv.Eventually(t, "the server's connection closes with the client's", func() bool { return closed.Load() == 1 })
		g.Client = stranger
		g.Get("/").WantStatus(401)
	})
}

func TestLoginLeavesADrainedServer(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		var closed atomic.Int32
		old, next := loginBackend(s, &closed), loginBackend(s, new(atomic.Int32))
		g := s.Start("upstreams: {app: {%s, connections: {idle_timeout: 1h}}}", old)
		stranger := g.Client
		connect(t, s, g)
		logIn(g, "NTLM", "alice")

		testenv.Must(t, g.SetServers("app", []config.Server{{URL: old.URL, Drain: true}, {URL: next.URL}}))
		testenv.Eventually(t, "the idle login at the drained server closes", func() bool { return closed.Load() == 1 })
		g.Get("/").WantStatus(401)
		logIn(g, "NTLM", "alice")

		testenv.Must(t, g.SetServers("app", []config.Server{{URL: old.URL}, {URL: next.URL}}))
		for range 6 {
			g.Get("/").Want(200, "page of alice")
		}
		equal(t, "connections to the server that was drained", old.Accepted(), 1)
		g.Client = stranger
		for range 6 {
			g.Get("/").WantStatus(401)
		}
	})
}

func TestLoginLeavesABackupWhenAPrimaryIsBack(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		var closed atomic.Int32
		primary, backup := loginBackend(s, new(atomic.Int32)), loginBackend(s, &closed)
		g := s.Before(primary)
		setPrimaryDrained := func(drained bool) {
			testenv.Must(t, g.SetServers("app", []config.Server{{URL: primary.URL, Drain: drained}, {URL: backup.URL, Backup: true}}))
		}
		setPrimaryDrained(true)
		stranger := g.Client
		alice := connect(t, s, g)
		logIn(g, "NTLM", "alice")
		g.Get("/").Want(200, "page of alice")

		setPrimaryDrained(false)
		g.Get("/").WantStatus(401)
		logIn(g, "NTLM", "alice")
		g.Get("/").Want(200, "page of alice")

		setPrimaryDrained(true)
		g.Client = stranger
		g.Get("/").WantStatus(401)
		equal(t, "connections to the backup, one for each client", backup.Accepted(), 2)
		testenv.Must(t, alice.Close())
		testenv.Eventually(t, "the login at the backup closes with the client", func() bool { return closed.Load() == 1 })
	})
}

func TestLoginBehindATrustedProxyIsOneClients(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("trusted_proxies: 127.0.0.1\nupstreams: {app: {%s}}", loginBackend(s, new(atomic.Int32)))
		const alice, bob = "X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2"
		connect(t, s, g)
		logIn(g, "NTLM", "alice", alice)
		g.Get("/", bob).WantStatus(401)
		logIn(g, "NTLM", "bob", bob)
		g.Get("/", alice).Want(200, "page of alice")
	})
}

func TestOtherCredentialsShareConnections(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	b := s.Backend(gt.Say("ok"))
	g := s.Before(b)
	for _, credentials := range []string{"Bearer ntlm", "Basic bnRsbQ==", "Digest username=x"} {
		g.Client = g.NewClient()
		g.Get("/", "Authorization: "+credentials).Want(200, "ok")
	}
	equal(t, "connections to the server", b.Accepted(), 1)
}
