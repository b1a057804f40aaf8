package warmrun_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
	"github.com/fullbore-go/fullbore/internal/warm"
)

const varnishConfig = `vcl 4.1;
backend origin { .host = "%s"; .port = "%s"; }
sub vcl_recv {
	if (req.method == "PURGE" && req.url !~ "^/passed") { return (purge); }
	if (req.method == "PURGE") { return (pass); }
}
sub vcl_deliver {
	if (req.url ~ "quiet") { unset resp.http.X-Varnish; unset resp.http.Via; }
	if (req.url ~ "ageless") { unset resp.http.Age; }
}
`

// The module's one-line form crashes nginx 1.22, so purges go to a named location.
const nginxConfig = `load_module %s;
daemon off; master_process off; pid nginx.pid; error_log stderr; %s
events {}
http {
	access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	proxy_cache_path cache keys_zone=pages:1m;
	server {
		listen %s;
		proxy_cache pages; proxy_cache_key $host$request_uri; add_header X-Cache-Status $upstream_cache_status;
		proxy_set_header Host $host; proxy_set_header Accept-Encoding $http_accept_encoding;
		location / { error_page 418 = @purge; if ($request_method = PURGE) { return 418; } proxy_pass http://%[4]s; }
		location /passed { proxy_pass http://%[4]s; }
		location /passed/silent { add_header X-Other 1; proxy_pass http://%[4]s; }
		location /relayed { proxy_cache off; proxy_pass http://%[4]s; }
		location /forced { proxy_ignore_headers Cache-Control; proxy_cache_valid 1h; proxy_pass http://%[4]s; }
		location @purge { proxy_cache_purge pages $host$request_uri; }
	}
}
`

func startCache(t *testing.T, address, config string, command func(dir, file string) *exec.Cmd) {
	dir := t.TempDir()
	file := filepath.Join(dir, "config")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := command(dir, file)
	cmd.Stderr = t.Output()
	if cmd.Start() != nil {
		t.Fatal("cannot start", cmd)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Signal(os.Interrupt), cmd.Wait() })
	testenv.Eventually(t, "the cache listens", func() bool {
		c, err := net.Dial("tcp", address)
		return err == nil && c.Close() == nil
	})
}

var caches = map[string]func(t *testing.T, address, origin string){
	"varnish": func(t *testing.T, address, origin string) {
		program := testenv.Program(t, "varnishd")
		host, port, _ := net.SplitHostPort(origin)
		startCache(t, address, fmt.Sprintf(varnishConfig, host, port), func(dir, file string) *exec.Cmd {
			return exec.Command(program, "-F", "-j", "none", "-T", "none", "-n", filepath.Join(dir, "work"), "-a", address, "-f", file,
				"-s", "malloc,16m", "-p", "thread_pool_min=10", "-p", "vsl_space=1m")
		})
	},
	"nginx": func(t *testing.T, address, origin string) {
		program, module, user := testenv.Program(t, "nginx"), testenv.File(t, "/usr/lib/nginx/modules/ngx_http_cache_purge_module.so"), ""
		if os.Geteuid() == 0 {
			user = "user root;"
		}
		startCache(t, address, fmt.Sprintf(nginxConfig, module, user, address, origin), func(dir, file string) *exec.Cmd {
			return exec.Command(program, "-p", dir, "-e", "stderr", "-c", file)
		})
	},
}

// newVisitor returns a function that gets a page, under another Host if one is given.
func newVisitor(t *testing.T) func(url, host string) string {
	return newVisitorWith(t, browserEncodings)
}

func newVisitorWith(t *testing.T, encodings string) func(url, host string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	return func(url, host string) string {
		request, _ := http.NewRequest(http.MethodGet, url, nil)
		request.Host = host
		if encodings != "" {
			request.Header.Set("Accept-Encoding", encodings)
		}
		reply, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return string(body)
	}
}

// newOrigin answers every method with 200, and with headers that depend on the path's last segment.
func newOrigin(t *testing.T) *recorder {
	return newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=3600")
		switch path.Base(r.URL.Path) {
		case "mine":
			w.Header().Set("Cache-Control", "private")
		case "by-encoding":
			w.Header().Set("Vary", "Accept-Encoding")
		case "by-agent":
			w.Header().Set("Vary", "User-Agent")
		case "moved":
			http.Redirect(w, r, "/target", http.StatusMovedPermanently)
		}
		_, _ = io.WriteString(w, "hello")
	})
}

