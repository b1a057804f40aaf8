package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// In these tests a route stays the same while something that it depends on changes.

func sayHeader(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get(name)) }
}

func TestUnchangedRouteFollowsTheOtherRoutesToItsUpstream(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ header, value, otherRoute, seen string }{
		"identity": {"X-User", "root", "auth: {forward: {url: 'http://127.0.0.1:1', copy_headers: X-User}}", ""},
		"path":     {"X-Original-URL", "/other", "allow: 10.0.0.0/8", ""},
		"tag":      {"If-Match", `W/"v1-fullbore"`, "compress: true", `"v1"`},
	} {
		t.Run(name, func(t *testing.T) {
			s := gt.New(t)
			alone := fmt.Sprintf("upstreams: {app: {%s}}\nroutes:\n- {name: open, upstream: app}\n", s.Backend(sayHeader(c.header)))
			field := c.header + ": " + c.value
			g := s.Start("%s", alone)
			g.Get("/", field).Want(200, c.value)
			testenv.Must(t, reload(g, s.Config("%s- {match: {path: /other}, upstream: app, %s}", alone, c.otherRoute)))
			g.Get("/", field).Want(200, c.seen)
			testenv.Must(t, reload(g, s.Config("%s", alone)))
			g.Get("/", field).Want(200, c.value)
		})
	}
}

func TestUnchangedRouteFollowsItsUpstreamsSettings(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	failing := s.Backend(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	servers := gt.Servers(failing, s.Backend(gt.Say("good")))
	const file = "upstreams: {app: {%s, balance: round_robin, ejection: {off: true}, retry: {statuses: [%d]}}}\nroutes: {split: [{upstream: app, weight: 1}]}"
	g := s.Start(file, servers, 502)
	equal(t, "good responses without retries", tally(g, 6)["good"], 3)
	testenv.Must(t, reload(g, s.Config(file, servers, 503)))
	equal(t, "good responses with retries", tally(g, 6)["good"], 6)
}

func TestRoutesThatMoveKeepTheirOwnPlans(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	file := func(numbers ...int) string {
		var routes []string
		for _, n := range numbers {
			routes = append(routes, fmt.Sprintf("{match: {path: /%d}, respond: {body: r%[1]d}}", n))
		}
		return "routes: [" + strings.Join(routes, ", ") + "]"
	}
	g := s.Start("%s", file(1))
	for _, numbers := range [][]int{{1, 2, 3}, {4, 3, 1, 2}, {2, 4}, {1, 2, 3, 4}} {
		testenv.Must(t, reload(g, s.Config("%s", file(numbers...))))
		for _, n := range numbers {
			g.Get(fmt.Sprint("/", n)).Want(200, fmt.Sprint("r", n))
		}
	}
}

func TestReloadSeesAConfigThatWasEditedInPlace(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	const oldKey, newKey = "0123456789abcdef", "fedcba9876543210"
	file := fmt.Sprintf("upstreams: {app: {%s}}\nroutes: {upstream: app, auth: {api_keys: {keys: [%s]}}}", s.Backend(gt.Say("old")), oldKey)
	g, cfg := s.Start("%s", file), s.Config("%s", file)
	testenv.Must(t, reload(g, cfg))
	g.Get("/", "X-API-Key: "+oldKey).Want(200, "old")
	cfg.Routes[0].Auth.APIKeys.Keys[0] = newKey
	cfg.Upstreams["app"].Servers[0].URL = s.Backend(gt.Say("new")).URL
	testenv.Must(t, reload(g, cfg))
	g.Get("/", "X-API-Key: "+oldKey).WantStatus(401)
	g.Get("/", "X-API-Key: "+newKey).Want(200, "new")
}
