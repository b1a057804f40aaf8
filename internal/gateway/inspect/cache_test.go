package inspect_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestHitsAndReasonsAreShownEverywhere(t *testing.T) {
	t.Parallel()
	s, logFile := gatewaytest.New(t), filepath.Join(t.TempDir(), "access.log")
	app := s.Backend(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Cache-Control", "max-age=600") })
	g := s.Start(`
		access_log: %q
		upstreams: {app: {%s}}
		routes: [{name: shop, upstream: app, cache: true}]`, logFile, app)
	g.Get("/a").WantStatus(200)
	g.Get("/a").WantStatus(200)
	g.Get("/b", "Cookie: user=1").WantStatus(200)

	g.AwaitMetric(1, "cache_requests_total", "route=shop", "result=hit")
	g.AwaitMetric(2, "cache_requests_total", "route=shop", "result=miss")
	g.AwaitMetric(1, "cache_not_stored_total", "route=shop", "reason=cookie")
	g.AwaitMetric(256<<20, "cache_memory_limit_bytes")
	if g.Metric("cache_objects") == 0 || g.Metric("cache_memory_bytes") == 0 {
		t.Error("the metrics show an empty cache")
	}
	testenv.Eventually(t, "the log has the results", func() bool {
		lines, _ := os.ReadFile(logFile)
		return strings.Contains(string(lines), `"cache":"hit"`) && strings.Contains(string(lines), `"cache":"miss","cache_not_stored":"cookie"`)
	})
	for _, path := range []string{"/", "/?route=shop"} {
		testenv.Eventually(t, path+" has the hit ratio and the reason", func() bool {
			page := g.Admin(path).Body
			return strings.Contains(page, `"Hit ratio">33`) && strings.Contains(page, "the request has cookies")
		})
	}
}
