package memory

// A Cache holds memory that nobody is waiting for, so it gives that up before any work is shed.
type Cache interface {
	// Shrink gives back what the cache holds beyond so many bytes.
	Shrink(bytes int64)
	// Size is what the cache holds.
	Size() int64
}

// SetCache names the process's cache, in place of any earlier one.
func (b *Budget) SetCache(cache Cache) { b.cache.Store(&cache) }

// AddMapped notes a change in the memory that the process has mapped outside the Go heap. The collector's
// limit follows within seconds, since setting it stops the world.
func (b *Budget) AddMapped(bytes int64) {
	b.mapped.Add(bytes)
	b.publish()
}

// CacheRoom is the size to which a cache may grow from its present one. That leaves traffic the memory
// between targetPercent and a shortage. As with Headroom, a minor share is allowed until memory is Short.
func (b *Budget) CacheRoom(size int64) int64 {
	room := b.percent(targetPercent) - (b.used() - size)
	if b.Level() >= Short {
		return max(room, 0)
	}
	return max(room, b.limit.Load()/minorShareDivisor)
}

// shrinkCache takes back what the cache has beyond its room, if memory is short. It reports whether that freed any.
func (b *Budget) shrinkCache() bool {
	cache := b.cache.Load()
	if cache == nil || b.measured() == Ample {
		return false
	}
	size := (*cache).Size()
	room := b.CacheRoom(size)
	if size <= room {
		return false
	}
	(*cache).Shrink(room)
	b.readLimit() // the collector may use what the cache gave up
	return (*cache).Size() < size
}
