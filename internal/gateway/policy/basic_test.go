package policy_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/bcrypt"
	"google.golang.org/grpc/codes"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func userLine(t testing.TB, name, password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	testenv.Must(t, err)
	return name + ":" + string(hash) + "\n"
}

func basicValue(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func basic(credentials string) string { return "Authorization: " + basicValue(credentials) }

func TestBasicAuth(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		users := testenv.TempFile(t, "users", userLine(t, "ann", "open:sesame"))
		g := s.Start(`upstreams: {app: {%s}}
			routes: [{match: {path_prefix: /admin}, upstream: app, auth: {basic: {users_file: %q, realm: 'The "staff"', user_header: X-User}}}, {upstream: app}]`,
			s.Backend(gatewaytest.Echo), users)
		good := basic("ann:open:sesame")
		for range 2 { // hashed, and then remembered
			g.Post("/admin", "body", good, "X-User: root").Want(200, "body").WantHeader("Got-X-User", "ann")
			for _, fields := range [][]string{
				nil, {basic("ann:open")}, {basic("ann:")}, {basic("ann")}, {basic("bob:open:sesame")}, {basic(":")}, {good, good},
				{basic("ann:" + strings.Repeat("x", 5000))}, {"Authorization: Basic !"}, {strings.Replace(good, "Basic", "Bearer", 1)},
			} {
				g.Get("/admin", fields...).WantStatus(401).WantHeader("WWW-Authenticate", `Basic realm="The \"staff\""`)
			}
		}
		g.Get("/admin", strings.Replace(good, "Basic", "bAsIc ", 1)).WantStatus(200)
		g.Get("/", "X-User: root").WantStatus(200).WantHeader("Got-X-User", "")
		for _, path := range []string{"//admin", "/ADMIN", "/admin;x", "/x/..%2Fadmin"} {
			g.Get(path).WantStatus(400)
		}
	})
}

func TestBasicAuthOverGRPC(t *testing.T) {
	call := startGRPC(t, "auth: {basic: %q}", testenv.TempFile(t, "users", userLine(t, "ann", "a")))
	call(codes.Unauthenticated)
	call(codes.Unauthenticated, "authorization", basicValue("ann:b"))
	call(codes.OK, "authorization", basicValue("ann:a"))
}

func TestRoutesWithDifferentUsersDoNotStandInForEachOther(t *testing.T) {
	s := alone(t)
	staff, admins := testenv.TempFile(t, "users", userLine(t, "ann", "a")), testenv.TempFile(t, "users", userLine(t, "bob", "b"))
	g := s.Start(`upstreams: {app: {%s}}
		routes:
		- {match: {path_prefix: /admin}, upstream: app, auth: {basic: %q}}
		- {match: {path_prefix: /wiki}, upstream: app, auth: {basic: {users_file: %q, realm: wiki}}}
		- {upstream: app, auth: {basic: %[3]q}}`, s.Backend(gatewaytest.Echo), admins, staff)
	g.Get("/WIKI", basic("ann:a")).WantStatus(200)
	g.Get("/admin", basic("ann:a")).WantStatus(401)
	g.Get("/ADMIN", basic("ann:a")).WantStatus(400)
}

func TestGroupsPasswordGuardsItsChildren(t *testing.T) {
	users := testenv.TempFile(t, "users", userLine(t, "ann", "a"))
	g := alone(t).Start(`routes:
		- {match: {path_prefix: /admin}, auth: {basic: %q}, routes: [{match: {path: "/admin/{id}"}, respond: 200}]}
		- respond: 204`, users)
	g.Get("/admin/7").WantStatus(401)
	g.Get("/admin/7/8").WantStatus(401)
	g.Get("/Admin/7").WantStatus(400)
	g.Get("/admin/7", basic("ann:a")).WantStatus(200)
}

