package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Frames counts what one listener for framed TCP does.
type Frames struct {
	Requests, Replies uint64
	Open              int
	Accepted          uint64

	errors    map[string]uint64
	forwarded *Route // only its latencies are used; nil unless a gateway has forwarded something
}

// Fail counts a connection that was closed, or a request that got no server's result.
func (f *Frames) Fail(cause string) { f.addErrors(cause, 1) }

func (f *Frames) addErrors(cause string, n uint64) {
	if f.errors == nil {
		f.errors = map[string]uint64{}
	}
	f.errors[cause] += n
}

// Observe notes how long a forwarded request took.
func (f *Frames) Observe(took time.Duration) { f.latencies().ObserveStatus(0, took) }

func (f *Frames) latencies() *Route {
	if f.forwarded == nil {
		f.forwarded = new(Route)
	}
	return f.forwarded
}

// AddFrames adds one loop's figures for a listener.
func (s *Snapshot) AddFrames(listener string, f *Frames) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := entry(&s.frames, listener)
	sum.Requests += f.Requests
	sum.Replies += f.Replies
	sum.Open += f.Open
	sum.Accepted += f.Accepted
	for cause, n := range f.errors {
		sum.addErrors(cause, n)
	}
	if f.forwarded != nil {
		sum.latencies().add(f.forwarded)
	}
}

// A FrameCollector is a Collector for a program that serves only frames.
type FrameCollector func(*Snapshot)

// Describe lists nothing, so that one registry can hold several servers.
func (FrameCollector) Describe(chan<- *prometheus.Desc) {}

// Collect takes a Snapshot and sends its series.
func (fill FrameCollector) Collect(out chan<- prometheus.Metric) {
	var s Snapshot
	fill(&s)
	collectFrames(out, s.frames)
}

func collectFrames(out chan<- prometheus.Metric, listeners map[string]*Frames) {
	open := newFamily(out, "frame_connections", "Open connections from clients.", "listener")
	accepted := newFamily(out, "frame_connections_total", "Connections accepted from clients.", "listener")
	requests := newFamily(out, "frame_requests_total", "Requests read.", "listener")
	replies := newFamily(out, "frame_replies_total", "Replies written.", "listener")
	failures := newFamily(out, "frame_errors_total", "Connections closed for a fault, and requests that got no server's result, by cause.", "listener", "cause")
	duration := newFamily(out, "frame_request_duration_seconds", "Time from a forwarded request to its reply.", "listener")
	for name, f := range listeners {
		open.gauge(f.Open, name)
		accepted.counter(f.Accepted, name)
		requests.counter(f.Requests, name)
		replies.counter(f.Replies, name)
		for cause, n := range f.errors {
			failures.counter(n, name, cause)
		}
		if f.forwarded != nil {
			duration.histogram(f.forwarded, name)
		}
	}
}
