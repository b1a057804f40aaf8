package buffer_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { gt.Main(m) }

const buffered = "upstreams: {app: {%s}}\nroutes: [{upstream: app, buffer_request: true}]"

// describe answers with what it was told of a gt.Pattern, and what it got.
func describe(w http.ResponseWriter, r *http.Request) {
	size, err := gt.CheckPattern(1, r.Body)
	fmt.Fprintf(w, "length %d, got %d, error %v%s", r.ContentLength, size, err, r.Trailer.Get("Sum"))
}

func whole(size int64) string { return fmt.Sprintf("length %d, got %[1]d, error <nil>", size) }

func chunk(size int) string { return fmt.Sprintf("%x\r\n%s\r\n", size, strings.Repeat("x", size)) }

const chunkedHead = "POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n"

func awaitFile(t *testing.T, g *gt.Gateway) {
	t.Helper()
	for start := time.Now(); g.Metric("request_buffer_disk_bytes") == 0; time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > gt.Patience {
			t.Fatal("no body went to the disk")
		}
	}
}

func TestBodyIsSentWithItsLength(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Start(buffered, s.Backend(describe))
		for _, size := range []int64{0, 1, 64 << 10, 64<<10 + 1, 200_000, 3 << 20} {
			g.Do(g.Request("POST", "/", gt.Pattern(1, size))).Want(200, whole(size))
		}
		g.Get("/").Want(200, whole(0))
		g.AwaitMetric(0, "request_buffer_disk_bytes")
	})
}

func TestTrailersSurvive(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Start(buffered, s.Backend(describe))
		for _, size := range []int64{5, 300_000} {
			r := g.Request("POST", "/", gt.Pattern(1, size))
			r.Trailer = http.Header{"Sum": {"!"}}
			g.Do(r).Want(200, fmt.Sprintf("length -1, got %d, error <nil>!", size))
		}
	})
}

func TestGatewayAnswersExpectAndMeasuresAnEmptyBody(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Start(buffered, b)
		client := g.Dial().Send("POST / HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n")
		if head := client.Head(); !strings.HasPrefix(head, "HTTP/1.1 100") || b.Accepted() > 0 {
			t.Fatalf("got %q, with %d connections to the server", head, b.Accepted())
		}
		client.Send("0\r\n\r\n")
		server := b.Accept()
		head := strings.ToLower(server.Head())
		if !strings.Contains(head, "content-length: 0\r\n") || strings.Contains(head, "expect") || strings.Contains(head, "chunked") {
			t.Errorf("the server got %q", head)
		}
		server.Send("HTTP/1.1 204 No Content\r\n\r\n")
		client.Reply().WantStatus(204)
	})
}

func TestServerSeesNothingOfARequestThatFails(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b, dir := s.Scripted(), t.TempDir()
		g := s.Start(`upstreams: {app: {%s}}
			request_buffer: {dir: %q}
			routes: [{upstream: app, buffer_request: true, max_body: 1MiB}, {match: {path: /stall}, upstream: app, buffer_request: true, timeouts: {response: 50ms}}]`, b, dir)

		leaver := g.Dial().Send(chunkedHead + chunk(300_000))
		awaitFile(t, g)
		if names, _ := os.ReadDir(dir); len(names) > 0 && filepath.Separator == '/' {
			t.Errorf("the body's file has the name %s", names[0].Name())
		}
		leaver.Reset()
		g.AwaitMetric(0, "request_buffer_disk_bytes")

		g.Dial().Send(chunkedHead + chunk(1<<20) + chunk(1)).Reply().WantStatus(413)
		g.Dial().Send("POST /stall HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\nx").Reply().WantStatus(408)
		g.AwaitMetric(0, "request_buffer_disk_bytes")
		if b.Accepted() > 0 {
			t.Error("the server got a connection")
		}
	})
}

func TestSlowUploadIsTheRequestPhase(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start(buffered, s.Backend(gt.Say("ok")))
		client := g.Dial().Send("POST / HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n")
		client.Head()
		time.Sleep(200 * time.Millisecond)
		client.Send("x").Reply().Want(200, "ok")
		if got := g.Metric("request_phase_seconds_total", "phase=request"); got < 0.19 {
			t.Errorf("the request phase took %v s", got)
		}
	})
}

func TestResponseTimeoutBlamesTheServer(t *testing.T) {
	gt.Drivers(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s, timeouts: {response: 300ms}}}\nroutes: [{split: [{upstream: app, weight: 1}], buffer_request: true}]", s.Scripted())
		g.Post("/", "body").WantFault(504, "http_response_timeout")
	})
}

