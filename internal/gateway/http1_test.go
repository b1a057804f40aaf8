package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// pathAndBody replies with both, after the time that ?wait= names.
func pathAndBody(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	wait, _ := time.ParseDuration(r.URL.Query().Get("wait"))
	select {
	case <-time.After(wait):
	case <-r.Context().Done():
	}
	fmt.Fprint(w, r.URL.Path, string(body))
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	gt.Each(t, fromH1, func(_ *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s}}\nroutes: {match: {host: test}, upstream: app}", s.Backend(pathAndBody))
		large := strings.Repeat(get, 10_000) // spliced, and made of requests that must not be seen as such
		c := g.Dial().Send("GET /slow?wait=30ms HTTP/1.1\r\nHost: test\r\n\r\n" +
			"POST /sized HTTP/1.1\r\nHost: test\r\nContent-Length: 3\r\n\r\none\r\n" +
			"POST /unrouted HTTP/1.1\r\nHost: other\r\nContent-Length: 3\r\n\r\ntwo" +
			"POST /chunked HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: Chunked\r\n\r\n2;a=\"b\"\r\nth\r\n003\r\nree\r\n0\r\n\r\n" +
			fmt.Sprintf("PUT /large HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", len(large), large) +
			strings.Repeat(get, 100) + "GET /last HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n" + get)
		c.Reply().Want(200, "/slow")
		c.Reply().Want(200, "/sizedone")
		c.Reply().WantStatus(404)
		c.Reply().Want(200, "/chunkedthree")
		c.Reply().Want(200, "/large"+large)
		for range 100 {
			c.Reply().Want(200, "/")
		}
		c.Reply().Want(200, "/last")
		c.ExpectEnd()
	})
}

func TestBytesBehindAHeadReplyAreNotABody(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		refusing, _ := s.Refusing()
		c := s.Before(refusing).Dial().Send("HEAD / HTTP/1.1\r\nHost: test\r\n\r\n" + get)
		equal(t, "status line", c.Head()[:12], "HTTP/1.1 502")
		c.Reply().WantStatus(502)
	})
}

func TestHTTP10Clients(t *testing.T) {
	gt.Each(t, fromH1, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/sized" {
				fmt.Fprint(w, r.Host)
				return
			}
			w.WriteHeader(http.StatusEarlyHints)
			fmt.Fprint(gt.Flushing(w), "streamed")
		})
		g := s.Before(b)
		c := g.Dial()
		c.Send("GET /sized HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n").Reply().Want(200, b.Address).WantHeader("Connection", "keep-alive")
		c.Send("GET /sized HTTP/1.0\r\nHost: test\r\n\r\n").Reply().Want(200, "test")
		c.ExpectEnd()

		c = g.Dial().Send("GET /stream HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
		if head := c.Head(); !strings.HasPrefix(head, "HTTP/1.1 200") || strings.Contains(head, "chunked") {
			t.Errorf("got %q, want no interim reply and no chunks", head)
		}
		body, err := c.Rest()
		equal(t, "body", fmt.Sprint(body, err), "streamed<nil>")
		equal(t, "upstream connections", b.Accepted(), 1)
	})
}

func TestHTTP10ClientSeesACutAsAReset(t *testing.T) {
	gt.HTTP1(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		c := s.Before(b).Dial().Send("GET / HTTP/1.0\r\n\r\n")
		server := b.Accept().Answer("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
		c.Head()
		c.Expect("half")
		testenv.Must(t, server.Close())
		if _, err := c.Rest(); err == nil {
			t.Error("the connection ended in order, so the body looked whole")
		}
	})
}

func TestHalfClosedClientIsAnswered(t *testing.T) {
	gt.Each(t, fromH1, func(_ *testing.T, s *gt.Setup) {
		g := s.Proxy(pathAndBody)
		for _, wait := range []string{"0s", "600ms"} {
			c := g.Dial().Send("POST /a HTTP/1.1\r\nHost: test\r\nContent-Length: 1\r\n\r\n!GET /b?wait=" + wait + " HTTP/1.1\r\nHost: test\r\n\r\n")
			c.CloseWrite()
			c.Reply().Want(200, "/a!")
			c.Reply().Want(200, "/b")
			c.ExpectEnd()
		}
	})
}

// As with `printf … | nc`, before a backend that thinks between its head and its body.
func TestHalfClosedClientGetsASlowBody(t *testing.T) {
	gt.Drivers(t, func(_ *testing.T, s *gt.Setup) {
		b := s.Scripted()
		c := s.Before(b).Dial().Send(get)
		c.CloseWrite()
		time.Sleep(50 * time.Millisecond)
		server := b.Accept().Answer("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no")
		time.Sleep(600 * time.Millisecond)
		server.Send("k")
		c.Reply().Want(200, "ok")
	})
}

func TestOtherFormsOfTarget(t *testing.T) {
	gt.Each(t, fromH1, func(_ *testing.T, s *gt.Setup) {
		c := s.Before(s.Backend(gt.Echo, func(server *http.Server) { server.DisableGeneralOptionsHandler = true })).Dial()
		c.Send("GET http://real:81?q HTTP/1.1\r\nHost: decoy\r\n\r\n").Reply().WantHeader("Got-Host", "real:81").WantHeader("Got-Target", "/?q")
		c.Send("OPTIONS * HTTP/1.1\r\nHost: [::1]:80\r\n\r\n").Reply().WantHeader("Got-Host", "[::1]:80").WantHeader("Got-Target", "*")
	})
}

