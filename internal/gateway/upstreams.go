package gateway

import (
	"fmt"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/health"
	"github.com/fullbore-go/fullbore/internal/gateway/relay"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// upstreamSpec reads the files and URLs of an upstream with its defaults filled in.
func upstreamSpec(name string, u config.Upstream, files *config.TLSFiles) (*upstream.Spec, error) {
	spec := &upstream.Spec{
		Rule:           map[config.Balance]upstream.Rule{config.RoundRobin: upstream.RoundRobin, config.Hash: upstream.Hash}[u.Balance],
		SecureProtocol: map[config.HTTPVersion]conn.Protocol{config.HTTP2: conn.HTTP2, config.HTTPAuto: conn.Negotiate}[u.HTTPVersion],
		ConnectTimeout: u.Timeouts.Connect, ResolveInterval: u.ResolveInterval,
		IdleTimeout: u.Connections.IdleTimeout, MaxAge: u.Connections.MaxAge, MinShared: u.Connections.Min,
		Health: healthCheck(u.Health), RetryPercent: u.Retry.BudgetPercent,
	}
	if !u.Ejection.Off {
		spec.EjectAfter, spec.EjectFor = u.Ejection.After, u.Ejection.Duration
	}
	var err error
	spec.TLS, err = files.ClientTLS(u.TLS)
	if err != nil {
		return nil, fmt.Errorf("upstream %q: %w", name, err)
	}
	spec.Speaker, err = relay.NewSpeaker(u)
	if err != nil {
		return nil, err
	}
	for _, server := range u.Servers {
		e, err := config.EndpointOf(server)
		if err != nil {
			return nil, fmt.Errorf("upstream %q: %w", name, err)
		}
		spec.Sources = append(spec.Sources, upstream.Source{Endpoint: e, Weight: server.Weight})
	}
	return spec, nil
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
