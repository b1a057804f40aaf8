package gateway

import (
	"errors"
	"time"

	"github.com/fullbore-go/fullbore/internal/admin"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/inspect"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/status"
)

var errShuttingDown = errors.New("the gateway is shutting down")

type reloadOutcome struct {
	at  time.Time
	err error
}

// Reload replaces the configuration with the valid one that load returns, in one step: each request
// sees all of the old one or all of the new. Only connections that no longer meet their listener's requirements
// are closed. On an error, from load or from a port or file, the old one goes on unchanged.
func (g *Gateway) Reload(load func() (*config.Config, error)) error {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	cfg, err := load()
	if err == nil {
		err = g.apply(cfg)
	}
	g.lastReload.Store(&reloadOutcome{time.Now(), err})
	if err != nil {
		g.accessLog.Reopen() // rotating the log does not depend on a good file
		g.reloadFailures.Add(1)
		return err
	}
	g.reloads.Add(1)
	return nil
}

func (g *Gateway) apply(cfg *config.Config) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	if !g.ready() {
		return errShuttingDown
	}
	c, err := g.prepare(cfg)
	if err != nil {
		return err
	}
	g.commit(c)
	return nil
}

// commit puts a change in force. It cannot fail, and waits only for the loops.
func (g *Gateway) commit(c *change) {
	for u := range c.upstreamsNotIn(c.former) {
		u.Start()
	}
	removed := c.former.portsNotIn(&c.generation)
	for _, p := range removed {
		p.socket.Close()
	}
	for _, ln := range c.listeners {
		if ln.loadedTLS != nil {
			ln.certificates.latest.Store(ln.loadedTLS)
		}
	}
	g.accessLog.MoveTo(c.logFile)
	g.bodies.Configure(c.config.RequestBuffer)
	g.budget.SetLimit(int64(c.config.MaxMemory))
	g.cache.Install(c.config.Cache, c.table.CachePlans())

	// Each loop swaps everything between two events.
	g.group.Each(func(l *loop.Loop) {
		for _, p := range removed {
			p.dismiss(l)
		}
		for _, ln := range c.listeners {
			ln.install(l, c.former.listenerOn(ln.port), c.config.Shutdown.Timeout)
		}
		g.workers[l.Index()].forwarder.Install(c.table)
	})
	g.current.Store(new(c.generation))
	g.serversSet = map[string]bool{}

	for _, p := range c.portsNotIn(c.former) {
		p.socket.Serve(p.serve)
	}
	c.former.managed.StopHostsNotIn(c.managed)
	c.managed.Start()
	c.swapAdmin(g)
	c.releaseFormer()
	g.tracing.Release(c.former.tracer, c.tracer)
}

// releaseFormer stops and frees what only the former generation used.
func (c *change) releaseFormer() {
	for u := range c.former.upstreamsNotIn(&c.generation) {
		u.Stop()
	}
	for _, u := range c.former.upstreams {
		u.LookUpSoon() // operators also reload to have names looked up again
	}
	for _, former := range c.former.listeners {
		if ln := c.listenerOn(former.port); ln == nil || ln.loadedTLS == nil {
			former.certificates.latest.Store(nil)
		}
	}
	if c.former.table != nil {
		c.former.table.Release()
	}
}

func (c *change) swapAdmin(g *Gateway) {
	if c.admin != nil {
		c.admin.AllowPprof(c.config.Admin.Pprof)
	}
	if c.admin == c.former.admin {
		return
	}
	if c.admin != nil {
		page := status.New(g.report, g.takesTraffic, g.started)
		c.admin.Serve(admin.Sources{
			Metrics: metrics.Collector(g.report), Ready: g.takesTraffic, Status: page,
			Requests: inspect.Requests(g.report), Servers: inspect.Servers(g.report), Forwarded: g.group.Dialed, Log: g.log,
		})
	}
	if c.former.admin != nil {
		c.former.admin.Close()
	}
}
