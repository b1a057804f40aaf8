package counters

import "time"

// Frames counts what one listener for framed TCP does.
type Frames struct {
	Requests, Replies uint64
	Open              int
	Accepted          uint64

	// Errors counts failures by their cause.
	Errors map[string]uint64
	// Forwarded holds only latencies. It is nil until a gateway has forwarded a request.
	Forwarded *Route
}

// Fail counts a connection that was closed, or a request that got no server's result.
func (f *Frames) Fail(cause string) { f.addErrors(cause, 1) }

func (f *Frames) addErrors(cause string, n uint64) {
	if f.Errors == nil {
		f.Errors = map[string]uint64{}
	}
	f.Errors[cause] += n
}

// Observe notes how long a forwarded request took.
func (f *Frames) Observe(took time.Duration) { f.latencies().ObserveStatus(0, took) }

func (f *Frames) latencies() *Route {
	if f.Forwarded == nil {
		f.Forwarded = new(Route)
	}
	return f.Forwarded
}

// AddFrames adds one loop's counts for a listener.
func (s *Snapshot) AddFrames(listener string, f *Frames) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := entry(&s.frames, listener)
	sum.Requests += f.Requests
	sum.Replies += f.Replies
	sum.Open += f.Open
	sum.Accepted += f.Accepted
	for cause, n := range f.Errors {
		sum.addErrors(cause, n)
	}
	if f.Forwarded != nil {
		sum.latencies().add(f.Forwarded)
	}
}
