package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fullbore-go/fullbore/internal/engine/metrics/export"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// CacheCounts say what the cache did with a route's requests.
type CacheCounts struct {
	Results   [record.CacheResultCount]uint64
	NotStored [rules.ReasonCount]uint64
}

func (r *Route) observeCache(request *record.Request) {
	if r.cache == nil {
		r.cache = new(CacheCounts)
	}
	r.cache.Results[request.Cache]++
	if request.NotStored != rules.Storable {
		r.cache.NotStored[request.NotStored]++
	}
}

func (s *Snapshot) addCache(route string, c *CacheCounts) {
	if s.cacheCounts == nil {
		s.cacheCounts = map[string]CacheCounts{}
	}
	sum := s.cacheCounts[route]
	for i, n := range c.Results {
		sum.Results[i] += n
	}
	for i, n := range c.NotStored {
		sum.NotStored[i] += n
	}
	s.cacheCounts[route] = sum
}

// RouteCache is what the cache did with a route's requests, since the route began.
func (s *Snapshot) RouteCache(route string) CacheCounts { return s.cacheCounts[route] }

func collectCache(out chan<- prometheus.Metric, s *Snapshot) {
	requests := export.NewFamily(out, "cache_requests_total", "Requests on routes with a cache, by what it did.", "route", "result")
	notStored := export.NewFamily(out, "cache_not_stored_total", "Responses that the cache did not store, by reason.", "route", "reason")
	for i := range s.Config.Routes {
		route := &s.Config.Routes[i]
		if route.Cache == nil {
			continue
		}
		counts := s.RouteCache(route.Name)
		for result := record.CacheHit; result < record.CacheResultCount; result++ {
			requests.Counter(counts.Results[result], route.Name, result.String())
		}
		for reason, n := range counts.NotStored {
			if n > 0 {
				notStored.Counter(n, route.Name, rules.Reason(reason).String())
			}
		}
	}
	if s.Cache.Limit == 0 { // no route has a cache
		return
	}
	export.NewFamily(out, "cache_memory_bytes", "What the cache holds, with keys, headers and indexes.").Gauge(int(s.Cache.Bytes))
	export.NewFamily(out, "cache_memory_limit_bytes", "The most that the cache may hold.").Gauge(int(s.Cache.Limit))
	export.NewFamily(out, "cache_objects", "Stored responses.").Gauge(s.Cache.Objects)
	export.NewFamily(out, "cache_evictions_total", "Responses that were dropped to make room.").Counter(s.Cache.Evictions)
}
