// Package relay forwards what is not HTTP: framed TCP message by message, over connections that all
// clients share, and any other TCP connection by connection.
package relay

import (
	"crypto/sha256"
	"log/slog"
	"runtime/debug"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	wire "github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// An Entrance takes the connections that one listener gives to one loop.
type Entrance struct {
	local *conn.Local
	seed  uint64

	plan     *Plan // nil while the listener speaks HTTP
	balancer *upstream.Balancer
	// deniedAt is when a client last found that no server could be reached.
	deniedAt loop.Time

	frames    framed.Server
	spare     []*message
	inFlight  int
	heldBytes int // of the requests in flight

	tunnels map[*tunnel]struct{}
	tcp     counters.Listener
}

// NewEntrance makes an Entrance with no Plan. The seed decides ties between servers.
func NewEntrance(local *conn.Local, log *slog.Logger, seed uint64) *Entrance {
	e := &Entrance{local: local, seed: seed, deniedAt: -loop.Time(deniedPause), tunnels: map[*tunnel]struct{}{}}
	e.frames.Handler, e.frames.Log = (*frameHandler)(e), log
	return e
}

// Install puts a Plan in force, or none. Clients stay connected, unless they spoke another layout or
// may have logged in with a credential that is gone.
func (e *Entrance) Install(plan *Plan) {
	if former := e.plan; former != nil && !former.carriesOverTo(plan) {
		e.frames.DrainIf(func(*loop.Conn) bool { return true })
	}
	if e.balancer != nil && (plan == nil || plan.upstream.Name != e.balancer.Upstream.Name) {
		e.balancer.Close()
		e.balancer = nil
	}
	e.plan = plan
	if plan == nil {
		return
	}
	e.frames.Update(plan.frames)
	if e.balancer == nil {
		e.balancer = upstream.NewBalancer(plan.upstream, e.local, e.seed)
	} else {
		e.balancer = e.balancer.HandOver(plan.upstream)
	}
}

// Revoke ends the connections that may not stay. A frame client first gets the replies that it is owed. A
// tunnel is cut at once, since all that its client sends from now on is new.
func (e *Entrance) Revoke(stays conn.Admission) {
	e.frames.DrainIf(func(sock *loop.Conn) bool { return !stays.Admits(sock) })
	for t := range e.tunnels {
		if !stays.Admits(t.client.sock) {
			t.cut(wire.Finished)
		}
	}
}

// Active reports whether there is a Plan.
func (e *Entrance) Active() bool { return e.plan != nil }

// Serve takes an accepted connection.
func (e *Entrance) Serve(sock *loop.Conn) {
	if e.plan.frames != nil {
		e.frames.Serve(sock)
	} else {
		e.startTunnel(sock)
	}
}

// Drain closes each frame connection once it has its replies. A tunnel ends only when its peers do.
func (e *Entrance) Drain() {
	e.frames.Drain()
	if e.balancer != nil {
		e.balancer.Close()
	}
}

// Report adds this loop's figures to s. It needs a Plan.
func (e *Entrance) Report(s *metrics.Snapshot) {
	s.AddInFlight(e.inFlight)
	if e.plan.frames != nil {
		s.AddFrames(e.plan.name, &e.frames.Counts)
	} else {
		s.AddListener(e.plan.name, &e.tcp)
	}
	s.AddBalancer(e.balancer, e.local.Loop.Now())
}

// A frameHandler is an Entrance as its frame connections see it.
type frameHandler Entrance

// Login compares digests, so that the time it takes says nothing of a credential.
func (h *frameHandler) Login(s *framed.Session, header frame.Header, whole []byte) {
	status := uint64(frame.NotSent)
	if slices.Contains(h.plan.credentials, sha256.Sum256(whole[s.Layout().RequestHeader:])) {
		status = frame.Success
	}
	s.Reply(header, status, nil)
	s.Admit(status == frame.Success)
}

func (h *frameHandler) Panicked(value string) {
	h.frames.Log.Error("recovered from a bug; please report it", "error", value, "stack", string(debug.Stack()))
}
