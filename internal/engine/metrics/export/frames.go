package export

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
)

// A FrameCollector is a Collector for a program that serves only frames.
type FrameCollector func(*counters.Snapshot)

// Describe lists nothing, so that one registry can hold several servers.
func (FrameCollector) Describe(chan<- *prometheus.Desc) {}

// Collect takes a Snapshot and sends its series.
func (fill FrameCollector) Collect(out chan<- prometheus.Metric) {
	var s counters.Snapshot
	fill(&s)
	collectFrames(out, &s)
}

func collectFrames(out chan<- prometheus.Metric, s *counters.Snapshot) {
	open := NewFamily(out, "frame_connections", "Open connections from clients.", "listener")
	accepted := NewFamily(out, "frame_connections_total", "Connections accepted from clients.", "listener")
	requests := NewFamily(out, "frame_requests_total", "Requests read.", "listener")
	replies := NewFamily(out, "frame_replies_total", "Replies written.", "listener")
	failures := NewFamily(out, "frame_errors_total", "Connections closed for a fault, and requests that got no server's result, by cause.", "listener", "cause")
	duration := NewFamily(out, "frame_request_duration_seconds", "Time from a forwarded request to its reply.", "listener")
	for name, f := range s.FrameListeners() {
		open.Gauge(f.Open, name)
		accepted.Counter(f.Accepted, name)
		requests.Counter(f.Requests, name)
		replies.Counter(f.Replies, name)
		for cause, n := range f.Errors {
			failures.Counter(n, name, cause)
		}
		if f.Forwarded != nil {
			duration.histogram(f.Forwarded, name)
		}
	}
}
