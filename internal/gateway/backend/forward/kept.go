package forward

import (
	"unsafe"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

const (
	// maxReplayBody is how much of a request's body is kept for a second attempt.
	maxReplayBody = 64 << 10
	// maxUnconfirmedBody is how much is kept while an HTTP/2 server may yet turn the request away with a
	// GOAWAY. The server's first window bounds that sooner: 64 KiB for most, 1 MiB for net/http.
	maxUnconfirmedBody = 2 << 20
)

// A keptRequest is what has come behind a request's head, while that has no connection or may need another.
type keptRequest struct {
	body     loop.Queue
	trailers []message.Field
	whole    bool // nothing has been dropped, so the request can be sent again
}

func (k *keptRequest) size() int {
	return k.body.Len() + len(k.trailers)*int(unsafe.Sizeof(message.Field{}))
}

func (c *call) keepData(p []byte) {
	if c.kept.whole && c.server != nil && c.outgrowsReplay(c.kept.body.Len()+len(p)) {
		c.dropKeptRequest()
	}
	if c.kept.whole {
		c.kept.body.Append(&c.local.loop.Buffers, p)
	}
}

// outgrowsReplay reports whether a body that is being sent is, at size bytes, no longer worth keeping.
func (c *call) outgrowsReplay(size int) bool {
	if size <= maxReplayBody && c.claim.Head.Length <= maxReplayBody {
		return false
	}
	return size > maxUnconfirmedBody || !conn.Unconfirmed(c.server)
}

// dropKeptRequest gives up on a second attempt.
func (c *call) dropKeptRequest() {
	c.kept.body.Release(&c.local.loop.Buffers)
	c.kept = keptRequest{}
}

// Upload tells a pool how far the request's body has come.
func (s *fromServer) Upload() upstream.Upload {
	return upstream.Upload{Size: s.kept.body.Len(), Ended: s.requestEnded, Trailers: len(s.kept.trailers) > 0}
}
