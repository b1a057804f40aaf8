// Package upstream gets a request a connection: it keeps each upstream's servers and their health
// up to date for the process, and on each loop picks among them and pools their connections.
package upstream

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream/autolimit"
)

// An Upstream is a named group of servers under one Spec, shared by all loops. A reload that changes the Spec
// makes a new version, so a request keeps the servers of the configuration that routed it. The servers
// that stay pass to the new version, with their connections and their health.
type Upstream struct {
	Name string
	*sharedState

	spec       *Spec
	names      map[string]*dnsName        // by host
	serverList atomic.Pointer[serverList] // changes only while this version is current
}

// sharedState is what all versions of an upstream share.
type sharedState struct {
	// InFlight counts the requests of all loops, where a limit needs that.
	InFlight  atomic.Int64
	Mirrored  MirrorLoad
	autoLimit atomic.Pointer[autolimit.Limiter]

	retryBudget retryBudget
	mu          sync.Mutex // held to eject a server

	monitor *Monitor
	log     *slog.Logger
	current *Upstream // nil unless a version has been started and not stopped

	checkSlots          semaphore
	loggedUnimplemented atomic.Bool
}

// A serverList is a snapshot of an upstream's servers, with their weights and roles. It never changes.
type serverList struct {
	*Spec
	servers  []*Server
	weights  []int
	roles    []Role
	weighted bool // the weights are not all equal
}

// Prepare returns the version that follows former, which is nil for a new upstream. If the Spec is
// unchanged, that is former itself. Otherwise its new names are being looked up, it has no effect until
// Start, and it must be stopped whether or not it is started.
func (m *Monitor) Prepare(name string, spec *Spec, former *Upstream) *Upstream {
	if former != nil && former.spec.equal(spec) {
		return former
	}
	u := &Upstream{Name: name, spec: spec}
	if former != nil {
		u.sharedState = former.sharedState
	} else {
		// An upstream may use half of the slots, so that its hanging servers cannot hold up the checks of others.
		u.sharedState = &sharedState{monitor: m, log: m.log.With("upstream", name), checkSlots: newSemaphore(cap(m.checkSlots) / 2)}
	}
	u.serverList.Store(&serverList{Spec: spec})
	m.mu.Lock()
	defer m.mu.Unlock()
	u.subscribeNames()
	return u
}

// Start makes u the current version, with the servers that its names have by now. It neither waits nor
// fails. The former version keeps the servers that it has, for the requests under way.
func (u *Upstream) Start() {
	u.monitor.mu.Lock()
	defer u.monitor.mu.Unlock()
	former := u.current
	if former == nil {
		former = u
	}
	u.current = u
	u.publish(former.serverList.Load())
}

// Stop ends the lookups and the health checks that no other version needs. The servers stay as they are.
func (u *Upstream) Stop() {
	u.monitor.mu.Lock()
	defer u.monitor.mu.Unlock()
	u.unsubscribeNames()
	if u.current != u {
		return
	}
	u.current = nil
	for _, s := range u.Servers() {
		s.stopChecks()
	}
}

// SetSources replaces the servers of the current version in place, as a change in DNS does, so nothing that
// refers to u has to be rebuilt. It first waits for the lookups of new names, for at most maxWait. If ctx ends
// first, it changes nothing and returns false. It must not run at the same time as other calls that prepare,
// start or stop a version of the upstream.
func (u *Upstream) SetSources(ctx context.Context, sources []Source, maxWait time.Duration) bool {
	spec := *u.spec
	spec.Sources = sources
	staged := u.monitor.Prepare(u.Name, &spec, u)
	if staged == u {
		return true
	}
	defer staged.Stop()
	lookups, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	staged.AwaitNames(lookups)
	if ctx.Err() != nil {
		return false
	}

	u.monitor.mu.Lock()
	defer u.monitor.mu.Unlock()
	u.unsubscribeNames() // staged keeps the names that stay
	u.spec = &spec
	u.subscribeNames()
	u.publish(u.serverList.Load())
	return true
}

// ClientProtocol says how to speak to the servers. It is nil for HTTP.
func (u *Upstream) ClientProtocol() conn.ClientProtocol { return u.serverList.Load().ClientProtocol }

// Servers returns the present servers. The caller must not change the slice.
func (u *Upstream) Servers() []*Server { return u.serverList.Load().servers }

// publish replaces the list of servers, and moves the health checks to it. The caller holds the Monitor's lock.
func (u *Upstream) publish(former *serverList) {
	next := u.newServerList(former)
	u.serverList.Store(next)
	stays := make(map[*Server]bool, len(next.servers))
	for _, s := range next.servers {
		stays[s] = true
		u.keepChecking(s)
	}
	for _, s := range former.servers {
		if !stays[s] {
			s.stopChecks()
		}
	}
}

// newServerList reuses the Servers of former where it can.
func (u *Upstream) newServerList(former *serverList) *serverList {
	known := map[serverKey]*Server{}
	if former.connectsLike(u.spec) {
		for _, s := range former.servers {
			known[s.key] = s
		}
	}
	next := &serverList{Spec: u.spec}
	positions := map[serverKey]int{}
	for _, source := range u.spec.Sources {
		for _, ip := range u.addressesOf(source) {
			key := serverKey{source.String(), ip}
			if _, listed := positions[key]; !listed {
				if known[key] == nil {
					known[key] = newServer(key, source.Endpoint, u.spec, u.log)
				}
				positions[key] = len(next.servers)
				next.servers = append(next.servers, known[key])
				next.weights = append(next.weights, 0)
				next.roles = append(next.roles, Drained)
			}
			next.addListing(positions[key], source)
		}
	}
	for _, weight := range next.weights {
		next.weighted = next.weighted || weight != next.weights[0]
	}
	return next
}

// addListing gives a server that is listed twice the first of its roles, and the sum of its weights in that role.
func (l *serverList) addListing(i int, source Source) {
	if source.Role < l.roles[i] {
		l.roles[i] = source.Role
		l.weights[i] = 0
	}
	if source.Role == l.roles[i] && source.Role != Drained {
		l.weights[i] += max(source.Weight, 1)
	}
}
