package upstream

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/wait"
)

const (
	lookupTimeout = 5 * time.Second
	// lookupRetry is the longest wait after a failed lookup, so that a name which appears is soon used.
	lookupRetry = time.Second
)

// A Resolver looks up a host's addresses.
type Resolver func(ctx context.Context, host string) ([]netip.Addr, error)

// SystemResolver asks the system.
func SystemResolver(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// A name is a host to keep looking up.
type name struct {
	host    string
	failing bool
	tried   bool // under the present Spec
}

func (s Source) literal() (netip.Addr, bool) {
	ip, err := netip.ParseAddr(s.Host)
	return ip, err == nil || s.Unix != ""
}

func (u *Upstream) addressesOf(source Source) []netip.Addr {
	if ip, ok := source.literal(); ok {
		return []netip.Addr{ip}
	}
	return u.addresses[source.Host]
}

// lookUpNewNames returns the names in spec, once each that has no addresses yet has been tried.
func (u *Upstream) lookUpNewNames(ctx context.Context, spec *Spec) (names []*name) {
	kept := map[string][]netip.Addr{}
	var unknown []*name
	for _, source := range spec.Sources {
		_, seen := kept[source.Host]
		if _, literal := source.literal(); literal || seen {
			continue
		}
		names = append(names, &name{host: source.Host})
		if kept[source.Host] = u.addresses[source.Host]; kept[source.Host] == nil {
			unknown = append(unknown, names[len(names)-1])
		}
	}
	u.addresses = kept
	var lookups sync.WaitGroup
	for _, n := range unknown {
		lookups.Go(func() { u.lookUp(ctx, n) })
	}
	lookups.Wait()
	return names
}

func (u *Upstream) follow(ctx context.Context, n *name, spec *Spec) {
	for {
		pause := spec.ResolveInterval
		switch {
		case !n.tried: // or else frequent reloads would put it off for ever
			pause = 0
		case n.failing:
			pause = min(pause, lookupRetry)
		}
		if !wait.For(ctx, pause) {
			return
		}
		if u.lookUp(ctx, n) {
			u.publish(spec)
		}
	}
}

// lookUp reports whether a name's addresses changed. A failed lookup keeps the old ones: DNS fails
// more often than all of a service's addresses change.
func (u *Upstream) lookUp(ctx context.Context, n *name) (changed bool) {
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := u.resolve(limited, n.host)
	if n.tried = true; err != nil || len(found) == 0 {
		if !n.failing && ctx.Err() == nil {
			u.log.Warn("cannot look up a server's name; its last addresses stay in use", "name", n.host, "error", err)
		}
		n.failing = true
		return false
	}
	n.failing = false
	addresses := make([]netip.Addr, len(found))
	for i, ip := range found {
		addresses[i] = ip.Unmap()
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	addresses = slices.Compact(addresses)

	u.mu.Lock()
	defer u.mu.Unlock()
	changed = !slices.Equal(addresses, u.addresses[n.host])
	u.addresses[n.host] = addresses
	return changed
}
