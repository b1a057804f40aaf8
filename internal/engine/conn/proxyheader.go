package conn

import (
	"net/netip"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/engine/wire/proxyproto"
)

// A relayed connection comes from a balancer, and has yet to say whom it is for.
type relayed struct {
	tenancy tenancy
	server  *Server
	sock    *loop.Conn
}

func (s *Server) isBalancer(address netip.Addr) bool {
	return slices.ContainsFunc(s.Balancers, func(p netip.Prefix) bool { return p.Contains(address) })
}

func (s *Server) awaitProxyHeader(sock *loop.Conn) {
	c := &relayed{server: s, sock: sock}
	s.enter(&c.tenancy, c)
	sock.Handle(c)
	sock.SetTimeout(s.Timeouts.Head)
}

func (c *relayed) OnData(p []byte) int {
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
	c.server.leave(&c.tenancy)
	c.server.start(c.sock, source)
	if c.server.TLS != nil {
		c.sock.FeedHandshake(p[size:])
		return len(p)
	}
	return size
}

func (c *relayed) close() {
	c.server.leave(&c.tenancy)
	c.sock.Close()
}

func (c *relayed) drain()        { c.sock.SetTimeout(drainGrace) }
func (c *relayed) OnEOF()        { c.close() }
func (c *relayed) OnTimeout()    { c.close() }
func (c *relayed) OnClose(error) { c.server.leave(&c.tenancy) }
func (*relayed) OnOpen()         {}
func (*relayed) OnDrain()        {}
