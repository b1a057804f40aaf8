// Package mirror is the wrapper that sends a copy of each request to a second upstream, and drops the response.
// The client's request never waits for its copy. A copy that falls too far behind is cut instead.
//
// tee.go takes the copy from the client's request, and replica.go sends it.
package mirror

import (
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/forward"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// These bounds are for each mirror, over all routes and loops.
const (
	maxCopies = 1024
	// maxWaiting is for the bytes that the mirror has not taken. maxBytes adds those that the kernel may still
	// hold, though a healthy mirror has read them.
	maxWaiting = 64 << 20
	maxBytes   = 256 << 20
)

// Each copy may need a connection. One mirror gets an eighth of the process's descriptors, and all a quarter.
const (
	descriptorShareOfOne = 8
	descriptorShareOfAll = 4
)

// allCopies counts those in flight in the process, as its descriptors are.
var allCopies atomic.Int64

// A Plan says where a route's copies go. All loops share it.
type Plan struct {
	forward  *forward.Plan
	upstream *upstream.Upstream
	// limit is on this mirror's copies, and processLimit on those of all.
	limit, processLimit upstream.Limit
}

// NewPlan compiles a mirror. Its max_requests bounds the copies apart from any clients' requests to the same
// upstream, so that they take none of those places.
func NewPlan(u *upstream.Upstream, settings config.Upstream) *Plan {
	descriptors := upstream.DescriptorLimit()
	limit := min(maxCopies, descriptors/descriptorShareOfOne)
	if settings.MaxRequests > 0 {
		limit = min(limit, settings.MaxRequests)
	}
	settings.MaxRequests = 0
	plan := forward.NewPlan(&config.Route{Upstream: u.Name}, map[string]config.Upstream{u.Name: settings}, map[string]*upstream.Upstream{u.Name: u})
	return &Plan{
		forward: plan, upstream: u,
		limit: upstream.NewLimit(limit, &u.Mirrored.Copies), processLimit: upstream.NewLimit(descriptors/descriptorShareOfAll, &allCopies),
	}
}

// Wrap copies the requests of next. The other arguments are those of its loop.
func (p *Plan) Wrap(l *loop.Loop, forwarding *forward.Local, balancers map[string]*upstream.Balancer, next backend.Backend) backend.Backend {
	return &wrapper{
		Plan: p, loop: l, next: next,
		mirror: forwarding.Backend(p.forward, balancers), counts: &balancers[p.upstream.Name].Counts.Copies,
	}
}

type wrapper struct {
	*Plan
	loop         *loop.Loop
	next, mirror backend.Backend
	counts       *upstream.CopyCounts
}

func (w *wrapper) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	if isBoundToConnection(r) {
		return w.next.Open(r, downstream)
	}
	t := new(tee)
	t.replica.init(w, r)
	if r.HasBody {
		t.response = response{Passthrough: backend.Passthrough{Stream: downstream}, tee: t}
		downstream = &t.response
	}
	t.Stream = w.next.Open(r, downstream)
	return t
}

// isBoundToConnection reports whether a request means something only on its own connection to its server.
func isBoundToConnection(r *backend.Request) bool {
	return len(r.Head.Upgrade) > 0 || r.Peer.Session != nil || message.LogsInConnection(r.Head.Fields)
}

func (w *wrapper) admit() bool {
	if !w.limit.Enter() {
		return false
	}
	admitted := w.processLimit.Enter()
	if !admitted {
		w.limit.Leave()
	}
	return admitted
}
