package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/fullbore-go/fullbore/internal/admin"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// adminName stands for the admin port where a Socket has a listener's name.
const adminName = "admin"

// A Socket is a listening socket that passes between processes. The public package describes its fields.
type Socket struct {
	Listener      *net.TCPListener
	Name, Address string
}

// activated reports whether the socket is a service manager's. That keeps it open whatever the gateway
// does, so clients would hang if it went unserved.
func (s *Socket) activated() bool { return s.Address == "" }

// An inheritance is the sockets that a gateway was started with.
type inheritance struct {
	matched   map[int]*Socket // by the listener's place in the configuration; the admin port comes last
	unmatched []*Socket
}

// A claimant is a listener or the admin port.
type claimant struct{ name, address string }

// socketRules match a socket to a claimant, the surest first. The spelling comes before the bound address,
// since only it tells which port ":0" meant.
var socketRules = []func(*Socket, claimant) bool{
	func(s *Socket, c claimant) bool { return s.Address == c.address && s.Name == c.name },
	func(s *Socket, c claimant) bool { return s.Address == c.address },
	func(s *Socket, c claimant) bool { return isBoundTo(s.Listener, c.address) },
	func(s *Socket, c claimant) bool { return s.activated() && s.Name != "" && s.Name == c.name },
}

func inherit(sockets []Socket, cfg *config.Config) *inheritance {
	in := &inheritance{matched: map[int]*Socket{}}
	for _, s := range sockets {
		in.unmatched = append(in.unmatched, &s)
	}
	var claimants []claimant
	for _, l := range cfg.Listen {
		claimants = append(claimants, claimant{l.Name, l.Address})
	}
	if cfg.Admin.Address != "" {
		claimants = append(claimants, claimant{adminName, cfg.Admin.Address})
	}
	for _, matches := range socketRules {
		for place, c := range claimants {
			if in.matched[place] != nil {
				continue
			}
			i := slices.IndexFunc(in.unmatched, func(s *Socket) bool { return matches(s, c) })
			if i >= 0 {
				in.matched[place] = in.unmatched[i]
				in.unmatched = slices.Delete(in.unmatched, i, i+1)
			}
		}
	}
	return in
}

func isBoundTo(listener *net.TCPListener, address string) bool {
	network, hostPort := loop.SplitNetwork(address)
	wanted, err := net.ResolveTCPAddr(network, hostPort)
	bound := listener.Addr().(*net.TCPAddr)
	if err != nil || wanted.Port != bound.Port {
		return false
	}
	if wanted.IP == nil || wanted.IP.IsUnspecified() {
		isIPv4 := bound.IP.To4() != nil
		return bound.IP.IsUnspecified() && (network == "tcp" || isIPv4 == (network == "tcp4"))
	}
	return wanted.IP.Equal(bound.IP)
}

func (in *inheritance) check() error {
	var problems []error
	for _, s := range in.unmatched {
		if s.activated() {
			problems = append(problems, fmt.Errorf(
				"the service manager's socket %s, named %q, matches no listener; give one that address or name, or take it out of the socket unit",
				s.Listener.Addr(), s.Name))
		}
	}
	return errors.Join(problems...)
}

// take returns the socket for a place in the first configuration, or nil.
func (in *inheritance) take(place int) *Socket {
	s := in.matched[place]
	delete(in.matched, place)
	return s
}

func (in *inheritance) closeUnused() {
	for _, s := range in.matched {
		_ = s.Listener.Close()
	}
	for _, s := range in.unmatched {
		_ = s.Listener.Close()
	}
	*in = inheritance{}
}

// bindAdmin opens the admin port, on the inherited socket unless that is nil.
func (c *change) bindAdmin(inherited *Socket) (err error) {
	if inherited == nil {
		c.admin, err = admin.Listen(c.config.Admin.Address)
		return err
	}
	c.admin = admin.Adopt(inherited.Listener, c.config.Admin.Address)
	c.adminActivated = inherited.activated()
	return nil
}

// checkActivated refuses a reload that would leave a service manager's socket unserved.
func (c *change) checkActivated(*Gateway) error {
	dropped := func(socket netip.AddrPort, address string) error {
		return fmt.Errorf("the service manager's socket %s would go unserved; keep the address %q, or change the socket unit and restart", socket, address)
	}
	for _, ln := range c.former.listeners {
		if ln.activated && c.listenerOn(ln.port) == nil {
			return dropped(ln.socket.Address(), ln.spec.Address)
		}
	}
	if c.former.adminActivated && c.admin != c.former.admin {
		return dropped(c.former.admin.Address(), c.former.config.Admin.Address)
	}
	return nil
}
