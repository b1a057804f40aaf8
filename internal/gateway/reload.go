package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/fullbore-go/fullbore/internal/accesslog"
	"github.com/fullbore-go/fullbore/internal/admin"
	"github.com/fullbore-go/fullbore/internal/admin/status"
	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/metrics"
	"github.com/fullbore-go/fullbore/internal/proxy"
	"github.com/fullbore-go/fullbore/internal/relay"
	"github.com/fullbore-go/fullbore/internal/upstream"
)

var errLeaving = errors.New("the gateway is shutting down")

// Reload replaces the configuration with the valid one that load returns. No request or connection
// is cut. On an error, from load or from a port or file, the old one goes on unchanged.
func (g *Gateway) Reload(load func() (*config.Config, error)) error {
	cfg, err := load()
	if err == nil {
		err = g.apply(cfg)
	}
	if err != nil {
		g.reloadFailures.Add(1)
		return err
	}
	g.reloads.Add(1)
	return nil
}

// A change is a configuration with all that can fail already done: files read and ports taken.
type change struct {
	generation
	former  *generation
	secure  []*tls.Config // for each listener
	plans   []*relay.Plan // likewise, and nil for HTTP
	specs   map[string]*upstream.Spec
	logFile io.WriteCloser
}

func (g *Gateway) apply(cfg *config.Config) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	if g.leaving.Load() {
		return errLeaving
	}
	c := &change{generation: generation{config: config.WithDefaults(cfg)}, former: g.current.Load()}
	for _, step := range []func(*Gateway) error{c.compile, c.takePorts, c.openLog} {
		if err := step(g); err != nil {
			c.abandon()
			return err
		}
	}
	return g.commit(c)
}

// compile keeps each upstream whose name and protocol stay.
func (c *change) compile(g *Gateway) (err error) {
	c.specs, c.upstreams = map[string]*upstream.Spec{}, map[string]*upstream.Upstream{}
	for name, u := range c.config.Upstreams {
		if c.specs[name], err = upstreamSpec(name, u); err != nil {
			return err
		}
		if c.specs[name].Speaker, err = relay.NewSpeaker(u); err != nil {
			return err
		}
		former := c.former.upstreams[name]
		if c.upstreams[name] = former; former == nil || !relay.Interchangeable(former.Speaker(), c.specs[name].Speaker) {
			c.upstreams[name] = upstream.New(name, g.resolve, g.log)
		}
	}
	c.table, err = proxy.Compile(c.config, c.upstreams, g.policies, c.former.table)
	return err
}

func (c *change) takePorts(g *Gateway) (err error) {
	unclaimed := slices.Clone(c.former.listeners)
	for _, spec := range c.config.Listen {
		secure, err := config.ServerTLS(spec)
		if err != nil {
			return fmt.Errorf("listener %s: %w", spec.Name, err)
		}
		var plan *relay.Plan
		if name := spec.Upstream; config.Relays(spec) {
			plan = relay.NewPlan(&spec, secure, c.config.Upstreams[name], c.upstreams[name], c.specs[name].Speaker)
		} else if secure != nil {
			secure.NextProtos = conn.ServerProtocols()
		}
		var ln *listener
		if i := slices.IndexFunc(unclaimed, func(ln *listener) bool { return ln.address == spec.Address }); i >= 0 {
			ln = unclaimed[i]
			unclaimed = slices.Delete(unclaimed, i, i+1)
		} else if ln, err = g.bind(spec.Address); err != nil {
			return err
		}
		c.listeners, c.secure, c.plans = append(c.listeners, ln), append(c.secure, secure), append(c.plans, plan)
	}
	switch c.config.Admin.Address {
	case "":
	case c.former.config.Admin.Address:
		c.admin = c.former.admin
	default:
		c.admin, err = admin.Listen(c.config.Admin.Address)
	}
	return err
}

// openLog opens the file again even if its path is the same, which is how logs are rotated.
func (c *change) openLog(*Gateway) (err error) {
	if path := c.config.AccessLog.Path; path != "" {
		c.logFile, err = accesslog.Open(path)
	}
	return err
}

// newListeners are those of a generation that another lacks.
func (a *generation) newListeners(other *generation) []*listener {
	return slices.DeleteFunc(slices.Clone(a.listeners), func(ln *listener) bool { return slices.Contains(other.listeners, ln) })
}

func (c *change) abandon() {
	if c.table != nil {
		c.table.Release()
	}
	for _, ln := range c.newListeners(c.former) {
		ln.port.Close()
	}
	if c.admin != nil && c.admin != c.former.admin {
		c.admin.Close()
	}
}

// commit starts what is new, swaps on each loop, and then stops what is old.
func (g *Gateway) commit(c *change) (err error) {
	c.updateUpstreams()
	g.accessLog.MoveTo(c.logFile)
	g.group.Each(func(l *loop.Loop) {
		g.workers[l.Index()].forwarder.Install(c.table)
		for i, ln := range c.listeners {
			ln.configure(l, &c.config.Listen[i], c.secure[i], c.plans[i])
		}
	})
	g.current.Store(new(c.generation))
	for _, ln := range c.newListeners(c.former) {
		err = errors.Join(err, ln.port.Serve(ln.serve))
	}
	for _, ln := range c.former.newListeners(&c.generation) {
		g.retire(ln)
	}
	if c.former.table != nil {
		c.former.table.Release()
	}
	c.swapAdmin(g)
	return err
}

func (c *change) swapAdmin(g *Gateway) {
	if c.admin != nil {
		c.admin.AllowPprof(c.config.Admin.Pprof)
	}
	if c.admin != c.former.admin && c.admin != nil {
		ready := func() bool { return !g.leaving.Load() }
		page := status.New(g.report, ready, g.started)
		c.admin.Serve(admin.Sources{Metrics: metrics.Collector(g.report), Ready: ready, Status: page, Forwarded: g.group.Dialed})
	}
	if c.admin != c.former.admin && c.former.admin != nil {
		c.former.admin.Close()
	}
}
