package store

import "runtime"

// Work is counted in entries and blocks looked at.
const (
	sweepWork = 1024
	// tidyWork is what each fill does, so that a busy store needs no Sweep.
	tidyWork = 16
	// unitsPerWork charges for the length of an entry's chain.
	unitsPerWork = 64
)

// A sweep is a pass over the small queue and then the main one, which removes the entries that are void
// or keep a chunk from retiring. An entry that moves goes to the end of the main queue, so none is missed.
type sweep struct {
	wanted bool    // another pass must begin
	queue  queueID // noQueue between passes
	next   ref
	passes uint64 // that have ended
}

// Sweep does a fraction of a millisecond's work to free what PurgeTag, DropRoute and Resize have left,
// and reports whether there is more.
func (s *Store) Sweep() (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tidy(sweepWork)
}

// Shrink evicts until the store has at most so many bytes from the system, apart from objects that are held
// or being filled. It takes long, so it is not for a loop. The store may grow again.
func (s *Store) Shrink(bytes int64) {
	for s.retireOver(bytes) {
		runtime.Gosched()
	}
	// Purges may keep asking for more passes, but two cover every entry.
	s.mu.Lock()
	defer s.mu.Unlock()
	for passes := s.sweep.passes; s.tidy(sweepWork) && s.sweep.passes < passes+2; {
		s.mu.Unlock()
		runtime.Gosched() // lets a loop that waits for the lock have it
		s.mu.Lock()
	}
	s.reap(s.queues[heldQueue].count)
}

// retireOver retires a chunk if the active ones have more than the bytes.
func (s *Store) retireOver(bytes int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.arena.active.mapped <= max(bytes, 0) {
		return false
	}
	s.retire()
	return true
}

func (s *Store) retire() (work int) {
	s.sweep.wanted = true
	return s.arena.retireLast()
}

// tidy does about so much work, and reports whether there is more.
func (s *Store) tidy(work int) (more bool) {
	s.reap(work / 4)
	for work > 0 {
		switch {
		case s.arena.active.mapped >= s.capacity()+chunkSize:
			work -= s.retire()
		case s.sweep.next != 0:
			work -= s.sweepNext()
		case s.sweep.queue == smallQueue:
			s.sweepQueue(mainQueue)
		case s.sweep.queue == mainQueue:
			s.sweep.queue = noQueue
			s.sweep.passes++
		case s.sweep.wanted:
			s.sweep.wanted = false
			s.sweepQueue(smallQueue)
		case s.arena.active.used > s.usable() && s.count() > 0:
			s.evict()
			work -= 2
		default:
			return false
		}
	}
	return true
}

func (s *Store) sweepQueue(id queueID) {
	s.sweep.queue = id
	s.sweep.next = s.queues[id].oldest
}

func (s *Store) sweepNext() (work int) {
	r := s.sweep.next
	e := s.arena.entry(r)
	s.sweep.next = e.newer
	work = 1 + int(e.tagCount) + int(s.weight(e)/unitsPerWork)
	switch {
	case s.isVoid(r):
		s.remove(r)
	case s.blocksRetirement(r):
		s.evictions++
		s.remove(r)
	}
	return work
}

// blocksRetirement reports whether an entry keeps any block of a retiring chunk in use.
func (s *Store) blocksRetirement(r ref) bool {
	if s.arena.retiring.mapped == 0 {
		return false
	}
	for tag := range s.arena.tags(r) {
		if s.arena.inRetiringChunk(tag) {
			return true
		}
	}
	base := s.arena.entry(r).base
	return s.arena.inRetiringChunk(r) || base != 0 && s.blocksRetirement(base)
}
