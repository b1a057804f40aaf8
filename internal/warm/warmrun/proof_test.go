package warmrun_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
	"github.com/fullbore-go/fullbore/internal/warm"
)

// A mockCache stores every page but those under /mine. It accepts each purge, and does those that obeys allows.
type mockCache struct {
	mu     sync.Mutex
	stored map[string]bool
	gets   int
	obeys  func(r *http.Request) bool
}

func (c *mockCache) serve(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := r.Host + r.URL.Path
	if r.Method != http.MethodGet {
		if c.obeys(r) {
			delete(c.stored, key)
		}
		return
	}
	c.gets++
	w.Header().Set("X-Cache", map[bool]string{true: "HIT", false: "MISS"}[c.stored[key]])
	if strings.HasPrefix(r.URL.Path, "/mine") {
		w.Header().Set("Cache-Control", "private")
	} else {
		c.stored[key] = true
	}
}

func newMockCache(t *testing.T, obeys func(*http.Request) bool) (*mockCache, string) {
	c := &mockCache{stored: map[string]bool{}, obeys: obeys}
	return c, newRecorder(t, c.serve).address
}

func always(*http.Request) bool { return true }
func never(*http.Request) bool  { return false }

func TestPurgeIsProvedOnASampleOfEachNode(t *testing.T) {
	t.Parallel()
	good, goodNode := newMockCache(t, always)
	_, badNode := newMockCache(t, never)
	failures := testenv.TempFile(t, "failures", "")
	o := run(t, warm.Purge, "--from", pages(t, 200), "--node", goodNode, "--node", badNode, "--failures", failures).want(200, 200, 0, `"warnings":[]`)
	if saved, _ := os.ReadFile(failures); o.Nodes[badNode].Failed != 200 || strings.Count(string(saved), badNode) != 200 {
		t.Errorf("the node that keeps its copies has %+v", o.Nodes[badNode])
	}
	if good.gets > 20 || len(good.stored) > 0 {
		t.Errorf("the proof took %d fetches, and left %d pages cached", good.gets, len(good.stored))
	}
}

func TestSamplePassesOverPagesThatShowNothingAndCoversEachSite(t *testing.T) {
	t.Parallel()
	_, node := newMockCache(t, func(r *http.Request) bool { return r.Host == "good.test" })
	var urls []string
	for i := range 5 {
		urls = append(urls, fmt.Sprint("good.test/", i), fmt.Sprint("bad.test/mine", i))
	}
	run(t, warm.Purge, append(urls, "bad.test/page", "--node", node, "-c", "1")...).want(10, 1, 0, "bad.test/page on", "not all checked")
}

func TestCopyThatAVisitorStoresAfterThePurgeIsNotTheOld(t *testing.T) {
	t.Parallel()
	var purges atomic.Int32
	cache, node := newMockCache(t, func(*http.Request) bool { return purges.Add(1) > 1 })
	cache.stored["site.test/a"] = true
	run(t, warm.Purge, page, "--node", node).want(1, 0, 0, `"warnings":[]`)
}

func TestPurgeThatCannotBeConfirmedWarnsAndFailsVerify(t *testing.T) {
	t.Parallel()
	for _, handler := range []http.HandlerFunc{
		nil,
		replying(200, "Cache-Control: no-cache"),
		replying(200, "X-Cache: MISS", "Cache-Control: max-age=60"),
		replying(200, "X-Cache-Status: BYPASS"),
		func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				replying(403, "X-Cache: MISS")(w, r)
			}
		},
	} {
		node := newRecorder(t, handler)
		run(t, warm.Purge, node.URL).want(1, 0, 0, "could not be confirmed")
		run(t, warm.Purge, node.URL, "--verify").want(0, 1, 0, "cannot verify")
		run(t, warm.Purge, node.URL, "--no-verify").want(1, 0, 0, "none was confirmed")
	}
}

