package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/memory"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/export"
)

func collectMemory(out chan<- prometheus.Metric, stats memory.Stats) {
	if stats.Limit == 0 { // a server with no budget
		return
	}
	export.NewFamily(out, "memory_budget_bytes", "The memory that the process keeps within.").Gauge(int(stats.Limit))
	export.NewFamily(out, "memory_used_bytes", "What counts against the budget: the Go runtime's memory, and the kernel's for sockets.").Gauge(int(stats.Used))
	shed := export.NewFamily(out, "memory_shed_total", "Requests that were refused, and connections and streams that were cut, for lack of memory.", "action")
	shed.Counter(stats.Refused, "refused")
	shed.Counter(stats.Shed, "cut")
}
