package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A ward is a backend on which some requests wait. It says how much of a body matched gt.Pattern(1, …).
type ward struct {
	t       *testing.T
	arrived chan bool // a request for /hold or /queue has come, or the first byte of one for /open
}

func newWard(t *testing.T) *ward { return &ward{t: t, arrived: make(chan bool, 256)} }

func (d *ward) serve(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/hold", "/queue":
		d.arrived <- true
		<-d.t.Context().Done()
		return
	case "/open":
		_, _ = r.Body.Read(make([]byte, 1))
		d.arrived <- true
	}
	n, err := gt.CheckPattern(1, r.Body)
	fmt.Fprint(w, n, err)
}

func (d *ward) await(requests int) {
	for range requests {
		gt.Receive(d.t, d.arrived)
	}
}

// open begins an upload, and returns a function that finishes it and checks the reply.
func (d *ward) open(g *gt.Gateway, form uploadForm, size int64) (finish func()) {
	body, rest := io.Pipe()
	d.t.Cleanup(func() { _ = rest.Close() })
	wait := g.Go(form(g, "/open", io.MultiReader(strings.NewReader("x"), body), size+1))
	d.await(1)
	return func() {
		d.t.Helper()
		go func() {
			_, err := io.Copy(rest, gt.Pattern(1, size))
			rest.CloseWithError(err)
		}()
		wait().Want(200, fmt.Sprint(size, nil))
	}
}

// openSmall is open for an upload that shares its upstream connection before it is whole, as one in HTTP/1.1 does.
func (d *ward) openSmall(g *gt.Gateway, size int64) (finish func()) {
	client := g.Dial().Send(fmt.Sprintf("POST /open HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\nx", size+1))
	d.await(1)
	return func() {
		d.t.Helper()
		rest, _ := io.ReadAll(gt.Pattern(1, size))
		client.Send(string(rest)).Reply().Want(200, fmt.Sprint(size, nil))
	}
}

func upload(g *gt.Gateway, form uploadForm, size int64) {
	g.Do(form(g, "/", gt.Pattern(1, size), size)).Want(200, fmt.Sprint(size, nil))
}

// An uploadForm is one way to send a body.
type uploadForm func(g *gt.Gateway, path string, body io.Reader, size int64) *http.Request

func sized(g *gt.Gateway, path string, body io.Reader, size int64) *http.Request {
	request := g.Request("POST", path, body)
	request.ContentLength = size
	return request
}

func unsized(g *gt.Gateway, path string, body io.Reader, _ int64) *http.Request {
	return g.Request("POST", path, body)
}

func asGRPC(g *gt.Gateway, path string, body io.Reader, _ int64) *http.Request {
	return g.Request("POST", path, body, "Content-Type: application/grpc")
}

func TestUnreadUploadsHoldUpNoOtherClient(t *testing.T) {
	for name, form := range map[string]uploadForm{"sized": sized, "unsized": unsized, "grpc": asGRPC} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachH2Server(t, func(t *testing.T, s *gt.Setup, start h2Server) {
				d := newWard(t)
				g := s.Before(start(t, s, d.serve))
				finishSmall, finishLarge := d.openSmall(g, 10<<10), d.open(g, form, 3<<20)
				var unread []*counting
				for i := range 5 {
					unread = append(unread, &counting{Reader: gt.Pattern(1, 1<<30)})
					g.Go(form(g, "/hold", unread[i], 1<<30))
				}
				d.await(len(unread))
				for _, body := range unread {
					body.awaitStall(t)
				}
				finishLarge()
				finishSmall()
				upload(g, form, 2<<20)
				upload(g, sized, 100)
				equal(t, "the log", g.Log(), "")
			})
		})
	}
}

