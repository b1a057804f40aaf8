package proxy

import (
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/upstream"
)

// maxUnconfirmedBody is how much of a request's body is kept while an HTTP/2 server may yet turn it
// away with a GOAWAY. The server's first window bounds that sooner: 64 KiB for most, 1 MiB for net/http.
const maxUnconfirmedBody = 2 << 20

// Upload tells a pool how far the request's body has come.
func (s *fromServer) Upload() upstream.Upload {
	return upstream.Upload{Size: s.body.Len(), Ended: s.requestEnded, Trailers: len(s.trailers) > 0}
}

// outgrowsReplay reports whether a body that is being sent is, at size bytes, no longer worth keeping.
func (x *exchange) outgrowsReplay(size int) bool {
	if size <= maxReplayBody && x.head.Length <= maxReplayBody {
		return false
	}
	return size > maxUnconfirmedBody || !conn.Unconfirmed(x.server)
}
