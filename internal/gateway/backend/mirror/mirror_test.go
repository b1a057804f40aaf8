package mirror_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { gt.Main(m) }

const mirrored = "upstreams: {app: {%s}, canary: {%s}}\nroutes: [{upstream: app, mirror: canary}]"

func describe(r *http.Request) string {
	size, err := gt.CheckPattern(1, r.Body)
	return fmt.Sprintf("%s %s %s|%s|%s: %d, %v", r.Method, r.RequestURI, r.Header.Get("X-Set"), r.Header.Get("X-User"), r.Trailer.Get("Sum"), size, err)
}

func echo(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, describe(r)) }

// recorder is a mirror that reads nothing until start is closed, and then reports each copy.
func recorder(start <-chan struct{}) (http.HandlerFunc, <-chan string) {
	copies := make(chan string, 100)
	return func(w http.ResponseWriter, r *http.Request) {
		if start != nil {
			<-start
		}
		copies <- describe(r)
		w.WriteHeader(http.StatusInternalServerError)
	}, copies
}

func wantCopy(t *testing.T, copies <-chan string, want string) {
	t.Helper()
	if got := gt.Receive(t, copies); got != want {
		t.Errorf("the mirror got %q, want %q", got, want)
	}
}

func TestMirrorGetsWhatTheUpstreamGets(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		handler, copies := recorder(nil)
		g := s.Start(`upstreams: {app: {%s}, canary: {%s}}
			routes: [{match: {path_prefix: /v1}, strip_prefix: true, request_headers: {set: {X-Set: a}}, split: [{upstream: app, weight: 1}], mirror: canary},
			  {match: {path: /buffered}, upstream: app, buffer_request: true, mirror: canary},
			  {match: {path: /closed}, upstream: app, mirror: canary, deny: 0.0.0.0/0}]`, s.Backend(echo), s.Backend(handler))
		g.Get("/closed").WantStatus(403)
		wantCopy(t, copies, g.Get("/v1/a?b").Want(200, "GET /a?b a||: 0, <nil>").Body)
		for _, size := range []int64{0, 10, 1 << 20} {
			r := g.Request("POST", "/v1/a", gt.Pattern(1, size))
			r.Trailer = http.Header{"Sum": {"7"}}
			wantCopy(t, copies, g.Do(r).Want(200, fmt.Sprintf("POST /a a||7: %d, <nil>", size)).Body)
		}
		wantCopy(t, copies, g.Do(g.Request("PUT", "/buffered", gt.Pattern(1, 1<<20))).Want(200, "PUT /buffered ||: 1048576, <nil>").Body)

		g.AwaitMetric(5, "mirror_answered_total", "upstream=canary")
		g.AwaitMetric(5, "upstream_responses_total", "upstream=canary", "class=5xx")
		got := [...]float64{g.Metric("requests_total"), g.Metric("errors_total"), g.Metric("mirror_dropped_total")}
		if want := [...]float64{6, 1, 0}; got != want {
			t.Errorf("requests, errors and drops are %v, want %v", got, want)
		}
	})
}

func TestSlowMirrorGetsItsCopyAfterTheClientHasLeft(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		start := make(chan struct{})
		handler, copies := recorder(start)
		g := s.Start(mirrored, s.Backend(echo), s.Backend(handler))
		reply := g.Do(g.Request("POST", "/", gt.Pattern(1, 6<<20))).WantStatus(200)
		g.Client.CloseIdleConnections()
		close(start)
		wantCopy(t, copies, reply.Body)
	})
}

func TestCutCopyNeverLooksWhole(t *testing.T) {
	gt.Each(t, []gt.Pair{{Client: gt.H1, Server: gt.H1}, {Client: gt.H1, Server: gt.H2}}, func(t *testing.T, s *gt.Setup) {
		start, errs := make(chan struct{}), make(chan error, 2)
		arrived := make(chan bool, 2)
		g := s.Start(mirrored, s.Backend(echo), s.Backend(func(_ http.ResponseWriter, r *http.Request) {
			arrived <- true
			<-start
			_, err := io.Copy(io.Discard, r.Body)
			errs <- err
		}))
		client := g.Dial().Send("POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n0a\r\nhalf")
		gt.Receive(t, arrived)
		client.Reset()
		g.AwaitMetric(1, "mirror_dropped_total", "reason=incomplete")

		g.Do(g.Request("POST", "/", gt.Pattern(1, 28<<20))).WantStatus(200)
		g.AwaitMetric(1, "mirror_dropped_total", "reason=too_slow")
		close(start)
		first, second := gt.Receive(t, errs), gt.Receive(t, errs)
		if first == nil || second == nil {
			t.Error("a cut copy ended like a whole one")
		}
	})
}

