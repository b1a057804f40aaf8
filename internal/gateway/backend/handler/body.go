package handler

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A body is a request's, written by the loop and read by the handler.
type body struct {
	call     *call
	request  *http.Request
	deadline deadline

	mu       sync.Mutex
	arrived  chan struct{} // made by a reader that must wait
	buffer   bytes.Buffer
	trailers []message.Field

	ended, full, closed, awaitsContinue bool
}

func (b *body) add(p []byte, trailers []message.Field, end bool) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.buffer.Write(p)
	}
	b.trailers = trailers
	b.ended = end
	b.full = b.buffer.Len() >= loop.HighWater
	b.wake()
	return !b.full
}

func (b *body) wake() {
	if b.arrived != nil {
		close(b.arrived)
		b.arrived = nil
	}
}

func (b *body) Read(p []byte) (int, error) {
	for {
		n, arrived, err := b.take(p)
		if arrived == nil {
			return n, err
		}
		if _, err := await(b.call, arrived, &b.deadline); err != nil {
			return 0, err
		}
	}
}

// take reads what there is, or returns a channel that closes when there is more.
func (b *body) take(p []byte) (n int, arrived chan struct{}, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.awaitsContinue {
		b.awaitsContinue = false
		b.call.runner.loop.Post(b.call.sendContinue)
	}
	switch {
	case b.closed:
		return 0, nil, http.ErrBodyReadAfterClose
	case b.buffer.Len() > 0 || len(p) == 0:
		n, _ = b.buffer.Read(p)
		b.makeRoom()
		return n, nil, nil
	case b.ended:
		b.copyTrailers()
		return 0, nil, io.EOF
	case b.arrived == nil:
		b.arrived = make(chan struct{})
	}
	return 0, b.arrived, nil
}

func (b *body) makeRoom() {
	if b.full && b.buffer.Len() < loop.HighWater/2 {
		b.full = false
		b.call.runner.loop.Post(b.call.resumeRequest)
	}
}

func (b *body) copyTrailers() {
	for _, f := range b.trailers {
		if b.request.Trailer == nil {
			b.request.Trailer = http.Header{}
		}
		b.request.Trailer.Add(string(f.Name), string(f.Value))
	}
	b.trailers = nil
}

func (b *body) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.buffer = true, bytes.Buffer{}
	b.makeRoom()
	b.wake()
	return nil
}

// reopen makes the body the input of a tunnel.
func (b *body) reopen() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended, b.closed = false, false
}

func (c *call) sendContinue() {
	if c.downstream != nil && !c.responseBegan {
		c.downstream.Head(&message.Head{Status: http.StatusContinue, Length: message.UnknownLength}, false)
	}
}
