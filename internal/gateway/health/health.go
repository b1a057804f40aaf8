// Package health asks one server whether it is well: over HTTP, by gRPC's health service, or by
// connecting. Checks are rare and run off the event loops, so they use net/http.
package health

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
)

// maxResponse is how much of a response is read.
const maxResponse = 64 << 10

// ErrUnimplemented is the result of a gRPC check on a server that answers, but has no health service.
// gRPC's own clients count such a server as healthy.
var ErrUnimplemented = errors.New("the server has no gRPC health service")

// A Kind is a way to check.
type Kind uint8

// The kinds. Auto is HTTP if the check has a path, GRPC for a gRPC server, and otherwise TCP.
const (
	Auto Kind = iota
	HTTP
	GRPC
	TCP
)

// A Check says how servers are checked.
type Check struct {
	Kind              Kind
	Interval, Timeout time.Duration
	// Rise passes in a row make a server healthy, and Fall failures unhealthy.
	Rise, Fall int

	Host     string // in place of the server's own authority
	Path     string
	Statuses []int // by default 200 to 399
	Service  string
}

// A Server is what to check.
type Server struct {
	conn.Target
	Authority string
	GRPC      bool
}

// Run makes one check, on a new connection: that is what the next request may need.
func (c *Check) Run(ctx context.Context, s Server) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go c.expire(ctx, cancel)
	var err error
	switch {
	case c.Kind == HTTP, c.Kind == Auto && c.Path != "":
		err = c.overHTTP(ctx, s)
	case c.Kind == GRPC, c.Kind == Auto && (s.GRPC || c.Service != ""):
		err = c.overGRPC(ctx, s)
	default:
		err = connect(ctx, s)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// expire ends a check at its timeout. It waits in steps, so that a pause of this process, however long,
// uses up only one of them and is not blamed on the server.
func (c *Check) expire(ctx context.Context, cancel context.CancelCauseFunc) {
	const steps = 8
	for range steps {
		if !wait.For(ctx, c.Timeout/steps) {
			return
		}
	}
	cancel(fmt.Errorf("no answer within %v", c.Timeout))
}

func dial(ctx context.Context, s Server) (net.Conn, error) {
	if s.Address.Unix != "" {
		return new(net.Dialer).DialContext(ctx, "unix", s.Address.Unix)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", s.Address.TCP.String())
}

func connect(ctx context.Context, s Server) error {
	c, err := dial(ctx, s)
	if err != nil {
		return err
	}
	defer c.Close()
	if s.TLS != nil {
		return tls.Client(c, s.TLS).HandshakeContext(ctx)
	}
	return nil
}

func (c *Check) overHTTP(ctx context.Context, s Server) error {
	response, err := c.exchange(ctx, s, cmp.Or(c.Path, "/"), nil)
	switch {
	case err != nil:
		return err
	case slices.Contains(c.Statuses, response.status), len(c.Statuses) == 0 && response.status < 400:
		return nil
	}
	return fmt.Errorf("status %d", response.status)
}

// overGRPC calls grpc.health.v1.Health/Check, whose two messages have one field each.
func (c *Check) overGRPC(ctx context.Context, s Server) error {
	const prefixSize, serving = 5, 1
	request := protowire.AppendString(protowire.AppendTag(make([]byte, prefixSize), 1, protowire.BytesType), c.Service)
	binary.BigEndian.PutUint32(request[1:], uint32(len(request)-prefixSize))
	s.Protocol = conn.HTTP2
	response, err := c.exchange(ctx, s, "/grpc.health.v1.Health/Check", request)
	if err != nil {
		return err
	}
	if response.unimplemented() {
		return ErrUnimplemented
	}
	if status := response.grpcStatus; status != "0" {
		return fmt.Errorf("HTTP status %d with grpc-status %q", response.status, status)
	}
	var state uint64
	for body := response.body[min(len(response.body), prefixSize):]; len(body) > 0; {
		number, kind, n := protowire.ConsumeField(body)
		if n < 0 {
			return protowire.ParseError(n)
		}
		if number == 1 && kind == protowire.VarintType {
			state, _ = protowire.ConsumeVarint(body[1:])
		}
		body = body[n:]
	}
	if state != serving {
		return errors.New("the health service does not say SERVING")
	}
	return nil
}

type result struct {
	status     int
	grpcStatus string
	body       []byte
}

// unimplemented also holds for a bare 404, which is how gRPC's clients read one. A server whose calls go
// through an HTTP router gives that for a service that it lacks.
func (r result) unimplemented() bool {
	const code = "12"
	return r.grpcStatus == code || r.grpcStatus == "" && r.status == http.StatusNotFound
}

// exchange sends a GET, or a gRPC call if there is a message.
func (c *Check) exchange(ctx context.Context, s Server, path string, message []byte) (result, error) {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return dial(ctx, s) },
		Protocols:   new(http.Protocols), DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxResponse,
	}
	defer transport.CloseIdleConnections()
	transport.Protocols.SetHTTP1(s.Protocol != conn.HTTP2)
	scheme := "http://"
	if s.TLS != nil {
		scheme = "https://"
		transport.TLSClientConfig = s.Protocol.ClientTLS(s.TLS, "")
		transport.Protocols.SetHTTP2(s.Protocol != conn.HTTP1)
	} else {
		transport.Protocols.SetUnencryptedHTTP2(s.Protocol == conn.HTTP2)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+s.Authority+path, bytes.NewReader(message))
	if err != nil {
		return result{}, err
	}
	request.Host = cmp.Or(c.Host, s.Authority)
	request.Header.Set("User-Agent", "fullbore-health")
	if message != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/grpc")
		request.Header.Set("TE", "trailers")
	}
	response, err := transport.RoundTrip(request)
	if _, quotesLine := errors.AsType[textproto.ProtocolError](err); quotesLine { // which may be a cookie
		return result{}, errors.New("the response has a malformed header")
	}
	if err != nil {
		return result{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponse))
	return result{response.StatusCode, cmp.Or(response.Trailer.Get("Grpc-Status"), response.Header.Get("Grpc-Status")), body}, err
}
