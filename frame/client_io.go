package frame

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	wire "github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

const (
	readSize = 16 << 10
	// maxKeptBuffer is the largest buffer that outlives the burst that needed it.
	maxKeptBuffer = 256 << 10
)

func (c *Client) write() {
	var batch []byte
	for {
		select {
		case <-c.broken:
			return
		case <-c.writable:
		}
		if cap(batch) > maxKeptBuffer {
			batch = nil
		}
		c.mu.Lock()
		batch, c.out = c.out, batch[:0]
		last := c.shuttingDown
		c.mu.Unlock()
		// A failure is left for the reader to find, after the replies that came before it.
		if _, err := c.conn.Write(batch); err != nil {
			return
		}
		if last {
			_ = c.conn.(interface{ CloseWrite() error }).CloseWrite()
			return
		}
	}
}

func (c *Client) read() {
	var buf []byte
	for {
		if len(buf) == 0 && cap(buf) > maxKeptBuffer {
			buf = nil
		}
		buf = slices.Grow(buf, readSize)
		n, err := c.conn.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		used, open := c.receive(buf, err)
		if !open {
			return
		}
		if used > 0 {
			buf = buf[:copy(buf, buf[used:])]
		}
	}
}

// receive takes the whole replies in p, and then the error of the read that brought them.
func (c *Client) receive(p []byte, readErr error) (used int, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil {
		h, fault := c.layout.ReadResponse(p[used:], c.limit)
		if fault != nil {
			c.failLocked(fmt.Errorf("frame: bad reply: %w", fault))
		}
		if h.Size == 0 {
			break
		}
		c.take(h, p[used+c.layout.ReplyHeader:used+h.Size])
		used += h.Size
	}
	ended := errors.Is(readErr, io.EOF)
	switch {
	case ended && c.shuttingDown && c.pending.Len() == c.abandoned:
		c.failLocked(ErrClosed)
	case ended:
		c.failLocked(fmt.Errorf("frame: the server closed the connection: %w", io.ErrUnexpectedEOF))
	case readErr != nil:
		c.failLocked(fmt.Errorf("frame: %w", readErr))
	}
	return used, c.err == nil
}

func (c *Client) take(h wire.Header, payload []byte) {
	if c.layout.IsPing(h) {
		if len(c.out) < maxKeptBuffer {
			c.queue(c.layout.AppendReply(c.out, h.Command, h.ID, wire.Success, nil))
		}
		return
	}
	request, found := c.pending.Take(h.ID)
	if !found {
		c.failLocked(fmt.Errorf("frame: bad reply: no request awaits id %#x", h.ID))
		return
	}
	<-c.room
	switch {
	case !c.layout.Answers(h, request.command):
		c.failLocked(fmt.Errorf("frame: bad reply: command %#02x does not answer %#02x", h.Command, request.command))
		request.finish(Reply{}, c.err)
	case request.abandoned:
		c.abandoned--
	case len(payload) == 0:
		request.finish(Reply{Status: Status(h.Status)}, nil)
	default:
		request.finish(Reply{Status(h.Status), bytes.Clone(payload)}, nil)
	}
}
