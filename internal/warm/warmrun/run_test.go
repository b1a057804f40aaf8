package warmrun_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
	"github.com/fullbore-go/fullbore/internal/warm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const page = "http://site.test/a"

func TestNodeIsDialedOnTheURLsPortUnderTheURLsName(t *testing.T) {
	t.Parallel()
	certificate := testenv.NewCertificate(t, "www.site.test")
	node := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName != "www.site.test" {
			w.WriteHeader(http.StatusMisdirectedRequest)
		}
	}, func(s *httptest.Server) {
		s.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Certificate}}
		s.StartTLS()
	})
	site := strings.Replace(node.address, "127.0.0.1", "www.site.test", 1)
	run(t, warm.Warm, "https://"+site+"/a b/é?v=2", "--node", "127.0.0.1", "--cacert", certificate.CertFile).want(1, 0, 0)
	node.want(t, "GET "+site+"/a%20b/%C3%A9?v=2")
	run(t, warm.Warm, "https://other.test/", "--node", node.address, "--cacert", certificate.CertFile).want(0, 1, 0, "not other.test", "--cacert")
}

func TestPlainNodeBehindATerminatorIsToldTheScheme(t *testing.T) {
	t.Parallel()
	node := newRecorder(t, nil)
	run(t, warm.Purge, "https://site.test/a", "--node", node.URL, "-X", "ban", "--no-verify").want(1, 0, 0)
	node.want(t, "BAN site.test/a https")
	run(t, warm.Warm, "https://site.test/a", "--node", node.address, "--retries", "0").want(0, 1, 0, "does not speak TLS")
}

func TestNodesComeFromFilesAndNames(t *testing.T) {
	t.Parallel()
	nodes := testenv.TempFile(t, "list", "\ufeff# Edge nodes\r\n# eu\r\n10.0.0.5\r\n\r\nedges.test:81 # two\r\n127.0.0.1:81\r\n")
	o := run(t, warm.Warm, page, "--nodes-file", nodes, "--dry-run").want(0, 0, 3, `"10.0.0.5"`, `"127.0.0.1:81"`, `"[::1]:81"`)
	if o.URLs != 1 {
		t.Errorf("%d URLs", o.URLs)
	}
}

func TestBodyIsReadWholeAndACutOneFails(t *testing.T) {
	t.Parallel()
	node := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip") // which it is not
		if r.URL.Path == "/cut" {
			w.Header().Set("Content-Length", "9999999")
		}
		_, _ = w.Write(make([]byte, 3<<20))
	})
	if o := run(t, warm.Warm, node.URL+"/whole").want(1, 0, 0); o.Bytes != 3<<20 {
		t.Errorf("read %d bytes", o.Bytes)
	}
	run(t, warm.Warm, node.URL+"/cut", "--retries", "0").want(0, 1, 0, "cut short")
}

func TestPurgesComeBeforeWarmingForEachVariant(t *testing.T) {
	t.Parallel()
	node := newRecorder(t, nil)
	run(t, warm.Purge, page, page, "--node", node.address, "--warm", "--no-verify", "--vary", "Accept-Encoding: gzip", "--vary", "Accept-Encoding: br").want(6, 0, 0)
	node.want(t, "PURGE site.test/a", "PURGE site.test/a gzip", "PURGE site.test/a br", "GET site.test/a", "GET site.test/a gzip", "GET site.test/a br")
}

func TestVerifyReadsEachCachesWordOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	for headers, reason := range map[string]string{
		`Cache-Status: "a, b"; fwd=miss, edge; hit; ttl=5`: "", "X-Cache: MISS, HIT": "", "X-Cache: Hit from cloudfront": "",
		"X-Cache-Status: STALE": "", "CF-Cache-Status: HIT": "", "Age: 3": "", "X-Varnish: 5 3|Age: 0": "",
		`Cache-Status: origin; hit, edge; fwd=miss; detail="; hit;"`: "missed again",
		"X-Cache: MISS from white.test|Age: 9":                       "missed again",
		"X-Cache: MISS|Cache-Control: max-age=5, no-store":           "Cache-Control: no-store",
		"CF-Cache-Status: BYPASS|Cache-Control: private":             "Cache-Control: private",
		"X-Cache-Status: MISS|Set-Cookie: id=1":                      "Set-Cookie",
		"X-Cache: white1 MISS":                                       "missed again", "X-Cache: compass1 hit/3": "", "X-Cache: TCP_MEM_HIT": "", "X-Cache: RefreshHit from cloudfront": "",
		"Cache-Status: edge; hit|X-Cache: MISS|X-Varnish: 5": "", "Cache-Status: edge; fwd=miss|X-Cache-Status: HIT": "missed again",
		"Server: plain": "does not tell",
	} {
		node := newRecorder(t, replying(200, strings.Split(headers, "|")...))
		o := run(t, warm.Warm, node.URL, "--verify")
		if reason == "" {
			o.want(1, 0, 0, `"hit_ratio":1`)
		} else {
			o.want(0, 1, 0, reason, `"hit_ratio":0`)
		}
	}
}

func TestRedirectIsReportedAndFollowedOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	node := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
		if to := map[string]string{"/a": "/b", "/b": "http://other.test/", "/loop": "loop"}[r.URL.Path]; to != "" {
			replying(301, "Location: "+to)(w, r)
		}
	})
	run(t, warm.Warm, page, "--node", node.address).want(1, 0, 0, "redirects to http://site.test/b")
	run(t, warm.Warm, page, "--node", node.address, "-L").want(1, 0, 0, "redirects to http://other.test/")
	node.want(t, "GET site.test/a", "GET site.test/a", "GET site.test/b")
	run(t, warm.Warm, node.URL+"/loop", "-L").want(0, 1, 0, "more than 5 redirects")
}

func TestAnswersToAPurge(t *testing.T) {
	t.Parallel()
	for _, status := range []int{404, 412} {
		run(t, warm.Purge, newRecorder(t, replying(status)).URL).want(1, 0, 0, `"not_cached":1`, "had none of the URLs")
	}
	for _, status := range []int{403, 405, 501} {
		run(t, warm.Purge, newRecorder(t, replying(status)).URL, "--warm").want(0, 1, 1, "access list")
	}
	run(t, warm.Purge, newRecorder(t, replying(200, "X-Cache: HIT")).URL, "--verify").want(0, 1, 0, "old copy is still served")
	run(t, warm.Purge, newRecorder(t, replying(200, "X-Cache: HIT, MISS", "Age: 900")).URL, "--verify").want(0, 1, 0, "a cache behind this node")
	run(t, warm.Purge, newRecorder(t, replying(200, "X-Cache: HIT, MISS", "Age: 0")).URL, "--verify").want(1, 0, 0)
	run(t, warm.Purge, newRecorder(t, nil).URL, "--verify").want(0, 1, 0, "does not tell")
}

func TestRetryAfterSlowsTheNodeABoundedNumberOfTimes(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	node := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			replying(429, "Retry-After: 1")(w, r)
		}
	})
	if o := run(t, warm.Warm, node.URL).want(1, 0, 0); o.DurationSeconds < 1 {
		t.Errorf("it was back after %v s", o.DurationSeconds)
	}
	busy := newRecorder(t, replying(503))
	run(t, warm.Warm, page, "--node", busy.address).want(0, 1, 0, "status 503")
	busy.want(t, "GET site.test/a", "GET site.test/a", "GET site.test/a")
}

func TestRatesAndConcurrencyAreKept(t *testing.T) {
	t.Parallel()
	var inFlight, over atomic.Int32
	first, second := newRecorder(t, func(http.ResponseWriter, *http.Request) {
		if inFlight.Add(1) > 2 {
			over.Add(1)
		}
		time.Sleep(5 * time.Millisecond)
		inFlight.Add(-1)
	}), newRecorder(t, nil)
	for flag, least := range map[string]float64{"--node-rate": 0.19, "-R": 0.39} {
		o := run(t, warm.Warm, "--from", pages(t, 11), "--node", first.address+","+second.address, flag, "50").want(22, 0, 0)
		if o.DurationSeconds < least {
			t.Errorf("with %s it took %v s", flag, o.DurationSeconds)
		}
	}
	over.Store(0)
	run(t, warm.Warm, "--from", pages(t, 30), "--node", first.address, "-c", "2").want(30, 0, 0)
	if over.Load() > 0 {
		t.Error("more than two requests were in flight")
	}
}

