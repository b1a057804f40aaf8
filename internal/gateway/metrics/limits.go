package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/export"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

func collectLimits(out chan<- prometheus.Metric, s *Snapshot) {
	limits := export.NewFamily(out, "upstream_max_requests", "The limit on requests in flight. Under auto it is 0 while the servers do not queue.", "upstream")
	for name, u := range s.upstreams {
		switch configured := s.Config.Upstreams[name].MaxRequests; {
		case configured == config.MaxRequestsAuto:
			limits.Gauge(u.FoundLimit, name)
		case configured > 0:
			limits.Gauge(configured, name)
		}
	}
}
