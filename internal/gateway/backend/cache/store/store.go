// Package store holds the cache's responses, once for all loops and within a limit of memory. It knows
// nothing of HTTP, and has no clock and no goroutine.
//
// Each loop finds objects through its own Reader, without a lock. A Fill adds one. Changes take the
// Store's one lock, for a bounded amount of work, and bodies are copied outside it.
//
// Objects live outside the Go heap. A slice of one must not be used once the Object is released.
package store

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/engine/memory"
)

const (
	// MaxVariants is the most responses that one Key has. One more evicts one that is little used.
	MaxVariants = 32
	// MaxTags is the most tags that a response may have.
	MaxTags = 1024
)

// Options configure a Store.
type Options struct {
	// Memory bounds all that the store holds, and MaxObject one body.
	Memory, MaxObject int64
	// Budget, if not nil, counts the store's memory, and takes it back when the process is short.
	Budget *memory.Budget
	// Hash replaces a hash with a random seed, for a test that must repeat exactly.
	Hash func([]byte) uint64
}

// A Key names a resource, which may have several variants.
type Key struct {
	// Route comes from NewRoute.
	Route  uint64
	Secure bool
	// URL has no scheme, so that a purge covers both.
	URL []byte
}

// A Response is all that is stored with a body. The store compares Vary and Variant, and reads no more into them.
type Response struct {
	// Vary says which request headers select a variant. Storing one with another Vary drops all of the Key's.
	Vary []byte
	// Variant has the values of those headers. Storing one with the same Variant replaces it.
	Variant      []byte
	Meta, Header []byte
}

// A Store may be used by any goroutine.
type Store struct {
	budget     *memory.Budget
	customHash func([]byte) uint64
	seed       maphash.Seed
	// purgedTags counts the purged tags that some entry still has. While there is none, a hit checks no tags.
	purgedTags atomic.Int64

	objects index
	arena   arena

	mu               sync.Mutex // for changes to the two above, and for all below
	limit, maxObject int64
	readers          []*Reader
	routes           map[uint64]struct{}
	lastRoute        uint64
	tags             index
	tagPurges        purgeLog
	fills            map[uint32]*Fill // by hash, each the first of a list
	fillBytes        int64            // of Fills on the Go heap
	queues           [queueCount]queue
	ghosts           ghosts
	sweep            sweep
	serial           uint32 // of the last entry
	evictions        uint64
	scratch          []byte
}

// New makes a Store, which takes memory only as it fills. It needs Close.
func New(options Options) *Store {
	s := &Store{
		budget:     options.Budget,
		customHash: options.Hash,
		seed:       maphash.MakeSeed(),
		limit:      min(options.Memory, maxMemory),
		maxObject:  options.MaxObject,
		routes:     map[uint64]struct{}{},
		fills:      map[uint32]*Fill{},
	}
	s.arena.onMap = s.reportMapped
	if s.budget != nil {
		s.budget.SetCache(s)
	}
	return s
}

func (s *Store) hash(p []byte) uint32 {
	if s.customHash != nil {
		hash := s.customHash(p)
		return uint32(hash ^ hash>>32)
	}
	return uint32(maphash.Bytes(s.seed, p))
}

// NewRoute returns a number for Keys that no other route has had.
func (s *Store) NewRoute() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastRoute++
	s.routes[s.lastRoute] = struct{}{}
	return s.lastRoute
}

// Resize changes the limits. Sweep then gives back what is over.
func (s *Store) Resize(memory, maxObject int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = min(memory, maxMemory)
	s.maxObject = maxObject
}

// Close gives back all memory but that of objects that are still held. Nothing can be stored afterwards.
func (s *Store) Close() {
	s.Resize(0, 0)
	s.Shrink(0)
}

// Stats are a Store's figures.
type Stats struct {
	// Objects includes those that a purge by tag or a dropped route has left for Sweep.
	Objects int
	// Bytes is what counts against Limit: objects, whether stored, being filled or only held, and the indexes.
	Bytes, Limit int64
	// Mapped is what the store has from the system for objects.
	Mapped int64
	// Evictions counts the objects that were dropped to make room.
	Evictions uint64
}

// Stats returns the figures as of now.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reap(sweepWork)
	return Stats{
		Objects:   s.count(),
		Bytes:     s.arena.active.used + s.arena.retiring.used + s.indexBytes() + s.fillBytes,
		Limit:     s.limit,
		Mapped:    s.arena.active.mapped + s.arena.retiring.mapped,
		Evictions: s.evictions,
	}
}

// Size is what the store has from the system for objects.
func (s *Store) Size() int64 { return s.Stats().Mapped }
