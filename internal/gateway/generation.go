package gateway

import (
	"iter"

	"github.com/fullbore-go/fullbore/internal/admin"
	"github.com/fullbore-go/fullbore/internal/gateway/acme"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/proxy"
	"github.com/fullbore-go/fullbore/internal/gateway/tracing"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// A generation is one configuration in its running form. It never changes, and shares with the next one the
// ports and upstreams that stay. After SetServers only upstreams, and not config, has the present servers.
type generation struct {
	config    *config.Config
	table     *proxy.Table
	upstreams map[string]*upstream.Upstream
	listeners []*listener
	admin     *admin.Port
	tracer    *tracing.Tracer
	// adminActivated says that the admin port's socket is a service manager's.
	adminActivated bool

	certificates config.Certificates
	managed      acme.Set
}

// listenerOn returns nil if the generation does not use the port.
func (g *generation) listenerOn(p *port) *listener {
	for _, ln := range g.listeners {
		if ln.port == p {
			return ln
		}
	}
	return nil
}

func (g *generation) portsNotIn(other *generation) (ports []*port) {
	for _, ln := range g.listeners {
		if other.listenerOn(ln.port) == nil {
			ports = append(ports, ln.port)
		}
	}
	return ports
}

// upstreamsNotIn yields the upstreams that the other generation lacks, or has in another version.
func (g *generation) upstreamsNotIn(other *generation) iter.Seq[*upstream.Upstream] {
	return func(yield func(*upstream.Upstream) bool) {
		for name, u := range g.upstreams {
			if other.upstreams[name] != u && !yield(u) {
				return
			}
		}
	}
}
