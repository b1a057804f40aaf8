package relay

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	wire "github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// linkWindow is how many requests share one connection before the pool opens another.
const linkWindow = 16 << 10

// A dialect is how the servers of one upstream speak frames.
type dialect struct {
	terms
	layout *frame.Layout
	habits sync.Map // a server's netip.AddrPort to its habit, once it has shown one
}

type terms struct {
	credential string
	maxReply   int
	timeouts   config.Timeouts
	stall      time.Duration
}

func (d *dialect) Equal(other conn.Speaker) bool {
	o, ok := other.(*dialect)
	return ok && d.terms == o.terms && sameLayout(d.layout, o.layout)
}

// Start offers the pool a new connection, once it has logged in.
func (d *dialect) Start(sock *loop.Conn, owner conn.Owner) {
	l := &link{dialect: d, sock: sock, owner: owner, pending: frame.NewPending[flight](d.layout), expiry: loop.Never}
	l.window, l.habit = min(linkWindow, d.layout.MaxPending()), d.habitOf(sock.Remote())
	sock.Handle(l)
	if d.credential == "" {
		l.offer()
		return
	}
	id := l.pending.Add(flight{command: d.layout.Login.Command})
	l.commit(d.layout.RequestHeader+len(d.credential), func(b []byte) []byte {
		return d.layout.AppendRequest(b, d.layout.Login.Command, id, []byte(d.credential))
	})
	l.loggingIn = true
	sock.SetTimeout(l.loginWait())
}

// A link is one connection to a frame server, shared by the clients of a loop. It is always read.
type link struct {
	conn.Foreign
	*dialect
	sock  *loop.Conn
	owner conn.Owner

	pending frame.Pending[flight]
	window  int
	awaited int   // flights that have a message
	written int64 // bytes, whether or not they have left
	// recent ends at written, and holds at least what has not left, which a socket drops when it fails.
	recent loop.Queue

	expiry loop.Time // no later than that of the oldest flight
	stalling

	loggingIn, offered, retired, closed bool
}

// A flight is a request on a link. It has no message if it is the link's own log-in, or once it has
// timed out: it then keeps its id, so that a late reply is not taken for another's.
type flight struct {
	message *message
	command uint64
	start   int64
	expires loop.Time
}

func (l *link) Room() int {
	if l.retired {
		return 0
	}
	return l.window - l.pending.Len()
}

func (l *link) Active() int { return l.awaited }

func (l *link) offer() {
	l.offered = true
	l.owner.Vacant(l)
}

func (l *link) commit(size int, add func([]byte) []byte) {
	out := add(l.sock.Reserve(size))
	l.recent.Append(&l.sock.Loop().Buffers, out[len(out)-size:])
	l.sock.Commit(out)
	l.written += int64(size)
}

// forgetBefore drops the copy of the output up to an offset.
func (l *link) forgetBefore(offset int64) {
	l.recent.Discard(&l.sock.Loop().Buffers, l.recent.Len()-int(l.written-offset))
}

func (l *link) send(m *message) {
	now := l.sock.Loop().Now()
	f := flight{m, m.ticket.Command, l.written, now.Add(l.timeouts.Response)}
	id := l.pending.Add(f)
	l.commit(len(m.whole), func(b []byte) []byte { return l.layout.AppendWithID(b, m.whole, id) })
	l.awaited++
	if l.awaited == 1 {
		l.heardAt, l.expiry = now, f.expires
		l.setTimer()
	}
}

func (l *link) OnData(p []byte) (used int) {
	l.forgetBefore(l.sock.Sent())
	for !l.closed {
		h, fault := l.layout.ReadReply(p[used:], l.maxReply)
		if fault != nil {
			l.refuse(fault)
		}
		if h.Size == 0 {
			break
		}
		l.receive(h, p[used:used+h.Size])
		used += h.Size
	}
	switch {
	case l.closed:
	case l.retired:
		l.closeIfDone()
	case used > 0 && (l.offered || !l.loggingIn):
		l.offer()
	}
	return used
}

func (l *link) receive(h frame.Header, whole []byte) {
	if l.layout.IsPing(h) {
		if !l.halfClosed && l.sock.Queued() < loop.HighWater {
			l.commit(l.layout.ReplyHeader, func(b []byte) []byte { return l.layout.AppendReply(b, h.Command, h.ID, frame.Success, nil) })
		}
		return
	}
	f, found := l.pending.Take(h.ID)
	if f.message != nil {
		l.awaited--
	}
	switch {
	case !found:
		l.fail(wire.BadReply, fmt.Errorf("no request awaits id %#x", h.ID))
	case !l.layout.Answers(h, f.command):
		l.fail(wire.BadReply, fmt.Errorf("command %#02x does not answer %#02x", h.Command, f.command))
		if f.message != nil {
			f.message.fail(frame.Unknown, wire.BadReply)
		}
	case f.message != nil:
		l.heard()
		f.message.answer(whole)
	case f.expires == 0 && h.Status != frame.Success:
		l.fail(wire.ConnectFailed, fmt.Errorf("the server refused the upstream's credential with status %#02x", h.Status))
	case f.expires == 0:
		l.loggingIn = false
	}
}

