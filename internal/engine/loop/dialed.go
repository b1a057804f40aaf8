package loop

import (
	"net/netip"
	"sync/atomic"
)

// A boundSocket knows its own end's address. A simulated one does not.
type boundSocket interface{ Local() netip.AddrPort }

// Dialed reports whether one of the group's loops made the connection that a listener in this
// process sees between these addresses. It looks at every socket. Never call it on a loop.
func (g *Group) Dialed(from, to netip.AddrPort) bool {
	from, to = bare(from), bare(to)
	var found atomic.Bool
	g.Each(func(l *Loop) {
		for _, s := range l.slots {
			if c, ok := s.tenant.(*Conn); ok && c.joins(from, to) {
				found.Store(true)
			}
		}
	})
	return found.Load()
}

func (c *Conn) joins(from, to netip.AddrPort) bool {
	if c.inbound || c.remote.Port() != to.Port() {
		return false
	}
	remote := bare(c.remote).Addr()
	socket, ok := c.socket.(boundSocket)
	return ok && (remote == to.Addr() || remote.IsUnspecified()) && socket.Local() == from
}

// bare is the one spelling of an address: no zone, and IPv4 as itself.
func bare(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}
