package gateway

import (
	"crypto/tls"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/proxy"
	"github.com/fullbore-go/fullbore/internal/gateway/relay"
)

// A port is one bound address, with a server and a handler on each loop. It lasts, with its
// connections, for as long as reloads keep its address.
type port struct {
	socket       *loop.Listener
	activated    bool // the socket is a service manager's
	certificates *certificates
	servers      []conn.Server
	handlers     []proxy.Listener
	relays       []*relay.Listener // used instead while the protocol is not HTTP
}

// A listener is what one configuration does with a port. It never changes.
type listener struct {
	*port
	spec         config.Listener
	requirements requirements
	loadedTLS    *tls.Config // with the certificates, or nil without TLS
	plan         *relay.Plan // nil for HTTP
}

// bind opens a port, on the inherited socket unless that is nil.
func (g *Gateway) bind(address string, inherited *Socket) (*port, error) {
	var socket *loop.Listener
	var err error
	if inherited != nil {
		socket, err = g.group.Adopt(inherited.Listener)
	} else {
		socket, err = g.group.Bind(address)
	}
	if err != nil {
		return nil, err
	}
	loops := len(g.workers)
	p := &port{socket: socket, certificates: new(certificates), servers: make([]conn.Server, loops), handlers: make([]proxy.Listener, loops)}
	p.activated = inherited != nil && inherited.activated()
	for i, w := range g.workers {
		p.handlers[i].Forwarder = w.forwarder
		p.servers[i].Local = w.local
		p.servers[i].Handler = &p.handlers[i]
		p.relays = append(p.relays, relay.NewListener(w.local, w.forwarder, g.log, g.seed))
	}
	return p, nil
}

func (p *port) serve(c *loop.Conn) {
	i := c.Loop().Index()
	if p.relays[i].Active() {
		p.relays[i].Serve(c)
	} else {
		p.servers[i].Serve(c)
	}
}

// install puts the listener in force on one loop. former is the port's previous listener, or nil.
// Connections that do not meet the new requirements are closed, and their requests have the grace period to finish.
func (ln *listener) install(l *loop.Loop, former *listener, grace time.Duration) {
	server := &ln.servers[l.Index()]
	relays := ln.relays[l.Index()]
	if former != nil && !ln.requirements.equal(former.requirements) {
		stays := ln.requirements.admission(former.requirements)
		server.Revoke(stays, grace)
		relays.Revoke(stays)
	}
	relays.Install(ln.plan)
	ln.handlers[l.Index()].Name = ln.spec.Name
	server.TLS = ln.requirements.tlsConfig
	server.Balancers = ln.requirements.balancers
	server.Timeouts = conn.ServerTimeouts(ln.spec.Timeouts)
}

// dismiss lets the requests on one loop finish and serves no new ones, since the new configuration does not
// cover this port.
func (p *port) dismiss(l *loop.Loop) {
	p.servers[l.Index()].Dismiss()
	p.relays[l.Index()].Drain()
}

// drain closes each connection on one loop without losing a request.
func (p *port) drain(l *loop.Loop) {
	p.servers[l.Index()].Drain()
	p.relays[l.Index()].Drain()
}

// handOver is drain for a port that another process goes on serving.
func (p *port) handOver(l *loop.Loop, grace time.Duration) {
	p.servers[l.Index()].HandOver(grace)
	p.relays[l.Index()].HandOver(grace)
}

func (p *port) report(l *loop.Loop, s *metrics.Snapshot) {
	if r := p.relays[l.Index()]; r.Active() {
		r.Report(s)
		return
	}
	server, handler := &p.servers[l.Index()], &p.handlers[l.Index()]
	s.AddListener(handler.Name, &counters.Listener{Open: server.Connections(), Accepted: server.Accepted, Refused: handler.Refusals})
}