// startTiers starts caches in a row before an origin, and returns the URL of the first.
func startTiers(t *testing.T, origin *recorder, names ...string) string {
	next := origin.address
	for _, name := range slices.Backward(names) {
		address := testenv.FreeAddress(t)
		caches[name](t, address, next)
		next = address
	}
	return "http://" + next
}

func TestBrowserHitsWhatWasWarmedOnNginx(t *testing.T) {
	t.Parallel()
	origin := newOrigin(t)
	url := startTiers(t, origin, "nginx") + "/by-encoding"
	reachesOrigin := func(encodings string) bool {
		before := len(origin.seen())
		newVisitorWith(t, encodings)(url, "")
		return len(origin.seen()) > before
	}
	run(t, warm.Warm, url, "--verify", "--vary", "Accept-Encoding:").want(2, 0, 0)
	if reachesOrigin(browserEncodings) || reachesOrigin("") || !reachesOrigin("gzip") {
		t.Error("the wrong variants were warmed")
	}
	run(t, warm.Purge, url).want(1, 0, 0, "a copy for each Accept-Encoding")
	for _, encodings := range []string{browserEncodings, "", "gzip"} {
		if !reachesOrigin(encodings) {
			t.Errorf("the copy for %q outlived the purge", encodings)
		}
	}
}

func TestPurgeReachesEachEncodingsCopyOnNginx(t *testing.T) {
	t.Parallel()
	var version atomic.Int32
	site := startTiers(t, newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
		replying(200, "Cache-Control: max-age=3600", "Vary: Accept-Encoding")(w, r)
		fmt.Fprint(w, version.Load())
	}), "nginx")
	var urls []string
	for i := range 8 {
		urls = append(urls, fmt.Sprint(site, "/", i))
	}
	wantCurrent := func(when string) {
		encodings := []string{browserEncodings, "", "gzip", "br"}
		for i, url := range urls {
			for j := range encodings {
				encoding := encodings[(i+j)%len(encodings)] // each in turn is the first
				if got := newVisitorWith(t, encoding)(url, ""); got != fmt.Sprint(version.Load()) {
					t.Errorf("%s, %s with %q is of version %s", when, url, encoding, got)
				}
			}
		}
	}
	wantCurrent("at first")
	for _, flag := range []string{"--verify=false", "--verify"} {
		version.Add(1)
		run(t, warm.Purge, slices.Concat(urls, []string{flag, "--vary", "Accept-Encoding: br"})...).want(16, 0, 0)
		wantCurrent("after a purge with " + flag)
	}
}

func TestVerdictIsThatOfTheNodeThatWasAsked(t *testing.T) {
	for _, tiers := range [][]string{{"varnish", "nginx"}, {"nginx", "varnish"}, {"varnish", "varnish"}, {"nginx", "nginx"}} {
		t.Run(strings.Join(tiers, " before "), func(t *testing.T) {
			t.Parallel()
			url := startTiers(t, newOrigin(t), tiers...)
			run(t, warm.Warm, url+"/a", url+"/passed", "--verify").want(2, 0, 0) // the second tier missed
			// It fails if the second tier gives its copy an Age of over a second, and otherwise warns.
			if o := run(t, warm.Purge, url+"/a", "--verify"); !strings.Contains(o.stdout, "a cache behind this node") {
				t.Errorf("the second tier's copy went unnoticed: %s", o.stdout)
			}
			run(t, warm.Purge, url+"/passed").want(0, 1, 0, "old copy is still served")
			switch strings.Join(tiers, " ") {
			case "varnish nginx":
				run(t, warm.Warm, url+"/forced/mine", "--verify").want(0, 1, 0, "private") // the second tier hits
				run(t, warm.Warm, url+"/quiet", "--verify").want(1, 0, 0)
				run(t, warm.Warm, url+"/forced/quiet/mine", "--verify").want(0, 1, 0, "private")
			case "nginx varnish", "nginx nginx": // the node says nothing, and repeats the second tier's miss
				run(t, warm.Purge, url+"/passed/silent").want(1, 0, 0, "could not be confirmed")
				run(t, warm.Purge, url+"/passed/silent", "--verify").want(0, 1, 0, "cannot verify")
			}
		})
	}
}

