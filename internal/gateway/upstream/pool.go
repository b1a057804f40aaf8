package upstream

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

const (
	// usualStreams is the guess at what a new HTTP/2 connection will carry, until one has said.
	usualStreams = 100
	// starvedPause is how long a pool makes do with what it has when this machine can open no more.
	starvedPause = 50 * time.Millisecond
)

// A Pool is one loop's connections to one server. It dials only for claims that no connection and no
// dial under way will serve, and reuses the connection that came free last, so that the rest grow
// idle and close.
type Pool struct {
	Server *Server

	balancer *Balancer
	loop     *loop.Loop
	target   *conn.Target
	// shared is the pool that the Balancer picks for the server: this one, unless it is kept apart.
	shared *Pool
	// private holds the pools of the Sessions that are logged in at the server.
	private   map[*Pool]struct{}
	isPrivate bool
	role      Role // the latest, and only of a shared pool

	sidePools

	available []*pooledConn // those that may have room, the latest last
	waiting   claimQueue
	requests  int
	credit    int // under weighted RoundRobin
	conns     int
	dialing   int
	perDial   int // claims that one more connection is expected to take

	recentOutcomes
	streak failureStreak
	stats  *record.ServerStats // nil until the server is first asked

	sweeper, retry, prober loop.Timer
	closed                 bool
}

// A pooledConn is one connection of a pool.
type pooledConn struct {
	pool           *Pool
	client         conn.Client // nil while dialing
	availableSince loop.Time
	expires        loop.Time
	used           bool
	listed         bool
	probe          bool // dialed for no request
}

func newPool(b *Balancer, s *Server, target *conn.Target) *Pool {
	p := &Pool{Server: s, balancer: b, loop: b.local.Loop, target: target, perDial: usualStreams}
	p.shared = p
	if target.Protocol == conn.HTTP1 || target.Streams == 1 {
		p.perDial = 1
	}
	p.sweeper.Init(p.loop, p.sweep)
	p.retry.Init(p.loop, p.grow)
	p.prober.Init(p.loop, p.probe)
	return p
}

// acquire finds a connection for a claim.
func (p *Pool) acquire(c *Claim) {
	c.counted = p
	c.mayBreakConnection = false
	c.observed = false
	c.unproven = headSize{}
	p.requests++
	if c.Session != nil {
		p = c.Session.privatePool(p, c.Client)
	}
	// A login's requests stay together, however large its token is.
	if p.target.Protocol != conn.HTTP1 && c.Head != nil && (!p.isPrivate || len(c.Head.Upgrade) > 0) {
		p = p.poolFor(c)
	}
	if p != nil {
		p.serve(c)
	}
}

// serve grants a claim a connection of this very pool, now or when one has room.
func (p *Pool) serve(c *Claim) {
	if p.waiting.length == 0 {
		if m := p.choose(); m != nil {
			m.grant(c)
			return
		}
	}
	p.wait(c)
}

// choose returns a connection with room, or nil. Streams fill one connection before the next, for the
// sake of batching, unless a minimum asks to spread them.
func (p *Pool) choose() *pooledConn {
	for len(p.available) > 0 {
		m := p.available[len(p.available)-1]
		if p.spreads() {
			m = slices.MinFunc(p.available, func(a, b *pooledConn) int { return a.client.Active() - b.client.Active() })
		}
		switch {
		case m.used && m.expires <= p.loop.Now():
			m.retire()
		case m.client.Room() > 0:
			return m
		default:
			m.unlist()
		}
	}
	return nil
}

func (p *Pool) spreads() bool { return p.balancer.MinShared > 1 && p.perDial > 1 && !p.isPrivate }

func (m *pooledConn) grant(c *Claim) {
	p, reused := m.pool, m.used
	if m.client.Room() == 1 {
		m.unlist()
	} else if p.spreads() && p.conns <= p.balancer.MinShared { // ties take turns, once no connection is spare
		m.unlist()
		m.listed, p.available = true, append(p.available, m)
	}
	m.used = true
	if p.spreads() && !p.closed && p.conns+p.dialing < p.balancer.MinShared && p.Server.Reachable() {
		p.dial(p.balancer.ConnectTimeout)
	}
	c.Claimant.Granted(m.client, reused)
}

func (p *Pool) grow() {
	for p.needsDial() {
		p.dial(p.waiting.last.ConnectTimeout)
	}
}

func (p *Pool) dial(timeout time.Duration) {
	p.dialing++
	p.balancer.local.Dial(p.target, timeout, &pooledConn{pool: p})
}

