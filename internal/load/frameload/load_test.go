package frameload_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var plain = frametest.Default

func run(t *testing.T, url string, request loadtest.Request, load loadtest.Load) (*result.Run, error) {
	t.Helper()
	subject, err := request.Subject(t.Context(), url)
	if err != nil {
		return nil, err
	}
	sweep, err := (&loadtest.Options{Load: load}).Run(t.Context(), subject, io.Discard)
	if sweep == nil {
		t.Fatal(err)
	}
	return sweep.Runs[0], err
}

func shape(connections, streams int, requests uint64) loadtest.Load {
	return loadtest.Load{Connections: []int{connections}, Streams: []int{streams}, Requests: requests}
}

func warns(r *result.Run, text string) bool {
	return strings.Contains(strings.Join(r.Warnings, "\n"), text)
}

func TestEachLayoutCountsWhatTheServerSaw(t *testing.T) {
	t.Parallel()
	for _, d := range frametest.All {
		var payloads sync.Map
		var served atomic.Uint32
		server := d.Serve(t, func(c *frametest.Conn) {
			if m, _ := c.Receive(); m.Command == d.Login && m.Payload == "secret" {
				c.Send(d.Answer(m))
			}
			for m, err := c.Receive(); err == nil && m.Command == d.Submit; m, err = c.Receive() {
				if _, again := payloads.LoadOrStore(m.Payload, true); again {
					t.Errorf("%q came twice", m.Payload)
				}
				if served.Add(1)%10 == 0 {
					m.Status = 7
				}
				c.Send(d.Answer(m))
			}
		})
		request := loadtest.Request{Layout: d.LayoutFile(t), Credential: "secret", Body: "order {{uuid}}"}
		if d.Payloads {
			request.ExpectBody = "order"
		}
		r, err := run(t, "frame://"+server.Address, request, shape(3, 50, 2000))
		if err != nil || served.Load() != 2000 || r.Succeeded != 1800 || r.Status["7"] != 200 || len(r.Errors) > 0 {
			t.Errorf("%s: the server saw %d; the run has %v, %v, %v", d.Name, served.Load(), r.Status, r.Errors, err)
		}
	}
}

func TestServerThatHoldsRepliesBack(t *testing.T) {
	timed, paced, impatient := shape(2, 1, 0), shape(1, 512, 0), shape(1, 1, 10)
	timed.Duration, paced.Duration, paced.Rate, impatient.Timeout = 700*time.Millisecond, 500*time.Millisecond, 2000, time.Second
	for name, c := range map[string]struct {
		load              loadtest.Load
		succeeded, failed uint64
		hint              bool
	}{
		"a wide window":        {shape(2, 512, 5000), 5000, 0, false},
		"one window, exactly":  {shape(1, 100, 100), 100, 0, true},
		"a narrow window":      {timed, 2, 0, true},
		"a fixed rate":         {paced, 1000, 0, false},
		"a count that is slow": {impatient, 9, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, err := run(t, "frame://"+plain.Serve(t, frametest.Hoard).Address, loadtest.Request{}, c.load)
			if err != nil || r.Succeeded != c.succeeded || r.Failed != c.failed || c.hint && !warns(r, "a larger -m") {
				t.Errorf("%d succeeded, with %v, %q, %v", r.Succeeded, r.Errors, r.Warnings, err)
			}
		})
	}
}

func TestSlowServerKeepsItsConnectionToTheEnd(t *testing.T) {
	t.Parallel()
	server := plain.Serve(t, func(c *frametest.Conn) { // drops its work when its input ends
		delay := time.Duration(0)
		for m, err := c.Receive(); err == nil; m, err = c.Receive() {
			time.AfterFunc(delay, func() { c.Send(plain.Answer(m)) })
			delay += 200 * time.Millisecond
		}
	})
	if r, err := run(t, "frame://"+server.Address, loadtest.Request{}, shape(1, 1, 3)); err != nil || r.Succeeded != 3 {
		t.Errorf("got %v, %q, %v", r.Errors, r.Warnings, err)
	}
}

