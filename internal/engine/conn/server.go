package conn

import (
	"crypto/tls"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// A Server serves the connections that one listener gives to one loop.
type Server struct {
	Local    *Local
	Handler  Handler
	Timeouts ServerTimeouts
	// TLS is nil on a plain listener. Its NextProtos are ServerProtocols.
	TLS *tls.Config
	// Balancers are the peers that open each connection with a PROXY header.
	Balancers []netip.Prefix

	// Accepted counts every connection so far.
	Accepted uint64

	open     []*tenancy
	draining bool
}

// ServerProtocols are the ALPN names that a Server speaks.
func ServerProtocols() []string { return []string{alpnH2, "http/1.1", "http/1.0"} }

// A tenancy is a connection's entry in its Server's list.
type tenancy struct {
	side  side
	place int // from 1; 0 once it has left
}

func (t *tenancy) hasLeft() bool { return t.place == 0 }

// Serve takes an accepted connection.
func (s *Server) Serve(sock *loop.Conn) {
	s.Accepted++
	if s.isBalancer(sock.Remote().Addr()) {
		s.awaitProxyHeader(sock)
	} else {
		s.start(sock, sock.Remote())
	}
}

func (s *Server) start(sock *loop.Conn, client netip.AddrPort) {
	c := newH1Server(s, sock, client)
	s.enter(&c.tenancy, c)
	sock.Handle(c)
	sock.SetTimeout(s.Timeouts.Head)
	if s.TLS != nil {
		sock.ServeTLS(s.TLS)
	}
}

// Connections counts the connections that are open.
func (s *Server) Connections() int { return len(s.open) }

// Drain closes each connection, now and in future, once its exchanges are over.
func (s *Server) Drain() {
	s.draining = true
	for i := len(s.open) - 1; i >= 0; i-- { // backwards, since one may leave
		s.open[i].side.drain()
	}
}

func (s *Server) enter(t *tenancy, side side) {
	s.open = append(s.open, t)
	t.side, t.place = side, len(s.open)
}

func (s *Server) leave(t *tenancy) {
	if t.hasLeft() {
		return
	}
	last := len(s.open) - 1
	s.open[t.place-1] = s.open[last]
	s.open[t.place-1].place = t.place
	s.open[last], s.open, t.place = nil, s.open[:last], 0
}
