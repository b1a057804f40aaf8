package config

import (
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// Cache sizes the one cache that all routes with a RouteCache share.
type Cache struct {
	// Memory bounds the stored responses, with their keys and headers.
	Memory units.Size `key:"memory" default:"256MiB"`
	// MaxObject is the size of the largest body that is stored.
	MaxObject units.Size `key:"max_object" default:"16MiB"`
	// PurgeFrom lists the clients that may send PURGE; by default none.
	PurgeFrom []netip.Prefix `key:"purge_from"`
}

// RouteCache stores the responses of a route that HTTP lets a shared cache reuse.
type RouteCache struct {
	// DefaultTTL is the lifetime of responses that give none. It skips requests with cookies or credentials.
	DefaultTTL time.Duration `key:"default_ttl"`
}

// minCacheMemory catches a size whose unit was forgotten.
const minCacheMemory units.Size = 64 << 10

func (c Cache) check(r *report) {
	if c.Memory > 0 && c.Memory < minCacheMemory {
		r.Addf("cache.memory", "%v leaves no room for responses; give at least %v", c.Memory, minCacheMemory)
	}
}

func (rt *Route) checkCache(r *report, at yamlfile.Path) {
	if rt.Cache != nil && rt.respondsItself() {
		r.Addf(at.Key("cache"), "cache has no effect on a route that answers by itself")
	}
}
