// Package relay forwards what is not HTTP: framed TCP message by message, over connections that all
// clients share, and any other TCP connection by connection.
package relay

import (
	"crypto/sha256"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// A Listener takes the connections that one listener gives to one loop.
type Listener struct {
	local *conn.Local
	seed  uint64
	recorder

	plan     *Plan // nil while the listener speaks HTTP
	balancer *upstream.Balancer
	// exhaustedAt is when a request last found that no server could be reached.
	exhaustedAt loop.Time

	frames    framed.Server
	spare     []*request
	inFlight  int
	heldBytes int // of the requests in flight

	tunnels map[*tunnel]struct{}
	tcp     counters.Listener
}

// NewListener makes a Listener with no Plan. The seed decides ties between servers.
func NewListener(local *conn.Local, journal Journal, log *slog.Logger, seed uint64) *Listener {
	e := &Listener{local: local, seed: seed, exhaustedAt: -loop.Time(exhaustedPause), tunnels: map[*tunnel]struct{}{}}
	e.journal = journal
	e.frames.Handler = (*frameHandler)(e)
	e.frames.Log = log
	return e
}

// Install applies a Plan, or nil when the listener turns to HTTP. Clients stay connected, unless they spoke another layout or
// may have logged in with a credential that is gone.
func (e *Listener) Install(plan *Plan) {
	if previous := e.plan; previous != nil && !previous.keepsClientsUnder(plan) {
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
		e.balancer = e.balancer.Successor(plan.upstream)
	}
}

// RefreshServers catches up with a change to the upstream's servers. It needs a Plan.
func (e *Listener) RefreshServers() { e.balancer.Refresh() }

// Revoke ends the connections that the listener no longer admits. A frame client first gets the replies that it is owed. A
// tunnel is cut at once, since all that its client sends from now on is new.
func (e *Listener) Revoke(admission conn.Admission) {
	e.frames.DrainIf(func(sock *loop.Conn) bool { return !admission.Admits(sock) })
	for t := range e.tunnels {
		if !admission.Admits(t.downstream.sock) {
			t.cut(message.Finished)
		}
	}
}

// Active reports whether there is a Plan.
func (e *Listener) Active() bool { return e.plan != nil }

// Serve takes an accepted connection.
func (e *Listener) Serve(sock *loop.Conn) {
	if e.plan.frames != nil {
		e.frames.Serve(sock)
	} else {
		e.startTunnel(sock)
	}
}

// Drain closes each frame connection once it has its replies. A tunnel ends only when its peers do.
func (e *Listener) Drain() {
	e.frames.Drain()
	if e.balancer != nil {
		e.balancer.Close()
	}
}

// HandOver closes each frame connection once it has been idle for the grace. Frames have no way to ask a
// client to move, so closing a busy one would fail requests.
func (e *Listener) HandOver(grace time.Duration) { e.frames.CloseWhenIdle(grace) }

// Report adds this loop's counts to s. It needs a Plan.
func (e *Listener) Report(s *metrics.Snapshot) {
	s.AddInFlight(e.inFlight)
	if e.plan.frames != nil {
		s.AddFrames(e.plan.name, &e.frames.Counts)
	} else {
		s.AddListener(e.plan.name, &e.tcp)
	}
	s.AddRelayed(e.plan.name, &e.phases)
	s.AddBalancer(e.balancer, e.local.Loop.Now())
}

// A frameHandler is a Listener in its role as a framed.Handler.
type frameHandler Listener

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
