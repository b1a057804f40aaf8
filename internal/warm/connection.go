package warm

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	// idleTimeout is how long an unused connection is kept.
	idleTimeout = 30 * time.Second
	// maxIdle bounds the unused connections of all nodes together.
	maxIdle = 1024
)

// A readBuffer has room for the largest headers. Bodies pass through it, and are discarded.
type readBuffer [2 * message.MaxHeadSize]byte

var readBuffers = sync.Pool{New: func() any { return new(readBuffer) }}

var (
	errNoResponse = errors.New("the connection closed before a reply")
	errTruncated  = errors.New("the body was cut short")
)

// A connection is a blocking HTTP/1.1 client connection, on the engine's codec.
//
// net/http is not used, because it loses the order of the headers, which tells the node's cache status from
// that of a cache behind it. It also takes twice the CPU time for a URL (BenchmarkClient).
type connection struct {
	destination       destination
	conn              net.Conn
	stopCloseOnCancel func() bool
	idleSince         time.Time
}

// dial opens a connection, which is closed when ctx ends.
func dial(ctx context.Context, to destination, base *tls.Config, deadline time.Time) (*connection, error) {
	dialer := net.Dialer{Deadline: deadline}
	socket, err := dialer.DialContext(ctx, "tcp", to.address)
	if err != nil {
		return nil, err
	}
	c := &connection{destination: to, conn: socket}
	c.stopCloseOnCancel = context.AfterFunc(ctx, func() { _ = socket.Close() })
	if to.serverName == "" {
		return c, nil
	}
	settings := base.Clone()
	settings.ServerName = to.serverName
	settings.NextProtos = []string{"http/1.1"}
	secure := tls.Client(socket, settings)
	c.conn = secure
	if err := errors.Join(socket.SetDeadline(deadline), secure.Handshake()); err != nil {
		c.close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return c, nil
}

func (c *connection) close() {
	c.stopCloseOnCancel()
	_ = c.conn.Close()
}

// roundTrip sends a request and reads its whole response. It reports whether the connection can be used again.
func (c *connection) roundTrip(request []byte, isHEAD bool, deadline time.Time, into *response) (reusable bool, err error) {
	into.reset()
	_ = c.conn.SetDeadline(deadline) // it fails only on a closed connection, which the write reports
	if _, err := c.conn.Write(request); err != nil {
		return false, fmt.Errorf("%w: %w", errNoResponse, err)
	}
	buffer := readBuffers.Get().(*readBuffer)
	defer readBuffers.Put(buffer)
	decoder := h1.Decoder{Unfold: true}
	var unread []byte
	for {
		carried := copy(buffer[:], unread)
		n, readErr := c.conn.Read(buffer[carried:])
		unread, err = into.decode(&decoder, buffer[:carried+n], isHEAD)
		if err != nil {
			return false, err
		}
		switch {
		case into.isComplete(&decoder):
			return !into.Close && len(unread) == 0 && readErr == nil, nil
		case readErr == nil:
			continue
		case errors.Is(readErr, io.EOF) && decoder.EndAtClose():
			return false, nil
		case into.Status == 0:
			return false, fmt.Errorf("%w: %w", errNoResponse, readErr)
		default:
			return false, fmt.Errorf("%w after %d bytes: %w", errTruncated, into.bodySize, readErr)
		}
	}
}

// An idlePool holds the connections that are not in use, the oldest first.
type idlePool struct {
	mu          sync.Mutex
	connections []*connection
}

// get takes the most recently used connection to a destination, or returns nil.
func (p *idlePool) get(to destination) *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.connections) {
		if time.Since(c.idleSince) >= idleTimeout {
			break
		}
		if c.destination == to {
			p.connections = slices.Delete(p.connections, i, i+1)
			return c
		}
	}
	return nil
}

// put adds a connection, and closes those that are too old or too many.
func (p *idlePool) put(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	c.idleSince = now
	p.connections = append(p.connections, c)
	for len(p.connections) > maxIdle || now.Sub(p.connections[0].idleSince) >= idleTimeout {
		p.connections[0].close()
		p.connections = slices.Delete(p.connections, 0, 1)
	}
}

func (p *idlePool) close() {
	for _, c := range p.connections {
		c.close()
	}
}
