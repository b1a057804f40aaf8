package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

var viaID = regexp.MustCompile(`fullbore-[0-9a-f]{6}`)

// relayHeads plays both peers of one GET by hand, and returns the target and the fields that each
// received, without those that frame a message.
func relayHeads(s *gt.Setup, target string, request, reply []string) (gotTarget string, gotRequest, gotReply []string) {
	b := s.Scripted()
	g := s.Before(b)
	var readReply func() []string
	if s.Client.IsH2() {
		c := g.DialFrames()
		c.Request(1, true, "GET", target, lowerNames(request)...)
		readReply = func() []string { return c.Expect(http2.FrameHeaders, ":status: 204").Fields }
	} else {
		c := g.Dial().Send(headText("GET "+target+" HTTP/1.1\r\nHost: test", request))
		readReply = func() []string { return strings.Split(c.Head(), "\r\n")[1:] }
	}
	if s.Server.IsH2() {
		c := b.AcceptFrames()
		gotRequest = c.Expect(http2.FrameHeaders, ":authority: test").Fields
		for _, field := range gotRequest {
			if path, found := strings.CutPrefix(field, ":path: "); found {
				gotTarget = path
			}
		}
		c.Headers(1, true, append([]string{":status: 204"}, lowerNames(reply)...)...)
	} else {
		c := b.Accept()
		lines := strings.Split(c.Head(), "\r\n")
		gotTarget, gotRequest = strings.Fields(lines[0])[1], lines[1:]
		c.Send(headText("HTTP/1.1 204 No Content", reply))
	}
	for i := range gotRequest {
		gotRequest[i] = viaID.ReplaceAllString(gotRequest[i], "fullbore")
	}
	framing := func(field string) bool { return field == "" || field[0] == ':' || field == "Host: test" }
	return gotTarget, slices.DeleteFunc(gotRequest, framing), slices.DeleteFunc(readReply(), framing)
}

func headText(start string, fields []string) string {
	return strings.Join(append([]string{start}, fields...), "\r\n") + "\r\n\r\n"
}

func lowerNames(fields []string) (lowered []string) {
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		lowered = append(lowered, strings.ToLower(name)+": "+value)
	}
	return lowered
}

func wantFields(t *testing.T, s *gt.Setup, got, want []string) {
	t.Helper()
	if s.Client.IsH2() || s.Server.IsH2() {
		got, want = lowerNames(got), lowerNames(want)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func forwardingFields(s *gt.Setup) []string {
	proto, version := "http", "1.1"
	if s.Client.IsH2() {
		version = "2"
	}
	if s.Client.IsTLS() {
		proto = "https"
	}
	return []string{"X-Forwarded-For: 127.0.0.1", "X-Forwarded-Proto: " + proto, "X-Forwarded-Host: test", "Via: " + version + " fullbore"}
}

func TestTargetKeepsItsBytes(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		for _, target := range []string{"/a%2Fb/c;v=1?x=1;y=%zz", "/a//b/%7e%C3%a9?", `/é/[1]|{a}?q="a"+^&&=/../`} {
			got, _, _ := relayHeads(s, target, nil, nil)
			equal(t, "target", got, target)
		}
	})
}

func TestFieldsKeepOrderRepeatsAndCase(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		request := []string{"X-lower_CASE: Value", "Z: 1", "A: 2", "Z: 3", "Empty: ", "Odd: caf\xe9\tb  c", "x.y!z: a,b"}
		reply := append([]string{"Set-Cookie: a=1", "ETag: \"x\"", "Set-Cookie: b=2", "Location: http://inner/"}, request...)
		_, gotRequest, gotReply := relayHeads(s, "/", request, reply)
		wantFields(t, s, gotRequest, append(request, forwardingFields(s)...))
		wantFields(t, s, gotReply, reply)
	})
}

func TestHopByHopRequestFieldsAreDropped(t *testing.T) {
	gt.Each(t, fromH1, func(t *testing.T, s *gt.Setup) {
		_, got, _ := relayHeads(s, "/", []string{
			"x-secret: 1", "Connection: X-Secret, X-Forwarded-For", "Connection: x-forwarded-proto,X-Forwarded-Host, Host", "X-Secret: 2",
			"Keep-Alive: timeout=5", "Proxy-Connection: keep-alive", "Proxy-Authorization: Basic eDp5", "TE: gzip", "Upgrade: websocket", "Kept: 1",
		}, nil)
		wantFields(t, s, got, append([]string{"Kept: 1"}, forwardingFields(s)...))
	})
}

func TestHopByHopReplyFieldsAreDropped(t *testing.T) {
	gt.Each(t, toH1, func(t *testing.T, s *gt.Setup) {
		_, _, got := relayHeads(s, "/", nil, []string{"Connection: X-Secret, close", "X-Secret: 1", "Keep-Alive: timeout=5", "Upgrade: h2,h2c", "Kept: 1"})
		wantFields(t, s, got, []string{"Kept: 1"})
	})
}

