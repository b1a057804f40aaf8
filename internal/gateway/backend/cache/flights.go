package cache

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// A flightTable holds the flights that further requests may join.
type flightTable [64]flightShard

type flightShard struct {
	mu      sync.Mutex
	flights map[string]*flight
}

// flightFor returns the flight with a key, for the caller to release. If there is none and one is still wanted, it lists
// a new one, which the caller leads and must give a fetch.
func (l *Local) flightFor(key []byte, q *query, wanted func() bool) (f *flight, leads bool) {
	shard := &l.flights[l.hash(key)%uint64(len(l.flights))]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	f = shard.flights[string(key)]
	if f != nil && !f.fill.Purged() {
		f.users.Add(1)
		return f, false
	}
	if !wanted() {
		return nil, false
	}
	if shard.flights == nil {
		shard.flights = map[string]*flight{}
	}
	f = l.newFlight(q.key)
	f.shard = shard
	f.key = string(key)
	shard.flights[f.key] = f
	return f, true
}

// unlist keeps further requests from joining.
func (f *flight) unlist() {
	if f.shard == nil {
		return
	}
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	if f.shard.flights[f.key] == f {
		delete(f.shard.flights, f.key)
	}
}

// passTime is how long requests go alone after a response that could not be shared.
const passTime = 2 * time.Minute

// A passTable remembers, by their hashes, the URLs whose requests gain nothing by waiting for each other. It may forget
// any of them. A slot holds half of a hash, and the second in which it expires.
type passTable [1 << 14]atomic.Uint64

func (t *passTable) slot(hash uint64) *atomic.Uint64 { return &t[hash%uint64(len(t))] }

func seconds(t loop.Time) uint32 { return uint32(time.Duration(t) / time.Second) }

func (t *passTable) has(hash uint64, now loop.Time) bool {
	mark := t.slot(hash).Load()
	return mark>>32 == hash>>32 && uint32(mark) > seconds(now)
}

func (t *passTable) add(hash uint64, now loop.Time) {
	t.slot(hash).Store(hash>>32<<32 | uint64(seconds(now.Add(passTime))))
}

func (t *passTable) remove(hash uint64) {
	if mark := t.slot(hash).Load(); mark>>32 == hash>>32 {
		t.slot(hash).CompareAndSwap(mark, 0)
	}
}
