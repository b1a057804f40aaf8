package warm

import "github.com/prometheus/client_golang/prometheus"

// maxLabelledNodes bounds the nodes that have series of their own.
const maxLabelledNodes = 256

// Describe lists nothing, since nodes come with the tasks.
func (*Run) Describe(chan<- *prometheus.Desc) {}

// Collect makes a Run a prometheus.Collector.
func (r *Run) Collect(out chan<- prometheus.Metric) {
	requests := prometheus.NewDesc("fullbore_warm_requests_total", "Requests to warm or purge, by result.", []string{"node", "result"}, nil)
	bytes := prometheus.NewDesc("fullbore_warm_bytes_total", "Bytes of bodies that were read and dropped.", []string{"node"}, nil)
	waiting := prometheus.NewDesc("fullbore_warm_requests_waiting", "Requests that are queued or under way.", nil, nil)
	totals, nodes := r.Counts()
	out <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, float64(totals.Planned-totals.Requests-totals.Skipped))
	if len(nodes) > maxLabelledNodes {
		rest := NodeCounts{Name: "(others)"}
		for _, n := range nodes[maxLabelledNodes:] {
			rest.Succeeded += n.Succeeded
			rest.Failed += n.Failed
			rest.Skipped += n.Skipped
			rest.Bytes += n.Bytes
		}
		nodes = append(nodes[:maxLabelledNodes], rest)
	}
	for _, n := range nodes {
		for result, count := range map[string]int{"succeeded": n.Succeeded, "failed": n.Failed, "skipped": n.Skipped} {
			out <- prometheus.MustNewConstMetric(requests, prometheus.CounterValue, float64(count), n.Name, result)
		}
		out <- prometheus.MustNewConstMetric(bytes, prometheus.CounterValue, float64(n.Bytes), n.Name)
	}
}
