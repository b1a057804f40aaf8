package export

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Family sends the series of one metric.
type Family struct {
	out  chan<- prometheus.Metric
	desc *prometheus.Desc
}

// NewFamily describes the metric fullbore_name, which has the given labels.
func NewFamily(out chan<- prometheus.Metric, name, help string, labels ...string) Family {
	return Family{out, prometheus.NewDesc("fullbore_"+name, help, labels, nil)}
}

// Counter sends a count that only grows.
func (f Family) Counter(n uint64, labels ...string) {
	f.out <- prometheus.MustNewConstMetric(f.desc, prometheus.CounterValue, float64(n), labels...)
}

// Seconds sends a total of time, which only grows.
func (f Family) Seconds(seconds float64, labels ...string) {
	f.out <- prometheus.MustNewConstMetric(f.desc, prometheus.CounterValue, seconds, labels...)
}

// Gauge sends a current value.
func (f Family) Gauge(n int, labels ...string) {
	f.out <- prometheus.MustNewConstMetric(f.desc, prometheus.GaugeValue, float64(n), labels...)
}

// Timestamp sends a time, as seconds since the Unix epoch.
func (f Family) Timestamp(at time.Time, labels ...string) {
	f.out <- prometheus.MustNewConstMetric(f.desc, prometheus.GaugeValue, float64(at.Unix()), labels...)
}

func (f Family) causes(counts *counters.Causes, label string) {
	for cause, n := range counts {
		if n > 0 {
			f.Counter(n, label, message.Cause(cause).String())
		}
	}
}

func (f Family) histogram(r *counters.Route, label string) {
	count, sum, cumulative := r.Histogram()
	f.out <- prometheus.MustNewConstHistogram(f.desc, count, sum, cumulative, label)
}
