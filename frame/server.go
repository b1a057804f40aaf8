package frame

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/logqueue"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/export"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
	wire "github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

const (
	defaultFrameTimeout = 10 * time.Second
	defaultMaxBlocking  = 128
	maxBlockingBytes    = 4 << 20
)

// ServerOptions configure a Server. A zero value means the default.
type ServerOptions struct {
	Layout *Layout
	// Login, if set, makes clients log in first, with Conn in the default layout. It gets the
	// credential as the payload, and may be Blocking. Any status but OK ends the connection, and
	// requests that come earlier are answered NotProcessed. Without it, every log-in succeeds.
	Login Handler
	// TLS, if set, makes the server speak TLS.
	TLS *tls.Config

	// MaxFrameSize is the size of the largest request, with its header. The default is 1 MiB.
	MaxFrameSize int
	// MaxConnections is how many clients may be connected at once. By default there is no limit.
	MaxConnections int
	// MaxBlocking is how many Blocking handlers may run for one connection before it is no longer
	// read. The default is 128. With 1, a connection's requests are handled strictly in order.
	MaxBlocking int
	// FrameTimeout is how long a client may stop inside a frame, or take over a TLS handshake or a
	// needed log-in. The default is 10 seconds.
	FrameTimeout time.Duration
	// IdleTimeout closes a connection that has had no traffic for so long. By default none is.
	IdleTimeout time.Duration

	// Log is told why connections were closed. The default is slog's. The server never waits for it:
	// it is called on a goroutine of its own, and if it falls far behind, records are dropped.
	Log *slog.Logger
}

// A Server answers requests on one event loop for each core, from Listen until Shutdown or Close.
type Server struct {
	group       *loop.Group
	port        *loop.Listener
	servers     []framed.Server
	dispatchers []*dispatcher
	ctx         context.Context // ends with Close
	cancel      context.CancelFunc
	log         *slog.Logger
}

// Listen opens a TCP address, such as ":8888", and serves it in the background. options may be nil.
func Listen(address string, handler Handler, options *ServerOptions) (*Server, error) {
	o := *cmp.Or(options, &ServerOptions{})
	settings, err := o.settings(handler)
	if err != nil {
		return nil, fmt.Errorf("frame: %w", err)
	}
	o.Log = logqueue.Wrap(o.Log)
	s := &Server{log: o.Log}
	s.group, err = loop.NewGroup(loop.Options{Log: o.Log})
	if err != nil {
		return nil, fmt.Errorf("frame: %w", err)
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.servers = make([]framed.Server, len(s.group.Loops))
	for i, l := range s.group.Loops {
		d := &dispatcher{handler: handler, login: o.Login, headerSize: settings.Layout.RequestHeader, loop: l, ctx: s.ctx, log: o.Log}
		d.request.dispatcher = d
		s.dispatchers = append(s.dispatchers, d)
		s.servers[i] = framed.Server{Settings: settings, Handler: d, Log: o.Log}
		if settings.Layout == wire.Default {
			s.servers[i].BatchHandler = d
		}
	}
	s.port, err = s.group.Listen(address, func(c *loop.Conn) { s.accept(c, o.MaxConnections) })
	if err != nil {
		s.Close()
		return nil, err
	}
	s.group.Start()
	return s, nil
}

func (o *ServerOptions) settings(handler Handler) (*framed.Settings, error) {
	layout := o.Layout.orDefault()
	switch {
	case handler == nil:
		return nil, errors.New("the handler is nil")
	case o.Login != nil && !layout.Login.Exists:
		return nil, errors.New("the layout has no command for Login; give it requests.login")
	case min(o.MaxConnections, o.MaxBlocking) < 0 || min(o.FrameTimeout, o.IdleTimeout) < 0:
		return nil, errors.New("a limit or timeout in ServerOptions is negative")
	case o.MaxFrameSize != 0 && o.MaxFrameSize < layout.RequestHeader:
		return nil, fmt.Errorf("MaxFrameSize is less than the header's %d bytes", layout.RequestHeader)
	case o.TLS != nil && !hasCertificate(o.TLS):
		return nil, errors.New("the TLS configuration has no certificate")
	}
	return &framed.Settings{
		Layout: layout, TLS: o.TLS, NeedsLogin: o.Login != nil, MaxSize: cmp.Or(o.MaxFrameSize, wire.DefaultLimit),
		MaxOwed: cmp.Or(o.MaxBlocking, defaultMaxBlocking), MaxOwedBytes: maxBlockingBytes,
		FrameTimeout: cmp.Or(o.FrameTimeout, defaultFrameTimeout), IdleTimeout: o.IdleTimeout,
	}, nil
}

func hasCertificate(c *tls.Config) bool {
	return len(c.Certificates) > 0 || c.GetCertificate != nil || c.GetConfigForClient != nil
}

func (s *Server) accept(c *loop.Conn, limit int) {
	server := &s.servers[c.Loop().Index()]
	if limit > 0 && s.group.Accepted() > limit {
		server.TurnAway(c, "too_many_connections", fmt.Errorf("MaxConnections is %d", limit))
		return
	}
	server.Serve(c)
}

// Addr is where the server listens.
func (s *Server) Addr() netip.AddrPort { return s.port.Address() }

// Metrics returns the server's metrics, named fullbore_frame_…, for a Prometheus registry.
func (s *Server) Metrics() prometheus.Collector {
	return export.FrameCollector(func(snapshot *counters.Snapshot) {
		s.group.Each(func(l *loop.Loop) { snapshot.AddFrames(s.Addr().String(), &s.servers[l.Index()].Counts) })
	})
}

// Shutdown frees the port, and closes each connection once it has the replies that it is owed. Later
// requests are answered NotProcessed, or never read. It also waits for the Blocking handlers of clients
// that have left. If ctx ends first, Shutdown cuts the connections that remain and returns its error.
// A handler must not wait for it.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.Close()
	s.port.Close()
	s.group.Each(func(l *loop.Loop) { s.servers[l.Index()].Drain() })
	if !wait.Until(ctx, func() bool { return !s.busy() }) {
		return ctx.Err()
	}
	return nil
}

// busy looks at the connections first, since only they start handlers.
func (s *Server) busy() bool {
	return s.group.Accepted() > 0 || slices.ContainsFunc(s.dispatchers, func(d *dispatcher) bool { return d.running.Load() > 0 })
}

// Close cuts every connection at once. Only a Blocking handler may call it.
func (s *Server) Close() {
	s.group.Stop()
	s.cancel()
	logqueue.Flush(s.log)
}
