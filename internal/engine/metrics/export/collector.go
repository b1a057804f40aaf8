// Package export presents a server's counters to Prometheus.
package export

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Collector is a prometheus.Collector over a function that fills a Snapshot.
type Collector func(*counters.Snapshot)

// Describe lists nothing, which tells the registry that series come and go.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect takes a Snapshot and sends its series.
func (fill Collector) Collect(out chan<- prometheus.Metric) {
	var s counters.Snapshot
	fill(&s)
	Collect(out, &s)
}

// Collect sends the series of a Snapshot.
func Collect(out chan<- prometheus.Metric, s *counters.Snapshot) {
	NewFamily(out, "requests_in_flight", "Requests that have begun and not ended.").Gauge(s.InFlight())
	NewFamily(out, "log_dropped_total", "Lines that the process's own log could not write.").Counter(s.MessagesDropped)
	collectRoutes(out, s)
	collectListeners(out, s)
	collectFrames(out, s)
}

func collectRoutes(out chan<- prometheus.Metric, s *counters.Snapshot) {
	requests := NewFamily(out, "requests_total", "Requests that have ended, by the status that the client was sent.", "route", "code")
	duration := NewFamily(out, "request_duration_seconds", "Time from a request's head to the end of its reply.", "route")
	received := NewFamily(out, "request_bytes_total", "Bytes of request bodies.", "route")
	sent := NewFamily(out, "response_bytes_total", "Bytes of reply bodies.", "route")
	replays := NewFamily(out, "replays_total", "Requests that were sent again, or to another server.", "route")
	failures := NewFamily(out, "failures_total", "Requests that a server or the gateway failed: a 5xx status, gRPC's like, or a broken reply.", "route")
	calls := NewFamily(out, "grpc_calls_total", "gRPC calls that have ended, by status.", "route", "grpc_status")
	faults := NewFamily(out, "errors_total", "Requests that failed or were cut short, by cause.", "route", "cause")
	for name, r := range s.Routes() {
		byLabel := map[string]uint64{}
		for status, n := range r.Statuses() {
			byLabel[statusLabel(status)] += n
		}
		for label, n := range byLabel {
			requests.Counter(n, name, label)
		}
		duration.histogram(r, name)
		received.Counter(r.RequestBytes, name)
		sent.Counter(r.ResponseBytes, name)
		replays.Counter(r.Replays, name)
		failures.Counter(r.Failures, name)
		for code, n := range r.GRPC {
			if n > 0 {
				calls.Counter(n, name, message.GRPCCode(code).String())
			}
		}
		faults.causes(&r.Errors, name)
	}
}

// statusLabel folds the codes that no standard names, so that a backend cannot multiply the series.
func statusLabel(status int) string {
	if http.StatusText(status) == "" && status != message.ClientGone.Status() {
		return strconv.Itoa(status/100) + "xx"
	}
	return strconv.Itoa(status)
}

func collectListeners(out chan<- prometheus.Metric, s *counters.Snapshot) {
	open := NewFamily(out, "client_connections", "Open connections from clients.", "listener")
	accepted := NewFamily(out, "client_connections_total", "Connections accepted from clients.", "listener")
	refused := NewFamily(out, "client_errors_total", "Requests and connections refused before routing, by cause.", "listener", "cause")
	for name, l := range s.StreamListeners() {
		open.Gauge(l.Open, name)
		accepted.Counter(l.Accepted, name)
		refused.causes(&l.Refused, name)
	}
}
