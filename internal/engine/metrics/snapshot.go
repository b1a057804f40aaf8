package metrics

import (
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/memory"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// A Snapshot adds up the figures of all loops, which may add theirs at the same time.
type Snapshot struct {
	// LogDropped counts the lines that the access log lost, and MessagesDropped those of the process's own log.
	LogDropped, MessagesDropped uint64
	Memory                      memory.Stats
	// Reloads counts those that were applied, and ReloadFailures those that were not.
	Reloads, ReloadFailures uint64
	// ReloadError is why the last reload failed, or nil if it did not.
	ReloadError error
	// Config is the one in force, with its defaults filled in, and Certificates are those that it read.
	Config       config.Config
	Certificates config.Certificates

	mu        sync.Mutex
	inFlight  int
	routes    map[string]*Route
	listeners map[string]*Listener
	upstreams map[string]*Upstream
	frames    map[string]*Frames
}

// A Listener counts the connections of clients.
type Listener struct {
	Open     int
	Accepted uint64
	// Refused counts what was turned away before it had a route.
	Refused Causes
}

// An Upstream counts what was done with its servers.
type Upstream struct {
	upstream.Counts
	Servers []Server
}

// A Server is the present state of one.
type Server struct {
	Name     string
	State    upstream.State
	Sickness string
	Weight   int
	Requests int // in flight
	// Checked says that a health check has judged it.
	Checked bool
	// Answered says that it has answered a request well, and Idle how long ago that last was.
	Answered bool
	Idle     time.Duration
}

func entry[T Route | Listener | Upstream | Frames](table *map[string]*T, name string) *T {
	if *table == nil {
		*table = map[string]*T{}
	}
	if (*table)[name] == nil {
		(*table)[name] = new(T)
	}
	return (*table)[name]
}

// AddInFlight adds one loop's unfinished requests.
func (s *Snapshot) AddInFlight(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight += n
}

// InFlight counts the unfinished requests.
func (s *Snapshot) InFlight() int { return s.inFlight }

// AddRoute adds one loop's figures for a route.
func (s *Snapshot) AddRoute(name string, r *Route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry(&s.routes, name).add(r)
}

// AddListener adds one loop's figures for a listener.
func (s *Snapshot) AddListener(name string, l *Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := entry(&s.listeners, name)
	sum.Open += l.Open
	sum.Accepted += l.Accepted
	sum.Refused.add(&l.Refused)
}

// AddBalancer adds what one loop's balancer knows of its upstream.
func (s *Snapshot) AddBalancer(b *upstream.Balancer, now loop.Time) {
	figures := Upstream{Counts: b.Counts}
	b.Requests(func(server *upstream.Server, weight, requests int) {
		figures.Servers = append(figures.Servers, Server{
			Name: server.Name, State: server.State(now), Sickness: server.Sickness(), Weight: weight, Requests: requests,
			Checked: server.Checked(), Answered: server.LastSuccess() != 0, Idle: now.Sub(server.LastSuccess()),
		})
	})
	s.AddUpstream(b.Upstream.Name, figures)
}

// AddUpstream adds one loop's figures for an upstream.
func (s *Snapshot) AddUpstream(name string, u Upstream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := entry(&s.upstreams, name)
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
