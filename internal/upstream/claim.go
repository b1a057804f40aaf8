package upstream

import (
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A Claimant wants a connection. It hears once, perhaps from within Acquire.
type Claimant interface {
	// Granted must open an exchange on c. reused says that c has carried one before.
	Granted(c conn.Client, reused bool)
	Denied(fault message.Fault)
}

// A Claim is one request's hold on a server, from Acquire to Release. It lives inside its Claimant.
type Claim struct {
	Claimant       Claimant
	ConnectTimeout time.Duration
	// Head is the request's, and is needed only for HTTP.
	Head *message.Head
	// Session, if set, gives the claim a connection that only this Client of that session uses.
	Session *Session
	Client  netip.Addr

	doubtful   bool
	unproven   bulk
	counted    *Pool
	waitingIn  *claimQueue
	prev, next *Claim

	divertedFrom *Pool // the server on trial that the request was meant for
}

// Release ends the claim, whether it waits, was granted or was denied. A second call does nothing.
func (c *Claim) Release() {
	if c.waitingIn != nil {
		c.waitingIn.remove(c)
	}
	if c.counted != nil {
		c.counted.requests--
		c.counted, c.divertedFrom = nil, nil
	}
}

// A claimQueue is first come, first served.
type claimQueue struct {
	first, last *Claim
	length      int
}

func (q *claimQueue) push(c *Claim) {
	c.waitingIn, c.prev = q, q.last
	if q.last == nil {
		q.first = c
	} else {
		q.last.next = c
	}
	q.last = c
	q.length++
}

func (q *claimQueue) pop() *Claim {
	c := q.first
	q.remove(c)
	return c
}

func (q *claimQueue) remove(c *Claim) {
	if c.prev == nil {
		q.first = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		q.last = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.waitingIn, c.prev, c.next = nil, nil, nil
	q.length--
}
