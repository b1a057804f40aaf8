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
	from, to = canonicalAddress(from), canonicalAddress(to)
	var found atomic.Bool
	g.Each(func(l *Loop) {
		for _, s := range l.slots {
			if c, ok := s.owner.(*Conn); ok && c.connects(from, to) {
				found.Store(true)
			}
		}
	})
	return found.Load()
}

// connects reports whether c was dialed from one address to the other.
func (c *Conn) connects(from, to netip.AddrPort) bool {
	if c.inbound || c.remote.Port() != to.Port() {
		return false
	}
	remote := canonicalAddress(c.remote).Addr()
	socket, ok := c.socket.(boundSocket)
	return ok && (remote == to.Addr() || remote.IsUnspecified()) && socket.Local() == from
}

// canonicalAddress drops the zone, and turns an IPv4-mapped address into IPv4.
func canonicalAddress(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}
