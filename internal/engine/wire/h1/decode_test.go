package h1

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/testkit/wiretest"
)

// crlf lets a table write | for a line's end.
func crlf(text string) []byte { return []byte(strings.ReplaceAll(text, "|", "\r\n")) }

func describe(h *message.Head) string {
	text := fmt.Sprintf("%s %s %s", h.Method, h.Authority, h.Target)
	if h.Status != 0 {
		text = fmt.Sprintf("%d %s", h.Status, h.Reason)
	}
	text += describeFields(h.Fields)
	if len(h.Upgrade) > 0 {
		text += " upgrade=" + string(h.Upgrade)
	}
	if h.AcceptsTrailers {
		text += " te"
	}
	if h.Close {
		text += " close"
	}
	return text
}

func describeFields(fields []message.Field) (text string) {
	for _, f := range fields {
		text += fmt.Sprintf(" [%s=%s]", f.Name, f.Value)
	}
	return text
}

type headReader func(d *Decoder, p []byte, h *message.Head) (used int, found bool, err *Error)

func replyReader(toHEAD bool) headReader {
	return func(d *Decoder, p []byte, h *message.Head) (int, bool, *Error) {
		used, err := d.ReadResponse(p, h, toHEAD)
		return used, used > 0, err
	}
}

func steps(readHead headReader) func() wiretest.Step {
	return func() wiretest.Step {
		var d Decoder
		return func(p []byte, log *wiretest.Log) (used int, _ error) {
			var h message.Head // new each time, since connections share one
			var err *Error
			if d.InBody() {
				var data []byte
				used, data, err = d.ReadBody(p, &h)
				log.Data(data)
				if !d.InBody() {
					log.Event("end" + describeFields(h.Fields))
				}
			} else {
				var found bool
				used, found, err = readHead(&d, p, &h)
				if found {
					log.Event(describe(&h))
				}
			}
			if err != nil {
				return 0, err
			}
			return used, nil
		}
	}
}

const (
	get       = "GET / HTTP/1.1|Host: a|"
	post      = "POST / HTTP/1.1|Host: a|"
	chunkPost = post + "Transfer-Encoding: chunked||"
	ok        = "HTTP/1.1 200 OK|"
)

var goodRequests = map[string]string{
	get + "|":                           "GET a / [Host=a]",
	"||" + get + "||" + get + "|":       "GET a / [Host=a]; GET a / [Host=a]",
	get + "x_Y:\t 1 2\t|E:|x_Y: \xff||": "GET a / [Host=a] [x_Y=1 2] [E=] [x_Y=\xff]",

	"GET /a%2Fb/c;v=1?x=1;y=%zz HTTP/1.1|hOST: [::1]:8||": "GET [::1]:8 /a%2Fb/c;v=1?x=1;y=%zz [hOST=[::1]:8]",
	"OPTIONS * HTTP/1.1|Host: a||":                        "OPTIONS a * [Host=a]",
	"GET HTTP://b:1?q HTTP/1.1|Host: a||":                 "GET b:1 /?q [Host=a]",
	"GET / HTTP/1.0|Expect: 100-continue||":               "GET  / close",
	"GET / HTTP/1.0|Connection: Keep-Alive||":             "GET  /",
	"GET / HTTP/1.9|Host: a||":                            "GET a / [Host=a]",

	get + "X-S: 1|Connection: x-s, CLOSE|Keep-Alive: 5|Proxy-Authorization: p|X-T: 2||": "GET a / [Host=a] [X-T=2] close",
	get + "TE: gzip, trailers||":                                     "GET a / [Host=a] te",
	get + "Connection: keep-alive, Upgrade|Upgrade: websocket||":     "GET a / [Host=a] upgrade=websocket",
	get + "Upgrade: websocket||":                                     "GET a / [Host=a]",
	get + "Connection: upgrade|Upgrade: websocket, H2C||":            "GET a / [Host=a]",
	post + "Content-Length: 03||abc" + get + "|":                     "POST a / [Host=a] [Content-Length=03]; data abc; end; GET a / [Host=a]",
	post + "Connection: content-length, host|Content-Length: 1||x":   "POST a /; data x; end",
	chunkPost + "2;x=\"y\"|ab|00A ;z|0123456789|0||" + get + "|":     "POST a / [Host=a]; data ab0123456789; end; GET a / [Host=a]",
	chunkPost + "0|Sum: 1|Host: b|Content-Length: 9|Cookie: c|B:2||": "POST a / [Host=a]; end [Sum=1] [B=2]",
}

