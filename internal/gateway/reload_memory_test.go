package gateway_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Each reload leaves a tunnel, a stream, an idle TLS connection and a TCP tunnel behind. Whichever part of its
// configuration one of them kept, be it the routes, the upstreams or the certificates, would exceed the limit.
// It is not parallel, since it measures the whole process.
func TestOldConnectionsKeepNoOldConfiguration(t *testing.T) {
	const routes, upstreams, certificates, reloads, limit = 3000, 500, 200, 6, 400 << 10
	s := gt.New(t)
	s.Client = gt.H1TLS
	b := s.Scripted()
	var file strings.Builder
	pairs := fmt.Sprintf("{cert: %q, key: %q}", s.Certificate.CertFile, s.Certificate.KeyFile)
	for i := range certificates {
		c := testenv.NewCertificate(t, fmt.Sprint("site", i, ".test"))
		pairs += fmt.Sprintf(", {cert: %q, key: %q}", c.CertFile, c.KeyFile)
	}
	fmt.Fprintf(&file, `listen: [{address: "127.0.0.1:0", tls: [%s]}, {address: "localhost:0", tls: [%[1]s], protocol: tcp, upstream: raw}]`, pairs)
	fmt.Fprintf(&file, "\nupstreams:\n  app: {%s}\n  raw: {servers: 'tcp://%s'}\n", b, b.Address)
	for i := range upstreams {
		fmt.Fprintf(&file, "  u%d: {%s}\n", i, b)
	}
	file.WriteString(`routes:
  - {upstream: app, request_id: true, compress: true, rate_limit: {rate: 1000/s}, cors: {origins: ["https://a.test"]}, allow: [127.0.0.1]}
  - {upstream: app, match: {path_prefix: /events}, strip_prefix: true, auth: {api_keys: {keys: [0123456789abcdef]}}}
`)
	for i := range routes {
		fmt.Fprintf(&file, "  - {upstream: u%d, match: {path_prefix: /r%d}, request_id: true}\n", i%upstreams, i)
	}
	g, cfg := s.Start("%s", file.String()), s.Config("%s", file.String())

	var before int64
	for round := range reloads + 1 {
		for name, u := range cfg.Upstreams {
			u.Connections.Min = round + 1
			cfg.Upstreams[name] = u
		}
		testenv.Must(t, reload(g, cfg))
		tunnel := g.Dial().Send(offer)
		b.Accept().Answer(switched)
		tunnel.Head()
		stream := g.Dial().Send("GET /events HTTP/1.1\r\nHost: test\r\nX-API-Key: 0123456789abcdef\r\n\r\n")
		b.Accept().Answer("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
		stream.Head()
		g.Dial().Send("GET /events HTTP/1.1\r\nHost: test\r\n\r\n").Reply().WantStatus(http.StatusUnauthorized)
		s.Dial(g.Addresses()[1].String()).Send("hello")
		b.Accept().Expect("hello")
		if round == 0 {
			before = heapInUse()
		}
	}
	each := (heapInUse() - before) / reloads
	t.Logf("each reload left %d KiB", each>>10)
	if each > limit {
		t.Errorf("that is more than %d KiB", limit>>10)
	}
	runtime.KeepAlive(cfg)
}
