package policy_test

import (
	"compress/gzip"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var page = strings.Repeat("all work and no play ", 200)

func decoder(t *testing.T, coding string, body io.Reader) io.Reader {
	t.Helper()
	switch coding {
	case "gzip":
		r, err := gzip.NewReader(body)
		testenv.Must(t, err)
		return r
	case "zstd":
		r, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
		testenv.Must(t, err)
		t.Cleanup(r.Close)
		return r
	}
	return body
}

func wantCoded(t *testing.T, r gatewaytest.Reply, coding, text string) {
	t.Helper()
	if got := r.Header.Get("Content-Encoding"); got != coding || r.Err != nil {
		t.Errorf("got the coding %q (error %v), want %q", got, r.Err, coding)
	} else if body, err := io.ReadAll(decoder(t, coding, strings.NewReader(r.Body))); err != nil || string(body) != text {
		t.Errorf("%s: decoded %d bytes (error %v), want %d", coding, len(body), err, len(text))
	}
}

// servePage takes headers for its reply from the query.
func servePage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("ETag", `"v1"`)
	for name, values := range r.URL.Query() {
		w.Header()[name] = values
	}
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(page))
}

func TestAcceptEncoding(t *testing.T) {
	g := start(alone(t), servePage, "compress: true")
	for accept, want := range map[string]string{
		"gzip": "gzip", "GZIP": "gzip", "gzip, zstd": "zstd", "*": "zstd", "br, gzip;q=0.001": "gzip", "zstd;q=0.5, gzip ; Q=0.8": "gzip",
		"zstd;q=0, *": "gzip", "gzip;q=1.000, identity": "gzip", "identity;q=0, gzip;q=0.1": "gzip",
		"": "", "br": "", "gzip;q=0": "", "gzip;q=0.000": "", "*;q=0": "", "gzip;q=0.5, identity": "", "gzip;q=2": "", "gzip;q=": "", "gzipped": "",
	} {
		t.Run(accept, func(t *testing.T) {
			wantCoded(t, g.Get("/", "Accept-Encoding: "+accept).WantHeader("Vary", "Accept-Encoding"), want, page)
		})
	}
}

func TestWhatIsCompressed(t *testing.T) {
	const accept = "Accept-Encoding: gzip"
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		g := start(s, servePage, "compress: true")
		wantCoded(t, g.Get("/", accept).WantHeader("ETag", `W/"v1-fullbore"`).WantHeader("Accept-Ranges", "").WantHeader("Content-Length", ""), "gzip", page)
		wantCoded(t, g.Get("/").WantHeader("ETag", `"v1"`).WantHeader("Vary", "Accept-Encoding"), "", page)
		wantCoded(t, g.Get("/?Content-Type=application/problem%2Bjson&Vary=accept-encoding", accept).WantHeader("Vary", "accept-encoding"), "gzip", page)
		g.Do(g.Request("HEAD", "/", nil, accept)).Want(200, "").WantHeader("Content-Encoding", "gzip").WantHeader("Content-Length", "")
		g.Get("/", accept, `If-None-Match: W/"v1"`).Want(304, "").WantHeader("ETag", `W/"v1"`).WantHeader("Vary", "Accept-Encoding")
		g.Get("/", accept, `If-None-Match: "v1"`).Want(304, "").WantHeader("ETag", `"v1"`)
		g.Get("/", accept, "Range: bytes=4-2003").Want(206, page[4:2004]).WantHeader("ETag", `"v1"`)
		g.Get("/", accept, "Cache-Control: no-transform").Want(200, page)
		for _, query := range []string{
			"Cache-Control=public,+No-Transform", "Content-Encoding=br", "Content-Type=image/png", "Content-Type=text/event-stream",
		} {
			g.Get("/?"+query, accept).Want(200, page).WantHeader("Vary", "").WantHeader("ETag", `"v1"`)
		}
		start(s, servePage, "compress: {min_size: 1MB}").Get("/", accept).Want(200, page)
	})
}

