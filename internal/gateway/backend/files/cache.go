package files

import (
	"container/list"
	"time"
	"unique"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	// maxAge is the longest that a finding is believed, from when its lookup began.
	maxAge = 800 * time.Millisecond
	// An entry that is too old still saves hashing and garbage, so it stays until it has been unused for maxIdle.
	maxIdle    = 30 * time.Second
	sweepEvery = time.Second
	// A loop's cache takes at most maxCacheSize, and a quarter of the loop's share of the spare memory.
	maxCacheSize    = 32 << 20
	headroomDivisor = 4
	// entryCost and variantCost stand for the structures around names and bytes.
	entryCost, variantCost = 384, 1024
)

// A cache holds one loop's findings, of files and of misses, and drops the least recently used.
type cache struct {
	loop    *loop.Loop
	disk    *disk
	entries map[key]*entry
	lookups map[key]*list.List // those under way, each with the exchanges that wait for it
	byUse   list.List          // of entries, the latest first
	size    int64
	sweeper loop.Timer
}

type key struct {
	folder unique.Handle[folder]
	name   string
}

type entry struct {
	finding
	key     key
	element *list.Element
	size    int64
	// From refreshAt, a hit starts the next lookup, so that requests for a busy file never wait for one.
	refreshAt, expiresAt, usedAt loop.Time
}

func (c *cache) init(l *loop.Loop, d *disk) {
	c.loop = l
	c.disk = d
	c.entries = map[key]*entry{}
	c.lookups = map[key]*list.List{}
	c.sweeper.Init(l, c.sweep)
	c.sweeper.NotATimeout()
}

// find returns what is known of a name. If that is nothing, it returns nil, and x is told later.
func (c *cache) find(name []byte, x *exchange) *finding {
	now := c.loop.Now()
	e := c.entries[key{x.site.folder, string(name)}]
	if e != nil && now < e.expiresAt {
		e.usedAt = now
		c.byUse.MoveToFront(e.element)
		if now >= e.refreshAt {
			e.refreshAt = loop.Never
			c.lookUp(e.key)
		}
		return &e.finding
	}
	x.waitsIn = c.lookUp(key{x.site.folder, string(name)})
	if x.waitsIn == nil {
		return &finding{err: errDiskBusy}
	}
	x.waitsAt = x.waitsIn.PushBack(x)
	return nil
}

// lookUp starts a lookup unless one is under way, and returns its list of waiters. It returns nil if the disk
// is too far behind.
func (c *cache) lookUp(k key) *list.List {
	if waiters := c.lookups[k]; waiters != nil {
		return waiters
	}
	folder := k.folder.Value()
	if c.disk.isFull(folder.root) {
		return nil
	}
	waiters := list.New()
	c.lookups[k] = waiters
	c.disk.run(folder.root, func() (work, done func()) {
		began, found := c.loop.Now(), finding{err: errUnfinished}
		var former *file
		if e := c.entries[k]; e != nil {
			former = e.file
		}
		work = func() { found = folder.lookUp(k.name, former) }
		done = func() {
			delete(c.lookups, k)
			c.store(k, found, began, lifetimeOf(found.file, former))
			for waiters.Len() > 0 {
				x, _ := waiters.Front().Value.(*exchange)
				x.stopWaiting()
				x.lookedUp(&found)
			}
		}
		return work, done
	})
	return waiters
}

func (c *cache) store(k key, found finding, began loop.Time, lifetime time.Duration) {
	c.forget(k)
	if found.err != nil {
		return
	}
	e := &entry{
		finding: found, key: k, size: int64(entryCost+len(k.name)) + sizeOf(found.file),
		refreshAt: began.Add(lifetime / 2), expiresAt: began.Add(lifetime), usedAt: c.loop.Now(),
	}
	e.element = c.byUse.PushFront(e)
	c.entries[k] = e
	c.size += e.size
	c.trim()
	if !c.sweeper.Pending() {
		c.sweeper.Set(sweepEvery)
	}
}

// lifetimeOf is no longer than a file has been unchanged. One that is caught half-written is thus not served
// again and again.
func lifetimeOf(f, former *file) time.Duration {
	switch {
	case f == nil:
		return maxAge
	case former != nil && former.plain.size != f.plain.size: // truncating sets the size before the time
		return 0
	}
	lifetime := min(maxAge, time.Since(f.plain.info.ModTime()).Abs())
	for _, twin := range f.twins {
		lifetime = min(lifetime, time.Since(twin.info.ModTime()).Abs())
	}
	return lifetime
}

func sizeOf(f *file) int64 {
	if f == nil {
		return 0
	}
	size := variantCost + cap(f.plain.start) + cap(f.plain.end) + len(f.plain.path) + len(f.name)
	for _, twin := range f.twins {
		size += variantCost + cap(twin.start) + cap(twin.end) + len(twin.path)
	}
	for _, a := range f.aliases {
		size += len(a.path)
	}
	return int64(size)
}

func (c *cache) forget(k key) {
	if e := c.entries[k]; e != nil {
		delete(c.entries, k)
		c.byUse.Remove(e.element)
		c.size -= e.size
	}
}

func (c *cache) trim() {
	limit := min(maxCacheSize, c.loop.HeadroomShare()/headroomDivisor)
	for c.byUse.Len() > 0 {
		oldest, _ := c.byUse.Back().Value.(*entry)
		if c.size <= limit && c.loop.Now().Sub(oldest.usedAt) < maxIdle {
			return
		}
		c.forget(oldest.key)
	}
}

func (c *cache) sweep() {
	c.trim()
	if c.byUse.Len() > 0 {
		c.sweeper.Set(sweepEvery)
	} else {
		c.entries = map[key]*entry{} // a map never shrinks
	}
}
