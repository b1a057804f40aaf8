// Package metrics adds what only a gateway has to the engine's counters: upstreams, reloads and
// certificates. Prometheus and the status page both read its Snapshot.
package metrics

import (
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/memory"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// A Snapshot adds up the counts of all loops, which may add theirs at the same time.
type Snapshot struct {
	counters.Snapshot

	// LogDropped counts the lines that the access log lost.
	LogDropped uint64
	Memory     memory.Stats
	// Reloads counts those that were applied, and ReloadFailures those that were not.
	Reloads, ReloadFailures uint64
	// ReloadError is why the last reload failed, or nil if it did not.
	ReloadError error
	// Config is the running configuration, with its defaults filled in, and Certificates are those that it read.
	Config       config.Config
	Certificates config.Certificates

	mu        sync.Mutex // guards upstreams
	upstreams map[string]*Upstream
}

// An Upstream counts the connections and responses of one upstream, and lists its servers.
type Upstream struct {
	upstream.Counts
	Servers []Server
}

// A Server is the current state of one upstream server.
type Server struct {
	Name            string
	State           upstream.State
	UnhealthyReason string
	Weight          int
	Requests        int // in flight
	// Checked says that a health check has judged it.
	Checked bool
	// Answered says that it has answered a request well, and Idle how long ago that last was.
	Answered bool
	Idle     time.Duration
}

// AddRoute adds one loop's counts for a route.
func (s *Snapshot) AddRoute(name string, r *Route) { s.Snapshot.AddRoute(name, &r.Route) }

// AddBalancer adds what one loop's balancer knows of its upstream.
func (s *Snapshot) AddBalancer(b *upstream.Balancer, now loop.Time) {
	counts := Upstream{Counts: b.Counts}
	b.Requests(func(server *upstream.Server, weight, requests int) {
		counts.Servers = append(counts.Servers, Server{
			Name: server.Name, State: server.State(now), UnhealthyReason: server.UnhealthyReason(), Weight: weight, Requests: requests,
			Checked: server.Checked(), Answered: server.LastSuccess() != 0, Idle: now.Sub(server.LastSuccess()),
		})
	})
	s.AddUpstream(b.Upstream.Name, counts)
}

// AddUpstream adds one loop's counts for an upstream.
func (s *Snapshot) AddUpstream(name string, u Upstream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upstreams == nil {
		s.upstreams = map[string]*Upstream{}
	}
	sum := s.upstreams[name]
	if sum == nil {
		sum = new(Upstream)
		s.upstreams[name] = sum
	}
	sum.Open += u.Open
	sum.Opened += u.Opened
	sum.Failed += u.Failed
	sum.Ejections += u.Ejections
	sum.RetriesDenied += u.RetriesDenied
	for class, n := range u.Replies {
		sum.Replies[class] += n
	}
	if sum.Servers == nil {
		sum.Servers = u.Servers
		return
	}
	for i := range min(len(sum.Servers), len(u.Servers)) { // the lists differ only in the instant of a change
		if sum.Servers[i].Name == u.Servers[i].Name {
			sum.Servers[i].Requests += u.Servers[i].Requests
		}
	}
}

// Upstreams yields each upstream by name, in no order.
func (s *Snapshot) Upstreams() iter.Seq2[string, *Upstream] { return maps.All(s.upstreams) }
