package h1

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A whole is a message that was read to its end.
type whole struct {
	head     message.Head
	body     []byte
	trailers []message.Field
	chunked  bool
}

// readWholes returns the messages before the first that is wrong or unfinished.
func readWholes(input []byte, readHead headReader) (messages []*whole) {
	var d Decoder
	var m *whole
	for at := 0; ; {
		var h message.Head
		var used int
		if d.InBody() {
			var data []byte
			used, data, _ = d.ReadBody(input[at:], &h)
			m.body, m.trailers = append(m.body, data...), h.Fields
		} else {
			var found bool
			used, found, _ = readHead(&d, input[at:], &h)
			if found {
				m = &whole{head: h, chunked: d.InBody() && h.Length == message.UnknownLength}
			}
		}
		at += used
		if used == 0 {
			return messages
		}
		if m != nil && !d.InBody() {
			messages, m = append(messages, m), nil
		}
	}
}

func (m *whole) appendBody(t *testing.T, b []byte) []byte {
	if !m.chunked {
		return append(b, m.body...)
	}
	if len(m.body) > 0 {
		b = append(append(AppendChunkStart(b, len(m.body)), m.body...), ChunkEnd...)
	}
	return append(b, within(t, AppendLastChunk(nil, m.trailers), TrailersSize(m.trailers))...)
}

func within(t *testing.T, encoded []byte, reserved int) []byte {
	if len(encoded) > reserved {
		t.Fatalf("%q is longer than the %d bytes reserved for it", encoded, reserved)
	}
	return encoded
}

// compare holds that net/http found the same fields and body. trailer is filled by reading the body.
func (m *whole) compare(t *testing.T, header http.Header, body io.Reader, trailer *http.Header) {
	if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, m.body) {
		t.Fatalf("net/http reads the body %q as %q, %v", m.body, got, err)
	}
	compareFields(t, m.head.Fields, header)
	compareFields(t, m.trailers, *trailer)
}

func compareFields(t *testing.T, fields []message.Field, got http.Header) {
	want := http.Header{}
	for _, f := range fields {
		if f.Kind != message.Host && f.Kind != message.ContentLength && !message.EqualFold(f.Name, "trailer") {
			want.Add(string(f.Name), string(f.Value))
		}
	}
	for name, values := range want {
		if !slices.Equal(got[name], values) {
			t.Fatalf("net/http reads %s %q as %q", name, values, got[name])
		}
	}
	added := []string{"Host", "Content-Length", "Connection", "Upgrade", "Te", "Trailer", "Cache-Control"} // the last by net/http, for Pragma
	for name, values := range got {
		if len(values) > 0 && want[name] == nil && !slices.Contains(added, name) {
			t.Fatalf("net/http finds a field %s %q", name, values)
		}
	}
}

// roomyReader holds all of its input, since net/http refuses trailers that are larger than its buffer.
func roomyReader(b []byte) *bufio.Reader { return bufio.NewReaderSize(bytes.NewReader(b), len(b)+16) }

// FuzzForwardedRequests holds that whatever is accepted and written again, net/http reads as the same
// requests: no more, no fewer, and each with the same parts.
func FuzzForwardedRequests(f *testing.F) {
	addSeeds(f, goodRequests, badRequests)
	f.Fuzz(func(t *testing.T, input []byte) {
		requests := readWholes(input, (*Decoder).ReadRequest)
		var out []byte
		for _, m := range requests {
			out = m.appendBody(t, append(out, within(t, AppendRequest(nil, &m.head, m.chunked), HeadSize(&m.head))...))
		}
		in := roomyReader(out)
		for _, m := range requests {
			r, err := http.ReadRequest(in)
			if err != nil {
				t.Fatalf("net/http refuses %q: %v", out, err)
			}
			if h := &m.head; r.Method != string(h.Method) || r.RequestURI != string(h.Target) || r.Host != string(h.Authority) || r.Close != h.Close {
				t.Fatalf("net/http reads %q as %+v", describe(h), r)
			}
			m.compare(t, r.Header, r.Body, &r.Trailer)
		}
		if rest, _ := io.ReadAll(in); len(rest) > 0 {
			t.Fatalf("net/http would read %q as a further request", rest)
		}
	})
}

// FuzzForwardedReplies holds the same of replies.
func FuzzForwardedReplies(f *testing.F) {
	addSeeds(f, goodReplies, badReplies)
	f.Fuzz(func(t *testing.T, input []byte) {
		replies := readWholes(input, replyReader(false))
		var out []byte
		for _, m := range replies {
			out = m.appendBody(t, append(out, within(t, AppendResponse(nil, &m.head, m.head.Length, m.chunked, KeepAlive), HeadSize(&m.head))...))
		}
		in := roomyReader(out)
		for _, m := range replies {
			r, err := http.ReadResponse(in, nil)
			if err != nil || r.StatusCode != m.head.Status {
				t.Fatalf("net/http reads %q as %+v, %v", out, r, err)
			}
			m.compare(t, r.Header, r.Body, &r.Trailer)
			_ = r.Body.Close()
		}
		if rest, _ := io.ReadAll(in); len(rest) > 0 {
			t.Fatalf("net/http would read %q as a further reply", rest)
		}
	})
}

func TestEncodersWriteTheirOwnFraming(t *testing.T) {
	stale := []message.Field{message.NewField("content-LENGTH", "9"), message.NewField("hOST", "old"), message.NewField("A", "b")}
	request := &message.Head{Method: []byte("PUT"), Authority: []byte("new"), Target: []byte("/"), Fields: stale, Length: 2}
	for want, got := range map[string][]byte{
		"PUT / HTTP/1.1|content-LENGTH: 2|hOST: new|A: b||":                  AppendRequest(nil, request, false),
		"PUT / HTTP/1.1|hOST: new|A: b|Transfer-Encoding: chunked||":         AppendRequest(nil, request, true),
		"HTTP/1.1 204 No Content|Connection: close||":                        AppendResponse(nil, &message.Head{Status: 204, Fields: stale[:1]}, 9, false, Close),
		"HTTP/1.1 799 |Content-Length: 0|Connection: keep-alive||":           AppendResponse(nil, &message.Head{Status: 799}, 0, false, KeepAlive),
		"HTTP/1.1 101 Switching Protocols|Connection: Upgrade|Upgrade: ws||": AppendResponse(nil, &message.Head{Status: 101, Upgrade: []byte("ws")}, -1, false, Persist),
	} {
		if !bytes.Equal(got, crlf(want)) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
