package inspect_test

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A dialect is what a test's requests speak. gRPC is played with net/http, so that one handler serves all.
type dialect struct {
	gt.Pair
	contentType string
}

var dialects = map[string]dialect{
	"h1":   {gt.Pair{Client: gt.H1, Server: gt.H1TLS}, "text/plain"},
	"h2":   {gt.Pair{Client: gt.H2, Server: gt.H2}, "text/plain"},
	"grpc": {gt.Pair{Client: gt.H2, Server: gt.H2}, "application/grpc"},
}

func eachDialect(t *testing.T, test func(*testing.T, *gt.Setup, dialect)) {
	t.Parallel()
	for name, d := range dialects {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := gt.New(t)
			s.Pair = d.Pair
			test(t, s, d)
		})
	}
}

func framed(size int) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(size))) + strings.Repeat("x", size)
}

func (d dialect) request(g *gt.Gateway, path string, body io.Reader) *http.Request {
	if body == nil {
		body = strings.NewReader(framed(2))
	}
	return g.Request("POST", path, body, "Content-Type: "+d.contentType)
}

// answer reads the request, and is slow or long where its path says so.
func answer(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if r.URL.Path == "/upstream" {
		time.Sleep(delay)
	}
	w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
	w.Header().Set("Trailer", "Grpc-Status")
	size := 2
	switch r.URL.Path {
	case "/response":
		_ = http.NewResponseController(w).Flush()
		time.Sleep(delay)
	case "/client":
		size = 24 << 20
	}
	_, _ = io.WriteString(w, framed(size))
	w.Header().Set("Grpc-Status", "0")
}

// A gatedListener reports each connection, and serves it only when told to.
type gatedListener struct {
	net.Listener
	arrived, release chan struct{}
}

func newGatedListener(t *testing.T) gatedListener {
	l := gatedListener{testenv.Listen(t), make(chan struct{}, 8), make(chan struct{}, 8)}
	t.Cleanup(func() { close(l.release) })
	return l
}

func (l gatedListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err == nil {
		l.arrived <- struct{}{}
		select {
		case <-l.release:
		case <-time.After(delay * 10): // a server's Close waits for its Accept
		}
	}
	return c, err
}

func TestSlowGuardIsChargedToGuards(t *testing.T) {
	eachDialect(t, func(t *testing.T, s *gt.Setup, d dialect) {
		auth := gt.New(t).Backend(func(http.ResponseWriter, *http.Request) { time.Sleep(delay) })
		g := s.Start("upstreams: {app: {%s}}\nroutes: {upstream: app, auth: {forward: {url: %q, timeout: 20s}}}", s.Backend(answer), auth.URL)
		g.Do(d.request(g, "/", nil)).WantStatus(200)
		awaitSample(t, g, "/").wantDelayIn(t, "guards")
	})
}

func TestSlowServerIsChargedToUpstreamOrResponse(t *testing.T) {
	eachDialect(t, func(t *testing.T, s *gt.Setup, d dialect) {
		log := filepath.Join(t.TempDir(), "log")
		g := s.Start("access_log: %q\nupstreams: {app: {%s}}", log, s.Backend(answer))
		for _, phase := range []string{"upstream", "response"} {
			g.Do(d.request(g, "/"+phase, nil)).WantStatus(200)
			awaitSample(t, g, "/"+phase).wantDelayIn(t, phase)
			awaitLine(t, log, "/"+phase).wantDelayIn(t, phase)
			if seconds := g.Metric("request_phase_seconds_total", "phase="+phase); seconds < delay.Seconds()/2 {
				t.Errorf("the metric of %s is %v", phase, seconds)
			}
		}
		if phases, total := g.Metric("request_phase_seconds_total"), g.Metric("request_duration_seconds_sum"); math.Abs(phases-total) > 1e-6 {
			t.Errorf("the phases' metrics add up to %v, and the durations to %v", phases, total)
		}
	})
}

