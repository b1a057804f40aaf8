package status

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

var whyNotStored = [rules.ReasonCount]string{
	rules.UnusualRequest: "the request has a body, an upgrade, If-Match or an override",
	rules.RequestNoStore: "the client says no-store",
	rules.Status:         "its status is never stored, or needs a max-age",
	rules.NoStore:        "the server says no-store",
	rules.Private:        "the server says private",
	rules.VaryStar:       "the server says Vary: *",
	rules.Credentials:    "the request has credentials, and the server does not say public",
	rules.Cookie:         "the request has cookies, and the server does not say public",
	rules.SetCookie:      "it sets a cookie, and the server does not say public",
	rules.NoLifetime:     "the server gives no max-age, and the route no default_ttl",
	rules.Expired:        "it is stale on arrival, and has no ETag or Last-Modified",
	rules.Stream:         "it is a stream",
	rules.TooLarge:       "it is larger than cache.max_object",
	rules.NoMemory:       "the cache had no memory to spare",
	rules.Incomplete:     "its body was cut short",
	rules.Purged:         "it was purged while it was fetched",
}

// cacheTable has a row for each route with a cache that passes the test.
func (v *view) cacheTable(shown func(*routeStatus) bool) table {
	held := v.now.Cache
	t := table{title: "Cache", order: "the busiest first", columns: []page.Column{
		words("Route"), number("Hit ratio"), number("Hits"), number("Stale"), number("Revalidated"), number("Collapsed"), number("Misses"),
		number("Not stored"), words("Mostly because"),
	}}
	t.note = fmt.Sprintf("since start; %s in %s of %s, %s evicted", figure.Plural(held.Objects, "response"),
		figure.Bytes(float64(held.Bytes)), figure.Bytes(float64(held.Limit)), figure.Count(held.Evictions))
	for i := range v.routes {
		r := &v.routes[i]
		if r.settings != nil && r.settings.Cache != nil && shown(r) {
			t.rows = append(t.rows, row{name: r.name, load: r.requests, cells: func() []cell { return cacheCells(r.name, v.now.RouteCache(r.name)) }})
		}
	}
	return t
}

func cacheCells(route string, c metrics.CacheCounts) []cell {
	spared := c.Results[record.CacheHit] + c.Results[record.CacheStale] + c.Results[record.CacheCollapsed]
	asked := c.Results[record.CacheRevalidated] + c.Results[record.CacheMiss]
	cells := []cell{linked(route, focus{route: route}, ""), {Text: percentage(spared, spared+asked, page.Plain)}}
	for result := record.CacheHit; result <= record.CacheMiss; result++ {
		cells = append(cells, plain(figure.Count(c.Results[result])))
	}

	c.NotStored[rules.Method] = 0 // a POST would hide the reasons that can be acted on
	var notStored uint64
	for _, n := range c.NotStored {
		notStored += n
	}
	why := toned(page.Muted, noValue)
	if notStored > 0 {
		reason := rules.Reason(slices.Index(c.NotStored[:], slices.Max(c.NotStored[:])))
		why = cell{Text: page.Plain.Of(reason.String()), Below: whyNotStored[reason]}
	}
	return append(cells, plain(figure.Count(notStored)), why)
}
