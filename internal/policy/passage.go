// Package policy holds what a route does besides forwarding: the guards that may refuse a request,
// and the shaping of requests and replies.
//
// A Holder compiles each route's policies to a Chain of steps, which all loops share. A Passage takes
// one request through a Chain, on one loop.
package policy

import (
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A Verdict is what becomes of a request. The zero Verdict lets it through.
type Verdict struct {
	// Wait, if set, is the longest that the next Verdict is worth waiting for.
	Wait time.Duration
	// Cause, unless it is Finished, is why the request is refused.
	Cause message.Cause
	// Reply, if set, answers the request, in place of the usual report of any Cause.
	Reply *message.Head
	Body  []byte
}

func (v *Verdict) passes() bool { return v.Wait == 0 && v.Cause == message.Finished && v.Reply == nil }

// An Exchange is told the verdict on its request, on its loop, and never after End.
type Exchange interface{ Decided(v Verdict) }

// A Passage is one request's way through a Chain.
type Passage struct {
	visit
	local *Local
}

// visit is the part of a Passage that starts from zero.
type visit struct {
	chain    *Chain
	exchange Exchange
	head     *message.Head // valid until the reply begins
	peer     *conn.Peer
	client   netip.Addr
	received int64
	waiting  bool
}

// A Local is what the policies of one loop share.
type Local struct {
	conns *conn.Local
	spare []*Passage
}

// NewLocal makes the Local of a loop.
func NewLocal(conns *conn.Local) *Local { return &Local{conns: conns} }

// Begin returns a Passage, which must be ended.
func (l *Local) Begin(chain *Chain, exchange Exchange) (p *Passage) {
	if n := len(l.spare); n > 0 {
		p, l.spare = l.spare[n-1], l.spare[:n-1]
	} else {
		p = &Passage{local: l}
	}
	p.chain, p.exchange = chain, exchange
	return p
}

// End frees the Passage.
func (p *Passage) End() {
	const maxSpare = 1024
	p.visit = visit{}
	if l := p.local; len(l.spare) < maxSpare {
		l.spare = append(l.spare, p)
	}
}

// Screen judges a request and changes its head, which must stay valid until the verdict.
func (p *Passage) Screen(h *message.Head, peer *conn.Peer, client netip.Addr) {
	p.head, p.peer, p.client = h, peer, client
	var v Verdict
	for i := 0; v.passes() && i < len(p.chain.steps); i++ {
		v = p.chain.steps[i](p)
	}
	p.exchange.Decided(v)
}

// Waiting reports whether the verdict is still to come.
func (p *Passage) Waiting() bool { return p.waiting }

// AdmitBody counts n bytes of the request's body, and reports whether it is still within the limit.
func (p *Passage) AdmitBody(n int) bool {
	p.received += int64(n)
	return p.chain.maxBody == 0 || p.received <= p.chain.maxBody
}

// Trailers returns the request's trailers as they may be sent on.
func (p *Passage) Trailers(fields []message.Field) []message.Field { return fields }

// Open begins an attempt on c, as c.Open does.
func (p *Passage) Open(c conn.Client, origin conn.Stream) conn.Stream { return c.Open(origin) }

// ShapeReply changes the head of a final reply.
func (p *Passage) ShapeReply(*message.Head) {}
