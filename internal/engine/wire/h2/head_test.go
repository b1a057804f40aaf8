package h2

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	reference "golang.org/x/net/http2/hpack"

	"github.com/fullbore-go/fullbore/internal/engine/wire/hpack"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const get = ":method=GET|:scheme=https|:path=/|:authority=a"

// block encodes "name=value|name=value".
func block(fields string) []byte {
	var out bytes.Buffer
	e := reference.NewEncoder(&out)
	for field := range strings.SplitSeq(fields, "|") {
		name, value, _ := strings.Cut(field, "=")
		_ = e.WriteField(reference.HeaderField{Name: name, Value: value})
	}
	return out.Bytes()
}

func decoded(t testing.TB, fields string) *Block {
	t.Helper()
	var b Block
	if err := b.Decode(new(hpack.Decoder), block(fields)); err != nil {
		t.Fatal(err)
	}
	return &b
}

func showFields(fields []message.Field) (s string) {
	for _, f := range fields {
		s += fmt.Sprintf("|%s=%s", f.Name, f.Value)
	}
	return s
}

func show(h *message.Head) string {
	return fmt.Sprintf("%s %s%s %d %v%s", h.Method, h.Authority, h.Target, h.Length, h.AcceptsTrailers, showFields(h.Fields))
}

func TestRequests(t *testing.T) {
	for fields, want := range map[string]string{
		get:                                           "GET a/ -1 false",
		get + "|te=trailers|content-length=12":        "GET a/ 12 true|content-length=12",
		get + "|host=A|proxy-authorization=x":         "GET a/ -1 false|host=A",
		get + "|cookie=a|x=1|cookie=|cookie=b":        "GET a/ -1 false|cookie=a; b|x=1",
		get + "|cookie=|cookie=b":                     "GET a/ -1 false|cookie=b",
		":method=CONNECT|:authority=a:1":              "CONNECT a:1 -1 false",
		":method=OPTIONS|:scheme=http|:path=*|host=b": "OPTIONS b* -1 false|host=b",
	} {
		if h, err := decoded(t, fields).Request(); err != nil || show(h) != want {
			t.Errorf("%s: got %+v, %v; want %s", fields, h, err, want)
		}
	}
}

func TestMalformedHeads(t *testing.T) {
	requests := []string{
		":method=GET|:scheme=http|:path=/", ":method=GET|:path=/|:authority=a", ":method=CONNECT|:path=/|:authority=a",
		":method=GET|:scheme=http|:path=/|host=a b", "x=1|" + get,
	}
	for _, swap := range [][2]string{{"GET", "G T"}, {"=/", "="}, {"=/", "=/a b"}, {"=/", "=*"}, {"=/", "=x"}, {"=a", "=u@a"}, {"https", "ftp"}} {
		requests = append(requests, strings.Replace(get, swap[0], swap[1], 1))
	}
	for _, extra := range []string{
		":path=/", ":status=200", ":protocol=websocket", "X=1", "=1", "a b=1", "x=a\rb", "x=a\nb", "x=a\x00", "x= a", "x=a\t",
		"connection=close", "keep-alive=1", "proxy-connection=x", "transfer-encoding=chunked", "upgrade=x", "te=gzip",
		"host=b", "host=a|host=a", "content-length=-1", "content-length=1|content-length=2", "grpc-message=a\nb",
	} {
		requests = append(requests, get+"|"+extra)
	}
	for _, fields := range requests {
		if _, err := decoded(t, fields).Request(); err == nil || err.Code != ProtocolError {
			t.Errorf("request %q gives %v", fields, err)
		}
	}
	for _, fields := range []string{"x=1", ":status=101", ":status=099", ":status=2000", ":status=200|:path=/"} {
		if _, err := decoded(t, fields).Response(); err == nil {
			t.Errorf("reply %q is accepted", fields)
		}
	}
	if _, err := decoded(t, get+"|x="+strings.Repeat("a", message.MaxHeadSize)).Request(); err != ErrTooLarge {
		t.Errorf("an oversized head gives %v", err)
	}
}

