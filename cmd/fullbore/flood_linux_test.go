package main

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const floodConfig = `
max_memory: %dMiB
admin: 127.0.0.1:0
listen:
  - {address: "127.0.0.1:0", timeouts: {head: 5m}}
  - {address: "127.0.0.1:0", timeouts: {head: 5m}, tls: {cert: %q, key: %q}}
  - {address: "127.0.0.1:0", protocol: tcp, upstream: tunnel}
  - {address: "127.0.0.1:0", protocol: frame, upstream: frames, timeouts: {head: 5m}}
upstreams:
  web: {servers: ["http://%[4]s"]}
  shared: {servers: ["h2c://%[4]s"]}
  tunnel: {servers: ["tcp://%[4]s"]}
  frames: {servers: ["frame://%[4]s"]}
routes:
  - {upstream: web, compress: true}
  - {upstream: shared, match: {path_prefix: /shared}}
`

// The listeners of floodConfig, from 1.
const (
	plainPort = 1 + iota
	tlsPort
	tcpPort
	framePort
)

// A flood is a kind of client that makes the gateway hold memory.
type flood struct {
	name            string
	budget, clients int // in MiB, and how many
	port            int
	alpn            string // empty for no TLS
	send            []byte // all that each client does
}

func floods() []flood {
	get := func(path, header string) []byte {
		return fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: test\r\n%s\r\n", path, header)
	}
	post := func(size int) []byte {
		return append(fmt.Appendf(nil, "POST /hang HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n", size), make([]byte, size)...)
	}
	frame := binary.BigEndian.AppendUint32(nil, 1<<20)
	return []flood{
		{"unread compressed replies", 512, 2500, plainPort, "", get("/endless", "Accept-Encoding: gzip\r\n")},
		{"unread replies", 96, 400, plainPort, "", get("/endless", "")},
		{"unread replies under TLS", 96, 400, tlsPort, "http/1.1", get("/endless", "")},
		{"unread replies of an HTTP/2 server", 96, 400, plainPort, "", get("/shared/endless", "")},
		{"unread replies on closed connections", 96, 400, plainPort, "", get("/large", "Connection: close\r\n")},
		{"HTTP/2 streams with no credit", 96, 8, tlsPort, "h2", h2Requests(200, "/shared/endless", 0)},
		{"HTTP/2 streams with many fields", 96, 50, plainPort, "", h2Requests(30, "/hang", 1500)},
		{"unread tunnels", 96, 400, tcpPort, "", get("/endless", "")},
		{"unread uploads", 96, 300, plainPort, "", post(4 << 20)},
		{"held bodies", 96, 1500, plainPort, "", post(60 << 10)},
		{"unfinished heads", 96, 2000, plainPort, "", append([]byte("GET / HTTP/1.1\r\nA: "), bytes.Repeat([]byte("a"), 60<<10)...)},
		{"unfinished handshakes", 64, 1500, tlsPort, "", clientHello()},
		{"silent connections", 64, 8000, plainPort, "", nil},
		{"unfinished frames", 96, 200, framePort, "", append(append(frame, 2), make([]byte, 900<<10)...)},
	}
}

func clientHello() []byte {
	near, far := net.Pipe()
	defer far.Close()
	go func() { _ = tls.Client(near, &tls.Config{ServerName: "test"}).Handshake() }()
	hello := make([]byte, 16<<10)
	n, _ := far.Read(hello)
	return hello[:n]
}

// h2Requests opens streams that are given no window for their replies.
func h2Requests(streams int, path string, fields int) []byte {
	var block bytes.Buffer
	out, encoder := bytes.NewBufferString(http2.ClientPreface), hpack.NewEncoder(&block)
	framer := http2.NewFramer(out, nil)
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize})
	head := append([]string{":method=GET", ":scheme=http", ":authority=test", ":path=" + path}, slices.Repeat([]string{"a=b"}, fields)...)
	for i := range streams {
		block.Reset()
		for _, field := range head {
			name, value, _ := strings.Cut(field, "=")
			_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: uint32(2*i + 1), BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
	}
	return out.Bytes()
}

