package gateway

import "github.com/fullbore-go/fullbore/internal/gateway/backend/cache/store"

// CacheStats returns the figures of the response cache, also after Close.
func (g *Gateway) CacheStats() store.Stats { return g.cache.Stats() }
