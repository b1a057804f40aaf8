package warm

import (
	"bytes"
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

// keepIdle is how long an unused connection is kept.
const keepIdle = 30 * time.Second

// readBuffers hold a whole head. Bodies pass through them, and go nowhere.
var readBuffers = sync.Pool{New: func() any { return new([2 * message.MaxHeadSize]byte) }}

var (
	errSilent = errors.New("the connection closed before a reply")
	errCut    = errors.New("the body was cut short")
)

// A link is a blocking HTTP/1.1 connection. A goroutine for each keeps a task's steps, waits and
// retries in one straight line; the engine's codec keeps it free of garbage.
type link struct {
	route
	conn      net.Conn
	unwatch   func() bool
	idleSince time.Time
	used      bool
}

func dial(ctx context.Context, to route, base *tls.Config, deadline time.Time) (*link, error) {
	c, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "tcp", to.address)
	if err != nil {
		return nil, err
	}
	l := &link{route: to, conn: c, unwatch: context.AfterFunc(ctx, func() { _ = c.Close() })}
	if to.serverName == "" {
		return l, nil
	}
	settings := base.Clone()
	settings.ServerName, settings.NextProtos = to.serverName, []string{"http/1.1"}
	secure := tls.Client(c, settings)
	l.conn = secure
	if err := errors.Join(c.SetDeadline(deadline), secure.Handshake()); err != nil {
		l.close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return l, nil
}

func (l *link) close() {
	l.unwatch()
	_ = l.conn.Close()
}

// A reply is a head, and the size of the body that was dropped.
type reply struct {
	message.Head
	text  []byte
	bytes int64
	// connectionHeader is where "Connection: keep-alive" stood. The decoder removes it from Fields.
	connectionHeader headerPosition
}

type headerPosition int

const (
	noHeader headerPosition = iota
	amongHeaders
	lastHeader
)

func findConnectionHeader(rawHeaders []byte) headerPosition {
	_, after, found := bytes.Cut(rawHeaders, []byte("\r\nConnection: keep-alive\r\n"))
	switch {
	case !found:
		return noHeader
	case string(after) == "\r\n":
		return lastHeader
	}
	return amongHeaders
}

func (r *reply) field(name string) (value string) {
	for _, f := range r.Fields {
		if message.EqualFold(f.Name, name) {
			if value != "" {
				value += ", "
			}
			value += string(f.Value)
		}
	}
	return value
}

// exchange sends a request and reads its whole reply. It reports whether the link can be used again.
func (l *link) exchange(request []byte, isHEAD bool, deadline time.Time, into *reply, scratch *message.Head) (keep bool, err error) {
	into.Status, into.bytes = 0, 0
	_ = l.conn.SetDeadline(deadline) // a closed connection shows in the write
	if _, err := l.conn.Write(request); err != nil {
		return false, fmt.Errorf("%w: %w", errSilent, err)
	}
	buf := readBuffers.Get().(*[2 * message.MaxHeadSize]byte)
	defer readBuffers.Put(buf)
	decoder := h1.Decoder{Unfold: true}
	var unread []byte
	for {
		n, readErr := l.conn.Read(buf[copy(buf[:], unread):])
		unread, err = into.take(&decoder, buf[:len(unread)+n], isHEAD, scratch)
		if err != nil {
			return false, err
		}
		switch {
		case into.Status != 0 && !decoder.InBody():
			return !into.Close && len(unread) == 0 && readErr == nil, nil
		case readErr == nil:
		case errors.Is(readErr, io.EOF) && decoder.EndAtClose():
			return false, nil
		case into.Status == 0:
			return false, fmt.Errorf("%w: %w", errSilent, readErr)
		default:
			return false, fmt.Errorf("%w after %d bytes: %w", errCut, into.bytes, readErr)
		}
	}
}

// take decodes what it can of p, and returns the rest.
func (r *reply) take(decoder *h1.Decoder, p []byte, isHEAD bool, scratch *message.Head) ([]byte, error) {
	for len(p) > 0 && (r.Status == 0 || decoder.InBody()) {
		var used int
		var data []byte
		var err *h1.Error
		if r.Status != 0 {
			used, data, err = decoder.ReadBody(p, scratch)
		} else if used, err = decoder.ReadReply(p, scratch, isHEAD); used > 0 && !scratch.Interim() {
			r.text = r.CopyFrom(scratch, r.text[:0])
			r.connectionHeader = findConnectionHeader(p[:used])
		}
		if err != nil {
			return nil, fmt.Errorf("the reply is not HTTP/1.1: %w", err)
		}
		if used == 0 {
			break
		}
		p, r.bytes = p[used:], r.bytes+int64(len(data))
	}
	return p, nil
}

// idleLinks are the connections between uses, the oldest first.
type idleLinks struct {
	mu    sync.Mutex
	links []*link
}

func (p *idleLinks) get(to route) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := len(p.links) - 1; i >= 0 && time.Since(p.links[i].idleSince) < keepIdle; i-- {
		if l := p.links[i]; l.route == to {
			p.links = slices.Delete(p.links, i, i+1)
			return l
		}
	}
	return nil
}

func (p *idleLinks) put(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.idleSince, l.used = time.Now(), true
	for p.links = append(p.links, l); len(p.links) > maxIdle || l.idleSince.Sub(p.links[0].idleSince) >= keepIdle; {
		p.links[0].close()
		p.links = slices.Delete(p.links, 0, 1)
	}
}

func (p *idleLinks) close() {
	for _, l := range p.links {
		l.close()
	}
}