func TestSlowFirstReplyIsAwaited(t *testing.T) {
	t.Parallel()
	server := plain.Serve(t, func(c *frametest.Conn) { // drops its work when its input ends
		for m, err := c.Receive(); err == nil; m, err = c.Receive() {
			time.AfterFunc(1500*time.Millisecond, func() { c.Send(plain.Answer(m)) })
		}
	})
	if r, err := run(t, "frame://"+server.Address, loadtest.Request{}, shape(1, 4, 4)); err != nil || r.Succeeded != 4 {
		t.Errorf("got %v, %q, %v", r.Errors, r.Warnings, err)
	}
}

func TestSlowLastReplyIsAwaitedAfterQuickOnes(t *testing.T) {
	t.Parallel()
	server := plain.Serve(t, func(c *frametest.Conn) { // drops its work when its input ends
		slow, _ := c.Receive()
		time.AfterFunc(time.Second, func() { c.Send(plain.Answer(slow)) })
		for m, err := c.Receive(); err == nil; m, err = c.Receive() {
			c.Send(plain.Answer(m))
		}
	})
	r, err := run(t, "frame://"+server.Address, loadtest.Request{}, shape(1, 2, 20))
	if err != nil || r.Succeeded != 20 {
		t.Errorf("got %v, %q, %v", r.Errors, r.Warnings, err)
	}
}

func TestBrokenServersGiveNoSuccess(t *testing.T) {
	t.Parallel()
	for cause, reply := range map[string]func(frametest.Message) []byte{
		"connection_lost":  func(frametest.Message) []byte { return nil },
		"bad_reply id":     func(m frametest.Message) []byte { m.ID += 100; return plain.Encode(plain.Answer(m)) },
		"bad_reply echoed": func(m frametest.Message) []byte { m.Payload = "\x00"; return plain.Encode(m) },
		"bad_reply HTTP":   func(frametest.Message) []byte { return []byte("HTTP/1.1 400 Bad Request\r\n\r\n") },
	} {
		server := plain.Serve(t, func(c *frametest.Conn) {
			m, _ := c.Receive()
			_, _ = c.Write(reply(m))
		})
		r, _ := run(t, "frame://"+server.Address, loadtest.Request{}, shape(2, 1, 10))
		if r.Failed != 10 || r.Errors[strings.Fields(cause)[0]] == 0 || cause == "connection_lost" && !warns(r, "check --layout") {
			t.Errorf("%s: got %v, %v, %q", cause, r.Status, r.Errors, r.Warnings)
		}
	}
}

func TestTLSAndExpectations(t *testing.T) {
	t.Parallel()
	cert := testenv.NewCertificate(t, "localhost")
	answer := func(r *frame.Request) frame.Reply { return frame.Reply{Status: frame.Status(len(r.Payload))} }
	server, err := frame.Listen("127.0.0.1:0", answer, &frame.ServerOptions{TLS: &tls.Config{Certificates: []tls.Certificate{cert.Certificate}}})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	url := fmt.Sprint("frames://localhost:", server.Addr().Port())
	if r, err := run(t, url, loadtest.Request{CACert: cert.CertFile, Body: "abc", ExpectStatus: []string{"0x03"}}, shape(2, 64, 1000)); err != nil || r.Succeeded != 1000 {
		t.Errorf("got %v, %v, %v", r.Status, r.Errors, err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	strict := plain.Serve(t, func(c *frametest.Conn) {
		m, _ := c.Receive()
		m.Status = 9
		c.Send(plain.Answer(m))
	})
	url := "frame://" + strict.Address
	for want, c := range map[string]struct {
		url     string
		request loadtest.Request
	}{
		"refused --credential with status 9": {url, loadtest.Request{Credential: "x"}},
		"check that the server is running":   {"frame://" + testenv.FreeAddress(t), loadtest.Request{}},
		"has no usual port":                  {"frame://localhost", loadtest.Request{}},
		"only frame://host:port":             {url + "/path", loadtest.Request{}},
		"a frame has only a --body":          {url, loadtest.Request{Headers: []string{"A: b"}}},
		"a number from 0 to 255":             {url, loadtest.Request{ExpectStatus: []string{"2xx"}}},
		"cannot read the layout":             {url, loadtest.Request{Layout: "missing.yaml"}},
		"are for framed TCP":                 {"http://" + strict.Address, loadtest.Request{Layout: "l.yaml"}},
	} {
		if _, err := run(t, c.url, c.request, shape(1, 1, 1)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
