package relay

import (
	"errors"
	"math"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// minSpliceSize is the size of a read that suggests a large transfer. Smaller ones are cheaper to copy.
const minSpliceSize = 16 << 10

// A tunnelProtocol gives each connection to one client, and never takes it back.
type tunnelProtocol struct{}

func (s tunnelProtocol) Equal(other conn.ClientProtocol) bool { return other == s }

// Start closes a connection that no client waits for. A spare one could miss its server's greeting, or
// run into its timeout.
func (tunnelProtocol) Start(sock *loop.Conn, owner conn.Owner) {
	c := &tunnelConn{sock: sock, owner: owner}
	owner.Vacant(c)
	if !c.taken {
		c.Retire()
	}
}

// A tunnelConn is a connection to a server, as its pool sees it.
type tunnelConn struct {
	conn.NotHTTP
	sock  *loop.Conn
	owner conn.Owner
	taken bool
}

func (c *tunnelConn) Room() int { return 1 - c.Active() }

func (c *tunnelConn) Active() int {
	if c.taken {
		return 1
	}
	return 0
}

func (c *tunnelConn) Retire() {
	if !c.taken {
		c.taken = true
		c.sock.Close()
		c.owner.Gone(c, message.Fault{})
	}
}

// A tunnel passes bytes, and the end of each direction, between a client and a server.
type tunnel struct {
	claim                upstream.Claim
	handler              *Listener
	plan                 *Plan
	balancer             *upstream.Balancer
	pooled               *tunnelConn // nil until a server has accepted
	downstream, upstream tunnelSide
	admitted             bool
	timeline
}

// A tunnelSide is one connection of a tunnel.
type tunnelSide struct {
	tunnel *tunnel
	sock   *loop.Conn
	other  *tunnelSide
	gotEOF bool
	// A wait belongs to the side that ends it. These are the phases of one that this side ends by sending, and by reading.
	sends, reads record.Phase
}

func (e *Listener) startTunnel(sock *loop.Conn) {
	t := &tunnel{handler: e, plan: e.plan, balancer: e.balancer}
	t.claim.Claimant = t
	t.claim.ConnectTimeout = t.plan.upstreamTimeouts.Connect
	t.downstream = tunnelSide{tunnel: t, sock: sock, other: &t.upstream, sends: record.PhaseRequest, reads: record.PhaseClient}
	t.upstream = tunnelSide{tunnel: t, other: &t.downstream, sends: record.PhaseResponse, reads: record.PhaseResponse}
	e.tcp.Accepted++
	e.tcp.Open++
	e.tunnels[t] = struct{}{}
	sock.Handle(&t.downstream)
	if t.plan.tlsConfig == nil {
		t.downstream.OnOpen()
		return
	}
	sock.SetTimeout(t.plan.downstreamTimeouts.Head)
	sock.ServeTLS(t.plan.tlsConfig)
}

// OnOpen is called only for the downstream side.
func (s *tunnelSide) OnOpen() {
	t := s.tunnel
	t.begin(t.now())
	s.sock.Pause()
	t.admitted = s.sock.Loop().Admit() && t.plan.limit.Enter()
	if t.admitted {
		t.claim.Connect(t.balancer, upstream.HashAddress(s.sock.Remote().Addr()), nil)
	} else {
		t.cut(message.LocalLimit)
	}
}

func (t *tunnel) Trying(s *upstream.Server) bool {
	t.server = s
	return true
}

func (t *tunnel) now() loop.Time { return t.handler.local.Loop.Now() }

func (t *tunnel) Denied(fault message.Fault) { t.endAttempt(&t.claim, fault, t.now()) }

func (t *tunnel) Exhausted(fault message.Fault) { t.cut(fault.Cause) }

// Granted joins the two connections.
func (t *tunnel) Granted(c conn.Client, _ bool) {
	t.pooled = c.(*tunnelConn)
	t.pooled.taken = true
	t.claim.Observe(upstream.Success) // to accept is all that a TCP server can be seen to do well
	t.connect(false, t.now())
	t.endAttempt(&t.claim, message.Fault{}, t.now())
	t.upstream.sock = t.pooled.sock
	t.upstream.sock.Handle(&t.upstream)
	t.downstream.sock.Resume()
	t.restartIdleTimer()
}

func (t *tunnel) restartIdleTimer() { t.downstream.sock.SetTimeout(t.plan.upstreamTimeouts.StreamIdle) }

func (s *tunnelSide) OnData(p []byte) int {
	s.other.sock.Write(p)
	if len(p) >= minSpliceSize {
		s.sock.Splice(s)
	}
	s.OnSpliced(len(p))
	return len(p)
}

func (s *tunnelSide) SpliceTo() (*loop.Conn, int64) { return s.other.sock, math.MaxInt32 }

func (s *tunnelSide) OnSpliced(int) {
	s.tunnel.charge(s.sends, s.tunnel.now())
	s.tunnel.restartIdleTimer()
	if s.other.sock.Full() {
		s.sock.Pause()
	}
}

func (s *tunnelSide) OnDrain() {
	s.tunnel.charge(s.reads, s.tunnel.now())
	s.tunnel.restartIdleTimer()
	s.other.sock.Resume()
}

func (s *tunnelSide) OnEOF() {
	s.tunnel.charge(s.sends, s.tunnel.now())
	s.gotEOF = true
	if !s.other.gotEOF {
		s.other.sock.CloseWrite()
		return
	}
	s.sock.Close()
	s.other.sock.Close()
	s.tunnel.finish(message.Finished)
}

func (s *tunnelSide) OnTimeout() {
	t := s.tunnel
	quiet := min(s.sock.SinceSent(), s.other.sock.SinceSent())
	limit := t.plan.upstreamTimeouts.StreamIdle
	if quiet < limit { // a slow reader is still taking what was queued
		s.sock.SetTimeout(limit - quiet)
	} else {
		t.cut(message.IdleTimeout)
	}
}

// OnClose passes a failure on as a reset, so that a cut stream never looks whole. What a server said
// before it failed, which is often why, reaches the client first.
func (s *tunnelSide) OnClose(err error) {
	t := s.tunnel
	_, handshake := errors.AsType[*loop.HandshakeError](err)
	switch {
	case handshake && s.sock.HandshakeBegan():
		t.cut(message.ClientHandshake)
	case s == &t.upstream && !errors.Is(err, loop.ErrStopped):
		t.handler.tcp.Refused[message.ConnectionLost]++
		t.finish(message.ConnectionLost)
		resetAfterOutput(t.downstream.sock, t.plan)
	default:
		t.cut(message.Finished)
	}
}

func (t *tunnel) cut(cause message.Cause) {
	if cause != message.Finished {
		t.handler.tcp.Refused[cause]++
	}
	t.downstream.sock.Abort()
	if t.pooled != nil {
		t.upstream.sock.Abort()
	}
	t.finish(cause)
}

func (t *tunnel) finish(cause message.Cause) {
	if t.began != 0 { // its client's handshake is done
		t.record(cause)
	}
	t.handler.tcp.Open--
	delete(t.handler.tunnels, t)
	t.claim.Release()
	if t.admitted {
		t.plan.limit.Leave()
	}
	if t.pooled != nil {
		t.pooled.owner.Gone(t.pooled, message.Fault{})
	}
}