func TestCheckOfBasicAuth(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFile(t, dir, "users", "")
	const jwt = "jwt: {jwks_url: 'https://a', issuer: a, audience: a}"
	for keys, want := range map[string]string{
		"respond: 200, auth: {basic: {realm: a}}":                           "needs a users_file",
		"respond: 200, auth: {basic: missing}":                              "cannot read users_file",
		`respond: 200, auth: {basic: {users_file: users, realm: "a\nb"}}`:   "control character",
		"respond: 200, auth: {basic: users, " + jwt + "}":                   "both need the Authorization header",
		"auth: {" + jwt + "}, routes: {respond: 200, auth: {basic: users}}": "both need the Authorization header",
	} {
		_, err := config.Load(testenv.WriteFile(t, dir, "fullbore.yaml", "listen: :80\nroutes: {"+keys+"}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestRateLimitByUser(t *testing.T) {
	users := testenv.TempFile(t, "users", userLine(t, "ann", "a")+userLine(t, "bob", "b"))
	g := start(alone(t), gatewaytest.Echo, "auth: {basic: {users_file: %q, user_header: X-User}}, rate_limit: {rate: 1/h, by: 'header:X-User'}", users)
	g.Get("/", basic("ann:wrong")).WantStatus(401)
	g.Get("/", basic("ann:a")).WantStatus(200)
	g.Get("/", basic("ann:a"), "X-User: other").WantStatus(429)
	g.Get("/", basic("bob:b")).WantStatus(200)
}

func TestReloadAppliesTheUsersFile(t *testing.T) {
	s, dir := alone(t), t.TempDir()
	ann := userLine(t, "ann", "a")
	users := testenv.WriteFile(t, dir, "users", ann+userLine(t, "bob", "b")+userLine(t, "cy", "c"))
	const file = "routes: {respond: 200, auth: {basic: %q}}"
	g, cfg := s.Start(file, users), s.Config(file, users)
	if !slices.Contains(config.InputFiles(cfg), users) {
		t.Error("the file is not among those to watch")
	}
	for _, credentials := range []string{"ann:a", "bob:b", "cy:c"} {
		g.Get("/", basic(credentials)).WantStatus(200)
	}

	testenv.WriteFile(t, dir, "users", ann+userLine(t, "bob", "new"))
	testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config(file, users), nil }))
	for credentials, status := range map[string]int{"ann:a": 200, "bob:b": 401, "bob:new": 200, "cy:c": 401} {
		g.Get("/", basic(credentials)).WantStatus(status)
	}

	testenv.WriteFile(t, dir, "users", ann+"bob:hush\n")
	err := g.Reload(func() (*config.Config, error) { return cfg, nil })
	if err == nil || !strings.Contains(err.Error(), users+":2: ") || strings.Contains(err.Error()+g.Log(), "hush") {
		t.Errorf("a bad line gave %v", err)
	}
	g.Get("/", basic("bob:new")).WantStatus(200)
}

// The flood needs minutes of hashing, so the other requests can only finish by passing it.
func TestFloodOfWrongPasswordsHoldsUpNobodyElse(t *testing.T) {
	s, dir := alone(t), t.TempDir()
	s.Client, s.Loops = gatewaytest.H2, 2
	text := userLine(t, "ann", "a") + userLine(t, "bob", "b") + strings.Replace(userLine(t, "slow", "s"), "$04$", "$11$", 1)
	users := testenv.WriteFile(t, dir, "users", text)
	const file = "routes: [{match: {path: /open}, respond: 200}, {respond: 200, auth: {basic: %q}}]"
	g := s.Start(file, users)
	g.Get("/", basic("ann:a")).WantStatus(200)

	ctx, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	const size = 800
	answered := make(chan bool, size)
	for i := range size {
		request := g.Request("GET", "/", nil, basic(fmt.Sprint("ann:guess", i))).WithContext(ctx)
		flood.Go(func() { answered <- g.Do(request).Err == nil })
	}
	gatewaytest.Receive(t, answered)
	testenv.WriteFile(t, dir, "users", text+userLine(t, "cy", "c"))
	testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config(file, users), nil }))
	for range 4 { // on new connections, and so on both loops
		client := g.NewClient()
		for _, request := range [][2]string{{"/open", ":"}, {"/", "ann:a"}, {"/", "bob:b"}} {
			response, err := client.Do(g.Request("GET", request[0], nil, basic(request[1])))
			testenv.Must(t, err)
			_ = response.Body.Close()
			if response.StatusCode != http.StatusOK {
				t.Errorf("%v got %s", request, response.Status)
			}
		}
	}
	if len(answered) > size/2 {
		t.Errorf("the others waited for %d of the flood's requests", len(answered))
	}
}
