// Package gateway puts a running gateway together from a configuration: loops, listeners, upstreams,
// a forwarder on each loop, and the admin port.
package gateway

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/admin"
	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/metrics"
	"github.com/fullbore-go/fullbore/internal/policy"
	"github.com/fullbore-go/fullbore/internal/proxy"
	"github.com/fullbore-go/fullbore/internal/upstream"
)

// Options are the surroundings of a gateway. The zero value suits one inside another program.
type Options struct {
	loop.Options
	// Resolver defaults to the system's.
	Resolver upstream.Resolver
	// Group, if set, is used in place of new loops and is not started: a simulation turns it by hand.
	Group *loop.Group
	// Seed decides ties between servers, and is random unless set.
	Seed uint64
}

// A Gateway is running from Start until Shutdown or Close.
type Gateway struct {
	config     *config.Config
	log        *slog.Logger
	group      *loop.Group
	locals     []*conn.Local
	forwarders []*proxy.Forwarder
	upstreams  map[string]*upstream.Upstream
	policies   *policy.Holder
	listeners  []*listener
	admin      *admin.Port
	leaving    atomic.Bool
}

// A listener is one port, with a server and an entrance on each loop.
type listener struct {
	name      string
	port      *loop.Listener
	servers   []conn.Server
	entrances []proxy.Entrance
}

// Start runs a gateway from a valid configuration. When it returns, every port is open.
func Start(cfg *config.Config, options Options) (*Gateway, error) {
	options.Log = cmp.Or(options.Log, slog.Default())
	g := &Gateway{config: cfg.WithDefaults(), log: options.Log, group: options.Group, upstreams: map[string]*upstream.Upstream{}}
	g.policies = policy.NewHolder(g.log)
	if g.group == nil {
		var err error
		if g.group, err = loop.NewGroup(options.Options); err != nil {
			return nil, err
		}
		g.group.Start()
	}
	if err := g.start(options); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (g *Gateway) start(options Options) error {
	if err := g.startUpstreams(options.Resolver); err != nil {
		return err
	}
	table, err := proxy.Compile(g.config, g.upstreams, g.policies)
	if err != nil {
		return err
	}
	seed := cmp.Or(options.Seed, rand.Uint64())
	for _, l := range g.group.Loops {
		local := conn.NewLocal(l)
		g.locals, g.forwarders = append(g.locals, local), append(g.forwarders, proxy.NewForwarder(local, table, seed))
	}
	for _, spec := range g.config.Listen {
		if err := g.listen(spec); err != nil {
			return err
		}
	}
	if g.config.Admin.Address == "" {
		return nil
	}
	g.admin, err = admin.Start(admin.Options{
		Address: g.config.Admin.Address, Pprof: g.config.Admin.Pprof,
		Metrics: metrics.Collector(g.report), Ready: func() bool { return !g.leaving.Load() },
	})
	return err
}

func (g *Gateway) startUpstreams(resolve upstream.Resolver) error {
	if resolve == nil {
		resolve = upstream.SystemResolver
	}
	for name, u := range g.config.Upstreams {
		spec, err := proxy.UpstreamSpec(name, u)
		if err != nil {
			return err
		}
		g.upstreams[name] = upstream.Start(spec, resolve, g.log)
	}
	for _, u := range g.upstreams {
		u.AwaitNames()
	}
	return nil
}

func (g *Gateway) listen(spec config.Listener) error {
	secure, err := spec.TLSConfig()
	if err != nil {
		return fmt.Errorf("listener %s: %w", spec.Name, err)
	}
	if secure != nil {
		secure.NextProtos = conn.ServerProtocols()
	}
	ln := &listener{name: spec.Name, servers: make([]conn.Server, len(g.locals)), entrances: make([]proxy.Entrance, len(g.locals))}
	for i, local := range g.locals {
		ln.entrances[i] = proxy.Entrance{Forwarder: g.forwarders[i], Listener: spec.Name}
		ln.servers[i] = conn.Server{Local: local, Handler: &ln.entrances[i], TLS: secure, Timeouts: conn.ServerTimeouts(spec.Timeouts)}
	}
	ln.port, err = g.group.Listen(spec.Address, func(c *loop.Conn) { ln.servers[c.Loop().Index()].Serve(c) })
	if err != nil {
		return err
	}
	g.listeners = append(g.listeners, ln)
	return nil
}

// Addresses are where the listeners were bound, in the order of the configuration.
func (g *Gateway) Addresses() []netip.AddrPort {
	addresses := make([]netip.AddrPort, len(g.listeners))
	for i, ln := range g.listeners {
		addresses[i] = ln.port.Address()
	}
	return addresses
}

// AdminAddress is where the admin port was bound, or zero.
func (g *Gateway) AdminAddress() netip.AddrPort {
	if g.admin == nil {
		return netip.AddrPort{}
	}
	return g.admin.Address()
}

// InFlight counts the requests that have begun and not ended.
func (g *Gateway) InFlight() int {
	var s metrics.Snapshot
	g.report(&s)
	return s.InFlight()
}

func (g *Gateway) report(s *metrics.Snapshot) {
	g.group.Each(func(l *loop.Loop) {
		g.forwarders[l.Index()].Report(s)
		for _, ln := range g.listeners {
			server := &ln.servers[l.Index()]
			s.AddListener(ln.name, &metrics.Listener{Open: server.Connections(), Accepted: server.Accepted, Refused: ln.entrances[l.Index()].Refusals})
		}
	})
}

// Shutdown stops the gateway as its configuration says: not ready for the delay, then closed to new
// connections, and then waiting for the open ones up to the timeout. It is cut short if ctx ends, and
// returns how many connections it had to cut.
func (g *Gateway) Shutdown(ctx context.Context) (cut int) {
	defer g.Close()
	g.leaving.Store(true)
	pause(ctx, g.config.Shutdown.Delay)
	for _, ln := range g.listeners {
		ln.port.Close()
	}
	g.group.Each(func(l *loop.Loop) {
		for _, ln := range g.listeners {
			ln.servers[l.Index()].Drain()
		}
	})
	ctx, cancel := context.WithTimeout(ctx, g.config.Shutdown.Timeout)
	defer cancel()
	for g.group.Accepted() > 0 && ctx.Err() == nil {
		pause(ctx, 10*time.Millisecond)
	}
	return g.group.Accepted()
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Close stops the gateway at once, and cuts every connection.
func (g *Gateway) Close() {
	g.leaving.Store(true)
	if g.admin != nil {
		g.admin.Close()
	}
	g.group.Stop()
	g.policies.Close()
	for _, u := range g.upstreams {
		u.Stop()
	}
}