func TestTrailers(t *testing.T) {
	fields, err := decoded(t, "grpc-status=2|content-length=1|host=x|grpc-message=failed: |x-bin=AA").Trailers()
	if got := showFields(fields); err != nil || got != "|grpc-status=2|grpc-message=failed:%20|x-bin=AA" {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := decoded(t, ":status=200").Trailers(); err == nil {
		t.Error("a pseudo-header is accepted in trailers")
	}
}

// readBack reads one head with the reference framer, and counts its size.
func readBack(t *testing.T, wire []byte) (fields string, size int, end bool) {
	t.Helper()
	framer := http2.NewFramer(nil, bytes.NewReader(wire))
	framer.ReadMetaHeaders = reference.NewDecoder(hpack.TableSize, nil)
	framer.SetMaxReadFrameSize(MaxPayload)
	frame, err := framer.ReadFrame()
	if err != nil {
		t.Fatal(err)
	}
	head := frame.(*http2.MetaHeadersFrame)
	for _, f := range head.Fields {
		fields += "|" + f.Name + "=" + f.Value
		size += int(f.Size())
	}
	return fields[1:], size, head.StreamEnded()
}

func TestEncodedHeads(t *testing.T) {
	h := &message.Head{
		Method: []byte("PUT"), Authority: []byte("a"), Target: []byte("/x?y"), Length: 7, AcceptsTrailers: true,
		Fields: []message.Field{message.NewField("Host", "old"), message.NewField("Content-Length", "9"), message.NewField("X-Up", "V")},
	}
	got, size, end := readBack(t, (&Encoder{Secure: true}).AppendRequest(nil, 1, h, false))
	if got != ":method=PUT|:scheme=https|:path=/x?y|:authority=a|content-length=7|x-up=V|te=trailers" || end || size > HeadSize(h) ||
		size != (&Encoder{Secure: true}).RequestSize(h) {
		t.Errorf("the request is %s, of size %d, end %v", got, size, end)
	}
	for status, want := range map[int]string{103: ":status=103", 204: ":status=204", 304: ":status=304|content-length=5"} {
		if got, _, _ := readBack(t, new(Encoder).AppendResponse(nil, 1, &message.Head{Status: status, Length: 5}, false)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLongHeadsAreContinued(t *testing.T) {
	for _, around := range []int{MaxPayload, 3 * MaxPayload} {
		for n := around - 12; n < around; n++ {
			value := strings.Repeat("abcdefg", n)[:n]
			h := &message.Head{Status: 200, Length: message.UnknownLength, Fields: []message.Field{message.NewField("x", value)}}
			wire := new(Encoder).AppendResponse([]byte("kept"), 1, h, true)
			if got, _, end := readBack(t, wire[4:]); got != ":status=200|x="+value || !end || len(wire) > FramedSize(HeadSize(h)) {
				t.Fatalf("a value of %d bytes is spoiled", n)
			}
		}
	}
}

// FuzzRequest holds that a request that we accept is passed on well formed and unchanged.
func FuzzRequest(f *testing.F) {
	f.Add(block(get + "|cookie=a|cookie=b|te=trailers|x=y"))
	f.Add(block(":method=CONNECT|:authority=a:1|content-length=1"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var b Block
		if b.Decode(new(hpack.Decoder), payload) != nil {
			return
		}
		h, err := b.Request()
		if err != nil {
			return
		}
		fields, _, _ := readBack(t, new(Encoder).AppendRequest(nil, 1, h, true))
		if strings.ContainsAny(fields, "\r\n\x00") {
			t.Fatalf("passed on %q", fields)
		}
		for _, f := range h.Fields {
			if f.Kind != message.Host && f.Kind != message.ContentLength && !strings.Contains(fields, showFields([]message.Field{f})) {
				t.Fatalf("%q lacks %s", fields, f.Name)
			}
		}
	})
}

func BenchmarkRelayHead(b *testing.B) {
	var d hpack.Decoder
	var e Encoder
	var in Block
	_ = in.Decode(&d, block(":method=POST|:scheme=http|:path=/pkg.Service/Method|:authority=backend:50051|"+
		"content-type=application/grpc|user-agent=grpc-go/1.86.0|te=trailers"))
	indexed, out := []byte{0x83, 0x86, 0x80 | 66, 0x80 | 65, 0x80 | 64, 0x80 | 63, 0x80 | 62}, make([]byte, 0, 512)
	b.ReportAllocs()
	for b.Loop() {
		_ = in.Decode(&d, indexed)
		h, err := in.Request()
		if err != nil {
			b.Fatal(err)
		}
		e.AppendRequest(out, 1, h, false)
	}
}