func TestMalformedRequestsReachNoBackend(t *testing.T) {
	const post, chunked = "POST / HTTP/1.1\r\nHost: test\r\n", "Transfer-Encoding: chunked\r\n"
	heads := map[string]int{
		post + "Content-Length: 5\r\n" + chunked: 400, post + chunked + "Content-Length: 0\r\n": 400,
		post + "Content-Length: 1\r\nContent-Length: 2\r\n": 400, post + "Content-Length: 1, 1\r\n": 400,
		post + "Content-Length: +1\r\n": 400, post + "Content-Length: -1\r\n": 400, post + "Content-Length: 0x1\r\n": 400,
		post + "Content-Length:\r\n": 400, post + "Content-Length: 18446744073709551617\r\n": 400,
		post + "Content-Length : 1\r\n": 400, post + "Transfer-Encoding\t: chunked\r\n": 400,
		post + chunked + chunked: 400, post + "Transfer-Encoding: chunked, identity\r\n": 400, post + "Transfer-Encoding: xchunked\r\n": 400,
		post + "Transfer-Encoding: \vchunked\r\n": 400, post + "Transfer-Encoding:\r\n": 400, "POST / HTTP/1.0\r\n" + chunked: 400,
		post + "X: a\r\n b\r\n": 400, post + "X: a\rY: b\r\n": 400, post + "X: a\nY: b\r\n": 400, post + "X: a\x00\r\n": 400,
		post + ": a\r\n": 400, post + "No colon\r\n": 400, post + "Host: other\r\n": 400,
		"GET / HTTP/1.1\r\n": 400, "GET / HTTP/1.1\r\n Host: test\r\n": 400, "GET / HTTP/1.1\r\nHost: a/b\r\n": 400, "GET / HTTP/1.1\r\nHost: a@b\r\n": 400,
		"GET /a b HTTP/1.1\r\nHost: test\r\n": 400, "GET a HTTP/1.1\r\nHost: test\r\n": 400, "GET * HTTP/1.1\r\nHost: test\r\n": 400,
		"GET /\x00 HTTP/1.1\r\nHost: test\r\n": 400, "GET /\r\n": 400, "\x16\x03\x01": 400,
		post + "Transfer-Encoding: gzip, chunked\r\n": 501, "CONNECT test:443 HTTP/1.1\r\nHost: test\r\n": 501, "GET / HTTP/3.0\r\nHost: test\r\n": 505,
	}
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		for head, status := range heads {
			c := g.Dial().Send(head + "\r\n0\r\n\r\n" + get)
			c.Reply().WantFault(status, "http_request_error")
			if t.Failed() {
				t.Fatalf("the head was %q", head)
			}
			c.ExpectEnd()
		}
		g.AwaitMetric(float64(len(heads)), "client_errors_total")
		equal(t, "connections to the backend", b.Accepted(), 0)
	})
}

// The head of such a request is sound and may have left, but the backend must never see it end.
func TestMalformedChunksNeverCompleteARequest(t *testing.T) {
	gt.Each(t, fromH1, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(func(_ http.ResponseWriter, r *http.Request) {
			if body, err := io.ReadAll(r.Body); err == nil && r.URL.Path != "/warm" {
				t.Errorf("the backend got a whole request: %s %q", r.Method, body)
			}
		})
		for _, chunks := range []string{
			"1\nx\r\n0\r\n\r\n", "1\r\nx\n0\r\n\r\n", "1;a\nb\r\nx\r\n0\r\n\r\n", "1\r\nxy\r\n0\r\n\r\n", "0x1\r\nx\r\n0\r\n\r\n", "-1\r\n",
			"10000000000000001\r\nx\r\n0\r\n\r\n", " 1\r\nx\r\n0\r\n\r\n", "0\r\n\n", "0\r\nGET / HTTP/1.1\r\n\r\n",
		} {
			c := g.Dial()
			c.Send("GET /warm HTTP/1.1\r\nHost: test\r\n\r\n").Reply().WantStatus(200)
			c.Send("POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks + get).Reply().WantStatus(400)
			if t.Failed() {
				t.Fatalf("the chunks were %q", chunks)
			}
			c.ExpectEnd()
		}
	})
}

func TestRequestSentByteByByte(t *testing.T) {
	gt.Each(t, fromH1, func(_ *testing.T, s *gt.Setup) {
		c := s.Proxy(pathAndBody).Dial()
		for _, b := range "PRI /a HTTP/1.1\r\nHost: t\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nbc\r\n0\r\nX: y\r\n\r\n" {
			c.Send(string(b))
			time.Sleep(time.Millisecond)
		}
		c.Reply().Want(200, "/abc")
	})
}

func TestBytesBehindAReplyReachNobody(t *testing.T) {
	gt.HTTP1(t, func(_ *testing.T, s *gt.Setup) {
		b := s.Scripted()
		c := s.Before(b).Dial()
		const stray = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
		c.Send(get)
		b.Accept().Answer(ok + stray).ExpectEnd()
		c.Reply().Want(200, "ok")

		c.Send(get)
		server := b.Accept().Answer(ok)
		c.Reply().Want(200, "ok")
		server.Send(stray).ExpectEnd()

		c.Send(get)
		b.Accept().Answer(ok)
		c.Reply().Want(200, "ok")
	})
}
