package gateway_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A timeout that must fire is short. One that must not is roomy, and bytes move at each tick for
// twice its length.
const (
	short = 100 * time.Millisecond
	ticks = 40
)

var (
	roomy = time.Second * slowdown()
	tick  = 2 * roomy / ticks
)

// slowdown allows for the race detector.
func slowdown() time.Duration {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 3
	}
	return 1
}

// notBefore returns a function that checks that short has passed.
func notBefore(t *testing.T) func() {
	start := time.Now()
	return func() {
		t.Helper()
		if passed := time.Since(start); passed < short*8/10 {
			t.Errorf("timed out after only %v", passed)
		}
	}
}

func TestDribbledHeadIsTimedOut(t *testing.T) {
	gt.Drivers(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Start("listen: {%s, timeouts: {head: %v}}\nupstreams: {app: {%s}}", s.Listener(), roomy, s.Backend(gt.Say("ok")))
		used := g.Dial().Send(get)
		used.Reply().Want(200, "ok")
		fresh, blank := g.Dial().Send("GET / HTTP/1.1\r\n"), g.Dial()
		dribble := func(c *gt.Wire, piece string) {
			for _, err := io.WriteString(c, piece); err == nil; _, err = io.WriteString(c, piece) {
				time.Sleep(tick)
			}
		}
		go dribble(fresh, "X: y\r\n")
		go dribble(used.Send("GET /"), "x")
		go dribble(blank, "\r\n")
		fresh.Reply().WantFault(408, "http_request_error")
		used.Reply().WantFault(408, "http_request_error")
		_, _ = blank.Rest()
	})
}

func TestSilentConnectionsAreClosed(t *testing.T) {
	gt.HTTP1(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("listen: {%s, timeouts: {head: %v}}\nupstreams: {app: {%s}}", s.Listener(), short, s.Scripted())
		defer notBefore(t)()
		c := g.Dial().TCP()
		n, err := io.Copy(io.Discard, c)
		if timeout, _ := err.(net.Error); n > 0 || timeout != nil && timeout.Timeout() { //nolint:errorlint // not wrapped
			t.Errorf("read %d bytes, and then: %v", n, err)
		}
	})
}

func TestIdleClientsAreClosedButBusyOnesAreNot(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("listen: {%s, timeouts: {idle: %v}}\nupstreams: {app: {%s}}", s.Listener(), roomy, s.Backend(pathAndBody))
		g.Post(fmt.Sprint("/?wait=", roomy*3/2), "").Want(200, "/")
		defer notBefore(t)()
		g.AwaitMetric(0, "client_connections")
	})
}

func TestConnectTimeout(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		s.Server = gt.H1TLS // a server that never shakes hands is never connected
		silent := s.Scripted()
		waited := notBefore(t)
		s.Start("upstreams: {app: {%s, timeouts: {connect: %v}}}", silent, short).Get("/").WantFault(504, "connection_timeout")
		waited()
		g := s.Start("upstreams: {app: {%s, balance: round_robin, timeouts: {connect: %v}}}", gt.Servers(silent, s.Backend(gt.Echo)), roomy)
		g.Post("/", "body").Want(200, "body")
		g.AwaitMetric(1, "upstream_servers", "state=unreachable")
	})
}

// A frozen process still accepts connections, since the kernel does that.
func TestHTTP2ServerThatNeverGreetsIsPassedOver(t *testing.T) {
	gt.Each(t, toH2[:1], func(_ *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s, balance: round_robin, timeouts: {connect: %v}}}", gt.Servers(s.Scripted(), s.Backend(gt.Echo)), roomy)
		g.Post("/", "body").Want(200, "body")
		g.AwaitMetric(1, "upstream_servers", "state=unreachable")
	})
}

func TestResponseTimeout(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start(`
			upstreams: {app: {%s, timeouts: {response: %v}}}
			routes: [{match: {path: /patient}, upstream: app, timeouts: {response: 1m}}, {upstream: app}]`, s.Backend(pathAndBody), short)
		waited := notBefore(t)
		g.Get("/?wait=1h").WantFault(504, "http_response_timeout")
		waited()
		g.Get("/patient?wait=300ms").Want(200, "/patient")
		g.AwaitMetric(1, "errors_total", "cause=response_timeout")
		g.AwaitMetric(0, "replays_total")
	})
}

func TestStalledUploadIsTheClientsFault(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s, timeouts: {response: %v}}}", s.Backend(pathAndBody), short)
		rest, never := io.Pipe()
		defer never.Close()
		body := struct {
			io.Reader
			io.Closer
		}{io.MultiReader(strings.NewReader("half"), rest), rest}
		g.Go(g.Request("POST", "/", body))().WantFault(408, "http_request_error")
	})
}

func TestSilentStreamIsCut(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s, timeouts: {stream_idle: %v}}}", s.Backend(holding("half")), short)
		defer notBefore(t)()
		if reply := g.Go(g.Request("GET", "/hold", nil))(); reply.Err == nil {
			t.Errorf("the reply looked whole: %+v", reply)
		}
		g.AwaitMetric(1, "errors_total", "cause=stream_idle_timeout")
	})
}

