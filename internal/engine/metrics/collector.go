package metrics

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// A Collector is a prometheus.Collector over a function that fills a Snapshot.
type Collector func(*Snapshot)

// Describe lists nothing, which tells the registry that series come and go with the configuration.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect takes a Snapshot and sends its series.
func (fill Collector) Collect(out chan<- prometheus.Metric) {
	var s Snapshot
	fill(&s)
	newFamily(out, "requests_in_flight", "Requests that have begun and not ended.").gauge(s.inFlight)
	newFamily(out, "access_log_dropped_total", "Lines that the access log could not write.").counter(s.LogDropped)
	newFamily(out, "log_dropped_total", "Lines that the process's own log could not write.").counter(s.MessagesDropped)
	collectMemory(out, s.Memory)
	reloads := newFamily(out, "reloads_total", "Reloads of the configuration, by result.", "result")
	reloads.counter(s.Reloads, "applied")
	reloads.counter(s.ReloadFailures, "failed")
	collectCertificates(out, s.Certificates)
	collectRoutes(out, s.routes)
	collectListeners(out, s.listeners)
	collectUpstreams(out, s.upstreams)
	collectFrames(out, s.frames)
}

func collectCertificates(out chan<- prometheus.Metric, certificates config.Certificates) {
	expiry := newFamily(out, "certificate_expiry_timestamp_seconds", "When a chain of certificates, or the last authority of a CA file, expires.", "file")
	for file, at := range certificates.Expiry() {
		expiry.timestamp(at, printable.Line(file))
	}
}

func collectRoutes(out chan<- prometheus.Metric, routes map[string]*Route) {
	requests := newFamily(out, "requests_total", "Requests that have ended, by the status that the client was sent.", "route", "code")
	duration := newFamily(out, "request_duration_seconds", "Time from a request's head to the end of its reply.", "route")
	received := newFamily(out, "request_bytes_total", "Bytes of request bodies.", "route")
	sent := newFamily(out, "response_bytes_total", "Bytes of reply bodies.", "route")
	replays := newFamily(out, "replays_total", "Requests that were sent again, or to another server.", "route")
	failures := newFamily(out, "failures_total", "Requests that a server or the gateway failed: a 5xx status, gRPC's like, or a broken reply.", "route")
	calls := newFamily(out, "grpc_calls_total", "gRPC calls that have ended, by status.", "route", "grpc_status")
	faults := newFamily(out, "errors_total", "Requests that failed or were cut short, by cause.", "route", "cause")
	for name, r := range routes {
		byLabel := map[string]uint64{}
		for _, s := range r.statuses {
			byLabel[statusLabel(s.status)] += s.count
		}
		for label, n := range byLabel {
			requests.counter(n, name, label)
		}
		duration.histogram(r, name)
		received.counter(r.RequestBytes, name)
		sent.counter(r.ReplyBytes, name)
		replays.counter(r.Replays, name)
		failures.counter(r.Failures, name)
		for code, n := range r.GRPC {
			if n > 0 {
				calls.counter(n, name, message.GRPCCode(code).String())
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

func collectListeners(out chan<- prometheus.Metric, listeners map[string]*Listener) {
	open := newFamily(out, "client_connections", "Open connections from clients.", "listener")
	accepted := newFamily(out, "client_connections_total", "Connections accepted from clients.", "listener")
	refused := newFamily(out, "client_errors_total", "Requests and connections refused before routing, by cause.", "listener", "cause")
	for name, l := range listeners {
		open.gauge(l.Open, name)
		accepted.counter(l.Accepted, name)
		refused.causes(&l.Refused, name)
	}
}

func collectUpstreams(out chan<- prometheus.Metric, upstreams map[string]*Upstream) {
	open := newFamily(out, "upstream_connections", "Open connections to servers.", "upstream")
	opened := newFamily(out, "upstream_connections_total", "Connections opened to servers.", "upstream")
	failed := newFamily(out, "upstream_connect_failures_total", "Attempts to connect that failed.", "upstream")
	servers := newFamily(out, "upstream_servers", "Servers, by state.", "upstream", "state")
	replies := newFamily(out, "upstream_responses_total", "Replies from servers, retried ones too, by class of status.", "upstream", "class")
	ejections := newFamily(out, "upstream_ejections_total", "Times that a failing server was left out.", "upstream")
	denied := newFamily(out, "upstream_retries_denied_total", "Retries that the budget did not allow.", "upstream")
	for name, u := range upstreams {
		open.gauge(u.Open, name)
		opened.counter(u.Opened, name)
		failed.counter(u.Failed, name)
		ejections.counter(u.Ejections, name)
		denied.counter(u.RetriesDenied, name)
		for class, n := range u.Replies {
			if n > 0 {
				replies.counter(n, name, strconv.Itoa(class)+"xx")
			}
		}
		states := map[upstream.State]int{upstream.Up: 0, upstream.Unreachable: 0, upstream.Ejected: 0, upstream.Unhealthy: 0}
		for _, server := range u.Servers {
			states[server.State]++
		}
		for state, n := range states {
			servers.gauge(n, name, string(state))
		}
	}
}

// A family sends the series of one metric.
type family struct {
	out  chan<- prometheus.Metric
	desc *prometheus.Desc
}

func newFamily(out chan<- prometheus.Metric, name, help string, labels ...string) family {
	return family{out, prometheus.NewDesc("fullbore_"+name, help, labels, nil)}
}

func (f family) counter(n uint64, labels ...string) {
	f.out <- prometheus.MustNewConstMetric(f.desc, prometheus.CounterValue, float64(n), labels...)
}

func (f family) gauge(n int, labels ...string) {
	f.out <- prometheus.MustNewConstMetric(f.desc, prometheus.GaugeValue, float64(n), labels...)
}

func (f family) timestamp(at time.Time, labels ...string) {
	f.out <- prometheus.MustNewConstMetric(f.desc, prometheus.GaugeValue, float64(at.Unix()), labels...)
}

func (f family) causes(counts *Causes, label string) {
	for cause, n := range counts {
		if n > 0 {
			f.counter(n, label, message.Cause(cause).String())
		}
	}
}

func (f family) histogram(r *Route, label string) {
	var count uint64
	cumulative := make(map[float64]uint64, len(latencyBounds))
	for i, n := range r.buckets {
		count += n
		if i < len(latencyBounds) {
			cumulative[latencyBounds[i].Seconds()] = count
		}
	}
	f.out <- prometheus.MustNewConstHistogram(f.desc, count, r.nanoseconds/float64(time.Second), cumulative, label)
}
