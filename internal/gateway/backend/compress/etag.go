package compress

import (
	"bytes"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
)

// A compressed response has other bytes than its server's strong tag stands for, so "v1" becomes
// W/"v1-fullbore". Being weak rules it out for ranges (RFC 9110 §8.8.1). The mark tells it from a tag
// that the server itself made weak, so that the server can be given back exactly what it sent.
var (
	weakPrefix = []byte("W/")
	tagMark    = []byte("-fullbore")
	quote      = []byte{'"'}
)

// marked returns the tag of a compressed response.
func marked(tag []byte) []byte {
	if bytes.HasPrefix(tag, weakPrefix) {
		return tag
	}
	open := bytes.TrimSuffix(tag, quote)
	return slices.Concat(weakPrefix, open, tagMark, tag[len(open):])
}

// RestoreTags wraps a backend whose responses are compressed, on this route or another.
func RestoreTags(next backend.Backend) backend.Backend { return tagRestorer{next} }

type tagRestorer struct{ next backend.Backend }

func (t tagRestorer) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	restoreTags(r.Head)
	return t.next.Open(r, downstream)
}

// restoreTags gives a request's conditions the tags that the server knows. It leaves those that would
// have plain bytes added to a compressed copy: If-Range, and If-Match beside Range.
func restoreTags(request *message.Head) {
	for i := range request.Fields {
		f := &request.Fields[i]
		matches := message.EqualFold(f.Name, "if-match")
		isCondition := matches || message.EqualFold(f.Name, "if-none-match") || message.EqualFold(f.Name, "if") // the last is WebDAV's
		if !isCondition || !bytes.Contains(f.Value, tagMark) {
			continue
		}
		if !matches || !asksForRange(request) {
			f.Value = unmarked(f.Value)
		}
	}
}

func asksForRange(request *message.Head) bool {
	return string(request.Method) == "GET" && message.Named(request.Fields, "range") != nil
}

// unmarked undoes marked for each tag in a list, also if the client has dropped its W/.
func unmarked(list []byte) []byte {
	restored := make([]byte, 0, len(list))
	for {
		before, after, found := bytes.Cut(list, tagMark)
		restored = append(restored, before...)
		if !found {
			return restored
		}
		switch start := tagStart(restored, after); {
		case start < 0:
			restored = append(restored, tagMark...)
		case bytes.HasSuffix(restored[:start], weakPrefix):
			restored = slices.Delete(restored, start-len(weakPrefix), start)
		}
		list = after
	}
}

// tagStart finds where a tag begins, behind any W/, if the mark between before and after is its end.
// Otherwise it is -1.
func tagStart(before, after []byte) int {
	if bytes.HasPrefix(after, quote) {
		return bytes.LastIndexByte(before, '"')
	}
	if len(after) > 0 && after[0] != ',' {
		return -1
	}
	start := bytes.LastIndexAny(before, ", ") + 1 // some servers leave out the quotes
	if !bytes.HasPrefix(before[start:], weakPrefix) || bytes.Contains(before[start:], quote) {
		return -1
	}
	return start + len(weakPrefix)
}

// nameHeldCopy gives a 304 its tag as the client holds it. A cache would otherwise take the strong tag for
// its compressed copy.
func nameHeldCopy(h *message.Head, held []byte) {
	f := message.Named(h.Fields, "etag")
	if f == nil {
		return
	}
	for _, tag := range [][]byte{marked(f.Value), slices.Concat(weakPrefix, f.Value)} {
		if bytes.Contains(held, tag) {
			f.Value, h.Length = tag, message.UnknownLength
			return
		}
	}
}
