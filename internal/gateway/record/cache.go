package record

// A CacheResult is the part that the cache had in a request.
type CacheResult uint8

// The results.
const (
	CacheOff         CacheResult = iota // the request did not reach a cache
	CacheHit                            // a fresh response answered it
	CacheStale                          // an expired one did, by stale-while-revalidate, stale-if-error or max-stale
	CacheRevalidated                    // a stored one did, after the server's 304
	CacheCollapsed                      // it shared the response to another client's request
	CacheMiss                           // the server answered it
	CacheBypass                         // it is of a kind that the cache leaves alone
	CachePurge                          // it is a PURGE, whether or not that was allowed

	// CacheResultCount sizes tables that are indexed by CacheResult.
	CacheResultCount
)

var cacheResultNames = [CacheResultCount]string{"", "hit", "stale", "revalidated", "collapsed", "miss", "bypass", "purge"}

// String is the result's label in metrics and the access log. That of CacheOff is empty.
func (c CacheResult) String() string { return cacheResultNames[c] }
