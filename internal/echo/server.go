// Package echo is the test backend: HTTP/1.1, HTTP/2 and gRPC on one port. It runs on the gateway's
// engine, so that it is seldom the slowest part of a measurement.
package echo

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/admin"
	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/logqueue"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/export"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
)

// A connection idles for longer than a gateway keeps one, so that the gateway is the side that closes.
var timeouts = conn.ServerTimeouts{Head: 10 * time.Second, Idle: 5 * time.Minute}

// Options say where and how to serve.
type Options struct {
	loop.Options
	Listen string
	// TLS is nil for a plain port.
	TLS *tls.Config
	// Admin is the address for metrics, health and profiles, or empty.
	Admin string
}

// A Server is running from Start until Shutdown or Close.
type Server struct {
	group        *loop.Group
	port         *loop.Listener
	admin        *admin.Port
	servers      []*conn.Server // one for each loop
	handlers     []*handler     // likewise
	shuttingDown atomic.Bool
	log          *slog.Logger
}

// Start runs a server. When it returns, its ports are open.
func Start(options Options) (*Server, error) {
	options.Log = logqueue.Wrap(options.Log)
	group, err := loop.NewGroup(options.Options)
	if err != nil {
		return nil, err
	}
	tlsConfig := options.TLS.Clone()
	if tlsConfig != nil {
		tlsConfig.NextProtos = conn.ServerProtocols()
	}
	s := &Server{group: group, log: options.Log}
	for _, l := range group.Loops {
		h := newHandler(conn.NewLocal(l))
		s.handlers = append(s.handlers, h)
		s.servers = append(s.servers, &conn.Server{Local: h.local, Handler: h, TLS: tlsConfig, Timeouts: timeouts})
	}
	group.Start()
	s.port, err = group.Listen(options.Listen, func(c *loop.Conn) { s.servers[c.Loop().Index()].Serve(c) })
	if err == nil && options.Admin != "" {
		s.admin, err = admin.Start(options.Admin, admin.Sources{Metrics: export.Collector(s.report), Ready: func() bool { return !s.shuttingDown.Load() }})
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Address is where the server was bound.
func (s *Server) Address() netip.AddrPort { return s.port.Address() }

// AdminAddress is where the admin port was bound, or zero.
func (s *Server) AdminAddress() netip.AddrPort {
	if s.admin == nil {
		return netip.AddrPort{}
	}
	return s.admin.Address()
}

func (s *Server) report(snapshot *counters.Snapshot) {
	const label = "echo"
	snapshot.MessagesDropped = logqueue.Dropped(s.log)
	s.group.Each(func(l *loop.Loop) {
		server, h := s.servers[l.Index()], s.handlers[l.Index()]
		snapshot.AddInFlight(h.inFlight)
		snapshot.AddRoute(label, &h.counters)
		snapshot.AddListener(label, &counters.Listener{Open: server.Connections(), Accepted: server.Accepted, Refused: h.refusals})
	})
}

// Shutdown closes the port, and lets open requests finish until ctx ends. It returns how many
// connections it had to cut.
func (s *Server) Shutdown(ctx context.Context) (cut int) {
	defer s.Close()
	s.shuttingDown.Store(true)
	s.port.Close()
	s.group.Each(func(l *loop.Loop) {
		s.handlers[l.Index()].endWatches()
		s.servers[l.Index()].Drain()
	})
	wait.Until(ctx, func() bool { return s.group.Accepted() == 0 })
	return s.group.Accepted()
}

// Close stops the server at once, and cuts every connection.
func (s *Server) Close() {
	if s.admin != nil {
		s.admin.Close()
	}
	s.group.Stop()
}
