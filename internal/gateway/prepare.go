package gateway

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/accesslog"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/proxy"
	"github.com/fullbore-go/fullbore/internal/gateway/relay"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// A change waits this long for new names, and their lookups then go on in the background. A silent nameserver
// costs 5 s for each search domain. The start waits less, since nothing is served meanwhile.
const reloadWait, startWait = 25 * time.Second, 8 * time.Second

// A change is a configuration with all that is slow or can fail already done: files read, ports taken,
// names looked up and keys fetched. No request sees any of it before commit.
type change struct {
	generation
	former  *generation
	files   config.TLSFiles
	logFile io.WriteCloser
}

func (g *Gateway) prepare(cfg *config.Config) (*change, error) {
	c := &change{former: g.current.Load()}
	c.config = config.Successor(cfg, c.former.config)
	steps := []func(*Gateway) error{c.checkCertificates, c.prepareUpstreams, c.compileRoutes, c.prepareTracing, c.prepareACME, c.prepareListeners, c.prepareAdmin, c.checkActivated, c.openLog, c.await}
	for _, step := range steps {
		if err := step(g); err != nil {
			c.abandon()
			g.tracing.Release(c.tracer, c.former.tracer)
			return nil, err
		}
	}
	return c, nil
}

func (c *change) checkCertificates(*Gateway) error {
	c.certificates = c.files.Certificates(c.config)
	return c.certificates.CheckReplaces(c.former.certificates, time.Now())
}

func (c *change) prepareUpstreams(g *Gateway) error {
	c.upstreams = make(map[string]*upstream.Upstream, len(c.config.Upstreams))
	var settings, formerSettings config.Upstream
	for name := range c.config.Upstreams {
		settings = c.config.Upstreams[name]
		formerSettings = c.former.config.Upstreams[name]
		former := c.former.upstreams[name]
		describedByConfig := former != nil && !g.serversSet[name] && !namesFiles(&settings)
		if describedByConfig && config.SameUpstream(&settings, &formerSettings) {
			c.upstreams[name] = former
			continue
		}
		spec, err := upstreamSpec(name, settings, &c.files)
		if err != nil {
			return err
		}
		c.upstreams[name] = g.monitor.Prepare(name, spec, former)
	}
	return nil
}

func (c *change) compileRoutes(g *Gateway) (err error) {
	c.table, err = proxy.Compile(c.config, c.upstreams, g.policies, g.cache, c.former.table)
	return err
}

func (c *change) prepareTracing(g *Gateway) (err error) {
	c.tracer, err = g.tracing.Prepare(c.config.Tracing, c.former.tracer)
	c.table.Tracer = c.tracer
	return err
}

func (c *change) prepareListeners(g *Gateway) error {
	unclaimed := slices.Clone(c.former.listeners)
	for place, spec := range c.config.Listen {
		loadedTLS, err := c.serverTLS(spec)
		if err != nil {
			return fmt.Errorf("listener %s: %w", spec.Name, err)
		}
		ln := &listener{spec: spec, loadedTLS: loadedTLS}
		var formerRequirements requirements
		i := slices.IndexFunc(unclaimed, func(former *listener) bool { return former.spec.Address == spec.Address })
		if i >= 0 {
			ln.port = unclaimed[i].port
			formerRequirements = unclaimed[i].requirements
			unclaimed = slices.Delete(unclaimed, i, i+1)
		} else {
			ln.port, err = g.bind(spec.Address, g.inherited.take(place))
			if err != nil {
				return err
			}
		}
		ln.requirements = newRequirements(&spec, loadedTLS, ln.certificates, formerRequirements)
		if config.Relays(spec) {
			servers := c.upstreams[spec.Upstream]
			ln.plan = relay.NewPlan(&spec, ln.requirements.tlsConfig, c.config.Upstreams[spec.Upstream], servers, servers.ClientProtocol())
		}
		c.listeners = append(c.listeners, ln)
	}
	return nil
}

func (c *change) prepareAdmin(g *Gateway) (err error) {
	switch c.config.Admin.Address {
	case "":
	case c.former.config.Admin.Address:
		c.admin = c.former.admin
		c.adminActivated = c.former.adminActivated
	default:
		err = c.bindAdmin(g.inherited.take(len(c.config.Listen)))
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

// await waits for the first lookup of each new name and, at a reload, the first fetch of each new key set.
// Their failure fails no change: both are tried again, and until then their routes answer 503.
func (c *change) await(g *Gateway) error {
	reloading := c.former.table != nil
	limit := startWait
	if reloading {
		limit = reloadWait
	}
	ctx, cancel := context.WithTimeout(g.serving, limit)
	defer cancel()
	for u := range c.upstreamsNotIn(c.former) {
		u.AwaitNames(ctx)
	}
	if reloading { // the start need not wait, since requests with tokens wait for the first fetch
		g.policies.AwaitKeys(ctx)
	}
	if !g.ready() {
		return errShuttingDown
	}
	return nil
}

// abandon undoes whatever part of the change has been prepared.
func (c *change) abandon() {
	for u := range c.upstreamsNotIn(c.former) {
		u.Stop()
	}
	c.managed.StopHostsNotIn(c.former.managed)
	if c.table != nil {
		c.table.Release()
	}
	for _, p := range c.portsNotIn(c.former) {
		p.socket.Close()
	}
	if c.admin != nil && c.admin != c.former.admin {
		c.admin.Close()
	}
	if c.logFile != nil {
		_ = c.logFile.Close() // nothing was written
	}
}