func TestManySmallUnreadUploadsHoldUpNoOtherClient(t *testing.T) {
	eachH2Server(t, func(t *testing.T, s *gt.Setup, start h2Server) {
		const uploads, size = 90, 15 << 10
		d := newWard(t)
		g := s.Before(start(t, s, d.serve))
		finishSmall, finishCall := d.openSmall(g, size-1), d.open(g, asGRPC, 1<<20)
		for range uploads {
			g.Go(sized(g, "/hold", gt.Pattern(1, size), size))
		}
		d.await(uploads)
		finishCall()
		finishSmall()
		upload(g, sized, size)
	})
}

func TestUploadsInHAProxysQueueHoldUpNoOtherClient(t *testing.T) {
	s, d := h2Setup(t), newWard(t)
	g := s.Before(haproxyH2(t, s, d.serve))
	upload(g, sized, 100)
	g.Go(g.Request("GET", "/queue", nil))
	d.await(1)
	clients := g.DialFrames()
	for i, size := range []int{15 << 10, 15 << 10, 16 << 10} {
		stream := uint32(1 + 2*i)
		clients.Request(stream, false, "POST", "/queue", fmt.Sprint("content-length: ", size))
		clients.Data(stream, true, noise(int64(size)))
	}
	clients.Request(7, true, "POST", "/")
	clients.Expect(http2.FrameHeaders, ":status: 200")
}

// The reset of an unread upload may lie unread behind it, so its connection is of no use to the next.
func TestCancelledUnreadUploadHoldsUpNoLaterOne(t *testing.T) {
	eachH2Server(t, func(t *testing.T, s *gt.Setup, start h2Server) {
		g := s.Before(start(t, s, newWard(t).serve))
		ctx, cancel := context.WithCancel(t.Context())
		unread := &counting{Reader: gt.Pattern(1, 1<<30)}
		g.Go(unsized(g, "/hold", unread, 0).WithContext(ctx))
		unread.awaitStall(t)
		cancel()
		g.AwaitMetric(1, "errors_total", "cause=client_gone")
		upload(g, unsized, 1<<20)
	})
}

func TestSmallRequestsShareAConnectionAndUploadsReuseTheirs(t *testing.T) {
	s, d := h2Setup(t), newWard(t)
	b := s.Backend(d.serve)
	g := s.Before(b)
	for range 20 {
		defer d.openSmall(g, 1000)()
		defer d.open(g, asGRPC, 100<<10)()
		upload(g, sized, 100<<10)
	}
	equal(t, "connections", b.Accepted(), 2)
}

// oddRequests are played by hand against a gateway. At some of them a server ends its connection.
var oddRequests = map[string]func(*gt.Gateway){
	"unannounced trailer in HTTP/1.1": func(g *gt.Gateway) {
		g.Dial().Send("POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nX-Sum: 1\r\n\r\n").Reply()
	},
	"trailer after a length": oddStream([]string{"content-length: 1"}, "x", "x-sum: 1"),
	"trailer with no body":   oddStream([]string{"content-length: 0"}, "", "x-sum: 1"),
	"trailer in gRPC":        oddStream([]string{"content-type: application/grpc"}, "\x00\x00\x00\x00\x00", "x-sum: 1"),
	"announced trailer":      oddStream([]string{"trailer: x-sum"}, "x", "x-sum: 1"),
	"forbidden trailer":      oddStream([]string{"content-length: 1"}, "x", "host: other"),
	"pseudo trailer":         oddStream([]string{"content-length: 1"}, "x", ":path: /"),
	"huge trailer":           oddStream([]string{"content-length: 1"}, "x", "x-sum: "+strings.Repeat("x", 40<<10)),
	"short body":             oddStream([]string{"content-length: 2"}, "x"),
	"long body":              oddStream([]string{"content-length: 1"}, "xx"),
	"odd names":              oddHead("a|b: 1", "a_b.c: 1", "*: 1"),
	"odd values":             oddHead("a: \xff\xfe", "b: a\tb", "c: ", "cookie: "),
	"bad value":              oddHead("a: a\x00b"),
	"odd expectation":        oddHead("expect: nothing"),
	"bad gRPC fields":        oddHead("content-type: application/grpc", "grpc-timeout: soon", "a-bin: !"),
	"long field":             oddHead("a: " + strings.Repeat("x", 20<<10)),
	"long name":              oddHead(strings.Repeat("a", 300) + ": 1"),
	"long head":              oddHead(numbered(20, strings.Repeat("x", 3000))...),
	"85 fields":              oddHead(numbered(85, "")...),
	"110 fields":             oddHead(numbered(110, "")...),
	"220 fields":             oddHead(numbered(220, "")...),
	"odd method":             oddLine("m-1", "/"),
	"asterisk":               oddLine("OPTIONS", "*"),
	"odd path":               oddLine("GET", "//../\xff\"{%00"),
	"long path":              oddLine("GET", "/"+strings.Repeat("x", 20<<10)),
}

