package store

import "sync/atomic"

const (
	cacheLine = 128
	// maxHits is as far as S3-FIFO counts. Hits on a popular object therefore write nothing shared.
	maxHits = 3
	// Pieces of a body that are smaller than minPiece are joined, up to maxJoined bytes.
	minPiece  = 8 << 10
	maxJoined = 32 << 10
)

// A Reader finds and holds objects for one loop.
//
// It holds the object that it found last by naming it in a hazard pointer, which the store checks
// before it frees an entry. Only a hold that outlasts the next Get is counted in the entry itself.
type Reader struct {
	store *Store
	_     [cacheLine]byte

	hazard      atomic.Uint32
	hazardHolds int32
	scratch     []byte
	joined      []byte // for Next
	_           [cacheLine]byte
}

// NewReader returns a Reader, which lasts as long as the Store.
func (s *Store) NewReader() *Reader {
	r := &Reader{store: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers = append(s.readers, r)
	return r
}

// An Object is a held response. It stays readable until it is released, even if it is evicted or purged.
type Object struct {
	store *Store
	ref   ref
}

// Get returns a variant of the key that matches, and holds it until Release. The match function must
// not use the Reader or keep its arguments.
func (r *Reader) Get(key Key, match func(vary, variant []byte) bool) (Object, bool) {
	s := r.store
	r.vacateHazard()
	hash := s.hash(key.URL)
	shard := s.objects.shard(hash)
	t, position := shard.Load(), hash
	for t != nil {
		slot := t.slot(position).Load()
		if slot == emptySlot {
			break
		}
		if !slotMatches(slot, hash) {
			position++
			continue
		}
		// The entry is safe to read only if it is still in the index once the hazard is set.
		found := ref(slot)
		r.hazard.Store(uint32(found))
		if t.slot(position).Load() != slot {
			continue
		}
		if current := shard.Load(); current != t {
			t, position = current, hash
			continue
		}
		if s.arena.hasKey(found, key, &r.scratch) && !s.isPurged(found) && match(s.arena.selector(found, &r.scratch)) {
			s.arena.entry(found).countHit()
			r.hazardHolds = 1
			return Object{s, found}, true
		}
		position++
	}
	r.hazard.Store(0)
	return Object{}, false
}

func (e *entry) countHit() {
	if hits := e.hits.Load(); hits < maxHits {
		e.hits.Store(hits + 1)
	}
}

func (r *Reader) vacateHazard() {
	if r.hazardHolds > 0 {
		r.store.arena.entry(ref(r.hazard.Load())).holds.Add(r.hazardHolds)
		r.hazardHolds = 0
	}
}

func (r *Reader) inHazard(o Object) bool { return r.hazardHolds > 0 && ref(r.hazard.Load()) == o.ref }

// Hold adds a hold to an object that the Reader holds. It needs a Release of its own.
func (r *Reader) Hold(o Object) {
	if r.inHazard(o) {
		r.hazardHolds++
		return
	}
	o.entry().holds.Add(1)
}

// Release ends one of the Reader's holds.
func (r *Reader) Release(o Object) {
	if !r.inHazard(o) {
		o.entry().holds.Add(-1)
		return
	}
	r.hazardHolds--
	if r.hazardHolds == 0 {
		r.hazard.Store(0)
	}
}

// Response returns what was stored with the body. Its bytes must not be changed, and are valid until the
// Reader's next Get or Response, or the object's release.
func (r *Reader) Response(o Object) Response {
	e := o.entry()
	rest := r.store.arena.read(o.ref, e.responseOffset(), e.responseLen(), &r.scratch)
	cut := func(n uint32) []byte {
		part := rest[:n:n]
		rest = rest[n:]
		return part
	}
	return Response{Vary: cut(e.varyLen), Variant: cut(e.variantLen), Meta: cut(e.metaLen), Header: cut(e.headerLen)}
}

func (o Object) entry() *entry { return o.store.arena.entry(o.ref) }

// Len is the length of the body, or of as much as its Fill has written.
func (o Object) Len() int64 { return o.entry().length.Load() }

// Purged reports whether a purge covered the object while it was stored or being filled. A purge does not
// reach an object that had been evicted or replaced, but does reach a Fill that began before then.
func (o Object) Purged() bool { return o.store.isPurged(o.ref) }

// bodyOwner is the entry whose chain has the body.
func (o Object) bodyOwner() ref {
	if base := o.entry().base; base != 0 {
		return base
	}
	return o.ref
}

// A Body reads the body of an Object, for as long as that is held.
type Body struct {
	entry  *entry
	cursor cursor
	offset int64
	// behind is how far the cursor has yet to move to reach the offset, which may not be written yet.
	behind int64
}

// Body starts reading at an offset.
func (o Object) Body(offset int64) Body {
	a, owner := &o.store.arena, o.bodyOwner()
	e := a.entry(owner)
	return Body{entry: e, cursor: a.contents(owner), offset: offset, behind: int64(e.bodyOffset()) + offset}
}

// Next returns up to limit bytes, which must not be changed. It returns none at the end of what has been written.
func (b *Body) Next(limit int) []byte {
	n := min(int64(limit), b.entry.length.Load()-b.offset)
	if n <= 0 {
		return nil
	}
	b.cursor.skip(b.behind)
	b.behind = 0
	piece := b.cursor.next(int(n))
	b.offset += int64(len(piece))
	return piece
}

// Next is like the Body's own, but joins small pieces, of which a body in fragmented memory has
// thousands. The bytes are valid until the Reader's next call of Next.
func (r *Reader) Next(b *Body, limit int) []byte {
	piece := b.Next(limit)
	if len(piece) >= min(limit, minPiece) || b.offset >= b.entry.length.Load() {
		return piece
	}
	limit = min(limit, maxJoined)
	r.joined = append(r.joined[:0], piece...)
	for {
		piece = b.Next(limit - len(r.joined))
		if len(piece) == 0 {
			return r.joined
		}
		r.joined = append(r.joined, piece...)
	}
}
