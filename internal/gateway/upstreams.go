package gateway

import (
	"fmt"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/health"
	"github.com/fullbore-go/fullbore/internal/gateway/relay"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// upstreamSpec reads the files and URLs of an upstream with its defaults filled in.
func upstreamSpec(name string, u config.Upstream, files *config.TLSFiles) (*upstream.Spec, error) {
	spec := &upstream.Spec{
		Algorithm:      map[config.Balance]upstream.Algorithm{config.RoundRobin: upstream.RoundRobin, config.Hash: upstream.Hash}[u.Balance],
		SecureProtocol: map[config.HTTPVersion]conn.Protocol{config.HTTP2: conn.HTTP2, config.HTTPAuto: conn.Negotiate}[u.HTTPVersion],
		ConnectTimeout: u.Timeouts.Connect, ResolveInterval: u.ResolveInterval,
		IdleTimeout: u.Connections.IdleTimeout, MaxAge: u.Connections.MaxAge, MinShared: u.Connections.Min,
		Health: healthCheck(u.Health), RetryPercent: u.Retry.BudgetPercent,
	}
	if !u.Ejection.Off {
		spec.EjectAfter = u.Ejection.After
		spec.EjectFor = u.Ejection.Duration
	}
	var err error
	spec.TLS, err = files.ClientTLS(u.TLS)
	if err != nil {
		return nil, fmt.Errorf("upstream %q: %w", name, err)
	}
	spec.ClientProtocol, err = relay.NewClientProtocol(u)
	if err != nil {
		return nil, err
	}
	spec.Sources, err = sourcesOf(name, u.Servers)
	if err != nil {
		return nil, err
	}
	return spec, nil
}

// namesFiles reports whether an upstream can change while its settings stay the same.
func namesFiles(u *config.Upstream) bool { return u.TLS.CA != "" || u.TLS.Cert != "" || u.Layout != "" }

func sourcesOf(name string, servers []config.Server) ([]upstream.Source, error) {
	var sources []upstream.Source
	for _, server := range servers {
		e, err := config.EndpointOf(server)
		if err != nil {
			return nil, fmt.Errorf("upstream %q: %w", name, err)
		}
		sources = append(sources, upstream.Source{Endpoint: e, Weight: server.Weight, Role: roleOf(server)})
	}
	return sources, nil
}

func roleOf(server config.Server) upstream.Role {
	switch {
	case server.Drain:
		return upstream.Drained
	case server.Backup:
		return upstream.Backup
	}
	return upstream.Primary
}

// SetServers replaces the servers of one upstream until the next reload, at a cost that does not depend on
// the routes or the other upstreams. New names are looked up first, and then all loops see the new list at
// the same instant. Servers that stay keep their connections and health. On an error nothing changes.
func (g *Gateway) SetServers(name string, servers []config.Server) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	if !g.ready() {
		return errShuttingDown
	}
	current := g.current.Load()
	settings, err := config.WithServers(current.config, name, servers)
	if err != nil {
		return err
	}
	sources, err := sourcesOf(name, settings.Servers)
	if err != nil {
		return err
	}
	isSet := current.upstreams[name].SetSources(g.serving, sources, reloadWait)
	if !isSet {
		return errShuttingDown
	}
	g.serversSet[name] = true
	// A loop would notice at its next request. Telling it closes the connections to removed servers now.
	g.group.Each(func(l *loop.Loop) {
		g.workers[l.Index()].forwarder.RefreshServers(name)
		for _, ln := range current.listeners {
			if ln.spec.Upstream == name {
				ln.relays[l.Index()].RefreshServers()
			}
		}
	})
	return nil
}

func healthCheck(h *config.Health) *health.Check {
	if h == nil {
		return nil
	}
	kinds := map[config.HealthType]health.Kind{config.HealthHTTP: health.HTTP, config.HealthGRPC: health.GRPC, config.HealthTCP: health.TCP}
	return &health.Check{
		Kind: kinds[h.Type], Interval: h.Interval, Timeout: h.Timeout, Rise: h.Rise, Fall: h.Fall,
		Host: h.Host, Path: h.Path, Statuses: h.Statuses, Service: h.Service,
	}
}
