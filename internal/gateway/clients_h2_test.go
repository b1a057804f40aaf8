package gateway_test

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMalformedStreamsReachNoBackend(t *testing.T) {
	var heads [][]string
	for _, field := range []string{
		"x: a\rb", "x: a\nb", "x: a\x00b", "x: a\r\n\r\nGET /smuggled HTTP/1.1", "a b: c", "a:b: c", "Upper: case", "x:  padded",
		"transfer-encoding: chunked", "connection: close", "te: gzip", "host: other", "content-length: 1", "content-length: -0", ":path: /again", ":status: 200",
	} {
		heads = append(heads, gt.RequestFields("GET", "/bad", field))
	}
	for _, path := range []string{"", "bad", "/a b", "/a HTTP/1.1\r\nX:", "http://other/"} {
		heads = append(heads, gt.RequestFields("GET", path))
	}
	heads = append(heads, gt.RequestFields("GET /x", "/"), []string{":method: GET", ":scheme: http", ":authority: a\r\nX:y", ":path: /bad"})

	gt.Each(t, fromH2, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(func(_ http.ResponseWriter, r *http.Request) { equal(t, "the backend got", r.RequestURI, "/good") })
		c, stream := g.DialFrames(), uint32(1)
		for _, head := range heads {
			c.Headers(stream, true, head...)
			if frame, err := c.Next(); frame.Type != http2.FrameRSTStream || frame.Code != http2.ErrCodeProtocol {
				t.Fatalf("%q got %+v, %v", head, frame, err)
			}
			stream += 2
		}
		c.Request(stream, true, "GET", "/good")
		c.Expect(http2.FrameHeaders, ":status: 200")
		g.AwaitMetric(1, "requests_total")
	})
}

func TestBodyOfTheWrongLengthNeverCompletesARequest(t *testing.T) {
	gt.Each(t, fromH2, func(t *testing.T, s *gt.Setup) {
		began := make(chan bool, 1)
		g := s.Proxy(func(_ http.ResponseWriter, r *http.Request) {
			began <- true
			if body, err := io.ReadAll(r.Body); err == nil {
				t.Errorf("the backend got a whole request: %q", body)
			}
		})
		c := g.DialFrames()
		for i, pieces := range [][]string{{"a", "b"}, {"abc", get}, {"abcd", ""}} {
			stream := uint32(2*i + 1)
			c.Request(stream, false, "POST", "/", "content-length: 3")
			gt.Receive(t, began)
			c.Data(stream, false, pieces[0])
			c.Data(stream, true, pieces[1])
			equal(t, "code", c.Expect(http2.FrameRSTStream).Code, http2.ErrCodeProtocol)
		}
	})
}

func TestErrorWithNoMessageStaysOneFrame(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		c := s.Before(b).DialFrames()
		call := []string{"content-type: application/grpc", "te: trailers", "grpc-timeout: 1H"}
		c.Request(1, false, "POST", "/a.B/C", call...)
		server := b.AcceptFrames()
		status := []string{":status: 200", "content-type: application/grpc", "grpc-status: 5", "grpc-message: no%20such"}
		server.Headers(server.Expect(http2.FrameHeaders, call...).Stream, true, status...)
		if frame := c.Expect(http2.FrameHeaders); !frame.End || !slices.Equal(frame.Fields, status) {
			t.Errorf("got %+v", frame)
		}
	})
}

func TestHeadsGoAheadOfTheFirstMessage(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		c := s.Before(b).DialFrames()
		c.Request(1, false, "POST", "/a.B/C", "content-type: application/grpc")
		server := b.AcceptFrames()
		server.Headers(server.Expect(http2.FrameHeaders).Stream, false, ":status: 200", "content-type: application/grpc")
		c.Expect(http2.FrameHeaders, ":status: 200")
		testenv.Must(t, c.WriteRSTStream(1, http2.ErrCodeCancel))
		equal(t, "code", server.Expect(http2.FrameRSTStream).Code, http2.ErrCodeCancel)
	})
}

