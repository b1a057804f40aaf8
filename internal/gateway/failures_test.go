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

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestBrokenRepliesGive502WithTheirCause(t *testing.T) {
	const status = "HTTP/1.1 200 OK\r\n"
	replies := map[string]string{
		"SSH-2.0-OpenSSH\r\n": "http_protocol_error", "HTTP/1.1 20 OK\r\n\r\n": "http_protocol_error", switched: "http_protocol_error",
		status + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab":                 "http_protocol_error",
		status + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": "http_protocol_error",
		status + "X: a\x00b\r\n\r\n":                                                "http_protocol_error",
		status + "Big: " + strings.Repeat("x", 66<<10) + "\r\n\r\n":                 "http_response_header_section_size",
		status + "Content-Le":                                                       "http_response_incomplete", "HTTP/1.1 100 Continue\r\n\r\n": "http_response_incomplete", "": "connection_terminated",
	}
	gt.Each(t, toH1, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		for reply, cause := range replies {
			wait := g.Go(g.Request("POST", "/", nil))
			_ = b.Accept().Answer(reply).Close()
			wait().WantFault(502, cause)
			if t.Failed() {
				t.Fatalf("the reply was %.100q", reply)
			}
		}
		equal(t, "client connections", g.Metric("client_connections_total"), 1)
	})
}

func TestSloppyRepliesAreMadeClean(t *testing.T) {
	gt.Each(t, toH1, func(_ *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		for _, reply := range []string{
			"HTTP/1.1 200 OK\nX: a b\nContent-Length: 2\n\nok",
			"HTTP/1.1 200 OK\r\nX : a b \t\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nok",
			"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 \r\nX:a b\r\nTransfer-Encoding: chunked\r\n\r\n2 \r\nok\r\n0\r\n\r\n",
		} {
			wait := g.Go(g.Request("GET", "/", nil))
			_ = b.Accept().Answer(reply).Close()
			wait().Want(200, "ok").WantHeader("X", "a b")
			g.AwaitMetric(0, "upstream_connections")
		}
	})
}

func TestWrongProtocolForAServer(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		plain := s.Backend(gt.Echo).Address
		s.Start("upstreams: {app: {servers: 'https://%s'}}", plain).Get("/").WantFault(502, "tls_protocol_error")
		reply := s.Start("upstreams: {app: {servers: 'h2c://%s'}}", plain).Get("/").WantStatus(502)
		equal(t, "a cause is given", strings.HasPrefix(reply.Header.Get("Proxy-Status"), "fullbore; error="), true)
	})
}

// hangUp takes a request on each connection to a scripted backend, and closes without a reply.
func hangUp(s *gt.Setup, b *gt.Backend) {
	if s.Server.IsH2() {
		c := b.AcceptFrames()
		_, _ = c.Next()
		c.Wire.Reset()
		return
	}
	c := b.Accept()
	c.Head()
	c.Reset()
}

func TestIdleConnectionClosingAsItIsReused(t *testing.T) {
	gt.Each(t, toH1, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		wait := g.Go(g.Request("GET", "/", nil))
		server := b.Accept().Answer(ok)
		wait().Want(200, "ok")
		for _, method := range []string{"GET", "PUT", "DELETE"} {
			wait = g.Go(g.Request(method, "/", strings.NewReader("body")))
			first := server.Head()
			testenv.Must(t, server.Expect("body").Close())
			server = b.Accept().Expect(first + "body").Send(ok)
			wait().Want(200, "ok")
		}
		wait = g.Go(g.Request("POST", "/", nil))
		server.Head()
		testenv.Must(t, server.Close())
		wait().WantFault(502, "connection_terminated")
		equal(t, "connections", b.Accepted(), 4)
		g.AwaitMetric(3, "replays_total")
	})
}

func TestPostAfterTheBackendClosedAnIdleConnection(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Before(s.Backend(gt.Echo, func(server *http.Server) { server.IdleTimeout = 100 * time.Millisecond }))
		for range 2 {
			g.Post("/", "body").Want(200, "body")
			g.AwaitMetric(0, "upstream_connections")
		}
		g.AwaitMetric(0, "errors_total")
	})
}

func TestBackendDyingBeforeItReplies(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		dying, sound := s.Scripted(), s.Backend(gt.Echo)
		send := func(method, body string) gt.Reply {
			g := s.Start("upstreams: {app: {%s, balance: round_robin}}", gt.Servers(dying, sound))
			wait := g.Go(g.Request(method, "/", strings.NewReader(body)))
			hangUp(s, dying)
			return wait()
		}
		send("POST", "once").WantFault(502, "connection_terminated")
		send("PATCH", "once").WantFault(502, "connection_terminated")
		equal(t, "connections to the second server", sound.Accepted(), 0)
		send("GET", "").Want(200, "")
		body := strings.Repeat("x", 60<<10)
		send("PUT", body).Want(200, body)
	})
}

