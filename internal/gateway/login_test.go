package gateway_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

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
		server.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				closed.Add(1)
			}
		}
	})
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
			alice := g.NewClient()
			g.Client = alice
			logIn(g, scheme, "alice")
			for range 6 {
				g.Client = stranger
				g.Get("/").WantStatus(401)
				g.Client = alice
				g.Get("/").Want(200, "page of alice")
			}
		}

		g = s.Before(loginBackend(s, &closed))
		logIn(g, "NTLM", "bob")
		g.Client.CloseIdleConnections()
		testenv.Eventually(t, "the server's connection closes with the client's", func() bool { return closed.Load() == 1 })
		g.Get("/").WantStatus(401)
	})
}

func TestLoginBehindATrustedProxyIsOneClients(t *testing.T) {
	gt.Drivers(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Start("trusted_proxies: 127.0.0.1\nupstreams: {app: {%s}}", loginBackend(s, new(atomic.Int32)))
		const alice, bob = "X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2"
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
