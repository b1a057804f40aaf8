package warmrun_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/warm"
)

// A shop is our own cache before a server whose pages show a version, and have their first segment as a tag.
type shop struct {
	*gatewaytest.Gateway
	version atomic.Int32
}

func newShop(t *testing.T, purgeFrom string) *shop {
	t.Parallel()
	s, setup := new(shop), gatewaytest.New(t)
	app := setup.Backend(func(w http.ResponseWriter, r *http.Request) {
		tag := strings.Split(r.URL.Path, "/")[1]
		w.Header().Set("Surrogate-Key", "all "+tag)
		if tag != "timeless" {
			w.Header().Set("Cache-Control", "public, max-age=600")
			w.Header().Set("Set-Cookie", "visited=1")
		}
		fmt.Fprint(w, s.version.Load())
	})
	s.Gateway = setup.Start(`
		cache: {purge_from: [%s]}
		upstreams: {app: {%s}}
		routes: [{upstream: app, cache: true}]`, purgeFrom, app)
	return s
}

func TestWarmAndPurgeOurOwnCache(t *testing.T) {
	s := newShop(t, "127.0.0.1")
	run(t, warm.Warm, s.URL+"/a", s.URL+"/b", s.URL+"/c", "--verify").want(3, 0, 0, `"hit_ratio":1`, `"warnings":[]`)
	s.version.Store(1)
	run(t, warm.Purge, s.URL+"/a").want(1, 0, 0, `"warnings":[]`)
	run(t, warm.Purge, s.URL+"/b", "--verify", "--warm").want(2, 0, 0, `"warnings":[]`)
	s.version.Store(2)
	s.Get("/a").Want(200, "2")
	s.Get("/b").Want(200, "1")
	s.Get("/c").Want(200, "0")
	run(t, warm.Warm, s.URL+"/timeless", "--verify").want(0, 1, 0, "no_lifetime")
}

func TestPurgeOurOwnCacheByTag(t *testing.T) {
	s := newShop(t, "127.0.0.1")
	run(t, warm.Warm, s.URL+"/shoes/1", s.URL+"/shoes/2", s.URL+"/hats/1", s.URL+"/socks/1").want(4, 0, 0)
	s.version.Store(1)
	run(t, warm.Purge, s.URL+"/shoes/1", "--tag", "shoes", "--tag", "hats").want(1, 0, 0, `"warnings":[]`)
	s.Get("/shoes/2").Want(200, "1")
	s.Get("/hats/1").Want(200, "1")

	run(t, warm.Purge, s.URL+"/socks/1", "--tag", "shoes").want(1, 0, 0, "could not be confirmed")
	run(t, warm.Purge, s.URL+"/socks/1", "--tag", "shoes", "--verify").want(0, 1, 0, "shows none of the tags")
	s.Get("/socks/1").Want(200, "0")
}

func TestPurgeFromAnUnlistedAddressFails(t *testing.T) {
	s := newShop(t, "192.0.2.1")
	run(t, warm.Purge, s.URL+"/a").want(0, 1, 0, "403", "access list")
}
