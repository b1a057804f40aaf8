package cache_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

const cachedRoute = `
	cache: {purge_from: [127.0.0.1]}
	upstreams: {app: {%s}}
	routes: [{upstream: app, cache: true}]`

// An origin numbers its responses, so that a body shows which request it came from.
type origin struct {
	*gatewaytest.Backend
	requests atomic.Int64
}

// newOrigin sends the headers that the query names. The handler, if any, writes the body in place of the number.
func newOrigin(s *gatewaytest.Setup, handler func(w http.ResponseWriter, r *http.Request, n int64)) *origin {
	o := new(origin)
	o.Backend = s.Backend(func(w http.ResponseWriter, r *http.Request) {
		n := o.requests.Add(1)
		w.Header().Set("Cache-Control", "max-age=1000")
		for name, values := range r.URL.Query() {
			w.Header()[name] = values
		}
		if handler != nil {
			handler(w, r, n)
		} else {
			fmt.Fprint(w, n)
		}
	})
	return o
}

func (o *origin) wantRequests(t *testing.T, want int64) {
	t.Helper()
	if got := o.requests.Load(); got != want {
		t.Errorf("the origin got %d requests, want %d", got, want)
	}
}

func wantStatus(t *testing.T, reply gatewaytest.Reply, start string) gatewaytest.Reply {
	t.Helper()
	if got := reply.Header.Get("Cache-Status"); !strings.HasPrefix(got, "fullbore; "+start) {
		t.Errorf("Cache-Status is %q, want %q", got, start)
	}
	return reply
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for began := time.Now(); !happened(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > gatewaytest.Patience {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func awaitInFlight(t *testing.T, g *gatewaytest.Gateway, n int) {
	t.Helper()
	await(t, fmt.Sprint(n, " requests in flight"), func() bool { return g.InFlight() == n })
}

func reload(t *testing.T, g *gatewaytest.Gateway, cfg *config.Config) {
	t.Helper()
	if err := g.Reload(func() (*config.Config, error) { return cfg, nil }); err != nil {
		t.Fatal(err)
	}
}

func purge(g *gatewaytest.Gateway, target string, fields ...string) gatewaytest.Reply {
	return g.Do(g.Request("PURGE", target, nil, fields...))
}
