// Package gateway runs fullbore's API gateway inside a Go program.
//
// A [Config] holds what a config file does, and comes from [Load] or from Go. A program can do more than
// a file: answer a route with a [net/http.Handler] (Route.Handler), supply certificates from memory or by
// a hook (Listener.Certificates and Listener.GetCertificate), and set an upstream's servers as it finds
// them ([Gateway.SetServers]). What is wrong with a Config comes as [Problems].
//
// The keys are described in docs/configuration.md, and the rest in docs/embedding.md.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	running "github.com/fullbore-go/fullbore/internal/gateway"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// Options say how a gateway fits into its process. A nil *Options means the defaults.
type Options struct {
	// Log gets the gateway's own messages, and the panics of handlers. It defaults to [slog.Default].
	// The gateway never waits for it: it is called on a goroutine of its own, and if it falls far
	// behind, records are dropped and counted.
	Log *slog.Logger
	// Loops is the number of event loops. It defaults to GOMAXPROCS.
	Loops int
	// Dedicated says that the process does little else, and has no handlers. Forwarding then takes
	// less CPU and has a shorter tail, and under load other goroutines may wait 8 ms for their turn.
	Dedicated bool
}

// A Gateway runs from [Start] until [Gateway.Shutdown] or [Gateway.Close]. Its methods may be called
// from any goroutine.
type Gateway struct{ running *running.Gateway }

// Start checks cfg and runs a gateway from a copy of it. When it returns, every port is open. If cfg is not
// valid, the error is [Problems].
func Start(cfg *Config, options *Options) (*Gateway, error) {
	return StartWithSockets(cfg, options, nil)
}

// StartWithSockets is [Start] with sockets that are already open, for the listeners that they match. They
// belong to the gateway from then on, and it closes those that it does not need.
func StartWithSockets(cfg *Config, options *Options, sockets []Socket) (*Gateway, error) {
	if options == nil {
		options = &Options{}
	}
	if options.Loops < 0 {
		return nil, errors.New("gateway: Options.Loops cannot be negative")
	}
	checked, err := cfg.validated()
	if err != nil {
		return nil, err
	}
	loops := loop.Options{Loops: options.Loops, Log: options.Log}
	if options.Dedicated {
		loops.Hold = loop.Exclusive
	}
	g, err := running.Start(checked, running.Options{Options: loops, Sockets: convertSlice(sockets, toInternalSocket)})
	if err != nil {
		return nil, err
	}
	return &Gateway{g}, nil
}

// Addresses returns where the listeners are bound, in the order of Config.Listen.
func (g *Gateway) Addresses() []netip.AddrPort { return g.running.Addresses() }

// AdminAddress returns where the admin port is bound, or the zero value if there is none.
func (g *Gateway) AdminAddress() netip.AddrPort { return g.running.AdminAddress() }

// Reload replaces the configuration in one step: each request sees all of the old one or all of the
// new. It closes only the connections of a listener that is removed, or that asks more of its clients
// than they proved. On an error the old configuration goes on unchanged.
func (g *Gateway) Reload(cfg *Config) error {
	return g.ReloadFrom(func() (*Config, error) { return cfg, nil })
}

// ReloadFrom is [Gateway.Reload] with what load returns. An error from load, such as that of [Load]
// for a bad file, is returned, and counts as a failed reload in the metrics.
func (g *Gateway) ReloadFrom(load func() (*Config, error)) error {
	return g.running.Reload(func() (*config.Config, error) {
		cfg, err := load()
		if err != nil {
			return nil, err
		}
		return cfg.validated()
	})
}

// SetServers replaces the servers of one upstream, at a cost that does not depend on the rest of the
// configuration. With none, the upstream's requests get 503. Servers that stay keep their connections and
// their health, and requests in progress finish where they are. It waits for the first lookup of each new
// name. The list holds until the next call or [Gateway.Reload]. On an error nothing changes; for an unknown
// upstream or a bad server, the error is [Problems].
func (g *Gateway) SetServers(upstream string, servers []Server) error {
	return publicError(g.running.SetServers(upstream, convertSlice(servers, toInternalServer)))
}

// Shutdown stops the gateway as Config.Shutdown says: /readyz fails for the delay, the ports close, and
// open requests get the timeout to finish. If that passes or ctx ends first, what is left is cut, and
// the error says how much that was, and wraps any error of ctx.
func (g *Gateway) Shutdown(ctx context.Context) error {
	cut := g.running.Shutdown(ctx)
	switch {
	case cut == 0:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w, so the connections still open were cut: %d", ctx.Err(), cut)
	default:
		return fmt.Errorf("connections still open at the end of the shutdown were cut: %d", cut)
	}
}

// Close stops the gateway at once, and cuts every connection. It cancels the contexts of running
// handlers, and does not wait for them.
func (g *Gateway) Close() { g.running.Close() }