func (m *pooledConn) Vacant(c conn.Client) {
	p := m.pool
	if m.client == nil {
		m.join(c)
	}
	m.availableSince = p.loop.Now()
	if !m.listed {
		m.listed, p.available = true, append(p.available, m)
	}
	for p.waiting.length > 0 {
		next := p.choose()
		if next == nil {
			p.grow()
			break
		}
		next.grant(p.waiting.pop())
	}
	switch {
	case !m.listed:
	case p.closed, p.shared.role == Drained, m.used && m.expires <= p.loop.Now():
		m.retire()
	case !p.sweeper.Pending():
		p.sweepLater()
	}
}

func (m *pooledConn) join(c conn.Client) {
	p, b := m.pool, m.pool.balancer
	m.client, m.expires = c, loop.Never
	if b.MaxAge > 0 && !p.isPrivate {
		// Up to a tenth early, so that connections that opened together do not close together.
		early := time.Duration(b.random.Uint64() % uint64(b.MaxAge/10+1))
		m.expires = p.loop.Now().Add(b.MaxAge - early)
	}
	p.dialing--
	p.conns++
	p.perDial = max(c.Room(), 1)
	b.Counts.Open++
	b.Counts.Opened++
	p.Server.connected()
}

func (m *pooledConn) Gone(_ conn.Client, fault message.Fault) {
	p := m.pool
	if m.client == nil {
		if !m.probe {
			p.balancer.Counts.Failed++
		}
		p.dialFailed(fault)
		return
	}
	m.unlist()
	p.conns--
	p.balancer.Counts.Open--
	p.grow()
}

func (p *Pool) dialFailed(fault message.Fault) {
	p.dialing--
	fault.Unprocessed = true
	switch {
	case fault.Cause == message.LocalLimit && p.conns+p.dialing > 0:
		p.retry.Set(starvedPause)
		return
	case fault.Cause == message.TLSFailure && p.target == &p.Server.tunnels: // it may only lack HTTP/1.1
	case fault.Cause == message.Finished && p.Server.Reachable(): // it may be sending all its connections away, once
		p.connectFailed(message.Fault{Cause: message.ConnectionLost})
		p.grow()
		return
	case fault.Cause == message.Finished:
		fault.Cause = message.ConnectionLost
		fallthrough
	case fault.Cause != message.LocalLimit:
		p.connectFailed(fault)
	}
	for n := p.waiting.length - p.dialing*p.perDial; n > 0 && p.waiting.length > 0; n-- {
		p.waiting.pop().Deny(fault)
	}
}

func (p *Pool) connectFailed(fault message.Fault) {
	p.Server.connectFailed(p.loop.Now(), fault)
	p.shared.probeLater()
}

func (m *pooledConn) unlist() {
	if !m.listed {
		return
	}
	p, i := m.pool, len(m.pool.available)-1
	for p.available[i] != m {
		i--
	}
	m.listed, p.available = false, slices.Delete(p.available, i, i+1)
}

func (m *pooledConn) retire() {
	m.unlist()
	m.client.Retire()
}

// retireIf retires the listed connections that are picked.
func (p *Pool) retireIf(picked func(*pooledConn) bool) {
	var leaving []*pooledConn
	p.available = slices.DeleteFunc(p.available, func(m *pooledConn) bool {
		m.listed = !picked(m)
		if !m.listed {
			leaving = append(leaving, m)
		}
		return !m.listed
	})
	for _, m := range leaving {
		m.client.Retire()
	}
}

func (p *Pool) retireAll() { p.retireIf(func(*pooledConn) bool { return true }) }

func (p *Pool) dropIdle() {
	p.eachPool(func(p *Pool) { p.retireIf(func(m *pooledConn) bool { return m.client.Active() == 0 }) })
}

func (p *Pool) sweepLater() {
	const sweepsPerTimeout = 8
	p.sweeper.Set(p.balancer.IdleTimeout / sweepsPerTimeout)
}

func (p *Pool) sweep() {
	now, spare := p.loop.Now(), p.conns
	if p.perDial > 1 && !p.isPrivate {
		spare -= p.balancer.MinShared
	}
	p.retireIf(func(m *pooledConn) bool {
		idle := m.client.Active() == 0 && now.Sub(m.availableSince) >= p.balancer.IdleTimeout && spare > 0
		if idle {
			spare--
		}
		return idle || m.expires <= now
	})
	if len(p.available) > 0 {
		p.sweepLater()
	}
}

func (p *Pool) close() {
	for private := range p.private {
		private.closePrivate()
	}
	p.eachPool(func(p *Pool) {
		p.closed = true
		p.sweeper.Release()
		p.prober.Release()
		p.retireAll()
	})
}