func TestDiskThatCannotTakeTheBody(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		dir := filepath.Join(t.TempDir(), "bodies")
		testenv.Must(t, os.Mkdir(dir, 0o700))
		g := s.Start(buffered+"\nrequest_buffer: {dir: %q, max_disk: 512KiB}", s.Backend(describe), dir)

		g.Dial().Send("PUT / HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 600000\r\n\r\n").Reply().WantStatus(503)
		g.Dial().Send(chunkedHead + chunk(1<<20)).Reply().WantStatus(503)
		g.AwaitMetric(0, "request_buffer_disk_bytes")
		g.Do(g.Request("POST", "/", gt.Pattern(1, 400_000))).Want(200, whole(400_000))
		if log := g.Log(); !strings.Contains(log, "more than request_buffer.max_disk") {
			t.Errorf("the log has %q", log)
		}

		g.AwaitMetric(0, "request_buffer_disk_bytes")
		testenv.Must(t, os.Remove(dir))
		g.Dial().Send(chunkedHead + chunk(100_000)).Reply().WantStatus(500)
		g.Do(g.Request("POST", "/", gt.Pattern(1, 100))).Want(200, whole(100))
	})
}

func TestBodiesLeaveHalfOfTheFreeSpace(t *testing.T) {
	s := gt.New(t)
	g := s.Start(buffered+"\nrequest_buffer: {max_disk: 1000000GiB}", s.Scripted())
	head := "PUT / HTTP/1.1\r\nHost: test\r\nContent-Length: 1000000000000000\r\n\r\n"
	g.Dial().Send(head + strings.Repeat("x", 100_000)).Reply().WantStatus(503)
	if log := g.Log(); !strings.Contains(log, "half of the free space") {
		t.Errorf("the log has %q", log)
	}
}

func TestServerThatAnswersBeforeItReads(t *testing.T) {
	const size = 12 << 20 // more than the sockets hold
	gt.Each(t, []gt.Pair{{Client: gt.H2, Server: gt.H1}}, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Start(buffered, b)
		answer := func(status int) *gt.Wire {
			reply := g.Go(g.Request("POST", "/", gt.Pattern(1, size)))
			t.Cleanup(func() { reply() })
			server := b.Accept()
			server.Head()
			return server.Send(fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n", status))
		}
		server := answer(202)
		if got, err := gt.CheckPattern(1, io.LimitReader(server, size)); got != size {
			t.Errorf("the server got %d bytes: %v", got, err)
		}
		g.AwaitMetric(1, "requests_total")
		_ = server.TCP().Close()
		g.AwaitMetric(0, "upstream_connections")
		answer(413)
		g.AwaitMetric(2, "requests_total")
		answer(200) // and never reads
		g.AwaitMetric(3, "requests_total")
		g.AwaitMetric(0, "request_buffer_disk_bytes")
		if n := g.Metric("errors_total"); n != 0 {
			t.Errorf("%v requests failed", n)
		}
	})
}

func TestTunnelsAndGRPCStreamsAreNotHeld(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	b := s.Scripted()
	client := s.Start(buffered, b).Dial().Send("GET / HTTP/1.1\r\nHost: test\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
	server := b.Accept().Answer("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
	client.Head()
	client.Send("ping")
	server.Expect("ping")

	s.Pair = gt.Pair{Client: gt.H2, Server: gt.H2}
	stream, err := pb.NewTestServiceClient(s.Start(buffered, s.GRPCBackend(&gt.Service{})).DialGRPC()).FullDuplexCall(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, stream.Send(&pb.StreamingOutputCallRequest{}))
	_, err = stream.Recv()
	testenv.Must(t, err)
}

func TestFilesInFrontOfTheUpstream(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		root := filepath.Dir(testenv.TempFile(t, "a.txt", "file"))
		g := s.Start("upstreams: {app: {%s}}\nroutes: [{files: %q, upstream: app, buffer_request: true}]", s.Backend(describe), root)
		for _, method := range []string{"POST", "GET"} {
			r := g.Request(method, "/missing-"+method, gt.Pattern(1, 300_000))
			r.ContentLength = 300_000
			g.Do(r).Want(200, whole(300_000))
		}
		g.Do(g.Request("GET", "/a.txt", strings.NewReader(strings.Repeat("x", 300_000)))).Want(200, "file")
		g.AwaitMetric(0, "request_buffer_disk_bytes")
	})
}

func TestMissingFolderIsRefused(t *testing.T) {
	text := "listen: \":80\"\nrequest_buffer: {dir: gone}\nroutes: [{respond: 204, buffer_request: true}]"
	_, err := config.Load(testenv.TempFile(t, "fullbore.yaml", text))
	for _, want := range []string{"cannot use the folder for request bodies", "buffer_request has no effect"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
