package framed

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxQueuedPongs bounds the answers to pings that wait for a server that does not read.
const maxQueuedPongs = 1024

// ErrServerClosed is why a Client fails when its server ends the connection.
var ErrServerClosed = errors.New("the server closed the connection")

// A LoginError is why a Client fails when its server refuses the credential.
type LoginError struct{ Status uint64 }

func (e *LoginError) Error() string {
	return fmt.Sprintf("the server refused the log-in with status %#02x", e.Status)
}

// A ClientHandler owns a Client. T is what it keeps for each request. It may call the Client from any method.
type ClientHandler[T any] interface {
	// Ready is called once, when requests may be sent.
	Ready()
	// Reply gives the reply with a request's id. Its bytes are valid only during the call, and its
	// command has not been checked. Reply returns false for a request that was abandoned.
	Reply(request T, h frame.Header, whole []byte) (awaited bool)
	// ReadStarted and ReadEnded surround the replies that came in one read.
	ReadStarted()
	ReadEnded()
	// Closed is called once. The fault is zero if the Client was retired and awaits nothing. Otherwise
	// the handler fails the Client's Requests.
	Closed(fault message.Fault)

	StallHandler
}

// ClientSettings say how a Client speaks to its server.
type ClientSettings struct {
	Layout       *frame.Layout
	MaxReplySize int
	// Credential, unless empty, is the payload of a log-in that is sent first.
	Credential string
	// LoginWait is how long requests wait for the reply to the log-in. After that they are sent
	// anyway, since the server may be holding that reply back.
	LoginWait time.Duration
	// ProbeWindow is how soon after a half-close the server must react for that to count as its effect.
	ProbeWindow time.Duration
	// KeepUnsent keeps a copy of the output until it has left. Forward and Unsent need it.
	KeepUnsent bool
}

// A Client is the client side of one connection. It logs in, gives each request an id, matches the
// replies, answers pings, and watches for a stall. It always reads.
type Client[T any] struct {
	settings ClientSettings
	sock     *loop.Conn
	handler  ClientHandler[T]

	pending   frame.Pending[T]
	unawaited int // entries of pending that are the log-in, or were abandoned
	loginID   uint64

	// With KeepUnsent, unsent is the end of the output. It holds at least the bytes that have not left,
	// which a socket drops when it fails.
	unsent  loop.Queue
	written int64 // the offset at which unsent ends

	pong        []byte // reused for each answer to a ping
	queuedPongs int

	stall stallWatch

	loggingIn bool
	ready     bool
	retired   bool
	closed    bool
}

// Start takes over an open connection. The Client must not be copied afterwards.
func (c *Client[T]) Start(sock *loop.Conn, settings ClientSettings, handler ClientHandler[T]) {
	c.settings = settings
	c.sock = sock
	c.handler = handler
	c.pending = frame.NewPending[T](settings.Layout)
	sock.Handle(c)
	if settings.Credential == "" {
		c.becomeReady()
		return
	}
	var none T
	c.loginID = c.pending.Add(none)
	c.unawaited++
	c.loggingIn = true
	c.write(settings.Layout.AppendRequest(nil, settings.Layout.Login.Command, c.loginID, []byte(settings.Credential)))
	sock.SetTimeout(settings.LoginWait)
}

func (c *Client[T]) becomeReady() {
	if !c.ready {
		c.ready = true
		c.handler.Ready()
	}
}

// Usable reports whether requests may be sent.
func (c *Client[T]) Usable() bool { return c.ready && !c.retired }

// LoggingIn reports whether the server has yet to accept the log-in.
func (c *Client[T]) LoggingIn() bool { return c.loggingIn }

// Pending counts the ids in use. A request may be sent only while it is below the layout's MaxPending.
func (c *Client[T]) Pending() int { return c.pending.Len() }

// Awaited counts the requests that have no reply and were not abandoned.
func (c *Client[T]) Awaited() int { return c.pending.Len() - c.unawaited }

// Requests visits the entries that have no reply: abandoned ones too, and a zero T for the log-in.
func (c *Client[T]) Requests() iter.Seq[*T] { return c.pending.All() }

// Submit sends the layout's usual request. It is for a Client without KeepUnsent.
func (c *Client[T]) Submit(request T, payload []byte) {
	layout := c.settings.Layout
	room := c.sock.Reserve(layout.RequestHeader + len(payload))
	c.sock.Commit(layout.AppendRequest(room, layout.Submit, c.pending.Add(request), payload))
	if c.Awaited() == 1 {
		c.beginWait()
	}
}

// Forward sends a copy of a whole request under a new id. It is for a Client with KeepUnsent.
func (c *Client[T]) Forward(request T, whole []byte) {
	out := c.settings.Layout.AppendWithID(c.sock.Reserve(len(whole)), whole, c.pending.Add(request))
	c.keep(out[len(out)-len(whole):])
	c.sock.Commit(out)
	if c.Awaited() == 1 {
		c.beginWait()
	}
}

// Written is the offset in the output at which the next request will begin.
func (c *Client[T]) Written() int64 { return c.written }

// Unsent returns the request that was forwarded at an offset, or nil if any of it may have left. The
// bytes are valid until the handler's Closed returns.
func (c *Client[T]) Unsent(offset int64, size int) []byte {
	if offset < c.sock.Sent() {
		return nil
	}
	start := c.unsent.Len() - int(c.written-offset)
	return c.unsent.Bytes()[start : start+size]
}

// write sends a frame that is about the connection itself.
func (c *Client[T]) write(whole []byte) {
	if c.settings.KeepUnsent {
		c.keep(whole)
	}
	c.sock.Write(whole)
}

func (c *Client[T]) keep(whole []byte) {
	c.unsent.Append(&c.sock.Loop().Buffers, whole)
	c.written += int64(len(whole))
}

// discardBefore drops the copy of the output up to an offset.
func (c *Client[T]) discardBefore(offset int64) {
	if c.settings.KeepUnsent {
		c.unsent.Discard(&c.sock.Loop().Buffers, c.unsent.Len()-int(c.written-offset))
	}
}

// Abandon gives up on one request. It keeps its id, so that a late reply is not taken for another's.
func (c *Client[T]) Abandon() { c.unawaited++ }

// Retire says that no request will follow. The connection closes once it awaits nothing.
func (c *Client[T]) Retire() {
	c.retired = true
	c.closeIfDone()
}

func (c *Client[T]) closeIfDone() {
	if c.retired && c.Awaited() == 0 && !c.stall.probing {
		c.Close(message.Fault{})
	}
}

// Close ends the connection at once, and passes the fault to the handler.
func (c *Client[T]) Close(fault message.Fault) {
	if c.closed {
		return
	}
	c.closed = true
	c.retired = true
	if c.pending.Len() > 0 {
		c.sock.Abort() // what is still queued must not reach the server
	} else {
		c.sock.Close()
	}
	c.handler.Closed(fault)
	c.discardBefore(c.written)
}
