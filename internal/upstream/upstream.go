// Package upstream gets a request a connection: it keeps each upstream's servers and their health
// up to date for the process, and on each loop picks among them and pools their connections.
package upstream

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/conn"
)

// An Upstream is a named group of servers, shared by all loops. It outlives changes to its Spec, and
// so do the servers that stay, with their connections and their health.
type Upstream struct {
	Name string
	// InFlight counts the requests of all loops, where a limit needs that.
	InFlight atomic.Int64

	log     *slog.Logger
	resolve Resolver
	roster  atomic.Pointer[roster]
	budget  budget

	mu        sync.Mutex
	addresses map[string][]netip.Addr // by name

	stop    context.CancelFunc
	stopped sync.WaitGroup
}

// A roster is a snapshot of an upstream. It never changes.
type roster struct {
	*Spec
	servers  []*Server
	weights  []int
	weighted bool
}

// New makes an Upstream with no servers. Update gives it some.
func New(name string, resolve Resolver, log *slog.Logger) *Upstream {
	u := &Upstream{Name: name, resolve: resolve, log: log.With("upstream", name), stop: func() {}}
	u.roster.Store(&roster{Spec: &Spec{}})
	return u
}

// Update puts a Spec in force, once its new names have been looked up. Lookups and health checks
// then go on beside the loops until Stop. One goroutine at a time may call Update and Stop.
func (u *Upstream) Update(spec *Spec) {
	u.Stop()
	var ctx context.Context
	ctx, u.stop = context.WithCancel(context.Background())
	names := u.lookUpNewNames(ctx, spec)
	u.publish(spec)
	for _, name := range names {
		u.stopped.Go(func() { u.follow(ctx, name, spec) })
	}
	if spec.Health != nil {
		u.stopped.Go(func() { u.watchHealth(ctx, spec.Health) })
		return
	}
	for _, s := range u.Servers() {
		s.forgetChecks()
	}
}

// Stop ends the lookups and the health checks. The servers stay as they are.
func (u *Upstream) Stop() {
	u.stop()
	u.stopped.Wait()
}

// Speaker is that of the Spec in force.
func (u *Upstream) Speaker() conn.Speaker { return u.roster.Load().Speaker }

// Servers returns the present servers. The caller must not change the slice.
func (u *Upstream) Servers() []*Server { return u.roster.Load().servers }

func (u *Upstream) publish(spec *Spec) {
	u.mu.Lock()
	defer u.mu.Unlock()
	known := map[serverKey]*Server{}
	if former := u.roster.Load(); former.connectsLike(spec) {
		for _, s := range former.servers {
			known[s.key] = s
		}
	}
	next, places := &roster{Spec: spec}, map[serverKey]int{}
	for _, source := range spec.Sources {
		for _, ip := range u.addressesOf(source) {
			key := serverKey{source.String(), ip}
			if _, listed := places[key]; !listed {
				if known[key] == nil {
					known[key] = newServer(key, source.Endpoint, spec, u.log)
				}
				places[key] = len(next.servers)
				next.servers, next.weights = append(next.servers, known[key]), append(next.weights, 0)
			}
			next.weights[places[key]] += max(source.Weight, 1)
		}
	}
	for _, weight := range next.weights {
		next.weighted = next.weighted || weight != next.weights[0]
	}
	u.roster.Store(next)
}
