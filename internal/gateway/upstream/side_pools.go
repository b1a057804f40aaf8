package upstream

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxSharedBody fits the one buffer that HAProxy has for a request in its queue. With more it stops reading
// the connection, whatever window it gave.
const maxSharedBody = 15 << 10

// maxBodyWait is how long a small request waits for the end of its body before it takes a connection of its own.
const maxBodyWait = 50 * time.Millisecond

// sidePools is what a pool that may speak HTTP/2 needs to keep some requests off its shared connections.
type sidePools struct {
	tunnels, oneStream *Pool
	proven             headSize
	traits             conn.Traits

	// undecided holds gRPC calls to a blocking server until the end of the turn, when a unary one is whole.
	undecided claimQueue
	decider   *loop.Timer

	// incomplete holds small requests that may yet end in trailers, which a shared connection would drop.
	incomplete claimQueue
	bodyTimer  *loop.Timer
}

// An Upload is how far a request's body has come.
type Upload struct {
	Size            int
	Ended, Trailers bool
}

// An uploader is a Claimant that knows its request's body.
type uploader interface{ Upload() Upload }

func (c *Claim) upload() Upload {
	if u, ok := c.Claimant.(uploader); ok {
		return u.Upload()
	}
	return Upload{Ended: true}
}

// A headSize is the size of a request's head in the ways that servers limit it.
type headSize struct{ text, longest, fields int }

// defaultHeadLimits is what HTTP/2 servers take by default. Beyond it some end the connection, with everybody's
// streams, and announce no limit.
var defaultHeadLimits = headSize{text: 5 << 10, longest: 4 << 10, fields: 90}

func (b headSize) join(other headSize) headSize {
	return headSize{max(b.text, other.text), max(b.longest, other.longest), max(b.fields, other.fields)}
}

func (b headSize) within(limit headSize) bool {
	return b.text <= limit.text && b.longest <= limit.longest && b.fields <= limit.fields
}

// measureHead measures a head, and reports whether it announces trailers.
func measureHead(h *message.Head) (b headSize, trailers bool) {
	b = headSize{
		text:    len(h.Method) + len(h.Target) + len(h.Authority),
		longest: max(len(h.Method), len(h.Target), len(h.Authority)),
		fields:  len(h.Fields),
	}
	for i := range h.Fields {
		n := len(h.Fields[i].Name) + len(h.Fields[i].Value)
		b.text, b.longest = b.text+n, max(b.longest, n)
		trailers = trailers || len(h.Fields[i].Name) == len("trailer") && message.EqualFold(h.Fields[i].Name, "trailer")
	}
	return b, trailers
}

// poolFor keeps off the shared connections an upgrade, which needs HTTP/1.1; a head larger than any that
// the server is known to take; trailers, at which nginx ends the connection; and a body that could
// block it. It returns nil if the claim is to be served later.
func (p *Pool) poolFor(c *Claim) *Pool {
	if len(c.Head.Upgrade) > 0 {
		c.mayBreakConnection = p.target.Protocol == conn.HTTP2
		return p.sidePool(&p.tunnels, &p.Server.tunnels)
	}
	b, trailers := measureHead(c.Head)
	if trailers || !b.within(defaultHeadLimits) && !b.within(defaultHeadLimits.join(p.proven)) {
		c.mayBreakConnection, c.unproven = true, b
		return p.sidePool(&p.oneStream, &p.Server.oneStream)
	}
	u := c.upload()
	if !u.Ended && mayAddTrailers(c.Head) {
		return p.awaitBody(c)
	}
	if u.Ended || c.Head.Length != message.UnknownLength || !c.Head.IsGRPC() {
		return p.poolForBody(c, u)
	}
	if !p.traits.Blocking() { // a gRPC call never gives its length, and the connection rations its window
		return p
	}
	p.decideLater(c)
	return nil
}

// poolForBody shares a connection only for a body that is known to be small.
func (p *Pool) poolForBody(c *Claim, u Upload) *Pool {
	size := c.Head.Length
	if u.Ended {
		size = int64(u.Size)
	}
	if u.Trailers || size == message.UnknownLength || size > maxSharedBody {
		c.mayBreakConnection = u.Trailers
		return p.sidePool(&p.oneStream, &p.Server.oneStream)
	}
	return p
}

// mayAddTrailers reports whether a request that is small enough to share a connection could end in trailers
// that it did not announce. Only HTTP/2 allows them after a length, and gRPC requests have none.
func mayAddTrailers(h *message.Head) bool {
	isSmall := h.Length != message.UnknownLength && h.Length <= maxSharedBody
	return isSmall && h.Version == message.HTTP2 && !h.IsGRPC()
}

// awaitBody puts off the choice of a connection until the body has ended, unless its client waits to be asked for it.
func (p *Pool) awaitBody(c *Claim) *Pool {
	if message.Find(c.Head.Fields, message.Expect) != nil {
		return p.sidePool(&p.oneStream, &p.Server.oneStream)
	}
	if p.bodyTimer == nil {
		p.bodyTimer = new(loop.Timer)
		p.bodyTimer.Init(p.loop, p.stopAwaitingBodies)
	}
	if p.incomplete.length == 0 {
		p.bodyTimer.Set(maxBodyWait)
	}
	p.incomplete.push(c)
	return nil
}

func (p *Pool) stopAwaitingBodies() {
	for p.incomplete.length > 0 {
		p.sidePool(&p.oneStream, &p.Server.oneStream).serve(p.incomplete.pop())
	}
}

// NoteEnd says that the request has ended while the claim has no connection.
func (c *Claim) NoteEnd() {
	if p := c.counted; p != nil && c.waitingIn == &p.incomplete {
		p.incomplete.remove(c)
		p.decideLater(c)
	}
}

func (p *Pool) decideLater(c *Claim) {
	if p.decider == nil {
		p.decider = new(loop.Timer)
		p.decider.Init(p.loop, p.decide)
	}
	p.undecided.push(c)
	p.decider.Set(0)
}

func (p *Pool) decide() {
	for p.undecided.length > 0 {
		c := p.undecided.pop()
		p.poolForBody(c, c.upload()).serve(c)
	}
}

func (p *Pool) sidePool(pool **Pool, target *conn.Target) *Pool {
	if *pool == nil {
		*pool = newPool(p.balancer, p.Server, target)
		(*pool).shared, (*pool).closed = p.shared, p.closed
	}
	return *pool
}

// eachPool visits the pool, and those that it keeps apart.
func (p *Pool) eachPool(visit func(*Pool)) {
	for _, pool := range [...]*Pool{p, p.tunnels, p.oneStream} {
		if pool != nil {
			visit(pool)
		}
	}
}

// Traits makes a pooledConn a conn.SharingOwner.
func (m *pooledConn) Traits() *conn.Traits { return &m.pool.traits }

// MayBreakConnection reports whether a sound server may break the connection over this request.
func (c *Claim) MayBreakConnection() bool { return c.mayBreakConnection }

// NoteTrailers says that the request ends in trailers, at which some HTTP/2 servers end the connection.
func (c *Claim) NoteTrailers() {
	if c.counted != nil && c.counted.target.Protocol != conn.HTTP1 {
		c.mayBreakConnection = true
	}
}

// Accepted notes that the server took the request's head, so that others of its size may share a connection.
func (c *Claim) Accepted() {
	if c.mayBreakConnection {
		c.counted.proven = c.counted.proven.join(c.unproven)
	}
}
