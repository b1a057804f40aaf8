package admin_test

import (
	"errors"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// awaitPage waits until the status page, as text with a line for each row, matches a pattern or no longer does.
func awaitPage(t *testing.T, g *gt.Gateway, pattern string, present bool) {
	t.Helper()
	tags, wanted := regexp.MustCompile(`(<[^>]*>)+`), regexp.MustCompile(pattern)
	testenv.Eventually(t, "the page changes as to "+pattern, func() bool {
		_, body, _ := strings.Cut(g.Admin("/").Body, "<body>")
		return wanted.MatchString(tags.ReplaceAllString(body, " ")) == present
	})
}

func TestHistoryStaysWithAnUnnamedRoute(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	arrived, release := make(chan bool, 1), make(chan bool)
	backend := s.Backend(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old/held" {
			arrived <- true
			<-release
		}
	})
	const text = "upstreams: {app: {%s}}\nroutes: [%s {match: {path_prefix: /old}, upstream: app, max_requests: 1}]"
	g := s.Start(text, backend, "")
	for range 5 {
		g.Get("/old").WantStatus(http.StatusOK)
	}
	held := g.Go(g.Request(http.MethodGet, "/old/held", nil))
	gt.Receive(t, arrived)
	testenv.Must(t, g.Reload(func() (*config.Config, error) {
		return s.Config(text, backend, "{match: {path_prefix: /new}, upstream: app, max_requests: 1},"), nil
	}))
	g.Get("/new").WantStatus(http.StatusOK)
	g.Get("/old").WantStatus(http.StatusServiceUnavailable)
	close(release)
	held().WantStatus(http.StatusOK)

	g.AwaitMetric(7, "requests_total", "route=route-1")
	g.AwaitMetric(1, "requests_total", "route=route-2")
	awaitPage(t, g, `route-1 /old/\* → app .* 7 [^\d\n]`, true)
	awaitPage(t, g, `route-2 /new/\* → app .* 1 [^\d\n]`, true)
}

func TestFailedReloadShowsUntilOneSucceeds(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	const text = "routes: {respond: {status: 200}}"
	g := s.Start(text)
	_ = g.Reload(func() (*config.Config, error) { return nil, errors.New("f.yaml:3:1: unknown key") })
	awaitPage(t, g, `Reload failed(?s).*The last reload failed.*f.yaml:3:1: unknown key.*Requests`, true)
	testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config(text), nil }))
	awaitPage(t, g, `(?i)reload failed`, false)
}

func TestUncheckedServerIsUnknownUntilItAnswers(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	backend := s.Backend(gt.Say("hello"))
	g := s.Before(backend)
	awaitPage(t, g, backend.Address+" app unknown", true)
	g.Get("/").WantStatus(http.StatusOK)
	awaitPage(t, g, backend.Address+" app up ", true)
}
