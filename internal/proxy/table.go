package proxy

import (
	"fmt"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/policy"
	"github.com/fullbore-go/fullbore/internal/route"
	"github.com/fullbore-go/fullbore/internal/upstream"
)

// A Table is a configuration made ready for the loops, which share it. It never changes.
type Table struct {
	matcher   *route.Table
	routes    []routePlan
	upstreams []*upstream.Upstream
	trusted   []netip.Prefix
	policies  *policy.Set
}

// noUpstream is the upstream of a route whose policies answer every request.
const noUpstream = -1

// A routePlan is what to do with the requests of one route.
type routePlan struct {
	upstream    int
	timeouts    config.Timeouts
	policies    *policy.Chain              // nil if there are none
	stripPrefix func(target []byte) []byte // nil unless the route strips
	hashBy      *config.Key                // nil unless the upstream balances by hash
	name        string
}

// Compile makes the Table of a valid configuration with its defaults filled in. upstreams holds one
// for each name that a route uses. The Table must be released.
func Compile(cfg *config.Config, upstreams map[string]*upstream.Upstream, holder *policy.Holder) (*Table, error) {
	t := &Table{matcher: route.NewTable(cfg.Rules()), trusted: cfg.TrustedProxies}
	var err error
	if t.policies, err = holder.Compile(cfg, t.matcher); err != nil {
		return nil, err
	}
	places := map[string]int{"": noUpstream}
	for i, r := range cfg.Routes {
		place, seen := places[r.Upstream]
		if !seen {
			place = len(t.upstreams)
			places[r.Upstream], t.upstreams = place, append(t.upstreams, upstreams[r.Upstream])
		}
		plan := routePlan{name: r.Name, upstream: place, policies: t.policies.Chain(i), timeouts: r.Timeouts}
		if r.StripPrefix {
			plan.stripPrefix = func(target []byte) []byte { return t.matcher.StripPrefix(i, target) }
		}
		if u := cfg.Upstreams[r.Upstream]; u.Balance == config.Hash {
			plan.hashBy = &u.HashBy
		}
		t.routes = append(t.routes, plan)
	}
	return t, nil
}

// Release stops the background work that no other Table needs. Exchanges may still finish on t.
func (t *Table) Release() { t.policies.Release() }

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
