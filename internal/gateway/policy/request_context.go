// Package policy holds the guards that may refuse a route's request, and the edits of its headers.
//
// A Holder compiles each route's policies to a Chain of steps, which all loops share. A RequestContext takes
// one request through a Chain, on one loop, and may wait at a step for work that is done beside it.
package policy

import (
	"context"
	"crypto/x509"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A Verdict is what becomes of a request. The zero Verdict lets it through.
type Verdict struct {
	// Wait, if set, is the longest that the next Verdict is worth waiting for.
	Wait time.Duration
	// Cause, unless it is Finished, is why the request is refused.
	Cause message.Cause
	// Err tells operators which guard refused, and why. It holds nothing from the request.
	Err error
	// Response, if set, answers the request, in place of the usual report of any Cause.
	Response *message.Head
	Body     []byte
}

func (v *Verdict) passes() bool {
	return v.Wait == 0 && v.Cause == message.Finished && v.Response == nil
}

// An Exchange is told the verdict on its request, on its loop, and never after End.
type Exchange interface{ Decided(v Verdict) }

// A Local is what the policies of one loop share.
type Local struct {
	conns      *conn.Local
	spare      []*RequestContext
	tokens     cache[tokenKey, *verifiedToken]
	identities cache[*x509.Certificate, *identity]
	response   message.Head
	paths      route.Scratch
}

// NewLocal makes the Local of a loop.
func NewLocal(conns *conn.Local) *Local { return &Local{conns: conns} }

// newResponse begins a response of the gateway's own, which is valid until the next.
func (l *Local) newResponse(status, length int) *message.Head {
	h := &l.response
	h.Clear()
	h.Status = status
	h.Length = int64(length)
	h.Close = true
	h.Fields = append(h.Fields, l.conns.Date())
	return h
}

// A RequestContext is one request's way through a Chain.
type RequestContext struct {
	requestState
	local *Local
	life  loop.Lifetime
	// text holds the values that steps make up. It outlasts End, since a response's last event follows that.
	text            []byte
	responseHeaders []message.Field
	expanded        []message.Field // those of response_headers that have variables
}

// requestState is the part of a RequestContext that starts from zero.
type requestState struct {
	chain    *Chain
	exchange Exchange
	head     *message.Head // valid until the reply begins
	peer     *conn.Peer
	client   netip.Addr

	next     int                // step
	cancel   context.CancelFunc // set while work is awaited
	received int64
	apiKey   keyDigest
	id       []byte
}

// Begin returns a RequestContext, which must be ended.
func (l *Local) Begin(chain *Chain, exchange Exchange) (p *RequestContext) {
	if n := len(l.spare); n > 0 {
		p, l.spare = l.spare[n-1], l.spare[:n-1]
	} else {
		p = &RequestContext{local: l}
	}
	p.chain = chain
	p.exchange = exchange
	p.text = p.text[:0]
	p.responseHeaders = p.responseHeaders[:0]
	return p
}

// End frees the RequestContext, and calls off any work that it waits for.
func (p *RequestContext) End() {
	const maxSpare, usualText = 1024, 2 << 10
	if p.cancel != nil {
		p.cancel()
	}
	p.requestState = requestState{}
	p.life.End()
	if l := p.local; len(l.spare) < maxSpare && cap(p.text) <= usualText {
		l.spare = append(l.spare, p)
	}
}

// Run judges a request and changes its head, which must stay valid until the verdict. The client's
// address is the zero one if it is not known.
func (p *RequestContext) Run(h *message.Head, peer *conn.Peer, client netip.Addr) {
	p.head = h
	p.peer = peer
	p.client = client
	p.proceed(Verdict{})
}

func (p *RequestContext) proceed(v Verdict) {
	for steps := p.chain.steps; v.passes() && p.next < len(steps); {
		p.next++
		v = steps[p.next-1](p)
	}
	p.exchange.Decided(v)
}

// A backlog bounds the work that a guard has under way for all loops. Past that, it cannot decide.
type backlog struct {
	maxJobs int32
	timeout time.Duration
	jobs    atomic.Int32
}

// await runs work beside the loop, where it must not touch the RequestContext. Then, if the exchange is
// still on, decide gives the step's verdict on the loop.
func (p *RequestContext) await(b *backlog, work func(context.Context), decide func() Verdict) Verdict {
	if b.jobs.Add(1) > b.maxJobs {
		b.jobs.Add(-1)
		return Verdict{Cause: message.Undecided, Err: errBacklog}
	}
	ctx, cancel := context.WithCancel(context.Background())
	watch := p.life.Watch()
	p.cancel = cancel
	p.local.conns.Loop.Go(func() {
		defer b.jobs.Add(-1)
		defer cancel()
		work(ctx)
	}, func() {
		if watch.Alive() {
			v := decide()
			p.cancel = nil
			p.proceed(v)
		}
	})
	return Verdict{Wait: b.timeout}
}

// Waiting reports whether the verdict is still to come.
func (p *RequestContext) Waiting() bool { return p.cancel != nil }

// keep returns what was appended to text since start.
func (p *RequestContext) keep(start int) []byte { return p.text[start:len(p.text):len(p.text)] }

// copyOf returns a copy that outlasts the request's head.
func (p *RequestContext) copyOf(value []byte) []byte {
	start := len(p.text)
	p.text = append(p.text, value...)
	return p.keep(start)
}

// addResponseHeader adds a field to whatever response the client gets.
func (p *RequestContext) addResponseHeader(f message.Field) {
	p.responseHeaders = append(p.responseHeaders, f)
}

// RequestID is empty on a route that gives none.
func (p *RequestContext) RequestID() []byte { return p.id }

// AdmitBody counts n bytes of the request's body, and reports whether it is still within the limit.
func (p *RequestContext) AdmitBody(n int) bool {
	p.received += int64(n)
	return p.chain.maxBody == 0 || p.received <= p.chain.maxBody
}

// Trailers removes from a request's trailers the fields that the policies answer for, since some
// servers merge trailers into the head.
func (p *RequestContext) Trailers(fields []message.Field) []message.Field {
	return p.chain.notInTrailers.removeFrom(fields)
}
