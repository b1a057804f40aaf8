package errorpage_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

func TestPagesReplaceOwnBodiesOnly(t *testing.T) {
	const page, html = "<h1>Sorry</h1>", "text/html; charset=utf-8"
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		app := s.Backend(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadGateway)
			_, _ = io.WriteString(w, "the server's own")
		})
		down, _ := s.Refusing()
		g := s.Start(`upstreams: {app: {%s}, down: {%s}}
			routes:
			- {upstream: app, error_pages: &pages {401: %[3]q, 404: %[3]q, 429: %[3]q, 502: %[3]q, 503: %[3]q}}
			- {match: {path: /down}, upstream: down, error_pages: *pages, request_id: true}
			- {match: {path: /limited}, respond: 200, rate_limit: 1/h, error_pages: *pages}
			- {match: {path: /denied}, respond: 200, deny: 127.0.0.0/8, error_pages: *pages}
			- {match: {path: /closed}, respond: 503, error_pages: *pages}
			- {match: {path: /worded}, respond: {status: 503, body: later}, error_pages: *pages}
			- {match: {path: /file}, files: %[4]q, error_pages: *pages}`, app, down, testenv.TempFile(t, "sorry.html", page), t.TempDir())

		r := g.Get("/down").Want(502, page).WantFault(502, "connection_refused").WantHeader("Content-Type", html).WantHeader("Cache-Control", "no-store")
		if r.Header.Get("X-Request-Id") == "" {
			t.Error("the page lost the request's id")
		}
		g.Get("/limited").WantStatus(200)
		if r := g.Get("/limited").Want(429, page); r.Header.Get("Retry-After") == "" {
			t.Error("the page lost Retry-After")
		}
		g.Do(g.Request(http.MethodHead, "/limited", nil)).Want(429, "").WantHeader("Content-Length", "14")
		g.Get("/closed").Want(503, page)
		g.Get("/file").Want(404, page).WantHeader("Content-Type", html)

		g.Get("/").Want(502, "the server's own")
		g.Get("/worded").Want(503, "later")
		g.Get("/denied").WantStatus(403).WantHeader("Content-Type", "text/plain; charset=utf-8")
		if s.Client.IsH2() {
			g.Post("/limited", "", "Content-Type: application/grpc").Want(200, "").WantHeader("Grpc-Status", "8")
			g.Post("/closed", "", "Content-Type: application/grpc").Want(503, "")
		}
	})
}

func TestPageReplacesAnEncodedRefusal(t *testing.T) {
	t.Parallel()
	s := gatewaytest.New(t)
	service := s.Scripted()
	g := s.Start("routes: {respond: 200, auth: {forward: 'http://%s'}, error_pages: {401: %q}}", service.Address, testenv.TempFile(t, "401.json", "{}"))
	reply := g.Go(g.Request(http.MethodGet, "/", nil))
	service.Accept().Answer("HTTP/1.1 401 No\r\nWWW-Authenticate: Bearer\r\nContent-Encoding: br\r\nContent-Length: 1\r\n\r\nx")
	reply().Want(401, "{}").WantHeader("Content-Type", "application/json").WantHeader("Content-Encoding", "").WantHeader("WWW-Authenticate", "Bearer")
}

func TestReloadReadsPagesAgain(t *testing.T) {
	t.Parallel()
	s, dir := gatewaytest.New(t), t.TempDir()
	const file = "routes: {respond: 503, error_pages: {503: %q}}"
	path := testenv.WriteFile(t, dir, "down.html", "old")
	g := s.Start(file, path)
	testenv.WriteFile(t, dir, "down.html", "new")
	g.Get("/").Want(503, "old")
	testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config(file, path), nil }))
	g.Get("/").Want(503, "new")
}
