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
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/store"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/tracing"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// A Snapshot adds up the counts of all loops, which may add theirs at the same time.
type Snapshot struct {
	counters.Snapshot

	// LogDropped counts the lines that the access log lost.
	LogDropped uint64
	Spans      tracing.Counts
	Memory     memory.Stats
	Cache      store.Stats
	// BufferedOnDisk is the size of the request bodies that wait in files.
	BufferedOnDisk int64
	// Reloads counts those that were applied, and ReloadFailures those that were not.
	Reloads, ReloadFailures uint64
	// ReloadError is why the last reload failed, or nil if it did not.
	ReloadError error
	// ReloadedAt is when the last reload ended, or zero.
	ReloadedAt time.Time
	// Config is the running configuration, with its defaults filled in, and Certificates are those that it read.
	Config       config.Config
	Certificates config.Certificates

	// Samples gets the slowest and the failed requests, if it is set before the Snapshot is filled.
	Samples *recent.Samples
	// ListsUnused, if it is set by then too, adds the upstreams that nothing leads to. They must raise no alert.
	ListsUnused bool

	mu        sync.Mutex   // held while a loop adds to Samples or to what follows
	phases    phasesByName // by route
	relayed   phasesByName // by listener, for frames and TCP
	upstreams map[string]*Upstream

	cacheCounts map[string]CacheCounts // by route
}

// An Upstream counts the connections and responses of one upstream, and lists its servers.
type Upstream struct {
	upstream.Counts
	Servers []Server
	// FoundLimit is the present limit under max_requests: auto, or 0.
	FoundLimit int
}

// A Server is the current state of one upstream server.
type Server struct {
	Name            string
	State           upstream.State
	UnhealthyReason string
	Weight          int
	Backup          bool
	Requests        int // in flight
	// Checked says that a health check has judged it.
	Checked bool
	// Answered says that it has answered a request well, and Idle how long ago that last was.
	Answered bool
	Idle     time.Duration

	// Attempts counts those that have ended since the server was added, and Failed those of them that failed.
	Attempts, Failed uint64
	// Recent holds its latest 10 to 20 s of attempts, which ended RecentAge ago.
	Recent    record.Window
	RecentAge time.Duration

	lastFailure   record.Attempt
	lastFailureAt time.Time
	lastOutage    *upstream.Outage
}

// LastError says how and when the server last failed a request or turned unhealthy. It is empty if it has done neither.
func (s *Server) LastError() (detail string, at time.Time) {
	if outage := s.lastOutage; outage != nil && outage.Began.After(s.lastFailureAt) {
		return "health check: " + outage.Reason, outage.Began
	}
	return s.lastFailure.ErrorDetail(), s.lastFailureAt
}

func (s *Server) setStats(stats *record.ServerStats, now loop.Time) {
	s.Attempts = stats.Requests
	s.Failed = stats.Failed
	for i := range stats.Windows {
		s.Recent.Merge(&stats.Windows[i])
	}
	s.RecentAge = s.Recent.Age(now)
	if stats.Failed > 0 {
		s.lastFailure = stats.LastFailure
		s.lastFailureAt = time.Now().Add(stats.LastFailureAt.Sub(now))
	}
}

// add takes in another loop's counts for the same server.
func (s *Server) add(other *Server) {
	if s.Attempts == 0 || other.Attempts > 0 && other.RecentAge < s.RecentAge {
		s.RecentAge = other.RecentAge
	}
	s.Requests += other.Requests
	s.Attempts += other.Attempts
	s.Failed += other.Failed
	s.Recent.Merge(&other.Recent)
	if other.lastFailureAt.After(s.lastFailureAt) {
		s.lastFailure = other.lastFailure
		s.lastFailureAt = other.lastFailureAt
	}
}

// AddRoute adds one loop's counts for a route.
func (s *Snapshot) AddRoute(name string, r *Route) {
	s.Snapshot.AddRoute(name, &r.Route)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.phases.add(name, &r.Phases)
	if r.cache != nil {
		s.addCache(name, r.cache)
	}
}

// AddRelayed adds where the time of one loop's frames or TCP connections went.
func (s *Snapshot) AddRelayed(listener string, totals *record.PhaseTotals) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.relayed.add(listener, totals)
}

type phasesByName map[string]*record.PhaseTotals

func (p *phasesByName) add(name string, totals *record.PhaseTotals) {
	if *p == nil {
		*p = phasesByName{}
	}
	if (*p)[name] == nil {
		(*p)[name] = new(record.PhaseTotals)
	}
	(*p)[name].Merge(totals)
}

// RoutePhases is where the time of a route's finished requests went, since the route began.
func (s *Snapshot) RoutePhases(name string) record.PhaseTotals {
	if totals := s.phases[name]; totals != nil {
		return *totals
	}
	return record.PhaseTotals{}
}

// AddSamples adds one loop's samples, if they are wanted.
func (s *Snapshot) AddSamples(samples *recent.Store, now loop.Time) {
	if s.Samples != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.Samples.Add(samples, now)
	}
}

// AddBalancer adds what one loop's balancer knows of its upstream.
func (s *Snapshot) AddBalancer(b *upstream.Balancer, now loop.Time) {
	counts := Upstream{Counts: b.Counts, FoundLimit: b.Upstream.FoundLimit(now)}
	b.Requests(func(server *upstream.Server, weight, requests int) {
		i := len(counts.Servers)
		counts.Servers = append(counts.Servers, stateOf(server, weight, b.Role(i), now))
		counts.Servers[i].Requests = requests
		if stats := b.Stats(i); stats != nil {
			counts.Servers[i].setStats(stats, now)
		}
	})
	s.AddUpstream(b.Upstream.Name, counts)
}

// AddUnused lists the servers of an upstream, if that is wanted and no loop has. It must follow the loops' counts.
func (s *Snapshot) AddUnused(u *upstream.Upstream, now loop.Time) {
	if !s.ListsUnused || s.upstreams[u.Name] != nil {
		return
	}
	var listed Upstream
	u.EachServer(func(server *upstream.Server, weight int, role upstream.Role) {
		listed.Servers = append(listed.Servers, stateOf(server, weight, role, now))
	})
	s.AddUpstream(u.Name, listed)
}

func stateOf(server *upstream.Server, weight int, role upstream.Role, now loop.Time) Server {
	s := Server{
		Name: server.Name, State: server.State(now), UnhealthyReason: server.UnhealthyReason(), Weight: weight, Backup: role == upstream.Backup,
		Checked: server.Checked(), Answered: server.LastSuccess() != 0, Idle: now.Sub(server.LastSuccess()), lastOutage: server.LastOutage(),
	}
	if role == upstream.Drained {
		s.State = upstream.Draining
	}
	return s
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
	sum.FoundLimit = u.FoundLimit
	sum.Open += u.Open
	sum.Opened += u.Opened
	sum.Failed += u.Failed
	sum.Ejections += u.Ejections
	sum.RetriesDenied += u.RetriesDenied
	sum.Copies.Add(&u.Copies)
	for class, n := range u.Replies {
		sum.Replies[class] += n
	}
	if sum.Servers == nil {
		sum.Servers = u.Servers
		return
	}
	for i := range min(len(sum.Servers), len(u.Servers)) { // the lists differ only in the instant of a change
		if sum.Servers[i].Name == u.Servers[i].Name {
			sum.Servers[i].add(&u.Servers[i])
		}
	}
}

// Upstreams yields each upstream by name, in no order.
func (s *Snapshot) Upstreams() iter.Seq2[string, *Upstream] { return maps.All(s.upstreams) }
