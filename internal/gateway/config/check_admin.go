package config

import (
	"net/netip"
)

// checkAdminIsNoServer catches what the file alone shows. The admin port itself refuses the rest, such
// as a name that resolves to it.
func (c *Config) checkAdminIsNoServer(r *report, upstream string) {
	if c.Admin.Address == "" {
		return
	}
	admin, err := parseSocket(c.Admin.Address)
	if err != nil || admin.port == 0 {
		return
	}
	for i, server := range c.Upstreams[upstream].Servers {
		if socketOf(server).reaches(admin) {
			r.Addf(serverURLPath(upstream, i),
				"server %d of upstream %q is the gateway's own admin port, which no listener may expose", i+1, upstream)
		}
	}
}

// reaches reports whether a connection to s arrives at a listening socket.
func (s socket) reaches(listening socket) bool {
	switch {
	case s.port != listening.port:
		return false
	case s.host == "": // the system reads it as its first loopback address
		return listening.host == "" || listening.host == "127.0.0.1" || listening.host == "::1"
	case listening.host == "":
		ip, err := netip.ParseAddr(s.host)
		return err == nil && ip.IsLoopback() && s.overlaps(listening)
	}
	return s.host == listening.host
}
