package files_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/fullbore-go/fullbore/internal/gateway/backend/files"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestFilesOfEverySize(t *testing.T) {
	everyClient(t, func(t *testing.T, s *gatewaytest.Setup) {
		root := newFolder(t, nil)
		g := s.Start("routes: {files: %q}", root)
		for _, size := range []int{0, 1, 64<<10 + 1, files.MaxHeld, files.MaxHeld + 1, 3<<20 + 17} {
			name, text := fmt.Sprint("/", size), pattern(size, size)
			root.write(name, text, longAgo)
			g.Get(name).Want(200, text).WantHeader("Content-Length", fmt.Sprint(size))
			g.Do(g.Request(http.MethodHead, name, nil)).Want(200, "").WantHeader("Content-Length", fmt.Sprint(size))
			g.Get(name+"?again").Want(200, text)
		}
	})
}

func TestPipelinedResponsesKeepTheirOrder(t *testing.T) {
	large := pattern(1, 5<<20)
	root := newFolder(t, map[string]string{"large": large, "small": "small"})
	gatewaytest.Drivers(t, func(_ *testing.T, s *gatewaytest.Setup) {
		wire := s.Start("routes: {files: %q}", root).Dial()
		wire.Send(strings.Repeat("GET /large HTTP/1.1\r\nHost: a\r\n\r\nGET /small HTTP/1.1\r\nHost: a\r\n\r\n", 2))
		for range 2 {
			wire.Reply().Want(200, large)
			wire.Reply().Want(200, "small")
		}
	})
}

func TestTypes(t *testing.T) {
	root := newFolder(t, map[string]string{
		"a.HTML": "é", "a.mjs": "1", "a.wasm": "1", "a": "<html>", "old.html": "caf\xe9 noir",
		"cut.txt": "a" + strings.Repeat("é", files.MaxHeld),
	})
	g := setUp(t).Start("routes: {files: %q}", root)
	for name, want := range map[string]string{
		"/a.HTML": "text/html; charset=utf-8", "/a.mjs": "text/javascript; charset=utf-8", "/a.wasm": "application/wasm",
		"/a": "application/octet-stream", "/old.html": "text/html", "/cut.txt": "text/plain; charset=utf-8",
	} {
		g.Get(name).WantStatus(200).WantHeader("Content-Type", want)
	}
}

func TestFoldersAndExtensions(t *testing.T) {
	root := newFolder(t, map[string]string{
		"index.html": "home", "docs/index.htm": "docs", "bare/a": "a", "about.html": "about", "about/team.html": "team",
		"a b/index.html": "blank", "evil.test/index.html": "evil",
	})
	g := setUp(t).Start(`routes:
		- {files: {root: %[1]q, index: [index.html, index.htm], extensions: .html}}
		- {match: {path_prefix: /strip}, strip_prefix: true, files: %[1]q}
		- {match: {path_prefix: /new}, rewrite: {prefix: /a%%20b}, files: %[1]q}
		- {match: {path_prefix: /fixed}, rewrite: {path: /a%%20b}, files: %[1]q}
		- {match: {path_regex: '^/group/(.*)'}, rewrite: {path: '/{{param 1}}'}, files: %[1]q}
		- {match: {path_prefix: /none}, strip_prefix: true, files: {root: %[1]q, index: none}}`, root)
	for target, want := range map[string]string{
		"/": "home", "/docs/": "docs", "/about": "about", "/about/team": "team", "/strip/": "home", "/new/": "blank", "//docs//": "docs",
		"/fixed": "blank", "/group/a%20b/": "blank",
	} {
		rawGet(g, target).Want(200, want)
	}
	for target, want := range map[string]string{
		"/docs?a=b": "/docs/?a=b", "/strip": "/strip/", "/strip/a%20b": "/strip/a%20b/", "/new": "/new/",
		"//evil.test": "/evil.test/", "/x/..//evil.test": "/evil.test/", "/group/a%20b": "/group/a%20b/",
	} {
		rawGet(g, target).Want(301, "").WantHeader("Location", want)
	}
	for _, target := range []string{"/bare", "/bare/", "/about.html/", "/about/", "/none/", "/missing", "/about.html/x"} {
		g.Get(target).Want(404, "404 Not Found\n")
	}
	g.Post("/", "body").WantStatus(405).WantHeader("Allow", "GET, HEAD")
	if failures := g.Metric("failures_total"); failures != 0 {
		t.Errorf("%v misses counted as failures", failures)
	}
}

