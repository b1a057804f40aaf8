package relay

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	wire "github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

const (
	// deniedPause is how long requests fail at once after no server could be reached, so that a
	// pipelining client does not cause a dial for each.
	deniedPause = 50 * time.Millisecond
	// loopRoom bounds the requests that await replies on one loop, even those of clients that have left.
	loopRoom    = 256 << 20
	messageCost = 256
	maxSpare    = 16 << 10
	// maxReroutes bounds how often a request is taken back from a connection that broke before it left.
	maxReroutes = 10
)

// A message is one request, from its client's read until its reply. It reaches one server at most,
// and has its bytes only until a link takes them.
type message struct {
	claim    upstream.Claim
	entrance *Entrance
	plan     *Plan

	client *framed.Session
	ticket framed.Ticket
	whole  []byte
	size   int
	began  loop.Time
	// waits says that it had to wait for a connection: whole is then a copy, and the client is held.
	waits    bool
	gaveUp   bool // without asking a server
	reroutes int
}

// Serve forwards a request.
func (h *frameHandler) Serve(s *framed.Session, header frame.Header, whole []byte) {
	e := (*Entrance)(h)
	if e.heldBytes > loopRoom || !e.local.Loop.Admit() || !e.plan.limit.Enter() {
		e.frames.Counts.Fail("overloaded")
		s.Reply(header, frame.NotSent, nil)
		return
	}
	var m *message
	if n := len(e.spare); n > 0 {
		m, e.spare = e.spare[n-1], e.spare[:n-1]
	} else {
		m = &message{entrance: e}
		m.claim.Claimant = m
	}
	m.plan, m.claim.ConnectTimeout = e.plan, e.plan.server.Connect
	m.client, m.ticket, m.size, m.began = s, s.Defer(header), len(whole), e.local.Loop.Now()
	e.inFlight++
	e.heldBytes += m.size + messageCost
	var key uint64
	if m.plan.hashed {
		key = upstream.HashAddress(s.Remote().Addr())
	}
	m.whole = whole
	m.claim.Connect(e.balancer, key, nil)
	m.keepIfWaiting()
}

// keepIfWaiting copies the bytes of a request that no connection has taken yet.
func (m *message) keepIfWaiting() {
	if m.whole != nil && !m.waits {
		m.waits = true
		m.whole = append(m.entrance.local.Loop.Buffers.Get(len(m.whole)), m.whole...)
		m.client.Hold()
	}
}

// reroute takes back the bytes from a link that broke before any of them left.
func (m *message) reroute(whole []byte, cause wire.Cause) {
	if m.reroutes == maxReroutes {
		m.fail(frame.NotSent, cause)
		return
	}
	m.reroutes++
	m.whole = whole
	m.claim.Retry(false)
	m.keepIfWaiting()
}

// Trying gives up on an unreachable server just after none could be reached.
func (m *message) Trying(s *upstream.Server) bool {
	e := m.entrance
	m.gaveUp = !s.Reachable() && e.local.Loop.Now().Sub(e.deniedAt) < deniedPause
	return !m.gaveUp
}

func (*message) Denied(wire.Fault) {}

// Exhausted fails the request, which no server has seen.
func (m *message) Exhausted(fault wire.Fault) {
	if !m.gaveUp {
		m.entrance.deniedAt = m.entrance.local.Loop.Now()
	}
	m.dropBytes()
	m.fail(frame.NotSent, fault.Cause)
}

// Granted sends the request.
func (m *message) Granted(c conn.Client, _ bool) {
	c.(*link).send(m)
	m.dropBytes()
}

func (m *message) dropBytes() {
	if m.waits {
		m.entrance.local.Loop.Buffers.Put(m.whole)
		m.client.Release()
	}
	m.whole, m.waits = nil, false
}

func (m *message) answer(reply []byte) {
	m.claim.Observe(upstream.Success) // whatever the result: that is the application's business
	m.client.Relay(m.ticket, reply)
	m.end()
}

func (m *message) fail(status uint64, cause wire.Cause) {
	m.entrance.frames.Counts.Fail(cause.String())
	m.client.Answer(m.ticket, status, nil)
	m.end()
}

func (m *message) end() {
	e := m.entrance
	m.claim.Release()
	m.plan.limit.Leave()
	e.frames.Counts.Observe(e.local.Loop.Now().Sub(m.began))
	e.inFlight--
	e.heldBytes -= m.size + messageCost
	m.client, m.plan = nil, nil
	m.gaveUp, m.reroutes = false, 0
	if len(e.spare) < maxSpare {
		e.spare = append(e.spare, m)
	}
}
