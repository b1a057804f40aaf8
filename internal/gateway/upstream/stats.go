package upstream

import "github.com/fullbore-go/fullbore/internal/gateway/record"

// A waiter is a Claimant that wants to know when it has to wait for a connection.
type waiter interface {
	// Waiting must not call the Claim. dials says that a connection is being opened for it.
	Waiting(dials bool)
}

// wait queues a claim until a connection has room for it.
func (p *Pool) wait(c *Claim) {
	p.waiting.push(c)
	if w, ok := c.Claimant.(waiter); ok {
		w.Waiting(p.needsDial())
	}
	p.grow()
}

func (p *Pool) needsDial() bool { return p.waiting.length > p.dialing*p.perDial && !p.retry.Pending() }

// Stats is where this loop counts the attempts at the server that was last named to Trying.
func (c *Claim) Stats() *record.ServerStats {
	if c.asked.stats == nil {
		c.asked.stats = new(record.ServerStats)
	}
	return c.asked.stats
}

// Stats is what this loop has seen of the server at an index of Requests, or nil if it has never asked it.
func (b *Balancer) Stats(index int) *record.ServerStats { return b.pools[index].stats }

// EachServer calls visit with each present server. Any goroutine may call it.
func (u *Upstream) EachServer(visit func(s *Server, weight int, role Role)) {
	list := u.serverList.Load()
	for i, s := range list.servers {
		visit(s, list.weights[i], list.roles[i])
	}
}