func TestMirrorThatIsDownOrEndless(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		down, _ := s.Refusing()
		g := s.Start(mirrored, s.Backend(gt.Say("ok")), down)
		g.Post("/", "body").Want(200, "ok")
		g.AwaitMetric(1, "mirror_dropped_total")

		endless := s.Backend(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, gt.Pattern(1, 1<<50)) })
		testenv.Must(t, g.SetServers("canary", []config.Server{{URL: endless.URL}}))
		g.Get("/").Want(200, "ok")
		g.AwaitMetric(1, "mirror_answered_total")
	})
}

func TestHungMirrorIsBounded(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s}, canary: {%s, max_requests: 3}}\nroutes: [{upstream: app, mirror: canary}]", s.Backend(echo), s.Scripted())
		for range 10 {
			g.Get("/").WantStatus(200)
		}
		g.AwaitMetric(7, "mirror_dropped_total", "reason=overloaded")
		g.Client.CloseIdleConnections()
		if cut := g.Shutdown(context.Background()); cut != 0 {
			t.Errorf("the shutdown waited, and cut %d connections", cut)
		}

		g = s.Start("upstreams: {app: {%s}, canary: {%s, timeouts: {response: 50ms}}}\nroutes: [{upstream: app, mirror: canary}]", s.Backend(echo), s.Scripted())
		g.Get("/").WantStatus(200)
		g.AwaitMetric(1, "mirror_dropped_total", "reason=failed")
	})
}

func TestCopiesShareABoundOnMemory(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	g := s.Start(mirrored, s.Backend(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }), s.Scripted())
	body := strings.Repeat("x", 15<<20)
	for range 12 {
		g.Post("/", body).WantStatus(200)
	}
	if dropped := g.Metric("mirror_dropped_total", "reason=overloaded"); dropped < 1 || dropped > 8 {
		t.Errorf("%v of 12 copies were dropped", dropped)
	}
}

func TestBodiesThatTheMirrorHasReadLeaveRoom(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	read := make(chan int64)
	g := s.Start(mirrored, s.Backend(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }),
		s.Backend(func(_ http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			read <- n
			<-r.Context().Done()
		}))
	body := strings.Repeat("x", 3<<20)
	for range 24 {
		g.Post("/", body).WantStatus(200)
		if n := gt.Receive(t, read); n != int64(len(body)) {
			t.Fatalf("the mirror got %d bytes", n)
		}
	}
}

func TestCopyIsWholeThoughTheUpstreamIsDown(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		down, _ := s.Refusing()
		handler, copies := recorder(nil)
		g := s.Start(mirrored, down, s.Backend(handler))
		testenv.Eventually(t, "a copy is whole", func() bool { // a busy machine may pause the client for too long
			g.Do(g.Request("POST", "/", gt.Pattern(1, 512<<10))).WantStatus(502)
			select {
			case got := <-copies:
				return got == "POST / ||: 524288, <nil>"
			default:
				return false
			}
		})
	})
}

func TestFailureDoesNotWaitForAClientThatPauses(t *testing.T) {
	gt.Drivers(t, func(_ *testing.T, s *gt.Setup) {
		down, _ := s.Refusing()
		g := s.Start(mirrored, down, s.Backend(echo))
		for _, rest := range []string{"\r\nhalf", "Expect: 100-continue\r\n\r\n"} {
			g.Dial().Send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 8\r\n" + rest).Reply().WantStatus(502)
		}
		g.AwaitMetric(2, "mirror_dropped_total", "reason=incomplete")
	})
}

func TestCopyIsWholeThoughTheUpstreamAnswersEarly(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		app := s.Scripted()
		handler, copies := recorder(nil)
		g := s.Start(mirrored, app, s.Backend(handler))
		client := g.Dial().Send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 200000\r\n\r\n")
		app.Accept().Answer("HTTP/1.1 202 Accepted\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok")
		client.Reply().Want(202, "ok")
		_, err := io.Copy(client, gt.Pattern(1, 200000))
		testenv.Must(t, err)
		wantCopy(t, copies, "POST / ||: 200000, <nil>")
	})
}

func TestShutdownLetsTheLastCopiesArrive(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	g := s.Start(mirrored, s.Backend(echo), s.Scripted())
	g.Get("/").WantStatus(200)
	g.Client.CloseIdleConnections()
	began := time.Now()
	g.Shutdown(context.Background())
	if waited := time.Since(began); waited < time.Second {
		t.Errorf("the shutdown gave the copy %v", waited)
	}
}

