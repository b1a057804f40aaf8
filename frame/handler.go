package frame

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime/debug"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	wire "github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

// A Handler answers a request. It runs on an event loop, at the same time as on the other loops, and
// must not block: wrap one that does in [Blocking].
//
// The request and its payload are reused once it returns. The reply's payload is copied after it
// returns, and may be a part of the request's. A panic is answered OutcomeUnknown, and ends that
// connection.
type Handler func(*Request) Reply

// A Request is one message from a client.
type Request struct {
	Command uint64
	Payload []byte

	dispatcher *dispatcher // nil once the request has left the loop
	session    *framed.Session
	peer       *peer
	blocking   Handler // what is left to do, off the event loop
}

// A peer is what handlers may ask about a connection. It is made when they first do.
type peer struct {
	ctx        context.Context
	cancel     context.CancelFunc
	address    netip.AddrPort
	tls        *tls.ConnectionState
	credential []byte
}

func (p *peer) Close() { p.cancel() }

func (r *Request) connection() *peer {
	switch {
	case r.peer != nil:
		return r.peer
	case r.session == nil: // made by a test of the handler
		return &peer{ctx: context.Background()}
	}
	p, made := r.session.Attached.(*peer)
	if !made {
		p = &peer{address: r.session.Remote(), tls: r.session.TLS()}
		p.ctx, p.cancel = context.WithCancel(r.dispatcher.ctx)
		r.session.Attached = p
	}
	return p
}

// Context ends when the connection does. A client that only ends its output still awaits its replies.
func (r *Request) Context() context.Context { return r.connection().ctx }

// RemoteAddr is the client's address.
func (r *Request) RemoteAddr() netip.AddrPort { return r.connection().address }

// TLS describes the connection's handshake, and is nil without TLS.
func (r *Request) TLS() *tls.ConnectionState { return r.connection().tls }

// Credential is the payload of the log-in that ServerOptions.Login accepted. Do not change it.
func (r *Request) Credential() []byte { return r.connection().credential }

// Blocking makes a handler that runs h on a goroutine of its own, where it may wait for a database,
// a lock or another service without holding anyone up. Another handler may answer the quick cases
// itself, and end with a call to the result for the rest.
func Blocking(h Handler) Handler {
	return func(r *Request) Reply {
		if r.dispatcher == nil {
			return h(r)
		}
		r.blocking = h
		return Reply{Status: OutcomeUnknown} // not sent: the dispatcher sees that there is more to do
	}
}

// A dispatcher runs the handlers for one loop.
type dispatcher struct {
	handler, login Handler
	headerSize     int
	request        Request
	loop           *loop.Loop
	ctx            context.Context
	log            *slog.Logger
	spare          []*job
	running        atomic.Int64 // jobs, even those whose clients have left
}

func (d *dispatcher) Serve(s *framed.Session, h wire.Header, whole []byte) {
	r := &d.request
	r.Command = h.Command
	r.Payload = whole[d.headerSize:]
	r.session = s
	d.answer(s, h, d.handler(r))
}

func (d *dispatcher) ServeBatch(s *framed.Session, batch *framed.Batch) {
	r := &d.request
	r.session = s
	for {
		in := batch.In[batch.Used:]
		size, id := wire.QuickSubmit(in, batch.Limit)
		if size == 0 || !wire.QuickSuccess(batch.Out[batch.Written:], wire.DefaultSubmit, id) {
			return
		}
		r.Command = wire.DefaultSubmit
		r.Payload = in[wire.DefaultRequestHeader:size:size]
		reply := d.handler(r)
		if reply.Status != OK || len(reply.Payload) > 0 || r.blocking != nil {
			h := wire.Header{Size: size, Command: wire.DefaultSubmit, ID: id}
			s.BreakBatch(h)
			d.answer(s, h, reply)
			return
		}
		batch.Used += size
		batch.Written += wire.DefaultReplyHeader
	}
}

func (d *dispatcher) answer(s *framed.Session, h wire.Header, reply Reply) {
	if d.request.blocking == nil {
		s.Reply(h, uint64(reply.Status), reply.Payload)
	} else {
		d.start(s.Defer(h), false)
	}
}

func (d *dispatcher) Login(s *framed.Session, h wire.Header, whole []byte) {
	r := &d.request
	r.Command = h.Command
	r.Payload = whole[d.headerSize:]
	r.session = s
	// A new peer, since Blocking handlers may be reading the former one.
	p := *r.connection()
	p.credential = bytes.Clone(r.Payload)
	s.Attached = &p
	reply := d.login(r)
	if r.blocking == nil {
		s.Reply(h, uint64(reply.Status), reply.Payload)
		s.Admit(reply.Status == OK)
	} else {
		d.start(s.Defer(h), true)
	}
}

func (d *dispatcher) Panicked(value string) {
	d.request.blocking = nil
	d.log.Error("a frame handler panicked", "error", value, "stack", string(debug.Stack()))
}

// A job is a request on a goroutine.
type job struct {
	dispatcher *dispatcher
	session    *framed.Session
	ticket     framed.Ticket
	handler    Handler
	request    Request
	reply      Reply
	buffer     []byte
	isLogin    bool
	failure    error

	work, done func() // bound once, so that starting a job allocates nothing
}

const maxSpareJobs = 1024

func (d *dispatcher) start(ticket framed.Ticket, isLogin bool) {
	var j *job
	if n := len(d.spare); n > 0 {
		j, d.spare = d.spare[n-1], d.spare[:n-1]
	} else {
		j = &job{dispatcher: d}
		j.work, j.done = j.run, j.finish
	}
	r := &d.request
	j.session = r.session
	j.ticket = ticket
	j.isLogin = isLogin
	j.handler = r.blocking
	r.blocking = nil
	j.buffer = append(d.loop.Buffers.Get(len(r.Payload)), r.Payload...)
	j.request = Request{Command: r.Command, Payload: j.buffer[:len(j.buffer):len(j.buffer)], peer: r.connection()}
	d.running.Add(1)
	go j.work()
}

func (j *job) run() {
	returned := false
	defer func() {
		if !returned { // a panic, or runtime.Goexit
			j.reply = Reply{Status: OutcomeUnknown}
			j.failure = fmt.Errorf("panic: %v", recover())
			j.dispatcher.log.Error("a frame handler panicked", "error", j.failure, "stack", string(debug.Stack()))
		}
		j.dispatcher.running.Add(-1)
		j.dispatcher.loop.Post(j.done)
	}()
	j.reply = j.handler(&j.request)
	returned = true
}

func (j *job) finish() {
	d, s := j.dispatcher, j.session
	if j.failure != nil {
		s.End("panic", j.failure)
	}
	s.Answer(j.ticket, uint64(j.reply.Status), j.reply.Payload)
	if j.isLogin {
		s.Admit(j.reply.Status == OK)
	}
	d.loop.Buffers.Put(j.buffer)
	*j = job{dispatcher: d, work: j.work, done: j.done}
	if len(d.spare) < maxSpareJobs {
		d.spare = append(d.spare, j)
	}
}