// The list is larger than what stays in memory, so the stuck node's share waits on disk.
func TestStuckNodeHoldsUpNoOtherAndItsShareIsSaved(t *testing.T) {
	t.Parallel()
	const n = 6000
	ctx, interrupt := context.WithCancel(t.Context())
	var stuck atomic.Bool
	stuck.Store(true)
	quick, slow := newRecorder(t, nil), newRecorder(t, func(_ http.ResponseWriter, r *http.Request) {
		if stuck.Load() {
			<-r.Context().Done()
		}
	})
	failures, done := filepath.Join(t.TempDir(), "failures"), make(chan *outcome)
	go func() {
		done <- runIn(ctx, t, warm.Warm, "--from", pages(t, n), "--node", quick.address, "--node", slow.address, "--failures", failures, "--timeout", "5m")
	}()
	testenv.Eventually(t, "the quick node has finished", func() bool { return len(quick.seen()) == n })
	interrupt()
	o := <-done
	o.want(o.Succeeded, 0, 2*n-o.Succeeded, "were not done")
	if o.Nodes[slow.address].NotDone != n {
		t.Errorf("the stuck node has %+v", o.Nodes[slow.address])
	}

	stuck.Store(false)
	run(t, warm.Warm, "--from", failures, "--failures", failures).want(o.NotDone, 0, 0)
	if left, err := os.ReadFile(failures); len(left) > 0 || err != nil || len(slow.seen()) < n {
		t.Errorf("%d bytes are left (%v), and the node saw %d", len(left), err, len(slow.seen()))
	}
}

func TestDeadNodeFailsOnlyItsShareAndSoon(t *testing.T) {
	t.Parallel()
	live := newRecorder(t, nil)
	o := run(t, warm.Warm, "--from", pages(t, 2000), "--node", live.address, "--node", "127.0.0.1:1", "--max-failures", "5").want(2000, 2000, 0, "the node is down")
	if o.Nodes[live.address].Succeeded != 2000 {
		t.Errorf("the live node has %+v", o.Nodes[live.address])
	}
}

func TestMaxFailuresProtectsTheOrigin(t *testing.T) {
	t.Parallel()
	node := newRecorder(t, replying(500))
	run(t, warm.Warm, "--from", pages(t, 100), "--node", node.address, "-c", "1", "--max-failures", "5").want(0, 5, 95, "--max-failures")
}

func TestTimeoutsCountTowardMaxFailures(t *testing.T) {
	t.Parallel()
	hung := newRecorder(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	flags := []string{"--from", pages(t, 3), "--node", hung.address, "-c", "1", "--retries", "0", "--timeout", "1s", "--max-failures", "1"}
	run(t, warm.Warm, flags...).want(0, 1, 2, "--max-failures")
	run(t, warm.Warm, append(flags, "--node", newRecorder(t, nil).address)...).want(3, 3, 0)
}

func TestHeadersNeverGoToOtherHosts(t *testing.T) {
	t.Parallel()
	other := newRecorder(t, nil)
	site := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/map" {
			fmt.Fprintf(w, "<urlset><url><loc>http://%s/own</loc></url><url><loc>%s/theirs</loc></url></urlset>", r.Host, other.URL)
		}
	})
	run(t, warm.Warm, "--from", site.URL+"/map", "-H", "X-Secret: s").want(1, 0, 1, "--allow-host "+other.address)
	site.want(t, "GET "+site.address+"/map gzip s", "GET "+site.address+"/own s")
	run(t, warm.Warm, "--from", site.URL+"/map", "-H", "X-Secret: s", "--allow-host", other.address).want(2, 0, 0)
	moved := newRecorder(t, replying(302, "Location: "+other.URL+"/map"))
	run(t, warm.Warm, "--from", moved.URL, "-H", "X-Secret: s").want(0, 0, 0)
	other.want(t, "GET "+other.address+"/theirs", "GET "+other.address+"/map gzip")
}

func TestSitemapThatOnlyTheNodesCanServe(t *testing.T) {
	t.Parallel()
	node := newRecorder(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "https://%s/a\n", r.Host) })
	run(t, warm.Warm, "--from", "https://127.0.0.1:1/list", "--node", node.URL).want(1, 0, 0)
	node.want(t, "GET 127.0.0.1:1/list gzip https", "GET 127.0.0.1:1/a https")
}

