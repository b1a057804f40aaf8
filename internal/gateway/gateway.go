// Package gateway puts a running gateway together from a configuration: loops, listeners, upstreams,
// a forwarder on each loop, and the admin port.
package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/logqueue"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/memory"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/gateway/accesslog"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/buffer"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/handler"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/policy"
	"github.com/fullbore-go/fullbore/internal/gateway/proxy"
	"github.com/fullbore-go/fullbore/internal/gateway/tracing"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// Options say how a gateway fits into its process. The zero value suits an embedded one.
type Options struct {
	loop.Options
	// Resolver defaults to the system's.
	Resolver upstream.Resolver
	// Group, if set, is used in place of new loops and is not started: a simulation steps it itself.
	Group *loop.Group
	// Seed decides ties between servers, and is random unless set.
	Seed uint64
	// Sockets are used in place of new ones, by the listeners that they match. Start closes the others.
	Sockets []Socket
}

// A Gateway is running from Start until Shutdown or Close.
type Gateway struct {
	log       *slog.Logger
	monitor   *upstream.Monitor
	group     *loop.Group
	workers   []worker
	seed      uint64
	accessLog *accesslog.Log
	policies  *policy.Holder
	tracing   *tracing.Holder
	budget    *memory.Budget
	bodies    *buffer.Disk
	cache     *cache.Cache
	started   time.Time

	serving       context.Context // ends when shutting down begins
	beginShutdown context.CancelFunc
	handedOver    atomic.Bool
	inherited     *inheritance // empty once Start has returned

	reloads, reloadFailures atomic.Uint64
	lastReload              atomic.Pointer[reloadOutcome]

	reloading  sync.Mutex // held from loading to commit, so that an older file never replaces a newer one
	changing   sync.Mutex // held by a reload, by SetServers, or by a step of shutting down
	closed     bool
	serversSet map[string]bool // the upstreams whose servers SetServers has replaced since the last reload
	current    atomic.Pointer[generation]
}

// A worker holds the gateway's state on one event loop.
type worker struct {
	local     *conn.Local
	forwarder *proxy.Forwarder
	accessLog *accesslog.Buffer
	handlers  *handler.Runner
}