func TestHitBehindASilentNodeIsNotTheNodes(t *testing.T) {
	const behind = "reported by a cache behind"
	verify := func(t *testing.T, node, target string) *outcome {
		return run(t, warm.Warm, "site.test"+target, "--node", node, "--verify")
	}
	t.Run("nginx before varnish", func(t *testing.T) {
		t.Parallel()
		tier := startTiers(t, newOrigin(t), "varnish")
		node := testenv.FreeAddress(t)
		caches["nginx"](t, node, strings.TrimPrefix(tier, "http://"))
		verify(t, node, "/relayed").want(0, 1, 0, behind)
		verify(t, node, "/relayed/quiet").want(0, 1, 0, behind) // only Age tells
		run(t, warm.Warm, node+"/relayed", "--verify").want(1, 0, 0, behind)
		verify(t, tier, "/passed/silent").want(1, 0, 0)
		verify(t, node, "/passed/silent").want(1, 0, 0, `"warnings":[]`) // the node has stored the tier's hit
	})
	t.Run("varnish before nginx", func(t *testing.T) {
		t.Parallel()
		node := startTiers(t, newOrigin(t), "varnish", "nginx")
		verify(t, node, "/forced/quiet/ageless/mine").want(0, 1, 0, behind)
		verify(t, node, "/a").want(1, 0, 0, `"warnings":[]`)
		verify(t, node, "/quiet").want(1, 0, 0, `"warnings":[]`)
	})
	t.Run("a proxy that signs Via", func(t *testing.T) {
		t.Parallel()
		var requests atomic.Int32
		node := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
			transaction := fmt.Sprint("X-Varnish: ", 10+requests.Add(1), " 3")
			replying(200, transaction, "Via: 1.1 varnish (Varnish/7.1), 1.1 edge")(w, r)
		})
		verify(t, node.address, "/").want(0, 1, 0, behind)
	})
}

// Only Age tells, and a copy from the last second has the Age of a miss.
func TestPurgeOnAVarnishThatHidesItsHeaders(t *testing.T) {
	t.Parallel()
	url := startTiers(t, newOrigin(t), "varnish")
	run(t, warm.Warm, url+"/quiet", url+"/passed/quiet").want(2, 0, 0)
	run(t, warm.Purge, url+"/quiet", url+"/passed/quiet", "--verify").want(1, 1, 0, "/passed/quiet on "+url[len("http://"):]+": the old copy")
}

func TestRealCaches(t *testing.T) {
	for name, start := range caches {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			origin := newOrigin(t)
			address, visit := testenv.FreeAddress(t), newVisitor(t)
			start(t, address, origin.address)
			do := func(action warm.Action, target string, flags ...string) *outcome {
				return run(t, action, append(flags, "https://site.test"+target, "--node", "http://"+address)...)
			}
			wantOrigin := func(reached bool) {
				t.Helper()
				before := len(origin.seen())
				if body := visit("http://"+address+"/a?v=2", "site.test"); body != "hello" || len(origin.seen()) > before != reached {
					t.Errorf("a visitor got %q; the origin should be reached: %v", body, reached)
				}
			}
			do(warm.Warm, "/a?v=2", "--verify").want(1, 0, 0)
			wantOrigin(false)
			do(warm.Purge, "/a?v=2").want(1, 0, 0)
			wantOrigin(true)
			do(warm.Purge, "/a?v=2", "--warm", "--verify").want(2, 0, 0)
			wantOrigin(false)
			do(warm.Purge, "/a?v=2", "--verify", "--vary", "Accept-Encoding: gzip").want(2, 0, 0) // both share one copy
			do(warm.Purge, "/never").want(1, 0, 0)
			do(warm.Warm, "/mine", "--verify").want(0, 1, 0, "Cache-Control: private")
			do(warm.Warm, "/passed", "--verify").want(1, 0, 0)
			do(warm.Purge, "/passed", "--verify").want(0, 1, 0, "old copy is still served")
			do(warm.Purge, "/passed").want(0, 1, 0, "old copy is still served")
			do(warm.Purge, "/passed/never-fetched").want(0, 1, 0, "old copy is still served")
			do(warm.Purge, "/a?v=2").want(1, 0, 0, `"warnings":[]`)
			do(warm.Purge, "/mine").want(1, 0, 0, "could not be confirmed")
			do(warm.Purge, "/mine", "--verify").want(1, 0, 0)
			do(warm.Warm, "/moved", "--verify").want(0, 1, 0, "is a redirect", `"hit_ratio":0`)
			do(warm.Warm, "/moved", "--verify", "-L").want(1, 0, 0)
			do(warm.Warm, "/by-agent", "--verify").want(0, 1, 0, "a copy for each User-Agent")
			do(warm.Warm, "/by-agent", "--verify", "-H", "User-Agent: mine").want(1, 0, 0)
		})
	}
}
