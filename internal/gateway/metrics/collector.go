package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/export"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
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
	export.Collect(out, &s.Snapshot)
	export.NewFamily(out, "access_log_dropped_total", "Lines that the access log could not write.").Counter(s.LogDropped)
	reloads := export.NewFamily(out, "reloads_total", "Reloads of the configuration, by result.", "result")
	reloads.Counter(s.Reloads, "applied")
	reloads.Counter(s.ReloadFailures, "failed")
	s.phases.collect(export.NewFamily(out, "request_phase_seconds_total", "Time that finished requests spent in each phase.", "route", "phase"))
	s.relayed.collect(export.NewFamily(out, "relay_phase_seconds_total", "Time that finished frames and TCP connections spent in each phase.", "listener", "phase"))
	collectSpans(out, s.Spans)
	collectMemory(out, s.Memory)
	collectCertificates(out, s.Certificates)
	collectUpstreams(out, s.upstreams)
	collectLimits(out, &s)
	collectMirrors(out, &s)
	collectCache(out, &s)
	export.NewFamily(out, "request_buffer_disk_bytes", "Request bodies that wait in files.").Gauge(int(s.BufferedOnDisk))
}

func (p *phasesByName) collect(seconds export.Family) {
	for name, totals := range *p {
		for phase := range record.PhaseCount {
			seconds.Seconds(totals.Seconds(phase), name, phase.String())
		}
	}
}

func collectCertificates(out chan<- prometheus.Metric, certificates config.Certificates) {
	expiry := export.NewFamily(out, "certificate_expiry_timestamp_seconds", "When a chain of certificates, or the last authority of a CA file, expires.", "file")
	for file, at := range certificates.Expiry() {
		expiry.Timestamp(at, printable.Line(file))
	}
}

func collectUpstreams(out chan<- prometheus.Metric, upstreams map[string]*Upstream) {
	open := export.NewFamily(out, "upstream_connections", "Open connections to servers.", "upstream")
	opened := export.NewFamily(out, "upstream_connections_total", "Connections opened to servers.", "upstream")
	failed := export.NewFamily(out, "upstream_connect_failures_total", "Attempts to connect that failed.", "upstream")
	servers := export.NewFamily(out, "upstream_servers", "Servers, by state.", "upstream", "state")
	replies := export.NewFamily(out, "upstream_responses_total", "Replies from servers, retried ones too, by class of status.", "upstream", "class")
	ejections := export.NewFamily(out, "upstream_ejections_total", "Times that a failing server was left out.", "upstream")
	denied := export.NewFamily(out, "upstream_retries_denied_total", "Retries that the budget did not allow.", "upstream")
	for name, u := range upstreams {
		open.Gauge(u.Open, name)
		opened.Counter(u.Opened, name)
		failed.Counter(u.Failed, name)
		ejections.Counter(u.Ejections, name)
		denied.Counter(u.RetriesDenied, name)
		for class, n := range u.Replies {
			if n > 0 {
				replies.Counter(n, name, strconv.Itoa(class)+"xx")
			}
		}
		states := map[upstream.State]int{upstream.Up: 0, upstream.Unreachable: 0, upstream.Ejected: 0, upstream.Unhealthy: 0, upstream.Draining: 0}
		for _, server := range u.Servers {
			states[server.State]++
		}
		for state, n := range states {
			servers.Gauge(n, name, string(state))
		}
	}
}