func TestCookiesAreJoinedForHTTP1(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Client = gt.H2
	_, got, _ := relayHeads(s, "/", []string{"cookie: a=1", "x: y", "cookie: b=2"}, nil)
	if !slices.Contains(got, "cookie: a=1; b=2") || len(got) != 6 {
		t.Errorf("got %q", got)
	}
}

func TestMethodsAndStatusesPass(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Proxy(func(w http.ResponseWriter, r *http.Request) {
			status, _ := strconv.Atoi(r.URL.Path[1:])
			body, _ := io.ReadAll(r.Body)
			w.WriteHeader(status)
			fmt.Fprint(w, r.Method, " ", r.ContentLength, " ", string(body))
		})
		for method, status := range map[string]int{"GET": 200, "DELETE": 302, "PROPFIND": 207, "PATCH": 418, "purge": 599, "OPTIONS": 502, "PUT": 999} {
			g.Do(g.Request(method, "/"+strconv.Itoa(status), strings.NewReader("body"))).Want(status, method+" 4 body").WantHeader("Proxy-Status", "")
		}
		g.Post("/200", "").Want(200, "POST 0 ")
		g.Get("/200").Want(200, "GET 0 ")
	})
}

func TestBodilessRepliesKeepTheConnection(t *testing.T) {
	gt.Each(t, toH1, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		var server *gt.Wire
		for _, c := range []struct {
			method, field string
			status        int
			length        string
		}{
			{"HEAD", "Content-Length: 1234", 200, "1234"},
			{"HEAD", "Transfer-Encoding: chunked", 200, ""},
			{"HEAD", "No-Length: 1", 404, ""},
			{"GET", "Content-Length: 5", 204, ""},
			{"GET", "Content-Length: 1234", 304, "1234"},
			{"GET", "Transfer-Encoding: chunked", 304, ""},
			{"GET", "Content-Length: 0", 200, "0"},
		} {
			wait := g.Go(g.Request(c.method, "/", nil))
			if server == nil {
				server = b.Accept()
			}
			server.Answer(fmt.Sprintf("HTTP/1.1 %d X\r\n%s\r\n\r\n", c.status, c.field))
			reply := wait()
			if c.status == 304 && s.Client.IsH2() {
				reply.Err = nil // Go's HTTP/2 client wants the body that RFC 9113 §8.1.1 says a 304 lacks
			}
			reply.Want(c.status, "").WantHeader("Content-Length", c.length)
		}
		equal(t, "client connections", g.Metric("client_connections_total"), 1)
	})
}

func TestBodilessRepliesFromHTTP2(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		wait := g.Go(g.Request("HEAD", "/", nil))
		server := b.AcceptFrames()
		server.Headers(server.Expect(http2.FrameHeaders).Stream, true, ":status: 200", "content-length: 1234")
		wait().Want(200, "").WantHeader("Content-Length", "1234")
		for _, status := range []int{204, 304} {
			wait = g.Go(g.Request("GET", "/", nil))
			stream := server.Expect(http2.FrameHeaders).Stream
			server.Headers(stream, false, ":status: "+strconv.Itoa(status), "content-length: 0")
			server.Data(stream, true, "")
			wait().Want(status, "")
		}
		equal(t, "client connections", g.Metric("client_connections_total"), 1)
	})
}

func TestEarlyHintsArriveBeforeTheReply(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		hinted := make(chan string, 1)
		g := s.Proxy(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Link", "</a.css>; rel=preload")
			w.WriteHeader(http.StatusEarlyHints)
			select {
			case hint := <-hinted:
				fmt.Fprint(w, hint)
			case <-r.Context().Done():
			}
		})
		trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
			hinted <- fmt.Sprint(status, " ", h.Get("Link"))
			return nil
		}}
		g.Go(g.Request("GET", "/", nil).WithContext(httptrace.WithClientTrace(t.Context(), trace)))().Want(200, "103 </a.css>; rel=preload")
	})
}

func TestHeadsAtAndOverTheLimit(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Proxy(gt.Echo)
		long := strings.Repeat("x", 60<<10)
		g.Get("/", "Big: "+long).Want(200, "").WantHeader("Got-Big", long)
		g.Get("/"+long).Want(200, "").WantHeader("Got-Target", "/"+long)
		if s.Client.IsH2() { // Go's client would heed the limit that the gateway announces
			c := g.DialFrames()
			c.Request(1, true, "GET", "/", "big: "+long, "bigger: "+long)
			c.Expect(http2.FrameHeaders, ":status: 431")
		} else {
			g.Get("/", "Big: "+long, "Bigger: "+long).WantFault(431, "http_request_error")
		}
		g.AwaitMetric(1, "client_errors_total", "cause=head_too_large")
		g.AwaitMetric(2, "requests_total")
	})
}
