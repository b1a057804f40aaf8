package counters

import (
	"iter"
	"maps"
	"sync"
)

// A Snapshot adds up the counts of all loops, which may add theirs at the same time.
type Snapshot struct {
	// MessagesDropped counts the lines that the process's own log lost.
	MessagesDropped uint64

	mu        sync.Mutex
	inFlight  int
	routes    map[string]*Route
	listeners map[string]*Listener
	frames    map[string]*Frames
}

// A Listener counts the connections of clients.
type Listener struct {
	Open     int
	Accepted uint64
	// Refused counts what was turned away before it had a route.
	Refused Causes
}

// entry returns the named entry of a table, and creates it if needed.
func entry[T Route | Listener | Frames](table *map[string]*T, name string) *T {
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

// AddRoute adds one loop's counts for a route.
func (s *Snapshot) AddRoute(name string, r *Route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry(&s.routes, name).add(r)
}

// AddListener adds one loop's counts for a listener.
func (s *Snapshot) AddListener(name string, l *Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := entry(&s.listeners, name)
	sum.Open += l.Open
	sum.Accepted += l.Accepted
	sum.Refused.add(&l.Refused)
}

// Routes yields each route by name, in no order.
func (s *Snapshot) Routes() iter.Seq2[string, *Route] { return maps.All(s.routes) }

// StreamListeners yields each listener for HTTP or plain TCP by name, in no order.
func (s *Snapshot) StreamListeners() iter.Seq2[string, *Listener] { return maps.All(s.listeners) }

// FrameListeners yields each listener for frames by name, in no order.
func (s *Snapshot) FrameListeners() iter.Seq2[string, *Frames] { return maps.All(s.frames) }
