package framed

import (
	"fmt"

	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// OnData hands the handler every whole reply.
func (c *Client[T]) OnData(p []byte) (used int) {
	c.discardBefore(c.sock.Sent())
	c.handler.ReadStarted()
	layout := c.settings.Layout
	asked, answered := c.pending.Len(), 0
	onlyLoginAsked := c.loggingIn && asked == 1
	for !c.closed {
		h, fault := layout.ReadResponse(p[used:], c.settings.MaxReplySize)
		if fault != nil {
			c.Close(message.Fault{Cause: message.BadResponse, Err: fault})
			return used
		}
		if h.Size == 0 {
			if answered == 0 && used < len(p) {
				c.noteHeard() // a large reply is still arriving
			}
			break
		}
		whole := p[used : used+h.Size]
		used += h.Size
		if layout.IsPing(h) {
			c.answerPing(h)
			continue
		}
		if answered == 0 {
			c.noteHeard()
		}
		answered++
		request, found := c.pending.Take(h.ID)
		switch {
		case !found:
			c.Close(message.Fault{Cause: message.BadResponse, Err: fmt.Errorf("no request awaits id %#x", h.ID)})
		case c.loggingIn && (h.ID == c.loginID || layout.Ordered()):
			c.finishLogin(h)
		case !c.handler.Reply(request, h, whole):
			c.unawaited--
		}
	}
	if answered > 0 && answered == asked && !onlyLoginAsked {
		c.noteCaughtUp()
	}
	c.closeIfDone()
	if !c.closed {
		c.handler.ReadEnded()
	}
	return used
}

func (c *Client[T]) finishLogin(h frame.Header) {
	c.unawaited--
	login := c.settings.Layout.Login.Command
	switch {
	case h.Status != frame.Success:
		c.Close(message.Fault{Cause: message.ConnectFailed, Err: &LoginError{h.Status}})
	case !c.settings.Layout.Answers(h, login):
		c.Close(WrongCommand(h, login))
	default:
		c.loggingIn = false
		c.becomeReady()
	}
}

// WrongCommand describes a reply whose command does not answer its request's.
func WrongCommand(reply frame.Header, request uint64) message.Fault {
	return message.Fault{Cause: message.BadResponse, Err: fmt.Errorf("command %#02x does not answer %#02x", reply.Command, request)}
}

func (c *Client[T]) answerPing(ping frame.Header) {
	if !c.sock.Full() {
		c.queuedPongs = 0
	}
	if !c.stall.halfClosed && c.queuedPongs < maxQueuedPongs {
		c.queuedPongs++
		c.pong = c.settings.Layout.AppendReply(c.pong[:0], ping.Command, ping.ID, frame.Success, nil)
		c.write(c.pong)
	}
}

// OnEOF fails the requests that have no reply.
func (c *Client[T]) OnEOF() {
	c.endProbe(HangsUp)
	c.Close(message.Fault{Cause: message.ConnectionLost, Err: ErrServerClosed})
}

// OnClose does the same for a connection that broke.
func (c *Client[T]) OnClose(err error) {
	c.Close(message.Fault{Cause: message.ConnectionLost, Err: err})
}

// OnOpen is never called, since Start takes an open connection.
func (c *Client[T]) OnOpen() {}

// OnDrain has nothing to resume, since the handler limits the requests in flight.
func (c *Client[T]) OnDrain() {}