func TestSinglePageApp(t *testing.T) {
	root := newFolder(t, map[string]string{"index.html": "app", "assets/main.js": "code", ".env": "secret"})
	g := setUp(t).Start(`routes:
		- {match: {path_prefix: /app}, strip_prefix: true, files: {root: %[1]q, fallback: /index.html}}
		- {files: {root: %[1]q, fallback: /missing.html}}`, root)
	for _, target := range []string{"/app", "/app/", "/app/index.html", "/app/users/7?tab=1", "/app/assets", "/app/assets/x", "/app/a%2Fb"} {
		g.Get(target).Want(200, "app").WantHeader("Cache-Control", "no-cache").WantHeader("Content-Type", "text/html; charset=utf-8")
	}
	g.Get("/app/assets/main.js").Want(200, "code").WantHeader("Cache-Control", "")
	g.Get("/app/users/8", "If-None-Match: "+g.Get("/app/").Header.Get("ETag")).Want(304, "")
	g.Get("/app/.env").WantStatus(404)
	g.Get("/other").WantStatus(404)
}

func TestTheFileOrElseTheUpstream(t *testing.T) {
	root := newFolder(t, map[string]string{"index.html": "home", "a.txt": "file", "bare/a": "a", ".env": "secret"})
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		app := s.Backend(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", len(body))
		})
		down, _ := s.Refusing()
		g := s.Start(`upstreams: {app: {%[2]s}, down: {%[3]s}}
			routes:
			- {files: %[1]q, upstream: app}
			- {match: {path_prefix: /v1}, strip_prefix: true, files: %[1]q, upstream: app}
			- {match: {path_prefix: /down}, files: %[1]q, upstream: down}`, root, app, down)
		for range 2 { // from the disk, and from the cache
			g.Get("/a.txt").Want(200, "file")
			g.Get("/v1/a.txt").Want(200, "file")
			for _, target := range []string{"/users/7?a=b", "/missing", "/bare", "/bare/", "/bare/b", "/.env", "/a.txt/x", "/a%2Fb"} {
				g.Get(target).Want(200, "GET "+target+" 0")
			}
			g.Get("/v1/other?a").Want(200, "GET /other?a 0")
			g.Post("/a.txt", "body").Want(200, "POST /a.txt 4")
		}
		body := pattern(1, 300_000)
		g.Do(g.Request(http.MethodGet, "/search", strings.NewReader(body))).Want(200, "GET /search 300000")
		g.Do(g.Request(http.MethodGet, "/index.html", strings.NewReader("unwanted"))).Want(200, "home")
		if r := g.Do(g.Request(http.MethodGet, "/down", strings.NewReader("body"))); r.Status < 502 {
			t.Errorf("a refusing upstream gave %d, %v", r.Status, r.Err)
		}
		if !s.Client.IsH2() && !s.Server.IsH2() {
			g.Get("/", "Connection: Upgrade", "Upgrade: websocket").Want(200, "GET / 0")
		}
		g.AwaitMetric(0, "requests_in_flight")
	})
}

