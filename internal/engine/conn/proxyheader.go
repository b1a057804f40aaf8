package conn

import (
	"net/netip"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/engine/wire/proxyproto"
)

// A proxyHeaderConn is a connection from a load balancer whose PROXY header has not been read yet.
type proxyHeaderConn struct {
	entry  listEntry
	server *Server
	sock   *loop.Conn
}

func (s *Server) isBalancer(address netip.Addr) bool {
	return slices.ContainsFunc(s.Balancers, func(p netip.Prefix) bool { return p.Contains(address) })
}

func (s *Server) awaitProxyHeader(sock *loop.Conn) {
	c := &proxyHeaderConn{server: s, sock: sock}
	s.add(&c.entry, c)
	sock.Handle(c)
	sock.SetTimeout(s.Timeouts.Head)
}

func (c *proxyHeaderConn) OnData(p []byte) int {
	source, size, err := proxyproto.Parse(p)
	if err != nil {
		c.server.Handler.Refused(message.BadProxyHeader)
		c.close()
	}
	if size == 0 {
		return 0
	}
	if !source.IsValid() {
		source = c.sock.Remote()
	}
	c.server.remove(&c.entry)
	c.server.start(c.sock, source)
	if c.server.TLS != nil {
		c.sock.FeedHandshake(p[size:])
		return len(p)
	}
	return size
}

func (c *proxyHeaderConn) close() {
	c.server.remove(&c.entry)
	c.sock.Close()
}

func (c *proxyHeaderConn) drain()        { c.sock.SetTimeout(c.server.idleGrace()) }
func (c *proxyHeaderConn) OnEOF()        { c.close() }
func (c *proxyHeaderConn) OnTimeout()    { c.close() }
func (c *proxyHeaderConn) OnClose(error) { c.server.remove(&c.entry) }
func (*proxyHeaderConn) OnOpen()         {}
func (*proxyHeaderConn) OnDrain()        {}
