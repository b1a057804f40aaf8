package h1

import (
	"strconv"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var (
	browserRequest = crlf("GET /api/v1/orders/12345?expand=items HTTP/1.1|Host: shop.example.com|Connection: keep-alive|" +
		"User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36|" +
		"Accept: application/json, text/plain, */*|Accept-Encoding: gzip, deflate, br|Accept-Language: en-GB,en;q=0.9|" +
		"Referer: https://shop.example.com/orders|Cookie: session=0123456789abcdef0123456789abcdef; theme=dark||")
	usualReply = crlf(ok + "Server: nginx|Date: Mon, 02 Jan 2006 15:04:05 GMT|Content-Type: application/json|Content-Length: 0|Connection: keep-alive||")
)

// forwarder reads a request and a reply and writes each again, as the gateway does for one exchange.
func forwarder() func() {
	var requests, replies Decoder
	var h message.Head
	out := make([]byte, 0, 1024)
	return func() {
		_, _, _ = requests.ReadRequest(browserRequest, &h)
		AppendRequest(out, &h, false)
		_, _ = replies.ReadResponse(usualReply, &h, false)
		AppendResponse(out, &h, h.Length, false, Persist)
	}
}

func TestForwardingAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(10, forwarder()); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkForward(b *testing.B) {
	b.SetBytes(int64(len(browserRequest) + len(usualReply)))
	for forward := forwarder(); b.Loop(); {
		forward()
	}
}

func BenchmarkReadRequest(b *testing.B) {
	var d Decoder
	var h message.Head
	b.SetBytes(int64(len(browserRequest)))
	for b.Loop() {
		_, _, _ = d.ReadRequest(browserRequest, &h)
	}
}

// BenchmarkDribble offers a head one more byte at a time. The rate must not fall as the head grows.
func BenchmarkDribble(b *testing.B) {
	for _, lines := range []int{20, 2000} {
		input := crlf(get + strings.Repeat("Name: twenty bytes of value|", lines) + "|")
		b.Run(strconv.Itoa(lines), func(b *testing.B) {
			var d Decoder
			var h message.Head
			b.SetBytes(int64(len(input)))
			for b.Loop() {
				for n := range input {
					_, _, _ = d.ReadRequest(input[:n+1], &h)
				}
			}
		})
	}
}