func TestSlowHandshakeIsChargedToConnect(t *testing.T) {
	eachDialect(t, func(t *testing.T, s *gt.Setup, d dialect) {
		listener := newGatedListener(t)
		g := s.Before(s.BackendOn(listener, answer))
		reply := g.Go(d.request(g, "/", nil))
		gt.Receive(t, listener.arrived)
		time.Sleep(delay)
		listener.release <- struct{}{}
		reply().WantStatus(200)
		awaitSample(t, g, "/").wantDelayIn(t, "connect")
	})
}

func TestAnotherRequestsConnectionIsChargedToQueue(t *testing.T) {
	eachDialect(t, func(t *testing.T, s *gt.Setup, d dialect) {
		listener := newGatedListener(t)
		g := s.Before(s.BackendOn(listener, answer))
		first := g.Go(d.request(g, "/first", nil))
		gt.Receive(t, listener.arrived)
		second := g.Go(d.request(g, "/second", nil))
		g.AwaitMetric(2, "requests_in_flight")
		time.Sleep(delay)
		listener.release <- struct{}{} // over HTTP/1.1 the second's own dial stays stuck
		first().WantStatus(200)
		second().WantStatus(200)
		listener.release <- struct{}{}
		awaitSample(t, g, "/first").wantDelayIn(t, "connect")
		awaitSample(t, g, "/second").wantDelayIn(t, "queue")
	})
}

func TestSlowUploadIsChargedToRequest(t *testing.T) {
	eachDialect(t, func(t *testing.T, s *gt.Setup, d dialect) {
		g := s.Before(s.Backend(answer))
		for path, length := range map[string]int64{"/counted": int64(len(framed(2))), "/chunked": -1} {
			body, upload := io.Pipe()
			request := d.request(g, path, body)
			request.ContentLength = length
			reply := g.Go(request)
			_, _ = io.WriteString(upload, framed(2)[:3])
			g.AwaitMetric(1, "requests_in_flight")
			time.Sleep(2 * delay)
			_, _ = io.WriteString(upload, framed(2)[3:])
			_ = upload.Close()
			reply().WantStatus(200)
			awaitSample(t, g, path).wantDelayIn(t, "request")
		}
	})
}

func TestSlowReaderIsChargedToClient(t *testing.T) {
	eachDialect(t, func(t *testing.T, s *gt.Setup, d dialect) {
		s.Server = map[gt.Protocol]gt.Protocol{gt.H1: gt.H1, gt.H2: gt.H2}[s.Client]
		g := s.Before(s.Backend(answer))
		body := g.Open(d.request(g, "/client", nil))
		var sent float64
		testenv.Eventually(t, "the buffers are full", func() bool {
			before := sent
			time.Sleep(delay)
			sent = g.Metric("response_bytes_total")
			return sent > 1<<20 && sent == before
		})
		_, err := io.Copy(io.Discard, body)
		testenv.Must(t, err)
		awaitSample(t, g, "/client").wantDelayIn(t, "client")
	})
}

func TestResponseThatWaitsInTheGatewayIsChargedToClient(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"data", "trailers", "reset"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			s := gt.New(t)
			s.Pair = gt.Pair{Client: gt.H2, Server: gt.H2}
			handler := gt.Say("hello")
			if ending == "trailers" {
				handler = answer
			}
			g := s.Proxy(handler)
			client := g.DialFrames(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 0})
			client.Request(1, true, "GET", "/")
			client.Expect(http2.FrameHeaders)
			testenv.Eventually(t, "the server has finished", func() bool {
				for _, server := range readServers(t, g) {
					return server.InFlight == 0
				}
				return false
			})
			time.Sleep(delay)
			if ending == "reset" {
				testenv.Must(t, client.WriteRSTStream(1, http2.ErrCodeCancel))
			} else {
				testenv.Must(t, client.WriteWindowUpdate(1, 100))
			}
			awaitSample(t, g, "/").wantDelayIn(t, "client")
			g.AwaitMetric(0, "requests_in_flight")
		})
	}
}

