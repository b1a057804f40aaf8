package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unsafe"
)

// The reasons for which a response is not stored.
var (
	ErrTooLarge   = errors.New("the response is too large to store")
	ErrNoMemory   = errors.New("the cache has no memory to spare")
	ErrPurged     = errors.New("the response was purged while it was fetched")
	ErrIncomplete = errors.New("the response is incomplete")
)

// maxHeadSize bounds a URL and its Response together.
const maxHeadSize = 16 << 20

type fillState uint8

const (
	begun fillState = iota
	writing
	failed
	committed
	closed
)

// A Fill is a response on its way into the store. One goroutine calls Start and Write, or else Refresh,
// then Commit, and in any case Close. Any goroutine may call Hold and Purged.
type Fill struct {
	store *Store
	key   Key
	hash  uint32

	// These change under the Store's lock.
	previous, next *Fill // with the same hash
	tagPurgesSeen  uint64
	state          fillState
	purged         bool
	chain          chain

	cursor    cursor
	length    int64 // as declared, or -1
	maxLength int64
}

// Begin must come before the request is sent, so that the Fill learns of every purge that the response may predate.
func (s *Store) Begin(key Key) *Fill {
	key.URL = bytes.Clone(key.URL)
	f := &Fill{store: s, key: key, hash: s.hash(key.URL)}
	s.mu.Lock()
	defer s.mu.Unlock()
	f.tagPurgesSeen = s.tagPurges.count
	f.next = s.fills[f.hash]
	if f.next != nil {
		f.next.previous = f
	}
	s.fills[f.hash] = f
	s.fillBytes += f.heapBytes()
	return f
}

func (f *Fill) heapBytes() int64 { return int64(unsafe.Sizeof(*f)) + int64(len(f.key.URL)) }

// Start copies all but the body, whose length is -1 if it is not known. The body takes memory as it is written.
func (f *Fill) Start(response Response, tags [][]byte, length int64) error {
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	return f.start(response, tags, length)
}

func (f *Fill) start(response Response, tags [][]byte, length int64) error {
	s := f.store
	if f.state != begun {
		return ErrIncomplete
	}
	f.state = failed
	parts := [...][]byte{f.key.URL, response.Vary, response.Variant, response.Meta, response.Header}
	headSize := int64(len(tags) * refSize)
	for _, part := range parts {
		headSize += int64(len(part))
	}
	// A body that cannot fit must not empty the cache to find that out.
	f.maxLength = min(s.maxObject, s.limit-s.limit/8-headSize)
	f.length = length
	if max(length, 0) > f.maxLength || headSize > maxHeadSize || len(tags) > MaxTags {
		return ErrTooLarge
	}
	if max(length, 0)+headSize > s.usable() {
		return ErrNoMemory
	}
	s.tidy(tidyWork)
	tagRefs, ok := s.joinTags(tags)
	if !ok {
		return ErrNoMemory
	}
	if !s.newEntry(&f.chain, headSize, max(length, 0)) {
		s.abandonTags(tagRefs)
		return ErrNoMemory
	}
	e := s.arena.entry(f.chain.first)
	e.route = f.key.Route
	e.secure = f.key.Secure
	e.hash = f.hash
	e.tagCount = uint16(len(tagRefs))
	e.urlLen = uint32(len(f.key.URL))
	e.varyLen = uint32(len(response.Vary))
	e.variantLen = uint32(len(response.Variant))
	e.metaLen = uint32(len(response.Meta))
	e.headerLen = uint32(len(response.Header))
	f.cursor = s.arena.contents(f.chain.first)
	for _, tag := range tagRefs {
		binary.NativeEndian.PutUint32(f.cursor.next(refSize), uint32(tag))
	}
	for _, part := range parts {
		f.cursor.write(part)
	}
	f.chain.spare -= headSize
	f.state = writing
	if f.purged || s.tagPurgedSince(f.tagPurgesSeen, tagRefs) {
		f.markPurged()
	}
	return nil
}

// Write adds all of p to the body, or none of it. After an error the Fill cannot be committed, and what
// it wrote before can still be read.
func (f *Fill) Write(p []byte) error {
	if f.state != writing {
		return ErrIncomplete
	}
	e, n := f.store.arena.entry(f.chain.first), int64(len(p))
	length := e.length.Load() + n
	if length > f.maxLength || f.length >= 0 && length > f.length {
		f.fail()
		return ErrTooLarge
	}
	for int64(len(p)) > f.chain.spare {
		fits := f.chain.spare
		f.cursor.write(p[:fits])
		f.chain.spare = 0
		p = p[fits:]
		if !f.extend(int64(len(p)), length) {
			f.fail()
			return ErrNoMemory
		}
	}
	f.cursor.write(p)
	f.chain.spare -= int64(len(p))
	e.length.Store(length)
	return nil
}

