package proxy

import (
	"fmt"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/route"
	"github.com/fullbore-go/fullbore/internal/upstream"
)

// A Table is a configuration made ready for the loops, which share it. It never changes.
type Table struct {
	matcher   *route.Table
	routes    []routePlan
	upstreams []*upstream.Upstream
	trusted   []netip.Prefix
}

// A routePlan is what to do with the requests of one route.
type routePlan struct {
	upstream    int
	timeouts    config.Timeouts
	stripPrefix bool
	hashBy      *config.Key // nil unless the upstream balances by hash
	name        string
}

// Compile makes the Table of a valid configuration with its defaults filled in. upstreams holds one
// for each name that a route uses.
func Compile(cfg *config.Config, upstreams map[string]*upstream.Upstream) *Table {
	t := &Table{matcher: route.NewTable(cfg.Rules()), trusted: cfg.TrustedProxies}
	places := map[string]int{}
	for _, r := range cfg.Routes {
		place, seen := places[r.Upstream]
		if !seen {
			place = len(t.upstreams)
			places[r.Upstream], t.upstreams = place, append(t.upstreams, upstreams[r.Upstream])
		}
		plan := routePlan{name: r.Name, upstream: place, stripPrefix: r.StripPrefix, timeouts: r.Timeouts}
		if u := cfg.Upstreams[r.Upstream]; u.Balance == config.Hash {
			plan.hashBy = &u.HashBy
		}
		t.routes = append(t.routes, plan)
	}
	return t
}

// UpstreamSpec reads the files and URLs of an upstream with its defaults filled in.
func UpstreamSpec(name string, u config.Upstream) (upstream.Spec, error) {
	spec := upstream.Spec{
		Name: name, ConnectTimeout: u.Timeouts.Connect, ResolveInterval: u.ResolveInterval,
		IdleTimeout: u.Connections.IdleTimeout, MaxAge: u.Connections.MaxAge, MinShared: u.Connections.Min,
		Rule:           map[config.Balance]upstream.Rule{config.RoundRobin: upstream.RoundRobin, config.Hash: upstream.Hash}[u.Balance],
		SecureProtocol: map[config.HTTPVersion]conn.Protocol{config.HTTP2: conn.HTTP2, config.HTTPAuto: conn.Negotiate}[u.HTTPVersion],
	}
	var err error
	if spec.TLS, err = u.TLS.TLSConfig(); err != nil {
		return spec, fmt.Errorf("upstream %q: %w", name, err)
	}
	for _, server := range u.Servers {
		e, err := server.Endpoint()
		if err != nil {
			return spec, fmt.Errorf("upstream %q: %w", name, err)
		}
		spec.Endpoints = append(spec.Endpoints, e)
	}
	return spec, nil
}