func TestCopiesTakeNoPlacesFromClients(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	hung := s.Scripted()
	g := s.Start(`upstreams: {app: {%s}, canary: {%s, max_requests: 1}}
		routes: [{upstream: app, mirror: canary}, {match: {path: /direct}, upstream: canary}]`, s.Backend(echo), hung)
	g.Get("/").WantStatus(200)
	hung.Accept().Head()
	reply := g.Go(g.Request("GET", "/direct", nil))
	hung.Accept().Answer("HTTP/1.1 204 No Content\r\n\r\n")
	reply().WantStatus(204)
}

func TestUpgradesAndLoginsAreNotMirrored(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		handler, copies := recorder(nil)
		g := s.Start(mirrored, s.Backend(echo), s.Backend(handler))
		client := g.Dial()
		for _, fields := range []string{"Connection: upgrade\r\nUpgrade: websocket\r\n", "Authorization: NTLM abc\r\n", ""} {
			client.Send("GET /bound HTTP/1.1\r\nHost: test\r\n" + fields + "\r\n").Reply().WantStatus(200)
		}
		wantCopy(t, copies, g.Get("/plain").Body)
		g.AwaitMetric(1, "mirror_answered_total")
	})
}

func TestGRPCCallsAreMirrored(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		streams := make(chan context.Context, 1)
		g := s.Start(mirrored, s.GRPCBackend(&gt.Service{Name: "app"}), s.GRPCBackend(&gt.Service{Name: "canary", Streams: streams}))
		client := pb.NewTestServiceClient(g.DialGRPC())
		reply, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{})
		if err != nil || reply.ServerId != "app" {
			t.Fatalf("got %v, %v", reply, err)
		}
		stream, err := client.FullDuplexCall(t.Context())
		testenv.Must(t, err)
		for range 20 {
			testenv.Must(t, stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: make([]byte, 50_000)}}))
			_, err = stream.Recv()
			testenv.Must(t, err)
		}
		gt.Receive(t, streams)
		testenv.Must(t, stream.CloseSend())
		g.AwaitMetric(2, "mirror_answered_total")
		g.AwaitMetric(2, "grpc_calls_total")
	})
}

func TestReloadMovesTheMirror(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		app := s.Backend(echo)
		first, firstCopies := recorder(nil)
		second, secondCopies := recorder(nil)
		g := s.Start(mirrored, app, s.Backend(first))
		wantCopy(t, firstCopies, g.Get("/1").Body)
		g.AwaitMetric(1, "mirror_answered_total")
		next := s.Config(mirrored, app, s.Backend(second))
		testenv.Must(t, g.Reload(func() (*config.Config, error) { return next, nil }))
		wantCopy(t, secondCopies, g.Get("/2").Body)
		g.AwaitMetric(2, "mirror_answered_total")
	})
}

func TestClientCannotForgeAHeaderThatTheMirrorTrusts(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	handler, copies := recorder(nil)
	g := s.Start(`upstreams: {app: {%s}, canary: {%s}}
		routes: [{upstream: app, mirror: canary},
		  {match: {path: /private}, upstream: canary, auth: {jwt: {secret: %s, issuer: i, audience: a, claim_headers: {X-User: sub}}}}]`,
		s.Backend(echo), s.Backend(handler), strings.Repeat("s", 40))
	g.Get("/", "X-User: root").WantStatus(200)
	wantCopy(t, copies, "GET / ||: 0, <nil>")
}

func TestChecks(t *testing.T) {
	const upstreams = "listen: \":80\"\nupstreams: {app: {servers: [http://a:1]}, canary: {servers: [%s://b:1]}}\nroutes: [%s]"
	for _, c := range []struct{ scheme, route, want string }{
		{"http", "{upstream: app, mirror: canary}", ""},
		{"http", "{upstream: app, mirror: canary, routes: [{match: {path: /a}, respond: 204}, {match: {path: /b}, mirror: false}]}", ""},
		{"http", "{upstream: app, mirror: canery}", `did you mean "canary"`},
		{"tcp", "{upstream: app, mirror: canary}", "speaks no HTTP"},
		{"http", "{respond: 204, mirror: canary}", "answers by itself"},
	} {
		cfg, err := config.Load(testenv.TempFile(t, "fullbore.yaml", fmt.Sprintf(upstreams, c.scheme, c.route)))
		if c.want == "" && (err != nil || len(cfg.Warnings()) > 0) {
			t.Errorf("%s: got the error %v, or a warning", c.route, err)
		}
		if c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", c.route, err, c.want)
		}
	}
}
