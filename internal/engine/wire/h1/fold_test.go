package h1

import (
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/testkit/wiretest"
)

func unfolding(read headReader) headReader {
	return func(d *Decoder, p []byte, h *message.Head) (int, bool, *Error) {
		d.Unfold = true
		return read(d, p, h)
	}
}

var foldedReplies = map[string]string{
	ok + "A: b,| c,  |\t\td|E: f||":                     "200 OK [A=b, c, d] [E=f] close",
	ok + "A:| b| |Content-Length:| 2||hi":               "200 OK [A=b] [Content-Length=2]; data hi; end",
	ok + "A: b| Content-Length: 9|Content-Length: 0||":  "200 OK [A=b Content-Length: 9] [Content-Length=0]",
	"HTTP/1.0 200 OK\nA: b\n c\n\n":                     "200 OK [A=b c] close",
	ok + "Transfer-Encoding:| chunked||1|a|0|A: b| c||": "200 OK; data a; end [A=b c]",
}

func TestFoldedResponseHeadersAreJoinedOnRequest(t *testing.T) {
	checkTables(t, unfolding(replyReader(false)), foldedReplies, map[*Error][]string{
		errField:         {ok + " A: b||", ok + "A: b| c\x00||"},
		errLength:        {ok + "Content-Length: 1| 2||"},
		errTooManyFields: {ok + "A: b|" + strings.Repeat(" c|", maxFields)},
	})
}

func TestFoldedRequestHeadersAreAlwaysRefused(t *testing.T) {
	checkTables(t, unfolding((*Decoder).ReadRequest), nil, map[*Error][]string{errField: {get + "A: b| c||", chunkPost + "0|A: b|\tc||"}})
}

func FuzzFoldedReplySplits(f *testing.F) {
	addSeeds(f, foldedReplies, nil)
	f.Fuzz(func(t *testing.T, input []byte) { wiretest.Split(t, input, steps(unfolding(replyReader(false)))) })
}
