package gateway

import (
	"crypto/tls"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/metrics"
	"github.com/fullbore-go/fullbore/internal/proxy"
	"github.com/fullbore-go/fullbore/internal/relay"
)

// A listener is one port, with a server and an entrance on each loop. It lasts, with its
// connections, for as long as reloads keep its address.
type listener struct {
	address   string // as configured
	port      *loop.Listener
	servers   []conn.Server
	entrances []proxy.Entrance
	relays    []*relay.Entrance // in their place, while the protocol is not HTTP
}

func (g *Gateway) bind(address string) (*listener, error) {
	port, err := g.group.Bind(address)
	if err != nil {
		return nil, err
	}
	ln := &listener{address: address, port: port, servers: make([]conn.Server, len(g.workers)), entrances: make([]proxy.Entrance, len(g.workers))}
	for i, w := range g.workers {
		ln.entrances[i].Forwarder = w.forwarder
		ln.servers[i].Local, ln.servers[i].Handler = w.local, &ln.entrances[i]
		ln.relays = append(ln.relays, relay.NewEntrance(w.local, g.log, g.seed))
	}
	return ln, nil
}

func (ln *listener) serve(c *loop.Conn) {
	if i := c.Loop().Index(); ln.relays[i].Active() {
		ln.relays[i].Serve(c)
	} else {
		ln.servers[i].Serve(c)
	}
}

// configure runs on each loop.
func (ln *listener) configure(l *loop.Loop, spec *config.Listener, secure *tls.Config, plan *relay.Plan) {
	ln.relays[l.Index()].Install(plan)
	ln.entrances[l.Index()].Listener = spec.Name
	server := &ln.servers[l.Index()]
	server.TLS, server.Timeouts = secure, conn.ServerTimeouts(spec.Timeouts)
	server.Balancers = spec.ProxyProtocol
}

func (ln *listener) report(l *loop.Loop, s *metrics.Snapshot) {
	if r := ln.relays[l.Index()]; r.Active() {
		r.Report(s)
		return
	}
	server, entrance := &ln.servers[l.Index()], &ln.entrances[l.Index()]
	s.AddListener(entrance.Listener, &metrics.Listener{Open: server.Connections(), Accepted: server.Accepted, Refused: entrance.Refusals})
}

// retire frees the port, and closes each connection once its exchanges are over.
func (g *Gateway) retire(ln *listener) {
	ln.port.Close()
	g.group.Each(func(l *loop.Loop) {
		ln.servers[l.Index()].Drain()
		ln.relays[l.Index()].Drain()
	})
}