func TestAgentActsOnEachLineAsItArrives(t *testing.T) {
	t.Parallel()
	usual, named := newRecorder(t, nil), newRecorder(t, nil)
	stdin, tasks := io.Pipe()
	results, stdout := io.Pipe()
	admin, done := testenv.FreeAddress(t), make(chan error)
	go func() {
		done <- execute(t.Context(), stdin, stdout, io.Discard, warm.Warm, "--from", "-", "--node", usual.address, "--jsonl", "--admin", admin)
	}()
	lines := bufio.NewScanner(results)
	for _, c := range [][2]string{
		{"junk", `{"ok":false,"skipped":true,"place":"stdin:1"`},
		{page, `"ok":true`},
		{page, `"ok":true`},
		{"what?", `{"ok":false,"place":"stdin:4"`},
		{`{"url":"` + page + `","action":"burn"}`, `the action \"burn\" is not`},
		{`{"id":7,"url":"` + page + `","action":"purge","headers":{"X-Secret":"s"},"nodes":["` + named.address + `"],"timeout":"20s"}`, `{"id":"7",`},
	} {
		fmt.Fprintln(tasks, c[0])
		if !lines.Scan() || !strings.Contains(lines.Text(), c[1]) {
			t.Errorf("%s gave %s", c[0], lines.Text())
		}
	}
	metrics := newVisitorWith(t, "")("http://"+admin+"/metrics", "")
	if want := `fullbore_warm_requests_total{node="` + usual.address + `",result="succeeded"} 2`; !strings.Contains(metrics, want) {
		t.Errorf("the metrics lack %s", want)
	}
	_ = tasks.Close()
	if <-done == nil {
		t.Error("bad lines did not fail the run")
	}
	usual.want(t, "GET site.test/a", "GET site.test/a")
	named.want(t, "PURGE site.test/a s", "GET site.test/a s", "GET site.test/a s", "PURGE site.test/a s")
}

func TestTasksForOneURLKeepTheirOrder(t *testing.T) {
	t.Parallel()
	var purging, overtaken atomic.Bool
	node := newRecorder(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			overtaken.Store(purging.Load())
			return
		}
		purging.Store(true)
		time.Sleep(50 * time.Millisecond)
		purging.Store(false)
	})
	run(t, warm.Purge, "--from", testenv.TempFile(t, "list", page+"\n"+`{"url":"`+page+`","action":"warm"}`), "--node", node.address, "--no-verify").want(2, 0, 0)
	node.want(t, "PURGE site.test/a", "GET site.test/a")
	if overtaken.Load() {
		t.Error("the URL was warmed while it was being purged")
	}
}

func TestWrongCallSendsNothing(t *testing.T) {
	t.Parallel()
	node := newRecorder(t, nil)
	for want, args := range map[string][]string{
		"--from: open":             {"--from", "no-such-file"},
		"write --from":             {testenv.TempFile(t, "list", page)},
		"--node: node":             {"--node", "http://10.0.0.1/path"},
		":2: node":                 {"--nodes-file", testenv.TempFile(t, "list", "10.0.0.1\n10.0.0.2:http\n")},
		"names no node":            {"--nodes-file", testenv.TempFile(t, "list", "# none\n")},
		"--vary: header":           {"--vary", "gzip"},
		"--failures":               {"--failures", filepath.Join("no", "such", "folder")},
		`node ""`:                  {"--node", ""},
		":1: node":                 {"--nodes-file", testenv.TempFile(t, "list", "edge1 127.0.0.1\n127.0.0.2\n")},
		`:1: node "cache1 cache2"`: {"--nodes-file", testenv.TempFile(t, "list", "cache1 cache2\n127.0.0.2\n")},
		`:2: node "a,b"`:           {"--nodes-file", testenv.TempFile(t, "list", "\na,b\n")},
		"a heading or a node":      {"--nodes-file", testenv.TempFile(t, "list", "node\n127.0.0.2\n")},
		"-c must be":               {"-c", "0"},
	} {
		if o := run(t, warm.Warm, append(args, node.URL)...); o.err == nil || !strings.Contains(o.err.Error(), want) {
			t.Errorf("%q gave %v", args, o.err)
		}
	}
	node.want(t)
}

func TestNodesTextStaysTextInTheSummary(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	node := newRecorder(t, replying(302, "Location: ftp:\u009b31m"))
	if err := execute(t.Context(), nil, &out, &out, warm.Warm, node.URL); err != nil || strings.Contains(out.String(), "\u009b") || !strings.Contains(out.String(), "1 succeeded") {
		t.Errorf("%v with %q", err, out.String())
	}
	out.Reset()
	if err := execute(t.Context(), nil, &out, io.Discard, warm.Warm, node.URL, "--jsonl"); err != nil || !strings.Contains(out.String(), `ftp:\u009b31m`) {
		t.Errorf("%v with %q", err, out.String())
	}
}