// Each flood writes one more piece of itself. Stream 1 is open, and i counts from 1.
var floods = map[string]func(c *gt.Frames, i uint32) error{
	"resets": func(c *gt.Frames, i uint32) error {
		_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: c.Encode(gt.RequestFields("GET", "/hold")...), EndHeaders: true, EndStream: true})
		return c.WriteRSTStream(2*i+1, http2.ErrCodeCancel)
	},
	"provoked resets": func(c *gt.Frames, i uint32) error {
		_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: c.Encode(gt.RequestFields("GET", "/hold")...), EndHeaders: true, EndStream: true})
		return c.WriteWindowUpdate(2*i+1, 0)
	},
	"continuations": func(c *gt.Frames, i uint32) error {
		if i == 1 {
			return c.WriteHeaders(http2.HeadersFrameParam{StreamID: 3})
		}
		return c.WriteContinuation(3, false, nil)
	},
	"expanding block": func(c *gt.Frames, i uint32) error {
		const newestEntry = 0x80 | 62
		block := append(c.Encode("big: "+strings.Repeat("x", 3000)), bytes.Repeat([]byte{newestEntry}, 10_000)...)
		return c.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block, EndHeaders: true, EndStream: true})
	},
	"pings":          func(c *gt.Frames, _ uint32) error { return c.WritePing(false, [8]byte{}) },
	"settings":       func(c *gt.Frames, _ uint32) error { return c.WriteSettings() },
	"empty data":     func(c *gt.Frames, _ uint32) error { return c.WriteData(1, false, nil) },
	"priorities":     func(c *gt.Frames, i uint32) error { return c.WritePriority(2*i+1, http2.PriorityParam{}) },
	"window updates": func(c *gt.Frames, _ uint32) error { return c.WriteWindowUpdate(0, 1) },
}

// flood goes on until the gateway sends GOAWAY, and returns its code.
func flood(t *testing.T, c *gt.Frames, piece func(*gt.Frames, uint32) error) http2.ErrCode {
	code := make(chan http2.ErrCode, 1)
	go func() {
		defer close(code)
		for frame, err := c.ReadFrame(); err == nil; frame, err = c.ReadFrame() {
			if goAway, ok := frame.(*http2.GoAwayFrame); ok {
				code <- goAway.ErrCode
				return
			}
		}
	}()
	for i := uint32(1); i < 50_000 && len(code) == 0 && piece(c, i) == nil; i++ {
		continue
	}
	return gt.Receive(t, code)
}

func TestFloodsEndOnlyTheirOwnConnection(t *testing.T) {
	gt.Each(t, fromH2[1:], func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(gt.Echo)
		upload, send := io.Pipe()
		defer send.Close()
		go func() { _, _ = io.WriteString(send, "first") }()
		bystander := g.Open(g.Request("POST", "/", upload))
		gt.Expect(t, bystander, "first")
		for name, piece := range floods {
			c := g.DialFrames()
			c.Request(1, false, "POST", "/")
			equal(t, name, flood(t, c, piece), http2.ErrCodeEnhanceYourCalm)
			_, _ = io.WriteString(send, name)
			gt.Expect(t, bystander, name)
		}
	})
}

func TestClientThatCancelsOftenIsLeftAlone(t *testing.T) {
	gt.Each(t, fromH2[1:], func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(holding(""))
		c, stream := g.DialFrames(), uint32(1)
		for range 50 { // more streams in all than may be wasted
			const batch = 90
			for i := range uint32(batch) {
				c.Request(stream+2*i, true, "GET", "/hold")
			}
			for range batch {
				testenv.Must(t, c.WriteRSTStream(c.Expect(http2.FrameHeaders, ":status: 200").Stream, http2.ErrCodeCancel))
			}
			stream += 2 * batch
		}
		g.AwaitMetric(0, "requests_in_flight")
		g.AwaitMetric(1, "client_connections")
	})
}