func numbered(n int, value string) (fields []string) {
	for i := range n {
		fields = append(fields, fmt.Sprintf("%x: %s", i, value))
	}
	return fields
}

func oddHead(fields ...string) func(*gt.Gateway) {
	return oddStream(append(fields, "content-length: 0"), "")
}

func oddLine(method, target string) func(*gt.Gateway) {
	return func(g *gt.Gateway) {
		client := g.DialFrames()
		client.Request(1, true, method, target)
		awaitStreamEnd(client)
	}
}

func oddStream(fields []string, body string, trailers ...string) func(*gt.Gateway) {
	return func(g *gt.Gateway) {
		client := g.DialFrames()
		client.Request(1, false, "POST", "/", fields...)
		client.Data(1, len(trailers) == 0, body)
		if len(trailers) > 0 {
			client.Headers(1, true, trailers...)
		}
		awaitStreamEnd(client)
	}
}

func awaitStreamEnd(client *gt.Frames) {
	for {
		frame, err := client.Next()
		if err != nil || frame.End || frame.Type == http2.FrameRSTStream {
			return
		}
	}
}

func TestOddRequestFailsNoOtherClient(t *testing.T) {
	eachH2Server(t, func(t *testing.T, s *gt.Setup, start h2Server) {
		d := newWard(t)
		g := s.Before(start(t, s, d.serve))
		for name, send := range oddRequests {
			finishSized, finishUnsized := d.openSmall(g, 10), d.open(g, unsized, 10)
			send(g)
			finishSized()
			finishUnsized()
			if t.Failed() {
				t.Fatalf("after the request with %s", name)
			}
		}
		equal(t, "the log", g.Log(), "")
	})
}

func TestOddRequestFailsNoOtherCall(t *testing.T) {
	s := h2Setup(t)
	g := s.Before(s.GRPCBackend(&gt.Service{}))
	call := openCall(t, g)
	for name, send := range oddRequests {
		send(g)
		if err := echoOn(call); err != nil {
			t.Fatalf("after the request with %s: %v", name, err)
		}
	}
	equal(t, "the log", g.Log(), "")
}

func openCall(t *testing.T, g *gt.Gateway) pb.TestService_FullDuplexCallClient {
	ctx, cancel := context.WithTimeout(t.Context(), gt.Patience)
	t.Cleanup(cancel)
	call, err := pb.NewTestServiceClient(g.DialGRPC()).FullDuplexCall(ctx)
	testenv.Must(t, err)
	testenv.Must(t, echoOn(call))
	return call
}

func echoOn(call pb.TestService_FullDuplexCallClient) error {
	if err := call.Send(&pb.StreamingOutputCallRequest{}); err != nil {
		return err
	}
	_, err := call.Recv()
	return err
}

