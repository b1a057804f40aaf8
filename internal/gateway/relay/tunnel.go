package relay

import (
	"errors"
	"math"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	wire "github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// spliceFrom is the size of a read that shows a bulk transfer. Smaller ones are cheaper to copy.
const spliceFrom = 16 << 10

// A tunnelSpeaker lends each connection to one client, for good.
type tunnelSpeaker struct{}

func (s tunnelSpeaker) Equal(other conn.Speaker) bool { return other == s }

// Start keeps no connection in reserve: its server may greet it, and start a clock.
func (tunnelSpeaker) Start(sock *loop.Conn, owner conn.Owner) {
	line := &line{sock: sock, owner: owner}
	owner.Vacant(line)
	if !line.taken {
		line.Retire()
	}
}

// A line is a connection to a server, as its pool sees it.
type line struct {
	conn.Foreign
	sock  *loop.Conn
	owner conn.Owner
	taken bool
}

func (l *line) Room() int { return 1 - l.Active() }

func (l *line) Active() int {
	if l.taken {
		return 1
	}
	return 0
}

func (l *line) Retire() {
	if !l.taken {
		l.taken = true
		l.sock.Close()
		l.owner.Gone(l, wire.Fault{})
	}
}

// A tunnel passes bytes, and the end of each direction, between a client and a server.
type tunnel struct {
	claim          upstream.Claim
	entrance       *Entrance
	plan           *Plan
	balancer       *upstream.Balancer
	line           *line
	client, server end
	admitted       bool
}

// An end is one connection of a tunnel.
type end struct {
	tunnel *tunnel
	sock   *loop.Conn
	other  *end
	ended  bool
}

func (e *Entrance) startTunnel(sock *loop.Conn) {
	t := &tunnel{entrance: e, plan: e.plan, balancer: e.balancer}
	t.claim.Claimant, t.claim.ConnectTimeout = t, t.plan.server.Connect
	t.client, t.server = end{tunnel: t, sock: sock, other: &t.server}, end{tunnel: t, other: &t.client}
	e.tcp.Accepted++
	e.tcp.Open++
	e.tunnels[t] = struct{}{}
	sock.Handle(&t.client)
	if t.plan.secure == nil {
		t.client.OnOpen()
		return
	}
	sock.SetTimeout(t.plan.client.Head)
	sock.ServeTLS(t.plan.secure)
}

// OnOpen is called for the client's end alone.
func (e *end) OnOpen() {
	t := e.tunnel
	e.sock.Pause()
	t.admitted = e.sock.Loop().Admit() && t.plan.limit.Enter()
	if t.admitted {
		t.claim.Connect(t.balancer, upstream.HashAddress(e.sock.Remote().Addr()), nil)
	} else {
		t.cut(wire.LocalLimit)
	}
}

func (*tunnel) Trying(*upstream.Server) bool { return true }

func (*tunnel) Denied(wire.Fault) {}

func (t *tunnel) Exhausted(fault wire.Fault) { t.cut(fault.Cause) }

// Granted joins the two connections.
func (t *tunnel) Granted(c conn.Client, _ bool) {
	t.line = c.(*line)
	t.line.taken, t.server.sock = true, t.line.sock
	t.server.sock.Handle(&t.server)
	t.client.sock.Resume()
	t.moved()
}

func (t *tunnel) moved() { t.client.sock.SetTimeout(t.plan.server.StreamIdle) }

func (e *end) OnData(p []byte) int {
	e.other.sock.Write(p)
	if len(p) >= spliceFrom {
		e.sock.Splice(e)
	}
	e.OnSpliced(len(p))
	return len(p)
}

func (e *end) SpliceTo() (*loop.Conn, int64) { return e.other.sock, math.MaxInt32 }

func (e *end) OnSpliced(int) {
	e.tunnel.moved()
	if e.other.sock.Full() {
		e.sock.Pause()
	}
}

func (e *end) OnDrain() {
	e.tunnel.moved()
	e.other.sock.Resume()
}

func (e *end) OnEOF() {
	e.ended = true
	if !e.other.ended {
		e.other.sock.CloseWrite()
		return
	}
	e.sock.Close()
	e.other.sock.Close()
	e.tunnel.finish()
}

func (e *end) OnTimeout() {
	t := e.tunnel
	quiet, limit := min(e.sock.SinceSent(), e.other.sock.SinceSent()), t.plan.server.StreamIdle
	if quiet < limit { // a slow reader is still taking what was queued
		e.sock.SetTimeout(limit - quiet)
	} else {
		t.cut(wire.IdleTimeout)
	}
}

// OnClose passes a failure on as a reset, so that a cut stream never looks whole. What a server said
// before it failed, which is often why, reaches the client first.
func (e *end) OnClose(err error) {
	t := e.tunnel
	_, handshake := errors.AsType[*loop.HandshakeError](err)
	switch {
	case handshake && e.sock.Greeted():
		t.cut(wire.ClientHandshake)
	case e == &t.server && !errors.Is(err, loop.ErrStopped):
		t.entrance.tcp.Refused[wire.ConnectionLost]++
		t.finish()
		resetAfterOutput(t.client.sock, t.plan)
	default:
		t.cut(wire.Finished)
	}
}

func (t *tunnel) cut(cause wire.Cause) {
	if cause != wire.Finished {
		t.entrance.tcp.Refused[cause]++
	}
	t.client.sock.Abort()
	if t.line != nil {
		t.server.sock.Abort()
	}
	t.finish()
}

func (t *tunnel) finish() {
	t.entrance.tcp.Open--
	delete(t.entrance.tunnels, t)
	t.claim.Release()
	if t.admitted {
		t.plan.limit.Leave()
	}
	if t.line != nil {
		t.line.owner.Gone(t.line, wire.Fault{})
	}
}