// extend adds a block for some of the pending bytes, which will bring the body to the length. Taking the
// lock for one block at a time keeps other loops from waiting for a large write.
func (f *Fill) extend(pending, length int64) bool {
	expected := max(pending, length/8)
	if f.length >= 0 {
		expected = pending + f.length - length
	}
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.extend(&f.chain, 0, expected)
}

func (f *Fill) fail() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.state = failed
}

// Refresh takes the place of Start and Write for a response that shares the body of old, which must be
// held and complete. Nil tags stand for those of old.
func (f *Fill) Refresh(old Object, response Response, tags [][]byte) error {
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if tags == nil {
		tags = s.tagNames(old.ref)
	}
	if err := f.start(response, tags, 0); err != nil {
		return err
	}
	e := s.arena.entry(f.chain.first)
	e.base = old.bodyOwner()
	s.own(e.base)
	f.length = old.Len()
	e.length.Store(f.length)
	if old.Purged() {
		f.markPurged()
	}
	return nil
}

// Hold returns the object, whose body may still be growing, for the Reader to release. There is none
// before Start or after Close.
func (f *Fill) Hold(r *Reader) (Object, bool) {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.chain.first == 0 {
		return Object{}, false
	}
	s.arena.entry(f.chain.first).holds.Add(1)
	return Object{s, f.chain.first}, true
}

// Purged reports whether a purge has voided the Fill. Until Start gives the tags, it knows only of purges by URL.
func (f *Fill) Purged() bool {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	return f.isPurged()
}

func (f *Fill) isPurged() bool {
	return f.purged || f.chain.first != 0 && f.store.isPurged(f.chain.first)
}

func (f *Fill) markPurged() {
	f.purged = true
	if f.chain.first != 0 {
		f.store.arena.entry(f.chain.first).purged.Store(true)
	}
}

// Commit lets readers find the response.
func (f *Fill) Commit() error {
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	r := f.chain.first
	switch {
	case f.state != writing || f.length >= 0 && s.arena.entry(r).length.Load() != f.length:
		return ErrIncomplete
	case s.isVoid(r):
		return ErrPurged
	case s.blocksRetirement(r):
		return ErrNoMemory
	}
	f.state = committed
	s.own(r)
	s.insert(r, f.key)
	return nil
}

// Close ends the Fill, and drops the response unless it was committed. It may be called again.
func (f *Fill) Close() {
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.state == closed {
		return
	}
	if r := f.chain.first; r != 0 {
		f.purged = f.isPurged()
		if f.state != committed {
			s.leaveTags(r)
		}
		s.disown(r)
	}
	f.state = closed
	f.chain = chain{}
	s.fillBytes -= f.heapBytes()
	f.unlink()
}

func (f *Fill) unlink() {
	if f.next != nil {
		f.next.previous = f.previous
	}
	switch {
	case f.previous != nil:
		f.previous.next = f.next
	case f.next != nil:
		f.store.fills[f.hash] = f.next
	default:
		delete(f.store.fills, f.hash)
	}
	f.previous, f.next = nil, nil
}

// insert puts an entry in the index, in place of the variants that it outdates.
func (s *Store) insert(r ref, key Key) {
	e := s.arena.entry(r)
	s.serial++
	e.serial = s.serial
	var scratch []byte
	vary, variant := s.arena.selector(r, &scratch)
	var replaced ref
	var outdated []ref
	siblings := make([]ref, 0, MaxVariants)
	for other := range s.objects.all(e.hash) {
		if !s.arena.hasKey(other, key, &s.scratch) {
			continue
		}
		otherVary, otherVariant := s.arena.selector(other, &s.scratch)
		switch {
		case !bytes.Equal(vary, otherVary) || s.isPurged(other):
			outdated = append(outdated, other)
		case bytes.Equal(variant, otherVariant):
			replaced = other
		default:
			siblings = append(siblings, other)
		}
	}
	if len(siblings) >= MaxVariants {
		outdated = append(outdated, s.variantToEvict(siblings))
		s.evictions++
	}
	if replaced != 0 {
		old := s.arena.entry(replaced)
		e.hits.Store(old.hits.Load())
		s.push(old.queue, r)
		s.objects.replace(e.hash, replaced, r)
		s.forget(replaced)
	} else {
		s.admit(r)
		s.objects.add(e.hash, r)
	}
	for _, other := range outdated {
		s.remove(other)
	}
}