func TestHandlersOfCancelledCallsHoldUpNoOtherCall(t *testing.T) {
	for _, c := range []struct {
		limit, calls int
		ending       codes.Code
	}{{100, 99, codes.Canceled}, {100, 250, codes.Canceled}, {2, 5, codes.Canceled}, {10, 25, codes.DeadlineExceeded}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			s, running := h2Setup(t), make(chan bool, c.calls)
			runOn := func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
				if r.(*pb.SimpleRequest).FillUsername {
					running <- true
					<-t.Context().Done()
				}
				return handler(ctx, r)
			}
			g := s.Before(s.GRPCBackend(&gt.Service{}, grpc.MaxConcurrentStreams(uint32(c.limit)), grpc.UnaryInterceptor(runOn)))
			open, client := openCall(t, g), pb.NewTestServiceClient(g.DialGRPC())
			for range c.calls {
				timeout := gt.Patience
				if c.ending == codes.DeadlineExceeded {
					timeout = 30 * time.Millisecond
				}
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				if c.ending == codes.Canceled {
					go func() { <-running; cancel() }()
				}
				_, err := client.UnaryCall(ctx, &pb.SimpleRequest{FillUsername: true})
				cancel()
				if status.Code(err) != c.ending {
					t.Fatalf("a call ended with %v", err)
				}
			}
			for range 3 {
				openCall(t, g)
			}
			testenv.Must(t, echoOn(open))
		})
	}
}

func TestHandlersOfCancelledRequestsHoldUpNoOtherRequest(t *testing.T) {
	s, d := h2Setup(t), newWard(t)
	g := s.Before(s.Backend(d.serve, func(server *http.Server) { server.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 10} }))
	for range 30 {
		ctx, cancel := context.WithCancel(t.Context())
		g.Go(g.Request("GET", "/hold", nil).WithContext(ctx))
		d.await(1)
		cancel()
	}
	upload(g, sized, 10)
}

func TestRoutineGoAwayFailsNoRequest(t *testing.T) {
	for _, c := range []struct {
		lifetime, clients, each int
		size                    int64
		form                    uploadForm
	}{
		{1000, 4, 520, 100 << 10, sized}, {7, 8, 5, 3 << 20, sized}, {7, 8, 10, 200 << 10, unsized},
		{3, 60, 5, 1 << 10, sized}, {1, 30, 3, 1 << 10, sized}, {5, 8, 10, 300 << 10, asGRPC},
	} {
		t.Run(fmt.Sprintf("%d bytes after %d", c.size, c.lifetime), func(t *testing.T) {
			t.Parallel()
			s := h2Setup(t)
			g := s.Before(nginxH2(c.lifetime)(t, s, newWard(t).serve))
			var clients sync.WaitGroup
			for range c.clients {
				clients.Go(func() {
					for range c.each {
						upload(g, c.form, c.size)
					}
				})
			}
			clients.Wait()
		})
	}
}

func TestLargeUploadThatAGoAwayTurnsAwayIsSentAgain(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		const size, window = 3 << 20, 1 << 20
		leaving := s.Scripted()
		g := s.Before(leaving)
		accept := func(window uint32) (*gt.Frames, uint32) {
			server := leaving.AcceptFrames(http2.Setting{ID: http2.SettingInitialWindowSize, Val: window})
			testenv.Must(t, server.WriteWindowUpdate(0, window))
			return server, server.Expect(http2.FrameHeaders).Stream
		}
		wait := g.Go(sized(g, "/", gt.Pattern(1, size), size))
		old, _ := accept(window)
		for got := 0; got < window/2; {
			got += len(old.Expect(http2.FrameData).Data)
		}
		testenv.Must(t, old.WriteGoAway(0, http2.ErrCodeNo, nil))

		fresh, stream := accept(size)
		var body strings.Builder
		for end := false; !end; {
			frame := fresh.Expect(http2.FrameData)
			body.WriteString(frame.Data)
			end = frame.End
		}
		answer(fresh, stream, fmt.Sprint(gt.CheckPattern(1, strings.NewReader(body.String()))))
		wait().Want(200, fmt.Sprint(size, nil))
	})
}
