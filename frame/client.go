package frame

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"

	wire "github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

const defaultMaxInFlight = 4096

var (
	// ErrNotSent is part of the error of a request that was not sent, and so is safe to send again.
	// After any other error the outcome is unknown.
	ErrNotSent = errors.New("frame: the request was not sent")
	// ErrClosed is part of the error of a request that met Close or Shutdown.
	ErrClosed = errors.New("frame: the client is closed")
)

// ClientOptions configure a Client. A zero value means the default.
type ClientOptions struct {
	Layout *Layout
	// Credential, unless nil, makes Dial log in with it, with Conn in the default layout.
	Credential []byte
	// TLS, if set, makes the client speak TLS.
	TLS *tls.Config
	// MaxInFlight is how many requests may await their replies; further ones wait. One whose
	// context has ended still counts until its reply comes. The default is 4096.
	MaxInFlight int
	// MaxFrameSize is the size of the largest request or reply, with its header. The default is 1 MiB.
	MaxFrameSize int
}

// A Client is one connection to a server. Any number of goroutines may use it at once: their
// requests are pipelined, and share writes. Once the connection has failed, every request does.
type Client struct {
	conn   net.Conn
	layout *wire.Layout
	limit  int

	room     chan struct{} // holds a token for each request in flight
	writable chan struct{} // wakes the writer
	broken   chan struct{} // closed once err is set
	running  sync.WaitGroup

	mu           sync.Mutex
	pending      wire.Pending[*call]
	abandoned    int    // pending calls that nobody waits for
	out          []byte // what the writer has yet to take
	queued       int64  // bytes that were ever put in out
	shuttingDown bool
	err          error
}

// A call is a request in flight. Whoever takes it from pending wakes its caller, if there still is one.
type call struct {
	command   uint64
	start     int64 // of its bytes in the output
	finished  bool
	abandoned bool
	reply     Reply
	err       error
	done      chan struct{}
}

var calls = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

// Dial connects to a TCP address, such as "localhost:8888". ctx bounds only that, and the log-in.
// options may be nil.
func Dial(ctx context.Context, address string, options *ClientOptions) (*Client, error) {
	o := cmp.Or(options, &ClientOptions{})
	layout := o.Layout.orDefault()
	switch {
	case o.MaxInFlight < 0 || o.MaxFrameSize < 0:
		return nil, errors.New("frame: a limit in ClientOptions is negative")
	case o.Credential != nil && !layout.Login.Exists:
		return nil, errors.New("frame: the layout has no command to send Credential with; give it requests.login")
	}
	dial := new(net.Dialer).DialContext
	if o.TLS != nil {
		dial = (&tls.Dialer{Config: o.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &Client{
		conn: conn, layout: layout, limit: min(cmp.Or(o.MaxFrameSize, wire.DefaultLimit), layout.MaxSize()),
		room:     make(chan struct{}, min(cmp.Or(o.MaxInFlight, defaultMaxInFlight), layout.MaxPending())),
		writable: make(chan struct{}, 1), broken: make(chan struct{}), pending: wire.NewPending[*call](layout),
	}
	c.running.Go(c.read)
	c.running.Go(c.write)
	if o.Credential != nil {
		if err := c.logIn(ctx, o.Credential); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

func (c *Client) logIn(ctx context.Context, credential []byte) error {
	reply, err := c.Call(ctx, c.layout.Login.Command, credential)
	switch {
	case err != nil:
		return fmt.Errorf("frame: log in: %w", err)
	case reply.Status != OK:
		return fmt.Errorf("frame: the server refused the log-in with status %#02x", reply.Status)
	}
	return nil
}

// Submit sends the layout's usual request, and waits for its reply or for ctx to end. A reply is no
// error, whatever its status.
func (c *Client) Submit(ctx context.Context, payload []byte) (Reply, error) {
	return c.Call(ctx, c.layout.Submit, payload)
}

// Call is Submit for any of the layout's commands.
func (c *Client) Call(ctx context.Context, command uint64, payload []byte) (Reply, error) {
	request, err := c.send(ctx, command, payload)
	if err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	select {
	case <-request.done:
	case <-ctx.Done():
		if c.abandon(request) {
			return Reply{}, ctx.Err()
		}
		<-request.done
	}
	reply, err := request.reply, request.err
	*request = call{done: request.done}
	calls.Put(request)
	return reply, err
}

func (c *Client) send(ctx context.Context, command uint64, payload []byte) (*call, error) {
	size := c.layout.RequestHeader + len(payload)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case size > c.limit:
		return nil, fmt.Errorf("its %d bytes are over the limit of %d", size, c.limit)
	case !c.layout.Allows(command):
		return nil, fmt.Errorf("the layout has no request with command %#02x", command)
	}
	select {
	case c.room <- struct{}{}:
	case <-c.broken:
		return nil, c.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || c.shuttingDown {
		<-c.room
		return nil, cmp.Or(c.err, ErrClosed)
	}
	request := calls.Get().(*call)
	request.command, request.start = command, c.queued
	c.queue(c.layout.AppendRequest(c.out, command, c.pending.Add(request), payload))
	return request, nil
}

// queue takes c.out with a frame appended.
func (c *Client) queue(out []byte) {
	c.queued += int64(len(out) - len(c.out))
	c.out = out
	c.wakeWriter()
}

func (c *Client) wakeWriter() {
	select {
	case c.writable <- struct{}{}:
	default:
	}
}

// abandon reports whether the call was still pending. It keeps its id, so that a late reply cannot
// pass for another request's.
func (c *Client) abandon(request *call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if request.finished {
		return false
	}
	request.abandoned = true
	c.abandoned++
	return true
}

// Shutdown ends the client's output, which makes a server that holds back replies send them. It waits
// for the server to close, or for ctx to end, and then closes the client.
func (c *Client) Shutdown(ctx context.Context) error {
	defer c.Close()
	c.mu.Lock()
	c.shuttingDown = true
	c.mu.Unlock()
	c.wakeWriter()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.broken:
	}
	if errors.Is(c.err, ErrClosed) {
		return nil
	}
	return c.err
}

// Close cuts the connection. Requests in flight fail with ErrClosed.
func (c *Client) Close() {
	c.fail(ErrClosed)
	c.running.Wait()
}

func (c *Client) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failLocked(err)
}

func (c *Client) failLocked(err error) {
	if c.err != nil {
		return
	}
	c.err = err
	close(c.broken)
	taken := c.queued - int64(len(c.out))
	notSent := fmt.Errorf("%w: %w", ErrNotSent, err)
	for request := range c.pending.All() {
		if (*request).start >= taken {
			(*request).finish(Reply{}, notSent)
		} else {
			(*request).finish(Reply{}, err)
		}
	}
	c.pending = wire.NewPending[*call](c.layout)
	c.out = nil
	conn := c.conn
	if tlsConn, ok := conn.(*tls.Conn); ok {
		conn = tlsConn.NetConn() // closing TLS can wait for a peer that does not read
	}
	_ = conn.Close()
}

func (request *call) finish(reply Reply, err error) {
	request.finished = true
	request.reply = reply
	request.err = err
	request.done <- struct{}{}
}
