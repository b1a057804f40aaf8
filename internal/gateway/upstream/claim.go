package upstream

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Claimant wants a connection: for an HTTP request, a frame or a tunnel. It may hear from within any
// call that it makes to its Claim.
type Claimant interface {
	// Trying comes before each server is asked. It returns false to give up instead.
	Trying(s *Server) bool
	// Granted must open an exchange on c. reused says that c has carried one before.
	Granted(c conn.Client, reused bool)
	// Denied says that the server which was being tried gave no connection. Trying or Exhausted follows.
	Denied(fault message.Fault)
	// Exhausted says that no server is left, with the last one's fault.
	Exhausted(fault message.Fault)
}

// A Claim finds one request a connection, and holds its place on a server until Release. It picks a
// server, asks its pool, and moves on to the next if that gives none. It lives inside its Claimant.
type Claim struct {
	Claimant       Claimant
	ConnectTimeout time.Duration
	// Head is the request's, and is needed only for HTTP.
	Head *message.Head
	// Session, if set, gives the claim a connection that only this Client of that session uses.
	Session *Session
	Client  netip.Addr

	balancer *Balancer
	key      uint64
	tried    []*Pool
	denied   []*Pool // those among them that gave no connection

	asked              *Pool // of the server that was last named to Trying
	counted            *Pool // of the present server
	divertedFrom       *Pool // the suspected server that the request was meant for
	mayBreakConnection bool
	observed           bool // the present attempt has an Outcome
	unproven           headSize

	waitingIn  *claimQueue
	prev, next *Claim
}

// Connect begins with the server of first, or if that is nil with the balancer's pick. key matters only under Hash.
func (c *Claim) Connect(b *Balancer, key uint64, first *Pool) {
	c.balancer, c.key = b, key
	if first == nil {
		first, c.divertedFrom = b.pickFirst(key)
	}
	c.try(first, message.Fault{Cause: message.NoServer})
}

// Retry asks for another connection, after the one that was granted has failed. It prefers a server that
// has not had the request, unless told to stay: a hashed key should not move for a stale connection.
func (c *Claim) Retry(stay bool) {
	next := c.leave()
	if !stay {
		next = c.pickAfter(next)
	}
	c.try(next, message.Fault{Cause: message.ConnectionLost})
}

// pickAfter returns the pool for the attempt after one on last. A primary that only closed a connection, as
// with GOAWAY, can still serve, so it gets a second attempt before a backup gets any.
func (c *Claim) pickAfter(last *Pool) *Pool {
	blameless := !c.observed && !slices.Contains(c.tried, last)
	c.tried = append(c.tried, last)
	next := cmp.Or(c.balancer.pickNext(c.key, c.tried), last)
	if next.role == Backup && last.role == Primary && blameless && c.balancer.takesRequests(last) {
		return last
	}
	return next
}

// Deny stops waiting for the present server, and moves on. Nothing was sent, so that is safe for any request.
func (c *Claim) Deny(fault message.Fault) {
	pool := c.leave()
	c.Claimant.Denied(fault)
	c.denied = append(c.denied, pool)
	c.tried = append(c.tried, pool)
	next := c.balancer.pickNext(c.key, c.tried)
	if next == nil && len(c.denied) < len(c.tried) {
		// Retry a server that already failed this request, since no other is left.
		next = c.balancer.pickNext(c.key, c.denied)
	}
	c.try(next, fault)
}

func (c *Claim) try(pool *Pool, otherwise message.Fault) {
	c.asked = pool
	if pool == nil {
		c.Claimant.Exhausted(otherwise)
		return
	}
	goesOn := c.Claimant.Trying(pool.Server)
	if !goesOn {
		c.Claimant.Exhausted(otherwise)
		return
	}
	pool.acquire(c)
}

// Server is the one that is being tried.
func (c *Claim) Server() *Server { return c.counted.Server }

// DropIdle closes the present server's unused connections. When a reused one proves dead, those that
// have been idle longer are likely to be dead too, and a retry should not meet them.
func (c *Claim) DropIdle() { c.counted.dropIdle() }

// leave gives up the place on the present server, and returns its pool or nil.
func (c *Claim) leave() *Pool {
	if c.waitingIn != nil {
		c.waitingIn.remove(c)
	}
	pool := c.counted
	if pool != nil {
		pool.requests--
		c.counted, c.divertedFrom = nil, nil
	}
	return pool
}

// Release ends the claim, whether it waits, was granted or was exhausted. It can then be used again.
func (c *Claim) Release() {
	c.leave()
	c.balancer, c.Session, c.asked = nil, nil, nil
	if c.tried != nil {
		c.tried, c.denied = nil, nil
	}
}
