package cache_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestHits(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		o := newOrigin(s, nil)
		g := s.Start(cachedRoute, o)
		wantStatus(t, g.Get("/a?Age=7").Want(200, "1"), "fwd=uri-miss; fwd-status=200; stored")
		if hit := wantStatus(t, g.Get("/a?Age=7").Want(200, "1"), "hit; ttl=9"); len(hit.Header["Age"]) != 1 {
			t.Errorf("a hit has the ages %q", hit.Header["Age"])
		}
		wantStatus(t, g.Do(g.Request("HEAD", "/a?Age=7", nil)).Want(200, "").WantHeader("Content-Length", "1"), "hit")
		g.Get("/b").Want(200, "2")
		wantStatus(t, g.Get("/b", "Cache-Control: no-cache").Want(200, "3"), "fwd=request")
		g.Get("/b").Want(200, "3")
		g.Get("/c", "Cache-Control: only-if-cached").WantStatus(504)
		wantStatus(t, g.Do(g.Request("HEAD", "/c", nil)).Want(200, ""), "fwd=uri-miss; fwd-status=200; detail=method")
		g.Get("/c").Want(200, "5")
		wantStatus(t, g.Get("/d?Cache-Control=private").Want(200, "6"), "fwd=uri-miss; fwd-status=200; detail=private")
		g.Get("/d?Cache-Control=private").Want(200, "7")
	})
}

func TestConditionsAndRanges(t *testing.T) {
	const content = "0123456789"
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		o := newOrigin(s, func(w http.ResponseWriter, r *http.Request, _ int64) {
			w.Header().Set("ETag", `"v"`)
			if r.URL.Path == "/chunked" {
				fmt.Fprint(gatewaytest.Flushing(w), content)
			} else {
				http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader(content))
			}
		})
		g := s.Start(cachedRoute, o)
		for _, target := range []string{"/", "/chunked"} {
			g.Get(target, "Range: bytes=2-4").Want(206, "234").WantHeader("Content-Range", "bytes 2-4/10")
			g.Get(target, "Range: bytes=-2", `If-Range: "v"`).Want(206, "89")
			g.Get(target, "Range: bytes=-2", `If-Range: "other"`).Want(200, content)
			g.Get(target, "Range: bytes=20-").Want(416, "").WantHeader("Content-Range", "bytes */10").WantHeader("Cache-Control", "")
			g.Get(target, `If-None-Match: "x", W/"v"`).Want(304, "").WantHeader("ETag", `"v"`)
			several := g.Get(target, "Range: bytes=7-8,0-1").WantStatus(206)
			if !strings.Contains(several.Body, "7-8/10\r\n\r\n78\r\n") || !strings.Contains(several.Body, "0-1/10\r\n\r\n01\r\n") {
				t.Errorf("two ranges give %q", several.Body)
			}
		}
		g.Get("/new", `If-None-Match: "v"`).Want(304, "")
		g.Get("/new").Want(200, content)
		o.wantRequests(t, 3)

		// Once a URL is known to be private, its server sees ranges and conditions again.
		g.Get("/?Cache-Control=private", "Range: bytes=1-1").Want(206, "1")
		wantStatus(t, g.Get("/?Cache-Control=private", "Range: bytes=1-1").Want(206, "1"), "fwd=uri-miss; fwd-status=206")
		g.Get("/other?Cache-Control=private", `If-None-Match: "v"`).Want(304, "")
		o.wantRequests(t, 7)
	})
}

func TestRevalidation(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		var version, cookie atomic.Int64
		o := newOrigin(s, func(w http.ResponseWriter, r *http.Request, n int64) {
			w.Header().Set("ETag", fmt.Sprintf(`"%d"`, version.Load()))
			w.Header().Set("X-Request", fmt.Sprint(n))
			if cookie.Load() != 0 {
				w.Header().Set("Set-Cookie", "a=b")
			}
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(fmt.Sprint("body ", n)))
		})
		g := s.Start(cachedRoute, o)
		const target = "/?Cache-Control=no-cache"
		g.Get(target).Want(200, "body 1")
		wantStatus(t, g.Get(target).Want(200, "body 1").WantHeader("X-Request", "2"), "fwd=stale; fwd-status=304")
		g.Get(target, `If-None-Match: "0"`).Want(304, "")
		g.Get(target, `If-None-Match: "9"`).Want(200, "body 1")
		cookie.Store(1)
		g.Get(target).Want(200, "body 1").WantHeader("Set-Cookie", "a=b")
		cookie.Store(0)
		version.Store(1)
		g.Get(target).Want(200, "body 6").WantHeader("Set-Cookie", "")
		g.Get(target).Want(200, "body 6")
	})
}

func TestStaleWhileRevalidate(t *testing.T) {
	gatewaytest.Drivers(t, func(t *testing.T, s *gatewaytest.Setup) {
		proceed := make(chan struct{})
		o := newOrigin(s, func(w http.ResponseWriter, _ *http.Request, n int64) {
			if n == 1 {
				w.Header().Set("Cache-Control", "max-age=0, stale-while-revalidate=1000")
			} else {
				<-proceed
			}
			fmt.Fprint(w, n)
		})
		g := s.Start(cachedRoute, o)
		g.Get("/").Want(200, "1")
		for range 5 {
			wantStatus(t, g.Get("/").Want(200, "1"), "hit; ttl=-")
		}
		close(proceed)
		await(t, "the new response", func() bool { return g.Get("/").Body == "2" })
		o.wantRequests(t, 2)
	})
}

