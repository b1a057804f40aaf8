// Package buffer is the wrapper that takes a request's whole body before the next backend hears of the request,
// so that a slow client holds no server.
//
// upload.go takes the body and sends it on, response.go passes the response back, spool.go keeps a large body
// in a file, and disk.go bounds what the files take.
package buffer

import (
	"container/list"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
)

// A Local is what the buffering routes of one loop share.
type Local struct {
	loop    *loop.Loop
	disk    *Disk
	running int       // jobs on the disk
	waiting list.List // of the *spool whose job is next
}

// NewLocal makes the Local of a loop.
func NewLocal(l *loop.Loop, disk *Disk) *Local { return &Local{loop: l, disk: disk} }

// Wrap buffers the requests of next.
func (l *Local) Wrap(next backend.Backend) backend.Backend { return &wrapper{local: l, next: next} }

type wrapper struct {
	local *Local
	next  backend.Backend
}

// Open opens the next backend at once, which sets the request's timeouts. It asks no server until it has the head.
func (w *wrapper) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	if !r.HasBody || r.Record.GRPC { // a gRPC caller may wait for a reply before it ends its request
		return w.next.Open(r, downstream)
	}
	u := &upload{loop: w.local.loop, request: r}
	u.body = spool{local: w.local, owner: u}
	u.timer.Init(u.loop, u.expire)
	u.response = response{Passthrough: backend.Passthrough{Stream: downstream}, upload: u}
	u.upstream = w.next.Open(r, &u.response)
	return u
}
