package store

import (
	"iter"
	"math/bits"
	"sync/atomic"
)

const (
	// An index has many tables, so that rebuilding one is quick.
	shardBits = 8
	minSlots  = 4

	// A slot is empty, a tombstone, or a hash above a ref.
	emptySlot = 0
	tombstone = 1 << 32

	slotSize      = 8
	tableOverhead = 48
)

func slotFor(hash uint32, r ref) uint64 { return uint64(hash)<<32 | uint64(r) }

// slotMatches reports whether a slot has an entry with the hash.
func slotMatches(slot uint64, hash uint32) bool { return uint32(slot>>32) == hash && ref(slot) != 0 }

// An index finds entries by hash, and may have several for one. Readers search it without a lock, so a
// slot never moves: a table that is too full or too empty is replaced, and left to the collector.
type index struct {
	shards [1 << shardBits]atomic.Pointer[table]
	// bytes counts each table twice, since the collector lets as much garbage gather as there is live heap.
	bytes int64
}

// A table uses linear probing, and always has an empty slot.
type table struct {
	slots            []atomic.Uint64
	live, tombstones int
}

func (t *table) slot(position uint32) *atomic.Uint64 {
	return &t.slots[position&uint32(len(t.slots)-1)]
}

func (t *table) bytes() int64 {
	if t == nil {
		return 0
	}
	return 2 * int64(len(t.slots)*slotSize+tableOverhead)
}

func (t *table) add(slot uint64) {
	position := uint32(slot >> 32)
	for ref(t.slot(position).Load()) != 0 {
		position++
	}
	if t.slot(position).Swap(slot) == tombstone {
		t.tombstones--
	}
	t.live++
}

// find returns the position of a slot that is in the table.
func (t *table) find(slot uint64) uint32 {
	position := uint32(slot >> 32)
	for t.slot(position).Load() != slot {
		position++
	}
	return position
}

func (x *index) shard(hash uint32) *atomic.Pointer[table] { return &x.shards[hash>>(32-shardBits)] }

// all yields the entries with a hash. The index must not change meanwhile.
func (x *index) all(hash uint32) iter.Seq[ref] {
	return func(yield func(ref) bool) {
		t := x.shard(hash).Load()
		if t == nil {
			return
		}
		for position := hash; ; position++ {
			slot := t.slot(position).Load()
			if slot == emptySlot || slotMatches(slot, hash) && !yield(ref(slot)) {
				return
			}
		}
	}
}

func (x *index) add(hash uint32, r ref) {
	t := x.shard(hash).Load()
	if t == nil || (t.live+t.tombstones+1)*8 > len(t.slots)*7 {
		t = x.rebuild(hash)
	}
	t.add(slotFor(hash, r))
}

// replace swaps one entry for another, so that a reader finds one or the other.
func (x *index) replace(hash uint32, old, r ref) {
	t := x.shard(hash).Load()
	t.slot(t.find(slotFor(hash, old))).Store(slotFor(hash, r))
}

func (x *index) remove(hash uint32, r ref) {
	t := x.shard(hash).Load()
	position := t.find(slotFor(hash, r))
	t.slot(position).Store(tombstone)
	t.tombstones++
	t.live--
	// No search goes on past an empty slot, so the tombstones before one are not needed.
	for t.slot(position+1).Load() == emptySlot && t.slot(position).Load() == tombstone {
		t.slot(position).Store(emptySlot)
		t.tombstones--
		position--
	}
	switch {
	case t.live == 0:
		x.shard(hash).Store(nil)
		x.bytes -= t.bytes()
	case t.live*8 < len(t.slots):
		x.rebuild(hash)
	}
}

// rebuild replaces a table with one that has no tombstones, and is at most two thirds full.
func (x *index) rebuild(hash uint32) *table {
	old := x.shard(hash).Load()
	t := &table{}
	if old == nil {
		t.slots = make([]atomic.Uint64, minSlots)
	} else {
		t.slots = make([]atomic.Uint64, 1<<bits.Len(uint(old.live+1)*3/2))
		for i := range old.slots {
			if slot := old.slots[i].Load(); ref(slot) != 0 {
				t.add(slot)
			}
		}
	}
	x.shard(hash).Store(t)
	x.bytes += t.bytes() - old.bytes()
	return t
}