func TestTwins(t *testing.T) {
	large := pattern(1, files.MaxHeld+1)
	root := newFolder(t, map[string]string{
		"a.js": "plain", "a.js.br": "br", "a.js.zst": "zstd", "a.js.gz": "gzip", "lone.js.gz": "gzip", "stale.js.gz": "old",
		"large.js": large + "!", "large.js.gz": large,
	})
	root.write("stale.js", "new", longAgo.Add(time.Minute))
	g := setUp(t).Start("routes: {files: %q, response_headers: {set: {Vary: Origin}}}", root)
	tags := map[string]string{}
	for accepted, want := range map[string]string{
		"": "plain", "gzip, deflate, br, zstd": "br", "GZIP": "gzip", "gzip, zstd": "zstd", "br;q=0.5, gzip;q=0.9": "gzip", "*": "br",
		"br;q=0, *": "zstd", "gzip;q=0": "plain", "gzip;q=0.1, identity": "plain", "deflate": "plain",
	} {
		r := g.Get("/a.js", "Accept-Encoding: "+accepted).Want(200, want).WantHeader("Content-Encoding", strings.TrimPrefix(want, "plain"))
		r.WantHeader("Vary", "Origin|Accept-Encoding").WantHeader("Content-Type", "text/javascript; charset=utf-8")
		tags[r.Header.Get("ETag")] = want
		g.Get("/a.js", "Accept-Encoding: "+accepted, "If-None-Match: "+r.Header.Get("ETag")).Want(304, "").WantHeader("Vary", "Origin|Accept-Encoding")
	}
	if len(tags) != 4 {
		t.Errorf("the four variants have the tags %v", tags)
	}
	g.Get("/a.js", "Accept-Encoding: gzip", "Range: bytes=0-1").Want(206, "pl").WantHeader("Content-Encoding", "")
	g.Get("/a.js.gz", "Accept-Encoding: gzip").Want(200, "gzip").WantHeader("Content-Encoding", "").WantHeader("Content-Type", "application/gzip")
	g.Get("/large.js", "Accept-Encoding: gzip").Want(200, large).WantHeader("Content-Encoding", "gzip")
	g.Get("/stale.js", "Accept-Encoding: gzip").Want(200, "new")
	g.Get("/lone.js", "Accept-Encoding: gzip").WantStatus(404)
}

func TestOlderTwinIsServedOnlyIfItHoldsTheSameBytes(t *testing.T) {
	text := pattern(1, files.MaxHeld+1)
	var zipped strings.Builder
	zipper := gzip.NewWriter(&zipped)
	_, err := io.WriteString(zipper, text)
	testenv.Must(t, errors.Join(err, zipper.Close()))
	root := newFolder(t, nil)
	originals := map[string]string{"/copied": text, "/edited": "!" + text[1:], "/longer": text + "!", "/shorter": text[:len(text)-1]}
	for name, original := range originals {
		root.write(name+".gz", zipped.String(), longAgo)
		root.write(name+".zst", string(zstd.EncodeTo(nil, []byte(text))), longAgo)
		root.write(name, original, longAgo.Add(time.Hour))
	}
	g := setUp(t).Start("routes: {files: %q}", root)
	for name, original := range originals {
		for _, coding := range []string{"gzip", "zstd"} {
			r := g.Get(name, "Accept-Encoding: "+coding)
			if original == text {
				r.WantHeader("Content-Encoding", coding)
			} else {
				r.Want(200, original).WantHeader("Content-Encoding", "")
			}
		}
	}
}

func TestCompressOnTop(t *testing.T) {
	texts := map[string]string{"small.txt": strings.Repeat("small ", 1000), "large.txt": pattern(1, 1<<20)}
	root := newFolder(t, texts)
	root.write("twin.txt", texts["small.txt"], longAgo)
	root.write("twin.txt.gz", "as it is", longAgo)
	everyClient(t, func(t *testing.T, s *gatewaytest.Setup) {
		g := s.Start("routes: {files: %q, compress: true}", root)
		for name, text := range texts {
			r := g.Get("/"+name, "Accept-Encoding: gzip").WantStatus(200).WantHeader("Content-Encoding", "gzip").WantHeader("Vary", "Accept-Encoding")
			decoder, err := gzip.NewReader(strings.NewReader(r.Body))
			testenv.Must(t, err)
			if got, err := io.ReadAll(decoder); err != nil || string(got) != text {
				t.Errorf("%s decodes to %d other bytes, and %v", name, len(got), err)
			}
			tag := r.Header.Get("ETag")
			g.Get("/"+name, "Accept-Encoding: gzip", "If-None-Match: "+tag).Want(304, "").WantHeader("ETag", tag)
			g.Get("/"+name, "Range: bytes=0-9", "If-Range: "+tag).Want(200, text)
			g.Get("/"+name, "Accept-Encoding: gzip", "Range: bytes=2000-3999").Want(206, text[2000:4000])
		}
		g.Get("/twin.txt", "Accept-Encoding: gzip").Want(200, "as it is").WantHeader("Vary", "Accept-Encoding")
	})
}
