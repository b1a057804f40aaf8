// Package upstream gets a request a connection: it keeps each upstream's servers up to date for the
// process, and on each loop picks among them and pools their connections.
package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/endpoint"
	"github.com/fullbore-go/fullbore/internal/loop"
)

const (
	lookupTimeout = 5 * time.Second
	// lookupRetry is the longest wait after a failed lookup, so that a name which appears is soon used.
	lookupRetry = time.Second
)

// A Rule picks the server for a request.
type Rule uint8

// The balancing rules.
const (
	LeastRequests Rule = iota
	RoundRobin
	Hash
)

// A Spec describes an upstream.
type Spec struct {
	Name      string
	Endpoints []endpoint.Endpoint
	Rule      Rule
	// TLS and SecureProtocol apply to the endpoints that use TLS.
	TLS            *tls.Config
	SecureProtocol conn.Protocol

	ConnectTimeout time.Duration
	IdleTimeout    time.Duration
	MaxAge         time.Duration // 0 for none
	MinShared      int           // how many connections the streams to one server are spread over

	ResolveInterval time.Duration
}

// A Resolver looks up a host's addresses.
type Resolver func(ctx context.Context, host string) ([]netip.Addr, error)

// SystemResolver asks the system.
func SystemResolver(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// An Upstream is the servers behind one Spec, shared by all loops.
type Upstream struct {
	Spec
	log     *slog.Logger
	servers atomic.Pointer[[]*Server]

	mu         sync.Mutex
	byEndpoint [][]*Server

	ready, stopped sync.WaitGroup
	stop           context.CancelFunc
}

// Start makes an Upstream, and keeps looking up its names beside the loops until Stop.
func Start(spec Spec, resolve Resolver, log *slog.Logger) *Upstream {
	u := &Upstream{Spec: spec, log: log.With("upstream", spec.Name), byEndpoint: make([][]*Server, len(spec.Endpoints))}
	var ctx context.Context
	ctx, u.stop = context.WithCancel(context.Background())
	var named []int
	for i, e := range spec.Endpoints {
		if ip, err := netip.ParseAddr(e.Host); err == nil || e.Unix != "" {
			u.byEndpoint[i] = []*Server{u.newServer(e, ip)}
		} else {
			named = append(named, i)
		}
	}
	u.publish()
	for _, i := range named {
		u.ready.Add(1)
		u.stopped.Go(func() { u.follow(ctx, i, resolve) })
	}
	return u
}

// AwaitNames returns once each name has been looked up, whatever the outcome.
func (u *Upstream) AwaitNames() { u.ready.Wait() }

// Stop ends the lookups. The servers stay as they are.
func (u *Upstream) Stop() {
	u.stop()
	u.stopped.Wait()
}

// Servers returns the present servers. The caller must not change the slice.
func (u *Upstream) Servers() []*Server { return *u.servers.Load() }

func (u *Upstream) publish() {
	servers := slices.Concat(u.byEndpoint...)
	u.servers.Store(&servers)
}

// follow keeps one name's servers up to date. A failed lookup keeps the old ones: DNS fails more
// often than all of a service's addresses change.
func (u *Upstream) follow(ctx context.Context, index int, resolve Resolver) {
	host, failing := u.Endpoints[index].Host, false
	tried := sync.OnceFunc(u.ready.Done)
	for {
		lookup, cancel := context.WithTimeout(ctx, lookupTimeout)
		addresses, err := resolve(lookup, host)
		cancel()
		wait := u.ResolveInterval
		switch failed := err != nil || len(addresses) == 0; {
		case ctx.Err() != nil:
		case failed:
			if !failing {
				u.log.Warn("cannot look up a server's name; its last addresses stay in use", "name", host, "error", err)
			}
			failing, wait = true, min(wait, lookupRetry)
		default:
			failing = false
			u.update(index, addresses)
		}
		tried()
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (u *Upstream) update(index int, addresses []netip.Addr) {
	u.mu.Lock()
	defer u.mu.Unlock()
	known := map[netip.Addr]*Server{}
	for _, s := range u.byEndpoint[index] {
		known[s.target.Address.TCP.Addr()] = s
	}
	var servers []*Server
	for _, ip := range addresses {
		if ip = ip.Unmap(); known[ip] == nil {
			known[ip] = u.newServer(u.Endpoints[index], ip)
		}
		servers = append(servers, known[ip])
	}
	slices.SortFunc(servers, func(a, b *Server) int { return cmp.Compare(a.Name, b.Name) })
	if servers = slices.Compact(servers); !slices.Equal(servers, u.byEndpoint[index]) {
		u.byEndpoint[index] = servers
		u.publish()
	}
}

func (u *Upstream) newServer(e endpoint.Endpoint, ip netip.Addr) *Server {
	address := loop.Address{TCP: netip.AddrPortFrom(ip, e.Port), Unix: e.Unix}
	s := &Server{Name: address.String(), Authority: []byte(cmp.Or(e.Authority(), "localhost")), log: u.log}
	s.hash = HashKey([]byte(s.Name))
	s.target, s.tunnels = conn.Target{Address: address}, conn.Target{Address: address}
	switch {
	case e.Protocol != endpoint.HTTP:
		s.target.Protocol = conn.HTTP2
	case e.TLS:
		s.target.Protocol = u.SecureProtocol
	}
	if e.TLS {
		for _, t := range []*conn.Target{&s.target, &s.tunnels} {
			t.TLS = t.Protocol.ClientTLS(u.TLS, e.Host)
			t.TLS.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		}
	}
	return s
}
