package warm

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

// startFixedServer answers each request with the same 4 KiB page, at as little cost as it can.
func startFixedServer(b *testing.B) (address string) {
	page := []byte("HTTP/1.1 200 OK\r\nServer: cache\r\nDate: Mon, 02 Jan 2006 15:04:05 GMT\r\nContent-Type: text/html\r\n" +
		"Cache-Control: max-age=3600\r\nVary: Accept-Encoding\r\nETag: \"abc\"\r\nAge: 3\r\nX-Cache: HIT\r\nContent-Length: 4096\r\n\r\n" +
		strings.Repeat("x", 4096))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	go func() {
		c, err := listener.Accept()
		if err != nil {
			return
		}
		defer c.Close()
		for lines := bufio.NewScanner(c); lines.Scan(); {
			if len(lines.Bytes()) == 0 {
				_, _ = c.Write(page)
			}
		}
	}()
	return listener.Addr().String()
}

// BenchmarkClient compares our client with net/http's. With -cpu 1, the time is the CPU time for a URL,
// including that of the server.
func BenchmarkClient(b *testing.B) {
	b.Run("ours", func(b *testing.B) {
		task := &urllist.Entry{URL: urllist.URL("http://" + startFixedServer(b) + "/page")}
		run := Start(b.Context(), Options{Timeout: time.Minute, Concurrency: 1})
		defer func() { _ = run.Finish() }()
		nodes, err := run.nodesFor(task)
		testenv.Must(b, err)
		w := &worker{node: nodes[0], task: task}
		b.ReportAllocs()
		for b.Loop() {
			if err := w.fetch(http.MethodGet, task.URL, nil); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("net/http", func(b *testing.B) {
		url := "http://" + startFixedServer(b) + "/page"
		transport := &http.Transport{DisableCompression: true}
		defer transport.CloseIdleConnections()
		header := http.Header{}
		for _, f := range defaultHeaders {
			header.Set(string(f.Name), string(f.Value))
		}
		b.ReportAllocs()
		for b.Loop() {
			ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
			request.Header = header
			response, err := transport.RoundTrip(request)
			if err != nil {
				b.Fatal(err)
			}
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
			cancel()
		}
	})
}
