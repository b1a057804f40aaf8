package gateway_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/http2"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// post starts a POST with no body, which is never replayed unless it was provably not processed.
func post(g *gt.Gateway, path string) func() gt.Reply { return g.Go(g.Request("POST", path, nil)) }

func answer(server *gt.Frames, stream uint32, body string) {
	server.Headers(stream, false, ":status: 200")
	server.Data(stream, true, body)
}

// This waits out the real 15 s. The pace of later PINGs is tested in conn, on a simulated clock.
func TestSilentlyDeadConnectionIsFoundByPing(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: takes 15 s")
	}
	gt.Each(t, toH2[1:], func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		wait := g.Go(g.Request("GET", "/", nil))
		dead := b.AcceptFrames()
		dead.Expect(http2.FrameHeaders)
		pings := 0
		for frame, err := dead.ReadFrame(); err == nil; frame, err = dead.ReadFrame() {
			if frame.Header().Type == http2.FramePing {
				pings++
			}
		}
		equal(t, "pings", pings, 1)
		server := b.AcceptFrames()
		answer(server, server.Expect(http2.FrameHeaders).Stream, "replayed")
		wait().Want(200, "replayed")
	})
}

func TestFewStreamsMeanMoreConnections(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		const streams = 100
		var all sync.WaitGroup
		all.Add(streams)
		b := s.Backend(func(http.ResponseWriter, *http.Request) { all.Done(); all.Wait() }, twoStreams)
		g := s.Before(b)
		var waits []func() gt.Reply
		for range streams {
			waits = append(waits, post(g, "/"))
		}
		for _, wait := range waits {
			wait().WantStatus(200)
		}
		if n := b.Accepted(); n < streams/2 || n > streams/2+2 {
			t.Errorf("%d connections, want about %d", n, streams/2)
		}
	})
}

func TestGoAwayReplaysOnlyWhatWasNotProcessed(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		first := post(g, "/first")
		old := b.AcceptFrames()
		taken := old.Expect(http2.FrameHeaders).Stream
		second := g.Go(g.Request("POST", "/second", strings.NewReader("body")))
		old.Expect(http2.FrameHeaders)
		testenv.Must(t, old.WriteGoAway(taken, http2.ErrCodeNo, nil))

		fresh := b.AcceptFrames()
		stream, body := fresh.Expect(http2.FrameHeaders, ":path: /second").Stream, ""
		for end := false; !end; {
			frame := fresh.Expect(http2.FrameData)
			body, end = body+frame.Data, frame.End
		}
		answer(fresh, stream, body)
		second().Want(200, "body")
		answer(old, taken, "finished")
		first().Want(200, "finished")
		_, _ = old.Wire.Rest()
	})
}

func TestResetsFromAServer(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		wait := post(g, "/")
		server := b.AcceptFrames()
		reset := func(code http2.ErrCode) {
			testenv.Must(t, server.WriteRSTStream(server.Expect(http2.FrameHeaders).Stream, code))
		}
		reset(http2.ErrCodeRefusedStream)
		answer(server, server.Expect(http2.FrameHeaders).Stream, "replayed")
		wait().Want(200, "replayed")
		for _, code := range []http2.ErrCode{http2.ErrCodeInternal, http2.ErrCodeNo, http2.ErrCodeCancel} {
			wait = post(g, "/")
			reset(code)
			wait().WantFault(502, "http_response_incomplete")
		}
		equal(t, "connections", b.Accepted(), 1)
	})
}

func TestMalformedRepliesSpoilOnlyTheirStream(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		bystander := post(g, "/")
		server := b.AcceptFrames()
		kept := server.Expect(http2.FrameHeaders).Stream
		for _, fields := range [][]string{
			{":status: 200", "x: a\r\nSet-Cookie: b"}, {":status: 200", "transfer-encoding: chunked"}, {":status: 101"}, {":status: 2000"}, {"x: y"},
		} {
			wait := post(g, "/")
			server.Headers(server.Expect(http2.FrameHeaders).Stream, false, fields...)
			server.Expect(http2.FrameRSTStream)
			wait().WantFault(502, "http_protocol_error")
		}
		for _, body := range []string{"shor", "longer"} {
			wait := post(g, "/")
			stream := server.Expect(http2.FrameHeaders).Stream
			server.Headers(stream, false, ":status: 200", "content-length: 5")
			server.Data(stream, true, body)
			server.Expect(http2.FrameRSTStream)
			if reply := wait(); reply.Err == nil && reply.Status != 502 {
				t.Errorf("%q looked whole", body)
			}
		}
		answer(server, kept, "untouched")
		bystander().Want(200, "untouched")
	})
}

func TestStuckReaderHoldsUpNoOtherStream(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(patterns)
		g := s.Before(b)
		const size = 12 << 20
		stuck := g.Open(g.Request("GET", "/?seed=7&size=12582912", nil))
		exchangePatterns(t, g, 1, 15<<10, size, "")
		equal(t, "connections", b.Accepted(), 1)
		n, err := gt.CheckPattern(7, stuck)
		testenv.Must(t, err)
		equal(t, "size of the stuck body", n, size)
	})
}

func TestUnreadUploadHoldsUpNoOtherUpload(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hold" {
				<-r.Context().Done()
				return
			}
			patterns(w, r)
		})
		upload := &counting{Reader: gt.Pattern(1, 1<<30)}
		g.Go(g.Request("POST", "/hold", upload))
		upload.awaitStall(t)
		exchangePatterns(t, g, 2, 2<<20, 10, "")
	})
}

func TestBackendRestartingUnderLoadFailsNothing(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		leaving := s.Backend(pathAndBody)
		g := s.Start("upstreams: {app: {%s}}", gt.Servers(leaving, s.Backend(pathAndBody)))
		var clients sync.WaitGroup
		begun := make(chan bool, 8)
		for range cap(begun) {
			clients.Go(func() {
				for i := range 40 {
					g.Post("/?wait=1ms", "x").Want(200, "/x")
					if i == 10 {
						begun <- true
					}
				}
			})
		}
		gt.Receive(t, begun)
		equal(t, "the backend's shutdown", leaving.Server.Shutdown(t.Context()), nil)
		clients.Wait()
	})
}