func (l *link) refuse(fault *frame.Fault) {
	if fault.Kind == frame.TooLarge {
		l.fail(wire.BadReply, fmt.Errorf("%w; if the reply is sound, raise the upstream's max_reply_size", fault))
	} else {
		l.fail(wire.BadReply, fault)
	}
}

func (l *link) setTimer() {
	l.sock.SetTimeout(min(l.expiry, l.stallsAt()).Sub(l.sock.Loop().Now()))
}

func (l *link) OnTimeout() {
	now := l.sock.Loop().Now()
	if !l.offered { // the server may be holding back its answer to the log-in, as it would any other
		l.offer()
		return
	}
	if l.awaited > 0 && now >= l.expiry {
		l.expire(now)
	}
	if l.awaited > 0 && now >= l.stallsAt() {
		l.stalled(now)
	}
	if l.awaited > 0 {
		l.setTimer()
	}
}

// expire fails the requests whose time is up, and gives up on a connection that had any.
func (l *link) expire(now loop.Time) {
	const checksPerTimeout = 32 // each visits every flight
	awaited, next := l.awaited, loop.Never
	for f := range l.pending.All() {
		switch m := f.message; {
		case m == nil:
		case f.expires > now:
			next = min(next, f.expires)
		default:
			f.message = nil
			l.awaited--
			m.claim.Observe(upstream.Failure)
			if l.awaited == awaited-1 {
				m.entrance.frames.Warn(l.sock.Loop(), "a frame server did not reply in time", wire.ReplyTimeout.String(),
					"server", m.claim.Server().Name, "advice", l.timeoutAdvice())
			}
			m.fail(frame.Unknown, wire.ReplyTimeout)
		}
	}
	l.expiry = max(next, now.Add(l.timeouts.Response/checksPerTimeout))
	if l.awaited < awaited {
		l.learn(unknownHabit)
		l.Retire()
	}
}

func (l *link) Retire() {
	l.leavePool(wire.Fault{})
	l.closeIfDone()
}

func (l *link) leavePool(fault wire.Fault) {
	if !l.retired {
		l.retired = true
		l.owner.Gone(l, fault)
	}
}

func (l *link) closeIfDone() {
	if l.awaited > 0 || l.closed {
		return
	}
	l.closed = true
	if l.pending.Len() > 0 {
		l.sock.Abort() // what is still queued has been given up
	} else {
		l.sock.Close()
	}
	l.forgetBefore(l.written)
}

func (l *link) OnEOF() {
	l.noteEnd()
	if l.loggingIn {
		l.fail(wire.ConnectionLost, errors.New("the server closed the connection without answering the log-in; it may not want a credential"))
	} else {
		l.fail(wire.ConnectionLost, io.EOF)
	}
}

func (l *link) OnClose(err error) { l.fail(wire.ConnectionLost, err) }
func (l *link) OnOpen()           {}
func (l *link) OnDrain()          {}

// fail ends the link. A request of which no byte has left goes to another. The rest are not sent
// again: only their clients know if that is safe.
func (l *link) fail(cause wire.Cause, err error) {
	l.closed = true
	l.sock.Abort()
	l.leavePool(wire.Fault{Cause: cause, Err: err})
	first, stopped := true, errors.Is(err, loop.ErrStopped)
	for f := range l.pending.All() {
		m := f.message
		if m == nil {
			continue
		}
		if first && !stopped {
			first = false
			m.claim.Observe(upstream.Failure)
			m.entrance.frames.Warn(l.sock.Loop(), "lost a connection to a frame server", cause.String(), "server", m.claim.Server().Name, "requests", l.awaited, "error", err)
		}
		f.message = nil
		switch {
		case f.start < l.sock.Sent():
			m.fail(frame.Unknown, cause)
		case stopped:
			m.fail(frame.NotSent, cause)
		default:
			m.reroute(l.recent.Bytes()[l.recent.Len()-int(l.written-f.start):][:m.size], cause)
		}
	}
	l.awaited = 0
	l.forgetBefore(l.written)
}
