package upstream

import (
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A bulk is the size of a request's head in the two ways that servers limit it.
type bulk struct{ head, field int }

// usualBulk is what HTTP/2 servers take by default. Beyond it some end the connection, with everybody's
// streams, and announce no limit.
var usualBulk = bulk{head: 8 << 10, field: 4 << 10}

// survey measures a head, and reports whether it announces trailers.
func survey(h *message.Head) (b bulk, trailers bool) {
	const overhead = 32 // for each field (RFC 9113 §6.5.2)
	b = bulk{len(h.Target) + len(h.Authority), max(len(h.Target), len(h.Authority), len(h.Method))}
	for i := range h.Fields {
		n := len(h.Fields[i].Name) + len(h.Fields[i].Value)
		b.head, b.field = b.head+n+overhead, max(b.field, n)
		trailers = trailers || len(h.Fields[i].Name) == len("trailer") && message.EqualFold(h.Fields[i].Name, "trailer")
	}
	return b, trailers
}

// poolFor keeps off the shared connections an upgrade, which needs HTTP/1.1; a head larger than any that
// the server is known to take; and trailers, at which nginx ends the connection.
func (p *Pool) poolFor(c *Claim) *Pool {
	if len(c.Head.Upgrade) > 0 {
		c.doubtful = p.target.Protocol == conn.HTTP2
		return p.side(&p.tunnels, &p.Server.tunnels)
	}
	if b, trailers := survey(c.Head); trailers || b.head > max(usualBulk.head, p.proven.head) || b.field > max(usualBulk.field, p.proven.field) {
		c.doubtful, c.unproven = true, b
		return p.side(&p.lone, &p.Server.lone)
	}
	return p
}

func (p *Pool) side(pool **Pool, target *conn.Target) *Pool {
	if *pool == nil {
		*pool = newPool(p.balancer, p.Server, target)
		(*pool).closed = p.closed
	}
	return *pool
}

// withSides visits the pool, and those that it keeps apart.
func (p *Pool) withSides(visit func(*Pool)) {
	for _, pool := range [...]*Pool{p, p.tunnels, p.lone} {
		if pool != nil {
			visit(pool)
		}
	}
}

// Doubtful reports whether a sound server may break the connection over this request.
func (c *Claim) Doubtful() bool { return c.doubtful }

// Accepted notes that the server took the request's head, so that others of its size may share a connection.
func (c *Claim) Accepted() {
	if c.doubtful {
		proven := &c.counted.proven
		proven.head, proven.field = max(proven.head, c.unproven.head), max(proven.field, c.unproven.field)
	}
}

// apart is what a pool that may speak HTTP/2 needs to keep some requests off its shared connections.
type apart struct {
	tunnels, lone *Pool
	proven        bulk
}

// An Upload is how far a request's body has come.
type Upload struct {
	Size            int
	Ended, Trailers bool
}

// NoteTrailers says that the request ends in trailers, at which some HTTP/2 servers end the connection.
func (c *Claim) NoteTrailers() {
	if c.counted != nil && c.counted.target.Protocol != conn.HTTP1 {
		c.doubtful = true
	}
}