var badRequests = map[*Error][]string{
	errRequestLine: {"\x16\x03\x01", " " + get, "\n" + get, "GET /|", "GET  HTTP/1.1|", "GET\t/ HTTP/1.1|", "GET / http/1.1|", "GET / HTTP/1.1 |", "GET / HTTP/1.10|"},
	errVersion:     {"PRI * HTTP/2.0|", "GET / HTTP/0.9|"},
	errConnect:     {"CONNECT a:1 HTTP/1.1|"},
	errTarget:      {"GET  / HTTP/1.1|", "GET /a b HTTP/1.1|", "GET /\r HTTP/1.1|", "GET * HTTP/1.1|", "GET /#f HTTP/1.1|", "GET ftp://a/ HTTP/1.1|", "GET http://u@a/ HTTP/1.1|", "GET http:/// HTTP/1.1|"},
	errBareLF:      {"GET / HTTP/1.1\n"},
	errHost:        {"GET / HTTP/1.1||", get + "Host: a||", "GET / HTTP/1.1|Host:||", "GET / HTTP/1.1|Host: a/b||"},
	errField:       {get + "A : b|", get + "A: b| c|", get + ": b|", get + "A|", get + "A: b\n", get + "\n", get + "A: b\rc|", get + "A: \x00|", chunkPost + "0|A: b\n", chunkPost + "0|\n"},
	errLength: {
		post + "Content-Length: 1|Content-Length: 1||", post + "Content-Length: 1, 1||", post + "Content-Length: +1||", post + "Content-Length:||",
		post + "Content-Length: 18446744073709551617||",
	},
	errBothFraming: {post + "Content-Length: 0|Transfer-Encoding: chunked||", post + "Transfer-Encoding: chunked|Content-Length: 1|Connection: content-length||"},
	errNotChunked: {
		post + "Transfer-Encoding: identity||", post + "Transfer-Encoding:||", post + "Transfer-Encoding: chunked, gzip||", post + "Transfer-Encoding: chunked,||",
		post + "Transfer-Encoding: chunked|Transfer-Encoding: chunked||", post + "Transfer-Encoding: chunked;a||", post + "Transfer-Encoding: chun\u212aed||",
	},
	errCoding:      {post + "Transfer-Encoding: gzip, chunked||"},
	errOldChunked:  {"POST / HTTP/1.0|Transfer-Encoding: chunked||"},
	errTrailerName: {post + "Trailer: Content-Length|Transfer-Encoding: chunked||"},
	errOptions:     {get + "Connection: " + strings.Repeat("a,", maxOptions+1) + "||"},
	errChunkSize: {
		chunkPost + "|", chunkPost + "1\n", chunkPost + "1 |", chunkPost + " 1|", chunkPost + "0x1|", chunkPost + "-1|", chunkPost + "1;a\rb|", chunkPost + "1;a\nb|",
		chunkPost + "10000000000000001|", chunkPost + "1;" + strings.Repeat("x", maxChunkLine),
	},
	errChunkEnd:      {chunkPost + "1|ab|", chunkPost + "1|a\n", chunkPost + "1|a\r\r"},
	errTooLarge:      {get + "A: " + strings.Repeat("x", message.MaxHeadSize), "GET /" + strings.Repeat("x", message.MaxHeadSize)},
	errTooManyFields: {get + strings.Repeat("A:|", maxFields)},
}

