package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/export"
	"github.com/fullbore-go/fullbore/internal/gateway/tracing"
)

func collectSpans(out chan<- prometheus.Metric, spans tracing.Counts) {
	export.NewFamily(out, "spans_exported_total", "Spans that the collector took.").Counter(spans.Exported)
	dropped := export.NewFamily(out, "spans_dropped_total", "Spans that were lost, by reason.", "reason")
	dropped.Counter(spans.Overflowed, "queue_full")
	dropped.Counter(spans.Failed, "export_failed")
}
