package policy

// cacheGeneration is the size in bytes at which a cache's older half is dropped.
const cacheGeneration = 4 << 20

// A cache belongs to one loop, and keeps what was used lately: an entry that is not used again while
// a generation fills is dropped with its own. The zero cache is ready.
type cache[Key comparable, Value interface{ size() int }] struct {
	young, old map[Key]Value
	filled     int
}

// revive finds an entry that young lacks. Callers look there themselves, because a map lookup needs
// no copy of the bytes that its key is made from, and a call would.
func (c *cache[Key, Value]) revive(key Key) (Value, bool) {
	value, found := c.old[key]
	if found {
		delete(c.old, key)
		c.put(key, value)
	}
	return value, found
}

func (c *cache[Key, Value]) put(key Key, value Value) {
	const overhead = 256
	c.filled += value.size() + overhead
	if c.young == nil || c.filled > cacheGeneration {
		c.old = c.young
		c.young = map[Key]Value{}
		c.filled = value.size() + overhead
	}
	c.young[key] = value
}
