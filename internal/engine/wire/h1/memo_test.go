package h1

import (
	"fmt"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const repeatedReply = "HTTP/1.1 200 OK\r\nServer: nginx\r\nDate: Mon, 02 Mar 2026 09:14:07 GMT\r\nContent-Type: text/plain\r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\nok"

func FuzzMemoChangesNothing(f *testing.F) {
	f.Add(repeatedReply, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", uint8(0b0100))
	f.Add("HTTP/1.0 200\n\n", "HTTP/1.1 101 \r\nUpgrade: x\r\n\r\n", uint8(0))
	f.Add(repeatedReply, repeatedReply[:40], uint8(0b1010))
	f.Fuzz(func(t *testing.T, first, second string, toHEADs uint8) {
		var memo Memo
		var got, want message.Head
		for i, text := range []string{first, first, first + "more", second, second, first} {
			var with, without Decoder
			toHEAD := toHEADs>>i&1 == 1
			used, err := memo.ReadResponse(&with, []byte(text), &got, toHEAD)
			wantUsed, wantErr := without.ReadResponse([]byte(text), &want, toHEAD)
			if used != wantUsed || err != wantErr || with != without || used > 0 && fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("reply %d: got %d, %v, %+v, %v; want %d, %v, %+v, %v", i, used, err, with, got, wantUsed, wantErr, without, want)
			}
			clear(got.Fields) // a receiver may edit the list
		}
	})
}

func BenchmarkMemo(b *testing.B) {
	var memo Memo
	for name, read := range map[string]func(*Decoder, []byte, *message.Head, bool) (int, *Error){"with": memo.ReadResponse, "without": (*Decoder).ReadResponse} {
		b.Run(name, func(b *testing.B) {
			var d Decoder
			var h message.Head
			p := []byte(repeatedReply)
			for b.Loop() {
				_, _ = read(&d, p, &h, false)
			}
		})
	}
}
