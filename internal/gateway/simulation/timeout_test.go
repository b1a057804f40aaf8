package simulation

import (
	"bytes"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// All differ, so the time at which something ends tells which of them ended it.
const (
	connectTimeout  = 2 * time.Second
	responseTimeout = 20 * time.Second
	streamTimeout   = 30 * time.Second
	headTimeout     = 7 * time.Second
	idleTimeout     = 50 * time.Second
)

func timedWorld(t *testing.T, scheme string, setUp func(*world)) *world {
	w := newWorld(t, 0)
	setUp(w)
	w.config.Listen[0].Timeouts = config.ClientTimeouts{Head: headTimeout, Idle: idleTimeout}
	w.tune(scheme, func(u *config.Upstream) {
		u.Timeouts = config.Timeouts{Connect: connectTimeout, Response: responseTimeout, StreamIdle: streamTimeout}
	})
	w.startGateway()
	return w
}

func oneServer(scheme string) func(*world) { return func(w *world) { w.addServer(scheme, time.Hour) } }

func onPairings(t *testing.T, test func(t *testing.T, protocol conn.Protocol, scheme string)) {
	for protocol, name := range []string{conn.HTTP1: "http", conn.HTTP2: "h2c"} {
		for _, scheme := range schemes {
			t.Run(name+" to "+scheme, func(t *testing.T) { test(t, conn.Protocol(protocol), scheme) })
		}
	}
}

func checkTime(t *testing.T, got, want time.Duration) {
	t.Helper()
	if (got - want).Abs() > 50*time.Millisecond {
		t.Errorf("it ended after %v, want %v", got, want)
	}
}

func TestEachTimeoutFiresOnTime(t *testing.T) {
	for name, test := range map[string]struct {
		script func(*call)
		status int
		whole  bool
		after  time.Duration
	}{
		"reply just in time": {func(c *call) { c.delay = responseTimeout - time.Second }, 200, true, responseTimeout - time.Second},
		"no reply":           {func(c *call) { c.never = true }, 504, true, responseTimeout},
		"reply stops":        {func(c *call) { c.reply.stopAt = 10 }, 200, false, streamTimeout},
		"upload stops":       {func(c *call) { c.request.stopAt = 10 }, 408, true, responseTimeout},
		"hour of download":   {func(c *call) { c.reply.piece, c.reply.pause = 1, 18*time.Second }, 200, true, time.Hour},
		"hour of upload":     {func(c *call) { c.request.piece, c.request.pause = 1, 18*time.Second }, 200, true, time.Hour},
		"upload keeps a silent reply alive": {func(c *call) {
			c.early = true
			c.reply.stopAt = 10
			c.request.piece = 1
			c.request.pause = 18 * time.Second
		}, 200, false, time.Hour + streamTimeout},
		"gRPC deadline": {func(c *call) {
			c.never, c.header = true, map[string]string{"content-type": "application/grpc", "grpc-timeout": "1500m"}
		}, 200, true, 1500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			onPairings(t, func(t *testing.T, protocol conn.Protocol, scheme string) {
				w := timedWorld(t, scheme, oneServer(scheme))
				c := w.newCall(scheme, 200, 200)
				c.method = "POST"
				test.script(c)
				w.startClient(protocol, 0, c)
				w.finish(2 * time.Hour)
				checkTime(t, c.end.Sub(c.began), test.after)
				if c.status != test.status || c.whole != test.whole {
					t.Errorf("status %d %s, whole %v", c.status, c.proxyStatus, c.whole)
				}
			})
		})
	}
}

func TestDefaultResponseTimeoutSparesGRPCCalls(t *testing.T) {
	const silence = 10 * time.Minute
	for name, test := range map[string]struct {
		header map[string]string
		status int
		after  time.Duration
	}{
		"HTTP":          {nil, 504, time.Minute},
		"watch":         {map[string]string{"content-type": "application/grpc"}, 200, silence},
		"long deadline": {map[string]string{"content-type": "application/grpc", "grpc-timeout": "5M"}, 200, 5 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 0)
			w.addServer("h2c", time.Hour)
			w.startGateway()
			c := w.newCall("h2c", 200, 200)
			c.method = "POST"
			c.header = test.header
			c.delay = silence
			w.startClient(conn.HTTP2, 0, c)
			w.finish(time.Hour)
			checkTime(t, c.end.Sub(c.began), test.after)
			if c.status != test.status {
				t.Errorf("status %d %s", c.status, c.proxyStatus)
			}
		})
	}
}

func TestSlowReaderLivesAndStuckReaderIsDropped(t *testing.T) {
	onPairings(t, func(t *testing.T, protocol conn.Protocol, scheme string) {
		w := timedWorld(t, scheme, oneServer(scheme))
		w.Faults.Window = 4 << 10
		slow, stuck := w.newCall(scheme, 0, 1<<20), w.newCall(scheme, 0, 1<<20)
		slow.reply.readRest, stuck.reply.readRest = streamTimeout/3, time.Hour
		slow.reply.piece, stuck.reply.piece = 8<<10, 8<<10
		w.startClient(protocol, 0, slow)
		w.startClient(protocol, 0, stuck)
		w.Run(streamTimeout + time.Second)
		if stuck.serving > 0 || slow.over {
			t.Errorf("the stuck reader holds %d servers, and the slow one is over: %v", stuck.serving, slow.over)
		}
		w.finish(3 * time.Hour)
		if !slow.succeeded() || stuck.whole {
			t.Errorf("whole: the slow reader's reply %v, the stuck one's %v", slow.whole, stuck.whole)
		}
	})
}

func TestConnectTimeout(t *testing.T) {
	onPairings(t, func(t *testing.T, protocol conn.Protocol, scheme string) {
		w := timedWorld(t, scheme, func(w *world) { w.Blackhole(w.addAddress(scheme)) })
		c := w.newCall(scheme, 0, 0)
		w.startClient(protocol, 0, c)
		w.finish(time.Minute)
		checkTime(t, c.end.Sub(c.began), connectTimeout)
		if c.status != 504 {
			t.Errorf("status %d", c.status)
		}
	})
}

func TestClientTimeouts(t *testing.T) {
	const request = "GET /http/0 HTTP/1.1\r\nHost: a\r\nx-call: 0\r\n\r\n"
	for name, test := range map[string]struct {
		first, eachSecond, reply string
		after                    time.Duration
	}{
		"silence":             {"", "", "", headTimeout},
		"dribbled head":       {"GET /", "x", "HTTP/1.1 408", headTimeout},
		"dribbled next head":  {request, "x", "HTTP/1.1 408", time.Second + headTimeout},
		"idle":                {request, "", "HTTP/1.1 200", idleTimeout},
		"endless blank lines": {request, "\r\n", "HTTP/1.1 200", idleTimeout},
		"HTTP/2 preface":      {h2.Preface, "", "", headTimeout},
		"HTTP/2 idle":         {string(h2.AppendSettings([]byte(h2.Preface))), "", "", idleTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			w := timedWorld(t, "http", oneServer("http"))
			w.newCall("http", 0, 0).over = true
			var lasted time.Duration
			client := w.dialTape([]byte(test.first), func(bool) { lasted = w.Loop.Now().Sub(0) })
			for second := range time.Duration(100) {
				w.after((second+1)*time.Second, func() { client.sock.Write([]byte(test.eachSecond)) })
			}
			w.finish(time.Hour)
			checkTime(t, lasted, test.after)
			if !bytes.Contains(client.input, []byte(test.reply)) {
				t.Errorf("got %q", client.input)
			}
		})
	}
}
