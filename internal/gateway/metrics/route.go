package metrics

import (
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// A Route counts the requests of one route from their records.
type Route struct {
	// Bar is for the loop's recent.Store.
	Bar    recent.Bar
	Phases record.PhaseTotals
	counters.Route
	cache *CacheCounts // nil until a cache has had a request
}

// Observe counts a finished request.
func (r *Route) Observe(request *record.Request) {
	r.ObserveStatus(request.Status, request.Duration())
	r.Phases.Add(&request.Timing)
	if request.GRPC {
		r.GRPC[request.GRPCCode]++
	}
	if request.Cause != message.Finished {
		r.Errors[request.Cause]++
	}
	if request.Cache != record.CacheOff {
		r.observeCache(request)
	}
	if request.Failed() {
		r.Failures++
	}
	if n := request.Replays(); n > 0 {
		r.Replays += uint64(n)
	}
}
