package relay

import (
	"errors"
	"fmt"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// maxSharedRequests is how many requests share one connection before the pool opens another.
const maxSharedRequests = 16 << 10

// An upstreamConn is one connection to a frame server, shared by the clients of a loop. It is a
// conn.Client to its pool, and the handler of a framed.Client.
type upstreamConn struct {
	conn.NotHTTP
	client  framed.Client[sentRequest]
	speaker *frameProtocol
	sock    *loop.Conn
	owner   conn.Owner

	window        int
	behavior      framed.Behavior // of the server, as known when the connection opened
	responseTimer loop.Timer      // due when the oldest request times out, or earlier
	leftPool      bool
	closed        bool
}

// A sentRequest is a request that was written to the connection.
type sentRequest struct {
	request *request // nil once it has timed out
	command uint64
	offset  int64 // in the connection's output
	expires loop.Time
}

func (u *upstreamConn) Room() int {
	if u.leftPool {
		return 0
	}
	return u.window - u.client.Pending()
}

func (u *upstreamConn) Active() int {
	if u.closed {
		return 0
	}
	return u.client.Awaited()
}

func (u *upstreamConn) Retire() {
	u.leavePool(message.Fault{})
	u.client.Retire()
}

func (u *upstreamConn) leavePool(fault message.Fault) {
	if !u.leftPool {
		u.leftPool = true
		u.owner.Gone(u, fault)
	}
}

func (u *upstreamConn) send(r *request) {
	expires := u.sock.Loop().Now().Add(u.speaker.options.timeouts.Response)
	u.client.Forward(sentRequest{request: r, command: r.ticket.Command, offset: u.client.Written(), expires: expires}, r.whole)
	if u.client.Awaited() == 1 {
		u.responseTimer.SetAt(expires)
	}
}

func (u *upstreamConn) Ready() { u.owner.Vacant(u) }

func (u *upstreamConn) ReadStarted() {}

// ReadEnded offers the pool the room that the replies have made.
func (u *upstreamConn) ReadEnded() {
	if u.client.Usable() && u.Room() > 0 {
		u.owner.Vacant(u)
	}
}

func (u *upstreamConn) Reply(sent sentRequest, h frame.Header, whole []byte) (awaited bool) {
	awaited = sent.request != nil
	if !u.speaker.layout.Answers(h, sent.command) {
		u.client.Close(framed.WrongCommand(h, sent.command))
		if awaited {
			sent.request.countAttempt(message.Fault{Cause: message.BadResponse})
			sent.request.fail(frame.Unknown, message.BadResponse)
		}
	} else if awaited {
		sent.request.answer(whole)
	}
	return awaited
}

func (u *upstreamConn) StallTimeout() time.Duration { return u.speaker.stallTimeout(u.behavior) }

// Stalled leaves new requests to another connection.
func (u *upstreamConn) Stalled(time.Duration) { u.leavePool(message.Fault{}) }

func (u *upstreamConn) Probed(seen framed.Behavior) {
	if seen == framed.HangsUp && u.behavior == framed.HoldsReplies {
		return // one lost connection does not outweigh the replies that a half-close has brought
	}
	u.speaker.remember(u.sock.Remote(), seen)
}

// expireRequests fails the requests whose time is up, and retires the connection if there were any.
func (u *upstreamConn) expireRequests() {
	const maxChecksPerTimeout = 32 // each visits every request
	if u.client.Awaited() == 0 {
		return
	}
	now := u.sock.Loop().Now()
	next := loop.Never
	anyExpired := false
	for sent := range u.client.Requests() {
		r := sent.request
		if r == nil {
			continue
		}
		if sent.expires > now {
			next = min(next, sent.expires)
			continue
		}
		sent.request = nil
		u.client.Abandon()
		r.claim.Observe(upstream.Failure)
		if !anyExpired {
			anyExpired = true
			r.handler.frames.Warn(u.sock.Loop(), "a frame server did not reply in time", message.ResponseTimeout.String(),
				"server", r.claim.Server().Name, "advice", u.speaker.timeoutAdvice())
		}
		r.countAttempt(message.Fault{Cause: message.ResponseTimeout})
		r.fail(frame.Unknown, message.ResponseTimeout)
	}
	if u.client.Awaited() > 0 {
		u.responseTimer.SetAt(max(next, now.Add(u.speaker.options.timeouts.Response/maxChecksPerTimeout)))
	}
	if anyExpired {
		u.speaker.remember(u.sock.Remote(), framed.UnknownBehavior)
		u.Retire()
	}
}

// Closed moves each request of which no byte has left to another connection. The rest are not sent
// again: only their clients know if that is safe.
func (u *upstreamConn) Closed(fault message.Fault) {
	u.closed = true
	u.responseTimer.Release()
	fault.Err = u.explain(fault.Err)
	u.leavePool(fault)
	stopped := errors.Is(fault.Err, loop.ErrStopped)
	reported := false
	for sent := range u.client.Requests() {
		r := sent.request
		if r == nil {
			continue
		}
		if !reported && !stopped {
			reported = true
			r.claim.Observe(upstream.Failure)
			r.handler.frames.Warn(u.sock.Loop(), "lost a connection to a frame server", fault.Cause.String(),
				"server", r.claim.Server().Name, "requests", u.client.Awaited(), "error", fault.Err)
		}
		sent.request = nil
		r.countAttempt(fault)
		unsent := u.client.Unsent(sent.offset, r.size)
		switch {
		case unsent == nil:
			r.fail(frame.Unknown, fault.Cause)
		case stopped:
			r.fail(frame.NotSent, fault.Cause)
		default:
			r.reroute(unsent, fault.Cause)
		}
	}
}

// explain rewords an error in the terms of the configuration.
func (u *upstreamConn) explain(err error) error {
	if refusal, ok := errors.AsType[*framed.LoginError](err); ok {
		return fmt.Errorf("the server refused the upstream's credential with status %#02x", refusal.Status)
	}
	if fault, ok := errors.AsType[*frame.Fault](err); ok && fault.Kind == frame.TooLarge {
		return fmt.Errorf("%w; if the reply is sound, raise the upstream's max_reply_size", err)
	}
	if errors.Is(err, framed.ErrServerClosed) && u.client.LoggingIn() {
		return fmt.Errorf("%w without answering the log-in; it may not want a credential", err)
	}
	return err
}