func TestPageThatAlwaysMissesIsGoneOnlyIfItsDateAdvances(t *testing.T) {
	t.Parallel()
	fresh := newRecorder(t, replying(200, "X-Cache: MISS"))
	stored := newRecorder(t, replying(200, "X-Cache: MISS", "Date: "+time.Now().UTC().Format(http.TimeFormat)))
	undated := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Date"] = nil
		replying(200, "X-Cache: MISS")(w, r)
	})
	o := run(t, warm.Purge, page, "--verify", "--node", fresh.address, "--node", stored.address, "--node", undated.address)
	o.want(1, 2, 0, "marked as a miss each time")
	if o.Nodes[fresh.address].Succeeded != 1 {
		t.Errorf("the node that stores nothing has %+v", o.Nodes[fresh.address])
	}
}

func TestOnlyAPageIsVerified(t *testing.T) {
	t.Parallel()
	away := newRecorder(t, replying(301, "Location: http://other.test/", "X-Cache: HIT"))
	run(t, warm.Warm, away.URL).want(1, 0, 0, "whose page was not warmed")
	run(t, warm.Warm, away.URL, "--verify", "-L").want(0, 1, 0, "is a redirect")
	run(t, warm.Warm, newRecorder(t, replying(302)).URL).want(0, 1, 0, "no Location")
	for _, status := range []int{302, 500} {
		var calls atomic.Int32
		node := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
			if calls.Add(1) > 1 {
				replying(status, "X-Cache: HIT")(w, r)
			}
		})
		run(t, warm.Warm, node.URL, "--verify").want(0, 1, 0, fmt.Sprint("status ", status))
	}
}

func TestNothingToDoIsNoSuccess(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "\n# none\n", "url\n", "<urlset/>", "<sitemapindex><sitemap/></sitemapindex>", `{"url":"` + page + `","method":"PURGE"}`} {
		site := newRecorder(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
		for _, source := range []string{testenv.TempFile(t, "list", text), site.URL, "-"} {
			if err := execute(t.Context(), strings.NewReader(text), io.Discard, io.Discard, warm.Warm, "--from", source, "--node", site.address); err == nil {
				t.Errorf("%q from %s passed", text, source)
			}
		}
		site.want(t, "GET "+site.address+"/ gzip")
	}
}

func TestSitemapsAreRetriedAsPagesAre(t *testing.T) {
	t.Parallel()
	const pages = "<urlset><url><loc>/1</loc></url><url><loc>/2</loc></url></urlset>"
	cut := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			_, _ = io.WriteString(w, text[:40])
		}
	}
	for _, c := range []struct {
		fail             http.HandlerFunc
		times, succeeded int
		seconds          float64
		said             string
	}{
		{replying(503, "Retry-After: 1"), 1, 2, 1, ""},
		{replying(502), 2, 2, 0, ""},
		{replying(502), 3, 0, 0, "status 502"},
		{replying(404), 1, 0, 0, "status 404"},
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 1, 2, 0, ""},
		{cut(pages), 1, 2, 0, ""},
		{cut(strings.Replace(pages, "1", "3", 1)), 1, 1, 0, "the file had changed"},
	} {
		var calls atomic.Int32
		site := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == "/index":
				_, _ = io.WriteString(w, "<sitemapindex><sitemap><loc>pages</loc></sitemap></sitemapindex>")
			case r.URL.Path != "/pages":
			case int(calls.Add(1)) <= c.times:
				c.fail(w, r)
			default:
				_, _ = io.WriteString(w, pages)
			}
		})
		o := run(t, warm.Warm, "--from", site.URL+"/index").want(c.succeeded, 0, 0, c.said)
		if o.DurationSeconds < c.seconds || (o.BadLines > 0) != (c.said != "") {
			t.Errorf("after %v s: %s", o.DurationSeconds, o.stderr)
		}
	}
}

func TestFoldedResponseHeaderIsRead(t *testing.T) {
	t.Parallel()
	node := newRecorder(t, func(w http.ResponseWriter, _ *http.Request) {
		c, _, _ := http.NewResponseController(w).Hijack()
		defer c.Close()
		_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\nCache-Status: edge;\r\n hit\r\n\r\n/page")
	})
	run(t, warm.Warm, "--from", node.URL+"/list", "--verify").want(1, 0, 0)
}
