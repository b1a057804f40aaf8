package conn

import (
	"cmp"
	"crypto/tls"
	"net/netip"
	"time"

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

	open     []*listEntry
	draining bool
	// handOverGrace is 0 unless the drain is a HandOver.
	handOverGrace time.Duration
}

// ServerProtocols are the ALPN names that a Server speaks.
func ServerProtocols() []string { return []string{alpnH2, "http/1.1", "http/1.0"} }

// A listEntry is a connection's entry in its Server's list.
type listEntry struct {
	conn     serverConn
	position int // counts from 1; 0 once the connection is removed
}

func (e *listEntry) isRemoved() bool { return e.position == 0 }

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
	s.add(&c.entry, c)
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
	for i := len(s.open) - 1; i >= 0; i-- { // backwards, since one may remove itself
		s.open[i].conn.drain()
	}
}

// HandOver is Drain for a port that another process goes on serving. A connection that is idle or has had
// no request yet is left alone for the grace, so that its client learns of the end from a response.
func (s *Server) HandOver(grace time.Duration) {
	s.handOverGrace = grace
	s.Drain()
}

func (s *Server) idleGrace() time.Duration { return cmp.Or(s.handOverGrace, drainGrace) }

func (s *Server) add(e *listEntry, c serverConn) {
	s.open = append(s.open, e)
	e.conn = c
	e.position = len(s.open)
}

func (s *Server) remove(e *listEntry) {
	if e.isRemoved() {
		return
	}
	last := len(s.open) - 1
	s.open[e.position-1] = s.open[last]
	s.open[e.position-1].position = e.position
	s.open[last] = nil
	s.open = s.open[:last]
	e.position = 0
}