// floodBackend has small socket buffers, which leaves the machine's to the gateway.
func floodBackend(t *testing.T) string {
	text := make([]byte, 32<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text)
	server := &http.Server{Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.ConnState = func(c net.Conn, state http.ConnState) {
		if state == http.StateNew {
			_ = c.(*net.TCPConn).SetWriteBuffer(64 << 10)
		}
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		pieces := 0
		switch strings.TrimPrefix(r.URL.Path, "/shared") {
		case "/hang":
			<-t.Context().Done()
		case "/large":
			pieces = 32
		case "/endless":
			pieces = 1 << 30
		}
		for range pieces {
			if _, err := w.Write(text); err != nil {
				return
			}
		}
	})
	listener := testenv.Listen(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

// start connects the clients, and returns once all have begun to send.
func (f flood) start(t *testing.T, address string, secure *tls.Config) {
	var connected sync.WaitGroup
	dialing := make(chan struct{}, 64)
	for range f.clients {
		connected.Go(func() {
			dialing <- struct{}{}
			defer func() { <-dialing }()
			c, err := net.Dial("tcp", address)
			if err != nil { // shed already
				return
			}
			tcp := c.(*net.TCPConn)
			_, _ = tcp.SetLinger(0), tcp.SetWriteBuffer(64<<10)
			t.Cleanup(func() { _ = tcp.Close() })
			if f.alpn != "" {
				c = tls.Client(c, secure)
			}
			go func() { _, _ = c.Write(f.send) }()
		})
	}
	connected.Wait()
}

// charged is what a cgroup would be charged for a gateway: its own pages, and the bytes in its sockets.
// Those are known by their ports, so closed ones count too.
func charged(pid int, listener, backend string) (total int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if found := regexp.MustCompile(`RssAnon:\s+(\d+)`).FindSubmatch(status); found != nil {
		kibibytes, _ := strconv.Atoi(string(found[1]))
		total = kibibytes << 10
	}
	inHex := func(address string) string {
		_, text, _ := net.SplitHostPort(address)
		port, _ := strconv.Atoi(text)
		return fmt.Sprintf("0100007F:%04X", port)
	}
	local, remote, seen := inHex(listener), inHex(backend), map[string]bool{}
	table, _ := os.ReadFile("/proc/net/tcp")
	for line := range strings.Lines(string(table)) {
		row := strings.Fields(line)
		if row[1] != local && row[2] != remote {
			continue
		}
		unaccepted := row[3] == "01" && row[9] == "0" // established, with no inode: charged to nobody yet
		if unaccepted || seen[row[1]+row[2]] {        // a table that changes repeats rows
			continue
		}
		seen[row[1]+row[2]] = true
		for queue := range strings.SplitSeq(row[4], ":") {
			n, _ := strconv.ParseInt(queue, 16, 64)
			total += int(n)
		}
	}
	return total
}

func TestFloodsStayWithinTheMemoryBudget(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector's own memory would be measured")
	}
	certificate := testenv.NewCertificate(t, "127.0.0.1")
	for _, f := range floods() {
		t.Run(f.name, func(t *testing.T) {
			backend := floodBackend(t)
			file := testenv.TempFile(t, "fullbore.yaml", fmt.Sprintf(floodConfig, f.budget, certificate.CertFile, certificate.KeyFile, backend))
			g := launch(t, "serve", "-f", file)
			address, admin := g.logged(listening, f.port), g.logged(adminOpen, 1)

			var peak atomic.Int64
			go func() {
				for t.Context().Err() == nil {
					peak.Store(max(peak.Load(), int64(charged(g.cmd.Process.Pid, address, backend))))
					time.Sleep(50 * time.Millisecond)
				}
			}()
			f.start(t, address, &tls.Config{RootCAs: certificate.Roots, ServerName: "127.0.0.1", NextProtos: []string{f.alpn}})
			testenv.Eventually(t, "load is shed", func() bool { return metricOf(t, admin, "fullbore_memory_shed_total") > 0 })

			// The flood's clients are still there, as far as they were not cut.
			good, served := "http://"+g.logged(listening, plainPort)+"/large", 0
			testenv.Eventually(t, "a good client is served ten times in a row", func() bool {
				served++
				if status, page := getPage(good); status != http.StatusOK || len(page) != 1<<20 {
					served = 0
				}
				return served == 10
			})
			testenv.Eventually(t, "memory is no longer short", func() bool {
				return metricOf(t, admin, "fullbore_memory_used_bytes") < 0.65*metricOf(t, admin, "fullbore_memory_budget_bytes")
			})
			g.logged("memory is short", 1)
			t.Logf("peak %d MiB of %d; %v refused and %v cut", peak.Load()>>20, f.budget,
				metricOf(t, admin, `fullbore_memory_shed_total{action="refused"}`), metricOf(t, admin, `fullbore_memory_shed_total{action="cut"}`))
			if peak.Load() > int64(f.budget)<<20 {
				t.Error("the budget was exceeded")
			}
		})
	}
}

// The stalled streams share their connection with a good one, as behind another proxy.
func TestSheddingSparesBystanders(t *testing.T) {
	certificate := testenv.NewCertificate(t, "127.0.0.1")
	file := testenv.TempFile(t, "fullbore.yaml", fmt.Sprintf(floodConfig, 96, certificate.CertFile, certificate.KeyFile, floodBackend(t)))
	g := launch(t, "serve", "-f", file)
	url, admin := "http://"+g.logged(listening, plainPort), g.logged(adminOpen, 1)
	h2 := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	h2.Protocols.SetUnencryptedHTTP2(true)
	h1 := &http.Transport{DisableCompression: true}
	get := func(transport *http.Transport, path string) (*http.Response, error) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url+path, nil)
		return transport.RoundTrip(request)
	}

	harmed := make(chan error, 4)
	for _, transport := range []*http.Transport{h1, h2} {
		download, err := get(transport, "/endless") //nolint:bodyclose // it ends with the test's context
		testenv.Must(t, err)
		go func() {
			for err == nil {
				_, err = io.CopyN(io.Discard, download.Body, 128<<10)
				time.Sleep(10 * time.Millisecond)
			}
			harmed <- fmt.Errorf("a download over %s: %w", download.Proto, err)
		}()
		go func() {
			_, err := get(transport, "/hang") //nolint:bodyclose // likewise
			harmed <- fmt.Errorf("a long poll over %s ended: %w", download.Proto, err)
		}()
	}
	testenv.Eventually(t, "the bystanders are in", func() bool { return metricOf(t, admin, "fullbore_requests_in_flight") == 4 })
	testenv.Eventually(t, "many streams were cut", func() bool {
		for range 5 {
			_, _ = get(h2, "/endless") //nolint:bodyclose // never read
		}
		time.Sleep(10 * time.Millisecond)
		return metricOf(t, admin, `fullbore_memory_shed_total{action="cut"}`) > 50
	})
	select {
	case err := <-harmed:
		t.Error(err)
	default:
	}
}
