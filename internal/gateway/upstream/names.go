package upstream

import (
	"context"
	"net/netip"
	"slices"
	"time"
)

const (
	// lookupTimeout only ends a resolver that has no limits of its own. The system's waits 5 s for a silent
	// nameserver, for each search domain, before it asks the next one.
	lookupTimeout = time.Minute
	// lookupRetry is the longest wait after a failed lookup, so that a name which appears is soon used.
	lookupRetry = time.Second
)

// A name is a host that is looked up again and again, once for all the upstreams that use it.
type name struct {
	host  string
	tried chan struct{} // closed after the first lookup
	due   chan struct{} // brings the next lookup forward
	stop  context.CancelFunc

	// The Monitor's lock guards these.
	users     map[*Upstream]struct{}
	addresses []netip.Addr
}

// An outcome is how a lookup ended.
type outcome uint8

const (
	found   outcome = iota
	missing         // the name has no addresses
	failed          // nothing was learned
)

func (s Source) literal() (netip.Addr, bool) {
	ip, err := netip.ParseAddr(s.Host)
	return ip, err == nil || s.Unix != ""
}

func (u *Upstream) addressesOf(source Source) []netip.Addr {
	if ip, ok := source.literal(); ok {
		return []netip.Addr{ip}
	}
	return u.names[source.Host].addresses
}

// AwaitNames returns once each of the upstream's names has been looked up, with any result, or ctx ends.
func (u *Upstream) AwaitNames(ctx context.Context) {
	for _, n := range u.names {
		select {
		case <-n.tried:
		case <-ctx.Done():
		}
	}
}

// LookUpSoon brings the next lookup of each name forward. It neither waits nor disturbs one under way.
func (u *Upstream) LookUpSoon() {
	for _, n := range u.names {
		select {
		case n.due <- struct{}{}:
		default:
		}
	}
}

// followNames needs the Monitor's lock.
func (u *Upstream) followNames() {
	m := u.monitor
	u.names = map[string]*name{}
	for _, source := range u.spec.Sources {
		if _, literal := source.literal(); literal {
			continue
		}
		n := m.names[source.Host]
		if n == nil {
			n = m.addName(source.Host)
		}
		n.users[u] = struct{}{}
		u.names[n.host] = n
	}
}

// leaveNames needs the Monitor's lock.
func (u *Upstream) leaveNames() {
	for _, n := range u.names {
		delete(n.users, u)
		if len(n.users) == 0 {
			n.stop()
			delete(u.monitor.names, n.host)
		}
	}
}

func (m *Monitor) addName(host string) *name {
	ctx, stop := context.WithCancel(m.ctx)
	n := &name{host: host, tried: make(chan struct{}), due: make(chan struct{}, 1), stop: stop, users: map[*Upstream]struct{}{}}
	m.names[host] = n
	m.running.Go(func() { m.follow(ctx, n) })
	return n
}

func (m *Monitor) follow(ctx context.Context, n *name) {
	last := m.lookUp(ctx, n, found)
	close(n.tried)
	for {
		pause := m.intervalOf(n)
		if last != found {
			pause = min(pause, lookupRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-n.due:
		case <-time.After(pause):
		}
		last = m.lookUp(ctx, n, last)
	}
}

// intervalOf is the shortest that a user of the name asks for.
func (m *Monitor) intervalOf(n *name) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	shortest := 24 * time.Hour
	for u := range n.users {
		shortest = min(shortest, u.spec.ResolveInterval)
	}
	return shortest
}

// lookUp keeps the old addresses when it learns nothing: DNS fails more often than all of a service's
// addresses change. Those of a name that is gone are dropped, since they may be another's by now.
func (m *Monitor) lookUp(ctx context.Context, n *name, last outcome) outcome {
	if !m.lookupSlots.take(ctx) {
		return last
	}
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	addresses, err := m.resolve(limited, n.host)
	cancel()
	m.lookupSlots.free()

	switch {
	case ctx.Err() != nil:
		return last
	case err == nil && len(addresses) > 0:
		m.setAddresses(n, addresses)
		if last != found {
			m.log.Info("a server's name has addresses again", "name", n.host)
		}
		return found
	case err == nil || isNotFound(err):
		m.setAddresses(n, nil)
		if last != missing {
			m.log.Warn("a server's name has no addresses", "name", n.host, "error", err)
		}
		return missing
	}
	if last != failed {
		m.log.Warn("cannot look up a server's name; its last addresses stay in use", "name", n.host, "error", err)
	}
	return failed
}

func (m *Monitor) setAddresses(n *name, answer []netip.Addr) {
	addresses := make([]netip.Addr, len(answer))
	for i, ip := range answer {
		addresses[i] = ip.Unmap()
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	addresses = slices.Compact(addresses)

	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Equal(addresses, n.addresses) {
		return
	}
	n.addresses = addresses
	for u := range n.users {
		if u.current == u {
			u.publish(u.roster.Load())
		}
	}
}
