package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/memory"
)

func collectMemory(out chan<- prometheus.Metric, stats memory.Stats) {
	if stats.Limit == 0 { // a server with no budget
		return
	}
	newFamily(out, "memory_budget_bytes", "The memory that the process keeps within.").gauge(int(stats.Limit))
	newFamily(out, "memory_used_bytes", "What counts against the budget: the Go runtime's memory, and the kernel's for sockets.").gauge(int(stats.Used))
	shed := newFamily(out, "memory_shed_total", "Requests that were refused, and connections and streams that were cut, for lack of memory.", "action")
	shed.counter(stats.Refused, "refused")
	shed.counter(stats.Shed, "cut")
}