func TestCompressedStreamsFlowBothWays(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		g := start(s, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			gatewaytest.Echo(w, r)
			w.Header().Set(http.TrailerPrefix+"X-Sum", "ok")
		}, "compress: {types: text/event-stream}")
		for _, coding := range []string{"gzip", "zstd"} {
			upload, feed := io.Pipe()
			go func() { _, _ = io.WriteString(feed, "hello") }()
			response, err := g.Client.Do(g.Request("POST", "/", upload, "Accept-Encoding: "+coding))
			testenv.Must(t, err)
			events := decoder(t, coding, response.Body)
			gatewaytest.Expect(t, events, "hello")
			for i := range 5 {
				_, _ = fmt.Fprintf(feed, "data: %d\n\n", i)
				gatewaytest.Expect(t, events, fmt.Sprintf("data: %d\n\n", i))
			}
			testenv.Must(t, feed.Close())
			if rest, err := io.ReadAll(events); err != nil || len(rest) > 0 || response.Trailer.Get("X-Sum") != "ok" {
				t.Errorf("%s: the end is %q, %v, with trailers %v", coding, rest, err, response.Trailer)
			}
			testenv.Must(t, response.Body.Close())
		}
	})
}

func noise(size int) string {
	random := make([]byte, size/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return hex.EncodeToString(random)
}

func TestLargeAndCutBodies(t *testing.T) {
	text := noise(1 << 20)
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		g := start(s, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(len(text)))
			if r.URL.Path == "/cut" {
				_, _ = io.WriteString(gatewaytest.Flushing(w), text[:1000])
				panic(http.ErrAbortHandler)
			}
			_, _ = io.WriteString(w, text)
		}, "compress: true")
		for _, coding := range []string{"gzip", "zstd", ""} {
			wantCoded(t, g.Get("/", "Accept-Encoding: "+coding), coding, text)
			if r := g.Get("/cut", "Accept-Encoding: "+coding); r.Err == nil && r.Status == 200 {
				t.Errorf("%s: a cut body passed for whole", coding)
			}
		}
	})
}

func TestSlowReaderHoldsTheServer(t *testing.T) {
	text := noise(1 << 20)
	gatewaytest.Each(t, []gatewaytest.Pair{{Client: gatewaytest.H1, Server: gatewaytest.H1}, {Client: gatewaytest.H2, Server: gatewaytest.H2}}, func(t *testing.T, s *setup) {
		var megabytes atomic.Int64
		over := make(chan struct{})
		g := start(s, func(w http.ResponseWriter, _ *http.Request) {
			defer close(over)
			for err := error(nil); err == nil && megabytes.Add(1) < 100; {
				_, err = io.WriteString(w, text)
			}
		}, "compress: true")
		body := g.Open(g.Request("GET", "/", nil, "Accept-Encoding: zstd"))
		await(t, "the server stops", func() bool {
			before := megabytes.Load()
			time.Sleep(300 * time.Millisecond)
			return megabytes.Load() == before
		})
		if n := megabytes.Load(); n >= 100 {
			t.Errorf("the server sent %d MiB that nobody read", n)
		}
		gatewaytest.Expect(t, decoder(t, "zstd", body), text+text)
		testenv.Must(t, body.Close())
		gatewaytest.Receive(t, over)
		g.AwaitMetric(0, "requests_in_flight")
	})
}

func TestCompressedReplyBeforeTheUploadEnds(t *testing.T) {
	gatewaytest.Drivers(t, func(t *testing.T, s *setup) {
		backend := s.Scripted()
		g := s.Start("upstreams: {app: {%s}}\nroutes: {upstream: app, compress: true}", backend)
		client := g.Dial().Send("POST / HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\nContent-Length: 9\r\n\r\n")
		server := backend.Accept().Answer(fmt.Sprintf("HTTP/1.1 400 No\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(page), page))
		testenv.Must(t, server.Close())
		wantCoded(t, client.Reply(), "gzip", page)
		g.AwaitMetric(0, "requests_in_flight")
	})
}

func TestEncodersComeBack(t *testing.T) {
	g := start(alone(t), func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(gatewaytest.Flushing(w), page)
		if r.URL.Path == "/endless" {
			<-r.Context().Done()
		}
	}, "compress: true")
	for range 300 { // more than there are
		_ = g.Open(g.Request("GET", "/endless", nil, "Accept-Encoding: zstd")).Close()
		g.Get("/", "Accept-Encoding: zstd").WantHeader("Content-Encoding", "zstd")
	}
}
