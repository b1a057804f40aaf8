package relay_test

import (
	"encoding/json"
	"math"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestFramesAndTunnelsCountForTheirServers(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"frame", "tcp"} {
		closed, backend := testenv.FreeAddress(t), plain.Serve(t, frametest.Echo)
		g := setup{protocol: protocol, servers: []string{closed, backend.Address}, upstream: "balance: round_robin"}.start(t)
		c := plain.Dial(t, g.address)
		c.Submit(1, "x")
		_, err := c.Receive()
		testenv.Must(t, err)

		var document struct {
			Servers []struct {
				Requests, Failed int
				P99              float64 `json:"p99_ms"`
				LastError        string  `json:"last_error"`
			}
		}
		testenv.Must(t, json.Unmarshal([]byte(g.adminPage(t, "/servers")), &document))
		bad, good := document.Servers[0], document.Servers[1]
		if bad.Failed != 1 || !strings.Contains(bad.LastError, "refused") || good.Requests != 1 || good.Failed != 0 || good.P99 == 0 {
			t.Errorf("%s: %+v", protocol, document.Servers)
		}
	}
}

type sample struct {
	Protocol, Listener, Server, Error string
	Detail                            string             `json:"error_detail"`
	Duration                          float64            `json:"duration_ms"`
	Timing                            map[string]float64 `json:"timing_ms"`
	ResponseBytes                     int                `json:"response_bytes"`
}

func (g running) samples(t *testing.T) (document struct{ Slowest, Failed []sample }) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(g.adminPage(t, "/requests")), &document))
	return document
}

func awaitLine(t *testing.T, log string) (line sample) {
	t.Helper()
	testenv.Eventually(t, "the log has one line", func() bool { return json.Unmarshal([]byte(testenv.ReadFile(t, log)), &line) == nil })
	return line
}

func (s sample) wantDelayIn(t *testing.T, phase string, delay time.Duration) {
	t.Helper()
	var sum float64
	for _, ms := range s.Timing {
		sum += ms
	}
	if math.Abs(sum-s.Duration) > 1e-6 || s.Timing[phase] < float64(delay.Milliseconds())/2 {
		t.Errorf("want %v in %s, got %+v", delay, phase, s)
	}
}

func echoAfter(delay time.Duration) func(*frametest.Conn) {
	return func(c *frametest.Conn) {
		for m, err := c.Receive(); err == nil; m, err = c.Receive() {
			if m.Payload == "slow" {
				time.Sleep(delay)
			}
			c.Send(plain.Answer(m))
		}
	}
}

func TestASlowFrameIsSampledAndLogged(t *testing.T) {
	t.Parallel()
	const delay = 1100 * time.Millisecond
	backend, log := plain.Serve(t, echoAfter(delay)), filepath.Join(t.TempDir(), "log")
	g := setup{servers: []string{backend.Address}, accessLog: log}.start(t)
	c := plain.Dial(t, g.address)
	for id := range uint32(200) {
		payload := "quick"
		if id == 150 {
			payload = "slow"
		}
		c.Submit(id+1, payload)
		_, err := c.Receive()
		testenv.Must(t, err)
	}
	slowest := g.samples(t).Slowest[0]
	slowest.wantDelayIn(t, "upstream", delay)
	if slowest.Protocol != "frame" || slowest.Listener != "in" || slowest.Server != backend.Address || slowest.Detail != "" {
		t.Errorf("got %+v", slowest)
	}
	awaitLine(t, log).wantDelayIn(t, "upstream", delay)
	seconds, _ := strconv.ParseFloat(g.metric(t, `relay_phase_seconds_total{listener="in",phase="upstream"}`), 64)
	if seconds < delay.Seconds() || !strings.Contains(g.adminPage(t, "/servers"), `"requests":200,`) {
		t.Errorf("%v s in upstream, at %s", seconds, g.adminPage(t, "/servers"))
	}
}

func TestATunnelsWaitsAreChargedToTheSideThatEndsThem(t *testing.T) {
	t.Parallel()
	const delay = 300 * time.Millisecond
	backend, log := plain.Serve(t, echoAfter(delay)), filepath.Join(t.TempDir(), "log")
	g := setup{protocol: "tcp", servers: []string{backend.Address}, accessLog: log}.start(t)
	c := plain.Dial(t, g.address)
	for _, payload := range []string{"quick", "slow"} {
		time.Sleep(delay)
		c.Submit(1, payload)
		_, err := c.Receive()
		testenv.Must(t, err)
	}
	c.CloseWrite()
	line := awaitLine(t, log)
	line.wantDelayIn(t, "request", delay)
	line.wantDelayIn(t, "response", delay)
	if sampled := g.samples(t); line.Protocol != "tcp" || line.ResponseBytes == 0 || len(sampled.Failed) > 0 || sampled.Slowest[0].Timing["response"] > 0 {
		t.Errorf("the line is %+v, and the samples %+v", line, sampled)
	}
}

func TestAFailedFrameOrTunnelSaysWhy(t *testing.T) {
	t.Parallel()
	for protocol, onPage := range map[string]string{"frame": "Frame 0x", "tcp": "TCP connection on in"} {
		closed, log := testenv.FreeAddress(t), filepath.Join(t.TempDir(), "log")
		g := setup{protocol: protocol, servers: []string{closed}, accessLog: log}.start(t)
		if c, err := net.Dial("tcp", g.address); err == nil { // a tunnel may be reset before the dial returns
			defer c.Close()
			plain.Over(c).Submit(1, "x")
		}
		for _, got := range []sample{awaitLine(t, log), g.samples(t).Failed[0]} {
			if got.Protocol != protocol || !strings.Contains(got.Detail, "connecting to server "+closed+": ") || got.Error != "connection_refused" {
				t.Errorf("got %+v", got)
			}
		}
		if page := g.adminPage(t, "/"); !strings.Contains(page, onPage) {
			t.Errorf("the page lacks %q", onPage)
		}
	}
}

func TestAFloodOfFailedFramesDoesNotFloodTheLog(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	g := setup{servers: []string{testenv.FreeAddress(t)}, accessLog: log}.start(t)
	began := time.Now()
	pipeline(t, plain, plain.Dial(t, g.address), "a", 5000)
	allowed := 100 * (int(time.Since(began).Seconds()) + 1)
	g.Close()
	if lines := strings.Count(testenv.ReadFile(t, log), "\n"); lines < 100 || lines > allowed {
		t.Errorf("%d lines, of %d allowed", lines, allowed)
	}
}