var goodReplies = map[string]string{
	ok + "Content-Length: 2||hi" + ok + "Content-Length: 0||":              "200 OK [Content-Length=2]; data hi; end; 200 OK [Content-Length=0]",
	"HTTP/1.1 200||to the end":                                             "200  close; data to the end",
	"HTTP/1.0 200 OK\nContent-Length : 1\nContent-Length: 1\n\nx":          "200 OK [Content-Length=1] close; data x; end",
	"HTTP/1.1 100 Continue||HTTP/1.1 204 |Content-Length: 5||":             "100 Continue; 204  [Content-Length=5]",
	"HTTP/1.1 304 x|Transfer-Encoding: chunked||" + ok + "|":               "304 x; 200 OK close",
	"HTTP/1.1 101 x|Connection: upgrade|Upgrade: ws||HTTP":                 "101 x upgrade=ws; data HTTP",
	ok + "Upgrade: h2|Transfer-Encoding: Chunked||1 |a|0|grpc-status: 0||": "200 OK; data a; end [grpc-status=0]",
}

var badReplies = map[*Error][]string{
	errStatusLine:  {"<html>", "|" + ok, "HTTP/2.0 200 OK|", "HTTP/1.1 20|", "HTTP/1.1 2000|", "HTTP/1.1 099 x|", "HTTP/1.1 +20 x|", "HTTP/1.1 200 a\rb|"},
	errLength:      {ok + "Content-Length: 1|Content-Length: 2||"},
	errBothFraming: {ok + "Content-Length: 1|Transfer-Encoding: chunked||"},
	errField:       {ok + "A: b| c||"},
	errChunkSize:   {ok + "Transfer-Encoding: chunked||1\n"},
}

func checkTables(t *testing.T, readHead headReader, good map[string]string, bad map[*Error][]string) {
	for input, want := range good {
		if got := strings.Join(wiretest.Split(t, crlf(input), steps(readHead)), "; "); got != want {
			t.Errorf("%q gives\n%q, want\n%q", input, got, want)
		}
	}
	for want, inputs := range bad {
		for _, input := range inputs {
			if got := wiretest.Split(t, crlf(input), steps(readHead)); len(got) == 0 || !strings.HasPrefix(got[len(got)-1], "error "+want.Reason) {
				t.Errorf("%.100q gives %.100q, want %q", input, got, want)
			}
		}
	}
}

func TestRequests(t *testing.T) { checkTables(t, (*Decoder).ReadRequest, goodRequests, badRequests) }
func TestReplies(t *testing.T)  { checkTables(t, replyReader(false), goodReplies, badReplies) }

func TestRepliesToHEADHaveNoBody(t *testing.T) {
	checkTables(t, replyReader(true), map[string]string{
		ok + "Content-Length: 5||" + ok + "Transfer-Encoding: chunked||" + ok + "|": "200 OK [Content-Length=5]; 200 OK; 200 OK",
	}, nil)
}

func TestLargestHead(t *testing.T) {
	for extra, want := range []*Error{nil, errTooLarge} {
		input := crlf(get + "A: " + strings.Repeat("x", message.MaxHeadSize-len(crlf(get+"A: ||"))+extra) + "||")
		if _, found, err := new(Decoder).ReadRequest(input, new(message.Head)); err != want || found != (want == nil) {
			t.Errorf("a head of %d bytes: found %v, error %v", len(input), found, err)
		}
	}
}

func addSeeds(f *testing.F, good map[string]string, bad map[*Error][]string) {
	for input := range good {
		f.Add(crlf(input))
	}
	for _, inputs := range bad {
		if len(inputs[0]) < 200 {
			f.Add(crlf(inputs[0]))
		}
	}
}

func FuzzRequestSplits(f *testing.F) {
	addSeeds(f, goodRequests, badRequests)
	f.Fuzz(func(t *testing.T, input []byte) { wiretest.Split(t, input, steps((*Decoder).ReadRequest)) })
}

func FuzzReplySplits(f *testing.F) {
	addSeeds(f, goodReplies, badReplies)
	f.Fuzz(func(t *testing.T, input []byte) { wiretest.Split(t, input, steps(replyReader(len(input)%8 == 0))) })
}
