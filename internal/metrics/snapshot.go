package metrics

import "sync"

// A Snapshot adds up the figures of all loops, which may add theirs at the same time.
type Snapshot struct {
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

// An Upstream counts the connections to its servers.
type Upstream struct {
	Open           int
	Opened, Failed uint64
	// The servers are the same for every loop, and are not added up.
	Reachable, Unreachable int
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

// AddUpstream adds one loop's figures for an upstream.
func (s *Snapshot) AddUpstream(name string, u Upstream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := entry(&s.upstreams, name)
	sum.Open += u.Open
	sum.Opened += u.Opened
	sum.Failed += u.Failed
	sum.Reachable, sum.Unreachable = u.Reachable, u.Unreachable
}
