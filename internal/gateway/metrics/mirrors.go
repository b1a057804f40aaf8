package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/export"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

func collectMirrors(out chan<- prometheus.Metric, s *Snapshot) {
	answered := export.NewFamily(out, "mirror_answered_total", "Copies of requests that a mirror answered.", "upstream")
	dropped := export.NewFamily(out, "mirror_dropped_total", "Copies of requests that were dropped or cut, by reason.", "upstream", "reason")
	isMirror := map[string]bool{}
	for i := range s.Config.Routes {
		isMirror[s.Config.Routes[i].Mirror] = true
	}
	for name, u := range s.upstreams {
		if !isMirror[name] {
			continue
		}
		for i, n := range u.Copies {
			if outcome := upstream.CopyOutcome(i); outcome == upstream.CopyAnswered {
				answered.Counter(n, name)
			} else {
				dropped.Counter(n, name, outcome.String())
			}
		}
	}
}
