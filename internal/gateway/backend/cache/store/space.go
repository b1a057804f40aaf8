package store

const (
	// One part in slackDivisor stays free, so that freed blocks can merge before they are taken again.
	slackDivisor = 32
	// Up to one more part in mergeSlackDivisor stays free while it is all in blocks below pageOrder, or 4 KiB.
	mergeSlackDivisor = 8
	pageOrder         = 5
	// wholeChunksFrom is the size from which a store does without a chunk that it could use only in part.
	wholeChunksFrom = 16 * chunkSize
	// maxEvictions bounds the work of finding room for a block. It is enough for the largest in place of the smallest.
	maxEvictions = 4 << maxOrder
)

// A chain is the blocks of an entry that is being written.
type chain struct {
	first, last ref
	spare       int64 // bytes not yet written
}

func (s *Store) indexBytes() int64 {
	return s.objects.bytes + s.tags.bytes + s.ghosts.bytes() + s.tagPurges.bytes()
}

// capacity is what the limit leaves for blocks.
func (s *Store) capacity() int64 {
	capacity := max(s.limit-s.indexBytes(), 0)
	if capacity >= wholeChunksFrom {
		return capacity / chunkSize * chunkSize
	}
	return capacity
}

// mappable is how much the limit and the budget allow in active chunks.
func (s *Store) mappable() int64 {
	allowed := s.capacity()
	if s.budget != nil {
		allowed = min(allowed, s.budget.CacheRoom(s.arena.active.mapped+s.arena.retiring.mapped))
	}
	return allowed - s.arena.retiring.mapped
}

// usable is how much the blocks in active chunks may add up to.
func (s *Store) usable() int64 {
	usable := min(s.capacity(), max(s.arena.active.mapped, s.mappable()))
	return usable - usable/slackDivisor - s.fillBytes
}

func (s *Store) reportMapped(bytes int64) {
	if s.budget != nil && offHeap {
		s.budget.AddMapped(bytes)
	}
}

// newEntry starts a chain with a blank entry that has one owner, and room for at least headSize bytes.
func (s *Store) newEntry(c *chain, headSize, bodySize int64) bool {
	c.spare = -int64(entrySize - blockHeaderSize)
	for c.spare < headSize {
		missing := headSize - c.spare
		if !s.extend(c, missing, missing+bodySize) {
			s.arena.freeChain(c.first)
			*c = chain{}
			return false
		}
	}
	s.arena.entry(c.first).owners = 1
	return true
}

// extend adds one block to a chain that expects so many more bytes, of which the first are best kept together.
func (s *Store) extend(c *chain, together, expected int64) bool {
	order := orderFor(expected)
	size := int64(unitSize) << order
	if size-expected > size/8+unitSize && order > orderFor(together) {
		order-- // smaller blocks for the rest waste less
	}
	r := s.allocate(order)
	if r == 0 {
		return false
	}
	payload := s.arena.payload(r)
	if c.first == 0 {
		clear(payload[:entrySize-blockHeaderSize])
		c.first = r
	} else {
		s.arena.block(c.last).next.Store(uint32(r))
	}
	c.last = r
	c.spare += int64(len(payload))
	s.arena.entry(c.first).units += 1 << s.arena.block(r).order
	return true
}

// allocate returns a block of at most the order, or zero.
func (s *Store) allocate(order uint8) ref {
	if !s.makeRoom(unitSize << order) {
		return 0
	}
	if r := s.arena.take(order); r != 0 {
		return r
	}
	if s.arena.active.mapped < s.mappable() {
		s.arena.grow()
	}
	if r := s.arena.take(order); r != 0 {
		return r
	}
	s.evictToMerge(min(order, pageOrder))
	if r := s.arena.take(order); r != 0 {
		return r
	}
	return s.arena.takeSmaller(order)
}

// evictToMerge evicts a little more than room requires, until a block of at least the order is free. If
// large objects took every small block as it was freed, none would merge again.
func (s *Store) evictToMerge(order uint8) {
	usable := s.usable()
	for range 1 << order {
		if s.arena.hasFree(order) || s.arena.active.used <= usable-usable/mergeSlackDivisor || !s.evict() {
			return
		}
	}
}

// makeRoom evicts until size more bytes fit. If the store is over a limit that has just been lowered, it
// is enough to come closer.
func (s *Store) makeRoom(size int64) bool {
	before := s.arena.active.used
	fits := func() bool {
		used := s.arena.active.used
		return used+size <= s.usable() || used+size+unitSize<<maxOrder <= before && used > s.usable()
	}
	for range maxEvictions {
		if fits() {
			return true
		}
		s.reap(1)
		if !fits() && !s.evict() {
			break
		}
	}
	s.reap(maxEvictions)
	return fits()
}

func (s *Store) own(r ref) {
	e := s.arena.entry(r)
	if e.queue == heldQueue {
		s.dequeue(r)
	}
	e.owners++
}

// disown frees an entry that has no other owner, at once or when its readers are done.
func (s *Store) disown(r ref) {
	e := s.arena.entry(r)
	e.owners--
	if e.owners == 0 {
		s.freeUnlessHeld(r)
	}
}

func (s *Store) freeUnlessHeld(r ref) {
	if s.isHeld(r) {
		s.push(heldQueue, r)
		return
	}
	base := s.arena.entry(r).base
	for tag := range s.arena.tags(r) {
		s.disownTag(tag)
	}
	s.arena.freeChain(r)
	if base != 0 {
		s.disown(base)
	}
}

// isHeld looks at the hazards first, since a hold moves from there to the entry and never back.
func (s *Store) isHeld(r ref) bool {
	for _, reader := range s.readers {
		if ref(reader.hazard.Load()) == r {
			return true
		}
	}
	return s.arena.entry(r).holds.Load() > 0
}

// reap looks at up to n of the entries that readers held, in turn, and frees those that they have released.
func (s *Store) reap(n int) {
	held := &s.queues[heldQueue]
	for range min(n, held.count) {
		r := held.oldest
		s.dequeue(r)
		s.freeUnlessHeld(r)
	}
}