func TestClientThatStopsReadingIsCut(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Start("listen: {%s, timeouts: {idle: %v}}\nupstreams: {app: {%s, timeouts: {stream_idle: %[2]v}}}", s.Listener(), roomy/2, s.Backend(patterns))
		if s.Client.IsH2() {
			g.DialFrames().Request(1, true, "GET", "/?size=1000000000")
		} else {
			g.Dial().Send("GET /?size=1000000000 HTTP/1.1\r\nHost: test\r\n\r\n")
		}
		g.AwaitMetric(1, "errors_total", "cause=client_timeout")
		g.AwaitMetric(0, "client_connections")
	})
}

func TestSilentTunnelIsCut(t *testing.T) {
	gt.Drivers(t, func(_ *testing.T, s *gt.Setup) {
		b := s.Scripted()
		client, server := openTunnel(s.Start("upstreams: {app: {%s, timeouts: {stream_idle: %v}}}", b, roomy/2), b)
		client.ExpectEnd()
		server.ExpectEnd()
	})
}

// trickle yields n dots, one at each tick.
type trickle struct{ n int }

func (r *trickle) Read(p []byte) (int, error) {
	r.n--
	if r.n < 0 {
		return 0, io.EOF
	}
	time.Sleep(tick)
	return copy(p, "."), nil
}

// sip reads a little at each tick, for longer than a roomy timeout.
func sip(r io.Reader) error {
	for range ticks {
		if _, err := io.CopyN(io.Discard, r, 24<<10); err != nil {
			return err
		}
		time.Sleep(tick)
	}
	return nil
}

func startRoomy(s *gt.Setup, b *gt.Backend) *gt.Gateway {
	return s.Start(`
		listen: {%s, timeouts: {head: %v, idle: %[2]v}}
		upstreams: {app: {%s, timeouts: {response: %[2]v, stream_idle: %[2]v}, connections: {idle_timeout: %[2]v}}}`, s.Listener(), roomy, b)
}

// It is not parallel with other tests, whose work could starve it for as long as a timeout.
func TestMovingBytesRestartTimeouts(t *testing.T) {
	t.Run("bodies", slowBodiesMove)
	t.Run("HTTP/2 readers", slowHTTP2ReadersMove)
	t.Run("one way in a tunnel", slowTunnelMoves)
}

func slowBodiesMove(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/slow-download":
				_, _ = io.Copy(gt.Flushing(w), &trickle{ticks})
			case "/slow-upload":
				pathAndBody(w, r)
			case "/slow-backend":
				fmt.Fprint(w, sip(r.Body))
				_, _ = io.Copy(io.Discard, r.Body)
			default:
				patterns(w, r)
			}
		})
		// The bulk transfers have gateways of their own, so that no trickle waits behind them in a shared socket.
		g, bulkUp, bulkDown := startRoomy(s, b), startRoomy(s, b), startRoomy(s, b)
		dots := strings.Repeat(".", ticks)
		download := g.Go(g.Request("GET", "/slow-download", nil))
		upload := g.Go(g.Request("POST", "/slow-upload", &trickle{ticks}))
		backend := bulkUp.Go(bulkUp.Request("POST", "/slow-backend", gt.Pattern(1, 10<<20)))
		if !s.Client.IsH2() { // Go's HTTP/2 client reads megabytes ahead
			body := bulkDown.Open(bulkDown.Request("GET", "/?size=1000000000", nil))
			testenv.Must(t, sip(body))
			equal(t, "errors", bulkDown.Metric("errors_total"), 0) // buffers would hide a cut from the reader
			testenv.Must(t, body.Close())
		}
		download().Want(200, dots)
		upload().Want(200, "/slow-upload"+dots)
		backend().Want(200, "<nil>")
	})
}

func slowHTTP2ReadersMove(t *testing.T) {
	gt.Each(t, fromH2, func(t *testing.T, s *gt.Setup) {
		g := startRoomy(s, s.Backend(patterns))
		stingy := g.DialFrames(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 0})
		stingy.Request(1, true, "GET", "/?size=1000000000")
		stingy.Expect(http2.FrameHeaders)
		// The other client has credit to spare, and a slow link.
		slow := g.DialFrames(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
		testenv.Must(t, slow.WriteWindowUpdate(0, 1<<30))
		slow.Request(1, true, "GET", "/?size=1000000000")
		sipped := make(chan error, 1)
		go func() { sipped <- sip(slow.Wire) }()
		for len(sipped) == 0 {
			testenv.Must(t, stingy.WriteWindowUpdate(1, 100))
			stingy.Expect(http2.FrameData)
			time.Sleep(tick)
		}
		testenv.Must(t, gt.Receive(t, sipped))
		equal(t, "errors", g.Metric("errors_total"), 0)
	})
}

func slowTunnelMoves(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		client, server := openTunnel(startRoomy(s, b), b)
		_, err := io.Copy(client, &trickle{ticks})
		testenv.Must(t, err)
		server.Expect(strings.Repeat(".", ticks)).Send("still here")
		client.Expect("still here")
	})
}