func TestPhasesAddUpOverRetries(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	var calls atomic.Int32
	handler := func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			time.Sleep(delay)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_ = http.NewResponseController(w).Flush()
		time.Sleep(delay)
	}
	g := s.Start("upstreams: {app: {%s, retry: {statuses: [503]}}}", gt.Servers(s.Backend(handler), s.Backend(handler)))
	g.Get("/").WantStatus(200)
	e := awaitSample(t, g, "/")
	e.wantDelayIn(t, "upstream", "response")
	if e.Replays != 1 || e.Detail != "" {
		t.Errorf("got %+v", e)
	}
	for address, server := range readServers(t, g) {
		failed := server.Failed == 1 && strings.Contains(server.LastError, "503")
		if server.Requests != 1 || failed == (address == e.Server) || server.P50 < 150 || server.P50 > e.Duration-100 {
			t.Errorf("of %v ms, a server has %+v", e.Duration, server)
		}
	}
}

func TestEachTurnOfAConversationIsChargedToItsSide(t *testing.T) {
	const post = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 4\r\n"
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"
	wait := func() { time.Sleep(delay) }
	tests := map[string]struct {
		head   string
		play   func(client, server *gt.Wire)
		phases []string
	}{
		"100 Continue": {post + "Expect: 100-continue\r\n\r\n", func(client, server *gt.Wire) {
			wait()
			server.Send("HTTP/1.1 100 Continue\r\n\r\n")
			client.Head()
			wait()
			client.Send("body")
			server.Expect("body").Send(ok + "ok")
		}, []string{"upstream", "request"}},
		"early response": {post + "\r\n", func(client, server *gt.Wire) {
			server.Send(ok + "ok")
			client.Reply()
			wait()
			client.Send("body")
		}, []string{"request"}},
		"full duplex": {post + "\r\n", func(client, server *gt.Wire) {
			server.Send(ok)
			client.Head()
			wait()
			client.Send("bo")
			server.Expect("bo")
			wait()
			server.Send("o")
			client.Expect("o").Send("dy")
			server.Expect("dy").Send("k")
		}, []string{"request", "response"}},
		"tunnel": {"GET / HTTP/1.1\r\nHost: test\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n", func(client, server *gt.Wire) {
			server.Send("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n")
			client.Head()
			wait()
			client.Send("ping")
			server.Expect("ping")
			wait()
			server.Send("pong")
			client.Expect("pong").Reset()
		}, []string{"request", "response"}},
		"client leaves": {post + "\r\nbody", func(client, _ *gt.Wire) {
			wait()
			client.Reset()
		}, []string{"upstream"}},
		"server leaves": {post + "\r\nbody", func(client, server *gt.Wire) {
			server.Send(ok)
			client.Head()
			wait()
			server.Reset()
		}, []string{"response"}},
	}
	t.Parallel()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := gt.New(t)
			b, log := s.Scripted(), filepath.Join(t.TempDir(), "log")
			client := s.Start("access_log: %q\nupstreams: {app: {%s}}", log, b).Dial().Send(test.head)
			server := b.Accept()
			server.Head()
			test.play(client, server)
			awaitLine(t, log, "/").wantDelayIn(t, test.phases...)
		})
	}
}

func TestStreamIsSlowOnlyUpToItsHeaders(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Pair = gt.Pair{Client: gt.H2, Server: gt.H2}
	log := filepath.Join(t.TempDir(), "log")
	g := s.Start("access_log: %q\nupstreams: {app: {%s}}", log, s.Backend(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		w.Header().Set("Trailer", "Grpc-Status")
		_, _ = io.WriteString(gt.Flushing(w), framed(2))
		time.Sleep(delay)
		if r.URL.Path != "/watch" {
			_, _ = io.WriteString(w, framed(2))
		}
		w.Header().Set("Grpc-Status", "0")
	}))
	for path, contentType := range map[string]string{"/events": "Text/Event-Stream; charset=utf-8", "/list": "application/grpc", "/watch": "application/grpc"} {
		g.Do(dialect{contentType: contentType}.request(g, path, nil)).WantStatus(200)
		line, sample := awaitLine(t, log, path), awaitSample(t, g, path)
		line.wantDelayIn(t, "response")
		sample.wantDelayIn(t)
		if !sample.Stream || sample.Duration > line.Duration-line.Timing["response"]+0.01 {
			t.Errorf("the line is %+v, and the sample %+v", line, sample)
		}
	}
}
