package handler

import (
	"context"
	"net/http"
	"runtime/debug"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A call is one request's run through a handler. The loop and the worker each have their own
// fields, and meet only in the body's buffer and in the pieces of the response.
type call struct {
	runner  *Runner
	handler http.Handler
	peer    conn.Peer
	worker  worker
	ctx     context.Context
	cancel  context.CancelFunc

	request  requestHead
	body     body
	response responseWriter

	// The loop's own.
	downstream                  conn.Stream // nil once the exchange is over
	connection                  *conn.Peer  // only tells connections apart
	requestEnded, responseEnded bool
	running, abandoned          bool
	responseBegan               bool   // the final head was delivered
	held                        *piece // delivered, but the next must wait for Resume
}

// A piece is a part of the response on its way to the loop, which hands it back through response.spare.
type piece struct {
	head     *message.Head
	data     []byte
	trailers []message.Field
	end      bool
	aborted  bool
	// returned says that the worker is free for another call.
	returned bool
}

func (c *call) Head(h *message.Head, end bool) {
	c.running = c.runner.abandoned[c.connection] < maxAbandoned
	if !c.running {
		c.downstream.Reset(message.Fault{Cause: message.Overloaded})
		return
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.request.keep(h, !end)
	c.body.call = c
	c.body.ended = end
	c.requestEnded = end
	c.runner.start(c)
}

func (c *call) Data(p []byte, end bool) bool {
	c.noteRequest(end)
	return c.body.add(p, nil, end)
}

func (c *call) Trailers(fields []message.Field) {
	c.noteRequest(true)
	c.body.add(nil, message.CloneFields(fields), true)
}

func (c *call) noteRequest(end bool) {
	c.requestEnded = end
	if end && c.responseEnded {
		c.downstream = nil
	}
}

func (c *call) Resume() {
	if p := c.held; p != nil {
		c.held = nil
		c.response.spare <- p
	}
}

func (c *call) Reset(message.Fault) {
	c.downstream = nil
	if c.running {
		c.abandoned = true
		c.runner.countAbandoned(c.connection, 1)
		c.cancel()
	}
}

// Held counts the body that the handler has not read, and the response that the client has not.
func (c *call) Held() int {
	c.body.mu.Lock()
	defer c.body.mu.Unlock()
	n := c.body.buffer.Cap()
	if c.held != nil {
		n += cap(c.held.data)
	}
	return n
}

func (c *call) resumeRequest() {
	if c.downstream != nil {
		c.downstream.Resume()
	}
}

// deliver runs on the loop.
func (c *call) deliver(p *piece) {
	switch more := c.pass(p); {
	case p.end || p.aborted:
		c.conclude(p)
	case more:
		c.response.spare <- p
	default:
		c.held = p
	}
}

// conclude follows the last piece, and declines what is left of the request.
func (c *call) conclude(last *piece) {
	c.running = false
	if c.abandoned {
		c.runner.countAbandoned(c.connection, -1)
	}
	if last.returned {
		c.runner.makeIdle(c.worker)
	}
	fault := message.Fault{Cause: message.Finished}
	if last.aborted {
		fault.Cause = message.HandlerAborted
	}
	buffers.Put(last.cleared())
	if downstream := c.downstream; downstream != nil {
		c.downstream = nil
		downstream.Reset(fault)
	}
}

func (c *call) pass(p *piece) (more bool) {
	endsWithData := p.end && len(p.trailers) == 0
	if p.head != nil {
		c.responseBegan = !p.head.Interim()
		if p.head.Status == http.StatusSwitchingProtocols {
			c.requestEnded = false
		}
		if c.downstream != nil {
			end := endsWithData && len(p.data) == 0
			c.toDownstream(end).Head(p.head, end)
		}
	}
	more = true
	if c.downstream != nil && (len(p.data) > 0 || endsWithData && p.head == nil) {
		more = c.toDownstream(endsWithData).Data(p.data, endsWithData)
	}
	if c.downstream != nil && len(p.trailers) > 0 {
		c.toDownstream(true).Trailers(p.trailers)
	}
	return more
}

func (c *call) toDownstream(end bool) conn.Stream {
	downstream := c.downstream
	c.responseEnded = end
	if end && c.requestEnded {
		c.downstream = nil
	}
	return downstream
}

// serve runs on the worker, and reports whether that can take another call.
func (c *call) serve() (alive bool) {
	w, returned := &c.response, false
	defer func() {
		r := recover()
		if r != nil && r != http.ErrAbortHandler { //nolint:errorlint // net/http compares the value itself too
			c.runner.log.Error("panic in a handler", "client", c.peer.Address, "panic", r, "stack", string(debug.Stack()))
		}
		survives := returned || r != nil // or else the handler called runtime.Goexit
		alive = w.finish(!returned, survives)
	}()
	w.begin(c)
	if request, err := c.newRequest(); err != nil {
		http.Error(w, "400 Bad Request", http.StatusBadRequest)
	} else {
		c.handler.ServeHTTP(w, request)
	}
	returned = true
	return false // decided above
}
