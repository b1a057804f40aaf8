package gateway_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// counting tells how much was read from it.
type counting struct {
	io.Reader
	n atomic.Int64
}

func (c *counting) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n.Add(int64(n))
	return n, err
}

// awaitStall returns how much had been read when reading stopped.
func (c *counting) awaitStall(t *testing.T) (n int64) {
	testenv.Eventually(t, "the sender is stopped", func() bool {
		n = c.n.Load()
		time.Sleep(200 * time.Millisecond)
		return n > 0 && n == c.n.Load()
	})
	return n
}

// Whatever the sender got rid of is in a socket's buffers, a window or the gateway's memory.
func TestHugeBodiesWaitForTheirReader(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		const huge, most = 10 << 30, 48 << 20
		up, down := &counting{Reader: gt.Pattern(1, huge)}, &counting{Reader: gt.Pattern(2, huge)}
		g := s.Proxy(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				equal(t, "length", r.ContentLength, huge)
				<-t.Context().Done()
				return
			}
			w.Header().Set("Content-Length", fmt.Sprint(int64(huge)))
			_, _ = io.Copy(w, down)
		})
		g.Open(g.Request("GET", "/", nil))
		request := g.Request("PUT", "/", up)
		request.ContentLength = huge
		g.Go(request)
		if sent, fetched := up.awaitStall(t), down.awaitStall(t); max(sent, fetched) > most {
			t.Errorf("%d bytes went up and %d came down, with nobody reading", sent, fetched)
		}
	})
}

// BenchmarkHugeBody reports the memory of the whole process, which holds both peers too.
func BenchmarkHugeBody(b *testing.B) {
	const huge = 10 << 30
	for _, pair := range []gt.Pair{{Client: gt.H1, Server: gt.H1}, {Client: gt.H2, Server: gt.H2}} {
		b.Run(string(pair.Client), func(b *testing.B) {
			s := gt.New(b)
			s.Pair = pair
			g := s.Proxy(patterns)
			g.Client.Timeout = 0
			b.SetBytes(huge)
			for b.Loop() {
				n, err := gt.CheckPattern(0, g.Open(g.Request("GET", fmt.Sprint("/?size=", int64(huge)), nil)))
				testenv.Must(b, err)
				equal(b, "size", n, huge)
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys)/(1<<20), "MiB")
		})
	}
}

// wantNoAllocations counts those of the whole process, so its callers are not parallel and play both peers.
func wantNoAllocations(t *testing.T, exchange func()) {
	const batch, strays = 500, 5 // the runtime's own, and timers' that fire meanwhile
	if n := testing.AllocsPerRun(2, func() {
		for range batch {
			exchange()
		}
	}); n > strays {
		t.Errorf("%v allocations in %d exchanges", n, batch)
	}
}

const routedFile = `
	trusted_proxies: 127.0.0.1
	upstreams: {app: {%s}}
	routes: [{match: {host: test, path_prefix: /v1, headers: {a: b}}, upstream: app, strip_prefix: true}, {match: {grpc_service: a.B}, upstream: app}]`

func TestKeptAliveRequestAllocatesNothing(t *testing.T) {
	s := gt.New(t)
	b := s.Scripted()
	request := []byte("POST /v1/x/../users?id=1 HTTP/1.1\r\nHost: test\r\nA: b\r\nX-Forwarded-For: 192.0.2.1\r\nContent-Length: 4\r\n\r\nbody")
	reply := []byte(ok)
	client := s.Start(routedFile, b).Dial().Send(string(request))
	server := b.Accept()
	forwarded := make([]byte, len(server.Head())+len("body"))
	server.Expect("body").Send(ok)
	client.Expect(ok)
	wantNoAllocations(t, func() {
		_, _ = client.Write(request)
		_, _ = io.ReadFull(server, forwarded)
		_, _ = server.Write(reply)
		if _, err := io.ReadFull(client, reply); err != nil || string(reply) != ok {
			t.Fatalf("read %q, %v", reply, err)
		}
	})
}

// A bareSide sends the same frames on one stream after another, with no allocation of its own.
type bareSide struct {
	*gt.Frames
	frames [][]byte
	read   [1024]byte
}

func (s *bareSide) add(kind http2.FrameType, flags http2.Flags, payload []byte) {
	s.frames = append(s.frames, slices.Concat([]byte{0, 0, byte(len(payload)), byte(kind), byte(flags), 0, 0, 0, 0}, payload))
}

func (s *bareSide) send(stream uint32) {
	for _, frame := range s.frames {
		binary.BigEndian.PutUint32(frame[5:], stream)
		_, _ = s.Wire.Write(frame)
	}
}

func (s *bareSide) readToEnd(t *testing.T) {
	for end := false; !end; {
		_, err := io.ReadFull(s.Wire, s.read[:9])
		testenv.Must(t, err)
		end = http2.FrameType(s.read[3]) <= http2.FrameHeaders && http2.Flags(s.read[4]).Has(http2.FlagDataEndStream)
		_, _ = io.ReadFull(s.Wire, s.read[:binary.BigEndian.Uint16(s.read[1:])])
	}
}

func TestGRPCCallAllocatesNothing(t *testing.T) {
	s := gt.New(t)
	s.Pair = gt.Pair{Client: gt.H2, Server: gt.H2}
	b := s.Scripted()
	g := s.Start(routedFile, b)
	call := gt.RequestFields("POST", "/a.B/C", "content-type: application/grpc", "te: trailers", "grpc-timeout: 1H")
	head, trailer, message := []string{":status: 200", "content-type: application/grpc"}, "grpc-status: 0", []byte("\x00\x00\x00\x00\x02hi")

	// A first call fills the header tables, so that the blocks encoded after it can be sent again and again.
	client := bareSide{Frames: g.DialFrames()}
	client.Headers(1, true, call...)
	server := bareSide{Frames: b.AcceptFrames()}
	server.Headers(server.Expect(http2.FrameHeaders).Stream, true, append(head, trailer)...)
	client.Expect(http2.FrameHeaders)
	client.add(http2.FrameHeaders, http2.FlagHeadersEndHeaders, client.Encode(call...))
	client.add(http2.FrameData, http2.FlagDataEndStream, message)
	server.add(http2.FrameHeaders, http2.FlagHeadersEndHeaders, server.Encode(head...))
	server.add(http2.FrameData, 0, message)
	server.add(http2.FrameHeaders, http2.FlagHeadersEndHeaders|http2.FlagHeadersEndStream, server.Encode(trailer))

	stream := uint32(1)
	wantNoAllocations(t, func() {
		stream += 2
		client.send(stream)
		server.readToEnd(t)
		server.send(stream)
		client.readToEnd(t)
	})
	g.AwaitMetric(float64(stream+1)/2, "grpc_calls_total", "grpc_status=OK")
}