// Start runs a gateway from a valid configuration. When it returns, every port is open.
func Start(cfg *config.Config, options Options) (*Gateway, error) {
	inherited := inherit(options.Sockets, cfg)
	defer inherited.closeUnused()
	if err := inherited.check(); err != nil {
		return nil, err
	}
	options.Log = logqueue.Wrap(options.Log)
	g := &Gateway{log: options.Log, group: options.Group, policies: policy.NewHolder(options.Log), inherited: inherited}
	if options.Resolver == nil {
		options.Resolver = upstream.SystemResolver
	}
	g.monitor = upstream.NewMonitor(options.Resolver, g.log)
	g.serving, g.beginShutdown = context.WithCancel(context.Background())
	if g.group == nil {
		var err error
		g.group, err = loop.NewGroup(options.Options)
		if err != nil {
			return nil, err
		}
		g.group.Start()
	}
	g.budget = memory.New(memory.Options{Dedicated: options.Hold != loop.Shared, Log: g.log})
	if options.Group == nil { // a simulation must not depend on the real memory
		g.group.UseBudget(g.budget)
		g.cache = cache.New(g.budget, nil)
	} else {
		g.cache = cache.New(nil, upstream.HashKey)
	}
	g.bodies = buffer.NewDisk(g.log)
	g.accessLog = accesslog.New(g.log)
	g.tracing = tracing.NewHolder(g.log, options.Hold != loop.Shared)
	g.workers = make([]worker, len(g.group.Loops))
	g.started = time.Now()
	g.current.Store(&generation{config: &config.Config{}})
	g.seed = cmp.Or(options.Seed, rand.Uint64())
	g.group.Each(func(l *loop.Loop) {
		w := &g.workers[l.Index()]
		w.local = conn.NewLocal(l)
		w.accessLog = g.accessLog.NewBuffer(l)
		w.handlers = handler.NewRunner(l, g.log)
		w.forwarder = proxy.NewForwarder(w.local, w.handlers, w.accessLog, g.bodies, g.cache, g.seed)
	})
	if err := g.apply(cfg); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Addresses are where the listeners were bound, in the order of the configuration.
func (g *Gateway) Addresses() (addresses []netip.AddrPort) {
	for _, ln := range g.current.Load().listeners {
		addresses = append(addresses, ln.socket.Address())
	}
	return addresses
}

// AdminAddress is where the admin port was bound, or zero.
func (g *Gateway) AdminAddress() netip.AddrPort {
	if port := g.current.Load().admin; port != nil {
		return port.Address()
	}
	return netip.AddrPort{}
}

func (g *Gateway) ready() bool { return g.serving.Err() == nil }

// InFlight counts the requests that have begun and not ended.
func (g *Gateway) InFlight() int {
	var s metrics.Snapshot
	g.report(&s)
	return s.InFlight()
}

func (g *Gateway) report(s *metrics.Snapshot) {
	s.LogDropped = g.accessLog.Dropped()
	s.Spans = g.tracing.Counts()
	s.Reloads = g.reloads.Load()
	s.ReloadFailures = g.reloadFailures.Load()
	if last := g.lastReload.Load(); last != nil {
		s.ReloadError = last.err
		s.ReloadedAt = last.at
	}
	current := g.current.Load()
	s.Config = *current.config
	s.Certificates = current.certificates.With(current.managed.Report())
	s.MessagesDropped = logqueue.Dropped(g.log)
	s.BufferedOnDisk = g.bodies.Used()
	s.Memory = g.budget.Stats()
	s.Cache = g.cache.Stats()
	g.group.Each(func(l *loop.Loop) {
		g.workers[l.Index()].forwarder.Report(s)
		for _, ln := range current.listeners {
			ln.report(l, s)
		}
	})
	for _, u := range current.upstreams {
		s.AddUnused(u, loop.Clock())
	}
}

// Shutdown stops the gateway as its configuration says: not ready for the delay, then closed to new
// connections, and then waiting for the open ones up to the timeout. It is cut short if ctx ends, and
// returns how many connections it had to cut.
func (g *Gateway) Shutdown(ctx context.Context) (cut int) {
	defer g.Close()
	g.beginShutdown()
	plan := g.current.Load().config.Shutdown
	if g.handedOver.Load() {
		plan.Timeout = g.awaitDeparture(ctx, plan.Timeout)
	} else {
		wait.For(ctx, plan.Delay)
	}
	g.changing.Lock()
	for _, ln := range g.current.Load().listeners {
		ln.socket.Close()
		g.group.Each(ln.drain)
	}
	g.changing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, plan.Timeout)
	defer cancel()
	wait.Until(ctx, func() bool { return g.group.Accepted() == 0 })
	g.awaitCopies(ctx)
	return g.group.Accepted()
}

// awaitCopies lets the copies of the last requests reach their mirrors. A mirror that hangs delays the exit little.
func (g *Gateway) awaitCopies(ctx context.Context) {
	const maxWait = time.Second
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	for _, u := range g.current.Load().upstreams {
		wait.Until(ctx, func() bool { return u.Mirrored.Copies.Load() == 0 })
	}
}

// Close stops the gateway at once, and cuts every connection.
func (g *Gateway) Close() {
	g.beginShutdown()
	g.changing.Lock()
	defer g.changing.Unlock()
	if g.closed {
		return
	}
	g.closed = true
	if port := g.current.Load().admin; port != nil {
		port.Close()
	}
	g.budget.Close()
	g.group.Stop()
	g.cache.Close()
	g.policies.Close()
	for _, w := range g.workers {
		w.accessLog.Flush()
		w.handlers.Close()
	}
	g.accessLog.Close()
	g.tracing.Close(g.current.Load().tracer)
	for _, u := range g.current.Load().upstreams {
		u.Stop()
	}
	g.current.Load().managed.Close()
	g.monitor.Close()
	logqueue.Flush(g.log)
}