func TestStaleIfError(t *testing.T) {
	gatewaytest.Drivers(t, func(t *testing.T, s *gatewaytest.Setup) {
		o := newOrigin(s, func(w http.ResponseWriter, r *http.Request, _ int64) {
			w.Header().Set("Cache-Control", "max-age=0, stale-if-error=1000")
			switch r.Header.Get("Fail") {
			case "status":
				w.WriteHeader(http.StatusServiceUnavailable)
			case "connection":
				panic(http.ErrAbortHandler)
			case "silence":
				<-r.Context().Done()
			}
			fmt.Fprint(w, "body", r.Header.Get("Fail"))
		})
		g := s.Start(`
			cache: {purge_from: [127.0.0.1]}
			upstreams: {app: {%s}}
			routes: [{upstream: app, cache: true, timeouts: {response: 1s}}]`, o)
		g.Get("/").Want(200, "body")
		for _, failure := range []string{"status", "connection", "silence"} {
			wantStatus(t, g.Get("/", "Fail: "+failure).Want(200, "body"), "fwd=stale")
		}
		purge(g, "/").WantStatus(200)
		g.Get("/", "Fail: status").Want(503, "bodystatus")
	})
}

func TestCompressedOnce(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		text := strings.Repeat("some text ", 1000)
		o := newOrigin(s, func(w http.ResponseWriter, _ *http.Request, _ int64) { _, _ = io.WriteString(w, text) })
		g := s.Start(`
			upstreams: {app: {%s}}
			routes: [{upstream: app, cache: true, compress: true, request_headers: {remove: [Accept-Encoding]}}]`, o)
		first := g.Get("/", "Accept-Encoding: gzip").WantHeader("Content-Encoding", "gzip")
		// Only a stored body has a length, since compress learns it at the end.
		hit := g.Get("/", "Accept-Encoding: gzip").Want(200, first.Body).WantHeader("Content-Length", fmt.Sprint(len(first.Body)))
		wantStatus(t, hit, "hit").WantHeader("Content-Encoding", "gzip")
		wantStatus(t, g.Get("/").Want(200, text), "fwd=vary-miss")
		wantStatus(t, g.Get("/", "Accept-Encoding: gzip", "Range: bytes=0-3").Want(206, "some"), "hit")
		g.Get("/", "Accept-Encoding: gzip", "Cache-Control: no-transform").Want(200, text)
		o.wantRequests(t, 2)
	})
}

func TestRequestsThatPassBy(t *testing.T) {
	s := gatewaytest.New(t)
	o := newOrigin(s, nil)
	g := s.Start(cachedRoute, o)
	g.Get("/").Want(200, "1")
	wantStatus(t, g.Get("/", "Connection: Upgrade", "Upgrade: websocket").Want(200, "2"), "fwd=bypass")
	g.Do(g.Request("GET", "/", io.MultiReader(strings.NewReader("a body of unknown length")))).Want(200, "3")
	g.Get("/", "Content-Type: application/grpc").Want(200, "4")
	g.Get("/").Want(200, "1")
	g.Get("/", "Authorization: NTLM TlRMTVNTUAABAAAA").Want(200, "5")
	g.Get("/").Want(200, "6") // the server knows this connection's user
}

func TestAttemptsAreRecorded(t *testing.T) {
	s := gatewaytest.New(t)
	o := newOrigin(s, func(w http.ResponseWriter, r *http.Request, _ int64) { fmt.Fprint(w, r.URL.Path) })
	g := s.Start(`
		upstreams: {app: {%s}}
		routes: [{upstream: app, cache: true, match: {path_prefix: /api}, strip_prefix: true}]`, o)
	g.Get("/api/a").Want(200, "/a")
	g.Get("/api/a").Want(200, "/a")
	if requests := g.Admin("/requests").Body; !strings.Contains(requests, o.Address) {
		t.Errorf("no request names its server:\n%s", requests)
	}
}

func TestOtherBackends(t *testing.T) {
	s := gatewaytest.New(t)
	root := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(root, "a.txt"), []byte("file"), 0o600))
	o := newOrigin(s, nil)
	cfg := s.Config(`
		upstreams: {app: {%s}}
		routes:
		- {files: {root: %q}, upstream: app, cache: {default_ttl: 1h}, match: {path_prefix: /site}, strip_prefix: true}`, o, root)
	g := s.Start(cachedRoute, o)
	cfg.Routes = append(cfg.Routes, config.Route{Handler: gatewaytest.Say("handler"), Cache: &config.RouteCache{DefaultTTL: time.Hour}})
	reload(t, g, cfg)
	for target, body := range map[string]string{"/site/a.txt": "file", "/site/none": "1", "/other": "handler"} {
		wantStatus(t, g.Get(target).Want(200, body), "fwd=uri-miss; fwd-status=200; stored")
		wantStatus(t, g.Get(target).Want(200, body), "hit")
	}
}
