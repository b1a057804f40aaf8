package store

import (
	"cmp"
	"math/bits"
	"slices"
)

// Eviction is S3-FIFO (Yang and others, SOSP 2023). A new entry waits in a small queue, and moves to the
// main one only if it is hit there, or comes back soon after it was dropped. A scan therefore passes
// through the small queue alone.
const (
	// smallShareDivisor gives the small queue its share of the bytes.
	smallShareDivisor = 10
	// maxSpared bounds the work of one eviction when every entry has been hit.
	maxSpared = 128
)

type queueID uint8

const (
	noQueue queueID = iota
	smallQueue
	mainQueue
	// heldQueue has the entries that only readers keep from being freed.
	heldQueue
	queueCount
)

type queue struct {
	oldest, newest ref
	count          int
	units          int64
}

// count is the number of entries in the index.
func (s *Store) count() int { return s.queues[smallQueue].count + s.queues[mainQueue].count }

// weight is an entry's size in its queue.
func (s *Store) weight(e *entry) int64 {
	if e.base != 0 {
		return int64(e.units) + int64(s.arena.entry(e.base).units)
	}
	return int64(e.units)
}

func (s *Store) push(id queueID, r ref) {
	q, e := &s.queues[id], s.arena.entry(r)
	e.queue = id
	e.older, e.newer = q.newest, 0
	if q.newest != 0 {
		s.arena.entry(q.newest).newer = r
	} else {
		q.oldest = r
	}
	q.newest = r
	q.count++
	q.units += s.weight(e)
}

func (s *Store) dequeue(r ref) {
	e := s.arena.entry(r)
	q := &s.queues[e.queue]
	if s.sweep.next == r {
		s.sweep.next = e.newer
	}
	if e.older != 0 {
		s.arena.entry(e.older).newer = e.newer
	} else {
		q.oldest = e.newer
	}
	if e.newer != 0 {
		s.arena.entry(e.newer).older = e.older
	} else {
		q.newest = e.older
	}
	e.queue = noQueue
	q.count--
	q.units -= s.weight(e)
}

// admit queues an entry that replaces none.
func (s *Store) admit(r ref) {
	if s.ghosts.take(s.arena.entry(r).hash) {
		s.push(mainQueue, r)
	} else {
		s.push(smallQueue, r)
	}
}

// evict removes one entry, and reports whether there was any.
func (s *Store) evict() bool {
	if s.count() == 0 {
		return false
	}
	small, main := &s.queues[smallQueue], &s.queues[mainQueue]
	for spared := 0; ; spared++ {
		r := main.oldest
		if r == 0 || small.units*smallShareDivisor >= small.units+main.units && spared < maxSpared {
			r = small.oldest
		}
		e := s.arena.entry(r)
		hits := e.hits.Load()
		switch {
		case s.isPurged(r):
		case hits > 0 && spared < maxSpared:
			if e.queue == smallQueue {
				hits = 1
			}
			e.hits.Store(hits - 1)
			if r != main.newest { // or a sweep that is about to reach it would end
				s.dequeue(r)
				s.push(mainQueue, r)
			}
			continue
		case e.queue == smallQueue:
			s.ghosts.add(e.hash, s.count())
		}
		s.evictions++
		s.remove(r)
		return true
	}
}

// variantToEvict picks the oldest of the least used. The newest are left time to earn their hits.
func (s *Store) variantToEvict(variants []ref) ref {
	age := func(r ref) uint32 { return s.serial - s.arena.entry(r).serial }
	slices.SortFunc(variants, func(a, b ref) int { return cmp.Compare(age(b), age(a)) })
	return slices.MinFunc(variants[:len(variants)*3/4], func(a, b ref) int {
		return cmp.Compare(s.arena.entry(a).use(), s.arena.entry(b).use())
	})
}

// use ranks an entry by its hits, which begin again when it earns a place in the main queue.
func (e *entry) use() uint32 {
	if e.queue == mainQueue {
		return e.hits.Load() + 1
	}
	return e.hits.Load()
}

// remove takes an entry out of the index.
func (s *Store) remove(r ref) {
	s.objects.remove(s.arena.entry(r).hash, r)
	s.forget(r)
}

// forget follows an entry's removal from the index.
func (s *Store) forget(r ref) {
	s.dequeue(r)
	s.leaveTags(r)
	s.disown(r)
}

// ghosts has the hashes of entries that were dropped from the small queue. A new one overwrites whichever
// is in its place, so each lasts for about as many evictions as the store has entries.
type ghosts []uint32

func (g *ghosts) add(hash uint32, entries int) {
	if len(*g) < entries/2+1 || len(*g) > entries*4 {
		*g = make(ghosts, 1<<bits.Len(uint(entries*3/4)))
	}
	*g.place(hash) = hash
}

func (g *ghosts) take(hash uint32) bool {
	if len(*g) == 0 || *g.place(hash) != hash {
		return false
	}
	*g.place(hash) = 0
	return true
}

func (g *ghosts) place(hash uint32) *uint32 { return &(*g)[hash&uint32(len(*g)-1)] }

// bytes counts double, as an index does.
func (g *ghosts) bytes() int64 { return 2 * 4 * int64(len(*g)) }
