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

// A dnsName is a host that is looked up at intervals, once for all the upstreams that use it.
type dnsName struct {
	host            string
	firstLookupDone chan struct{} // closed after the first lookup
	lookUpNow       chan struct{} // brings the next lookup forward
	stop            context.CancelFunc

	// The Monitor's lock guards these.
	users     map[*Upstream]struct{}
	addresses []netip.Addr
}

// A lookupResult is how a lookup ended.
type lookupResult uint8

const (
	found    lookupResult = iota
	notFound              // the name has no addresses
	failed                // a timeout or a server failure, which says nothing about the name
)

// literal reports whether the source needs no lookup, and returns its IP address if it has one.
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
		case <-n.firstLookupDone:
		case <-ctx.Done():
		}
	}
}

// LookUpSoon brings the next lookup of each name forward. It neither waits nor disturbs one under way.
func (u *Upstream) LookUpSoon() {
	for _, n := range u.names {
		select {
		case n.lookUpNow <- struct{}{}:
		default:
		}
	}
}

// subscribeNames subscribes to the names in the Spec, and starts lookups for new ones. It needs the Monitor's lock.
func (u *Upstream) subscribeNames() {
	m := u.monitor
	u.names = map[string]*dnsName{}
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

// unsubscribeNames stops the lookups that no other upstream needs. It needs the Monitor's lock.
func (u *Upstream) unsubscribeNames() {
	for _, n := range u.names {
		delete(n.users, u)
		if len(n.users) == 0 {
			n.stop()
			delete(u.monitor.names, n.host)
		}
	}
}

func (m *Monitor) addName(host string) *dnsName {
	ctx, stop := context.WithCancel(m.ctx)
	n := &dnsName{host: host, firstLookupDone: make(chan struct{}), lookUpNow: make(chan struct{}, 1), stop: stop, users: map[*Upstream]struct{}{}}
	m.names[host] = n
	m.running.Go(func() { m.keepResolving(ctx, n) })
	return n
}

func (m *Monitor) keepResolving(ctx context.Context, n *dnsName) {
	last := m.lookUp(ctx, n, found)
	close(n.firstLookupDone)
	for {
		pause := m.intervalOf(n)
		if last != found {
			pause = min(pause, lookupRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-n.lookUpNow:
		case <-time.After(pause):
		}
		last = m.lookUp(ctx, n, last)
	}
}

// intervalOf returns the shortest ResolveInterval among the upstreams that use the name.
func (m *Monitor) intervalOf(n *dnsName) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	shortest := 24 * time.Hour
	for u := range n.users {
		shortest = min(shortest, u.spec.ResolveInterval)
	}
	return shortest
}

// lookUp keeps the old addresses after a failure, since DNS fails more often than all of a service's addresses
// change. It drops those of a name that no longer exists, since they may now belong to another service.
// last is the previous result, so that only changes are logged.
func (m *Monitor) lookUp(ctx context.Context, n *dnsName, last lookupResult) lookupResult {
	if !m.lookupSlots.acquire(ctx) {
		return last
	}
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	addresses, err := m.resolve(limited, n.host)
	cancel()
	m.lookupSlots.release()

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
		if last != notFound {
			m.log.Warn("a server's name has no addresses", "name", n.host, "error", err)
		}
		return notFound
	case len(addresses) > 0: // only IPv4 is unknown
		m.setAddresses(n, append(m.ipv4AddressesOf(n), addresses...))
	}
	if last != failed {
		m.log.Warn("cannot look up a server's name; its last addresses stay in use", "name", n.host, "error", err)
	}
	return failed
}

func (m *Monitor) ipv4AddressesOf(n *dnsName) []netip.Addr {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.addresses), netip.Addr.Is6)
}

func (m *Monitor) setAddresses(n *dnsName, answer []netip.Addr) {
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
			u.publish(u.serverList.Load())
		}
	}
}