func TestBodyTooLargeToKeepIsNotReplayed(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		body := strings.Repeat("x", 100<<10)
		wait := g.Go(g.Request("PUT", "/", strings.NewReader(body)))
		server := b.Accept()
		server.Head()
		server.Expect(body).Reset()
		wait().WantFault(502, "connection_terminated")
		equal(t, "connections", b.Accepted(), 1)
	})
}

func TestRequestThatKillsServersIsGivenUp(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		wait := g.Go(g.Request("GET", "/", nil))
		for range 3 {
			hangUp(s, b)
		}
		wait().WantFault(502, "connection_terminated")
		equal(t, "connections", b.Accepted(), 3)
	})
}

func TestOneOfThreeServersRefuses(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		refusing, _ := s.Refusing()
		servers := gt.Servers(refusing, s.Backend(patterns), s.Backend(patterns))
		for _, rule := range []string{"round_robin", "least_requests", "hash, hash_by: 'query:seed'"} {
			g := s.Start("upstreams: {app: {%s, balance: %s}}", servers, rule)
			var clients sync.WaitGroup
			for seed := range 12 {
				clients.Go(func() { exchangePatterns(t, g, seed, int64(seed)*12_000, 10, "") })
			}
			clients.Wait()
			g.AwaitMetric(0, "errors_total")
		}
	})
}

func TestServerThatComesBackIsUsedAgain(t *testing.T) {
	gt.Each(t, fromH2, func(t *testing.T, s *gt.Setup) {
		down, free := s.Refusing()
		alone := s.Before(down)
		shared := s.Start("upstreams: {app: {%s, balance: round_robin}}", gt.Servers(down, s.Backend(gt.Say("other"))))
		alone.Post("/", "x").WantFault(502, "connection_refused")
		shared.Post("/", "x").Want(200, "other")
		shared.AwaitMetric(1, "upstream_servers", "state=unreachable")

		free()
		s.Revive(down, gt.Say("back"))
		alone.Get("/").Want(200, "back")
		testenv.Eventually(t, "the server is used", func() bool { return shared.Get("/").WantStatus(200).Body == "back" })
		shared.AwaitMetric(0, "upstream_servers", "state=unreachable")
	})
}

// waiting is a handler that reports when it begins and when it is cancelled. On /during it first sends a byte.
func waiting(events chan<- string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/during" {
			fmt.Fprint(gt.Flushing(w), "x")
		}
		events <- "began"
		<-r.Context().Done()
		events <- "cancelled"
	}
}

func TestClientGivingUpCancelsTheRequest(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		events := make(chan string, 2)
		g := s.Proxy(waiting(events))
		ctx, cancel := context.WithCancel(t.Context())
		g.Go(g.Request("GET", "/before", nil).WithContext(ctx))
		equal(t, "event", gt.Receive(t, events), "began")
		cancel()
		equal(t, "event", gt.Receive(t, events), "cancelled")

		body := g.Open(g.Request("GET", "/during", nil))
		gt.Expect(t, body, "x")
		testenv.Must(t, body.Close())
		equal(t, "events", gt.Receive(t, events)+" "+gt.Receive(t, events), "began cancelled")

		g.AwaitMetric(2, "errors_total", "cause=client_gone")
		g.AwaitMetric(1, "requests_total", "code=499")
		g.AwaitMetric(0, "upstream_servers", "state=unreachable")
		g.AwaitMetric(0, "replays_total")
	})
}

func TestClientThatVanishesCancelsTheRequest(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		events := make(chan string, 2)
		g := s.Proxy(waiting(events))
		for _, leave := range []func(*gt.Wire){(*gt.Wire).Reset, func(c *gt.Wire) { _ = c.Close() }} {
			for _, pipelined := range []string{"", get} {
				var c *gt.Wire
				if s.Client.IsH2() {
					frames := g.DialFrames()
					frames.Request(1, true, "GET", "/")
					c = frames.Wire
				} else {
					c = g.Dial().Send(get + pipelined)
				}
				equal(t, "event", gt.Receive(t, events), "began")
				leave(c)
				equal(t, "event", gt.Receive(t, events), "cancelled")
			}
		}
	})
}

func TestOwnReplyToAnUploadReachesTheClient(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		refusing, _ := s.Refusing()
		g := s.Start("upstreams: {app: {%s}}\nroutes: {match: {path: /down}, upstream: app}", refusing)
		for _, size := range []int64{10, 100 << 10, 1 << 30} {
			upload := func() io.Reader { return gt.Pattern(1, size) }
			g.Go(g.Request("POST", "/nowhere", upload()))().WantFault(404, "destination_not_found")
			g.Go(g.Request("POST", "/down", upload()))().WantFault(502, "connection_refused")
			g.Go(g.Request("POST", "/down", upload(), "Expect: 100-continue"))().WantFault(502, "connection_refused")
		}
	})
}
