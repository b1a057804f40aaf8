package relay

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/framed"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/frame"
	wire "github.com/fullbore-go/fullbore/internal/wire/message"
)

const (
	// deniedPause is how long requests fail at once after no server could be reached, so that a
	// pipelining client does not cause a dial for each.
	deniedPause = 50 * time.Millisecond
	// loopRoom bounds the requests that await replies on one loop, even those of clients that have left.
	loopRoom    = 256 << 20
	messageCost = 256
	maxSpare    = 16 << 10
)

// A message is one request, from its client's read until its reply. It reaches one server at most,
// and has its bytes only until a link takes them.
type message struct {
	claim    upstream.Claim
	entrance *Entrance
	plan     *Plan
	balancer *upstream.Balancer
	pool     *upstream.Pool
	tried    []*upstream.Pool

	client *framed.Session
	ticket framed.Ticket
	whole  []byte
	size   int
	began  loop.Time
	// waits says that it had to wait for a connection: whole is then a copy, and the client is held.
	waits bool
	// A server whose link broke may well take a new one, so a rerouted message goes round once more.
	rerouted, secondRound bool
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
	m.plan, m.balancer, m.claim.ConnectTimeout = e.plan, e.balancer, e.plan.server.Connect
	m.client, m.ticket, m.size, m.began = s, s.Defer(header), len(whole), e.local.Loop.Now()
	e.inFlight++
	e.heldBytes += m.size + messageCost
	m.place(whole, wire.NoServer)
}

// place gives the bytes to a link, or keeps a copy until there is one.
func (m *message) place(whole []byte, otherwise wire.Cause) {
	m.whole = whole
	if m.attempt(otherwise); m.whole != nil {
		m.waits, m.whole = true, append(m.entrance.local.Loop.Buffers.Get(len(whole)), whole...)
		m.client.Hold()
	}
}

// reroute takes back the bytes from a link that broke before any of them left.
func (m *message) reroute(whole []byte, cause wire.Cause) {
	m.rerouted = true
	m.leaveServer()
	m.place(whole, cause)
}

func (m *message) leaveServer() {
	m.claim.Release()
	m.tried = append(m.tried, m.pool)
}

// attempt asks the next server for a connection. With none left, the request fails for the cause given.
func (m *message) attempt(otherwise wire.Cause) {
	e, key := m.entrance, uint64(0)
	if m.plan.hashed {
		key = upstream.HashAddress(m.client.Remote().Addr())
	}
	now := e.local.Loop.Now()
	switch m.pool = m.balancer.Pick(key, m.tried); {
	case m.pool == nil && m.rerouted && !m.secondRound:
		m.secondRound, m.tried = true, nil
		m.attempt(otherwise)
		return
	case m.pool == nil:
		e.deniedAt = now
	case m.pool.Server.Reachable() || now.Sub(e.deniedAt) >= deniedPause:
		m.pool.Acquire(&m.claim)
		return
	}
	m.dropBytes()
	m.fail(frame.NotSent, otherwise)
}

// Granted sends the request.
func (m *message) Granted(c conn.Client, _ bool) {
	c.(*link).send(m)
	m.dropBytes()
}

// Denied moves on to another server, which is safe since nothing was sent.
func (m *message) Denied(fault wire.Fault) {
	m.leaveServer()
	m.attempt(fault.Cause)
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
	m.client, m.plan, m.balancer, m.pool, m.tried = nil, nil, nil, nil, nil
	m.rerouted, m.secondRound = false, false
	if len(e.spare) < maxSpare {
		e.spare = append(e.spare, m)
	}
}
