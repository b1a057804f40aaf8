// Package ratelimit holds each of many keys to one rate, for all loops together and in bounded memory.
//
// It is the generic cell rate algorithm: all that is known of a key is the time at which its bucket
// will be full again. Once that has passed the key is as good as new, and only then is it forgotten.
package ratelimit

import (
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	// maxKeys is how many keys a Limiter tells apart at one time.
	maxKeys = shards * keysPerShard

	shards       = 64
	keysPerShard = 4096
	// sweepEvery paces the search for room in a shard that is full.
	sweepEvery = 250 * time.Millisecond
)

// A Limiter may be used from any goroutine.
type Limiter struct {
	interval, depth time.Duration // what one request costs, and what a full bucket holds
	seed            maphash.Seed
	shards          [shards]shard
}

type shard struct {
	mu     sync.Mutex
	fullAt map[uint64]loop.Time
	// crowd is the one bucket of all keys that find no room. So a flood of keys can hold back other
	// newcomers, but never frees a key from its limit.
	crowd     loop.Time
	now       loop.Time // loops read the clock at different moments, and this never goes back
	nextSweep loop.Time
	sweepAt   int
	_         [16]byte // to a cache line
}

// New makes a Limiter for count requests in each period, of which burst may come at once.
func New(count int, period time.Duration, burst int) *Limiter {
	interval := (period + time.Duration(count) - 1) / time.Duration(count)
	return &Limiter{interval: interval, depth: interval * time.Duration(burst), seed: maphash.MakeSeed()}
}

// A Kind keeps keys apart that have the same bytes but not the same meaning.
type Kind uint64

// Take counts a request and returns zero, or else how long it is until one would be taken.
func (l *Limiter) Take(kind Kind, key []byte, now loop.Time) (wait time.Duration) {
	hash := maphash.Bytes(l.seed, key) + uint64(kind)
	s := &l.shards[hash%shards]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = max(s.now, now)
	fullAt, known := s.fullAt[hash]
	if !known {
		fullAt = s.crowd // it may have been one of them
	}
	fullAt = max(fullAt, s.now).Add(l.interval)
	wait = fullAt.Sub(s.now) - l.depth
	if wait > 0 {
		return wait
	}
	if known || s.makeRoom() {
		s.fullAt[hash] = fullAt
	} else {
		s.crowd = fullAt
	}
	return 0
}

// makeRoom forgets the keys that are as good as new each time the shard has doubled.
func (s *shard) makeRoom() bool {
	const smallest = 16
	if s.fullAt == nil {
		s.fullAt = map[uint64]loop.Time{}
	}
	if n := len(s.fullAt); n >= s.sweepAt && s.now >= s.nextSweep {
		maps.DeleteFunc(s.fullAt, func(_ uint64, fullAt loop.Time) bool { return fullAt <= s.now })
		s.sweepAt = max(2*len(s.fullAt), smallest)
		if s.sweepAt > keysPerShard {
			s.sweepAt, s.nextSweep = keysPerShard, s.now.Add(sweepEvery)
		}
	}
	return len(s.fullAt) < keysPerShard
}
