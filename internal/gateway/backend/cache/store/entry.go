package store

import (
	"bytes"
	"encoding/binary"
	"iter"
	"sync/atomic"
	"unsafe"
)

const (
	entrySize = int(unsafe.Sizeof(entry{}))
	refSize   = 4
)

// An entry begins the first block of a stored response. After it in the chain come the refs of its tags,
// the URL, the four parts of the Response, and the body. A tag is an entry too, with its name for a URL.
type entry struct {
	block

	// These are fixed before a reader can find the entry.
	route                                           uint64
	hash                                            uint32
	base                                            ref // if not zero, the entry that has the body
	urlLen, varyLen, variantLen, metaLen, headerLen uint32
	tagCount                                        uint16
	secure                                          bool

	queue  queueID
	length atomic.Int64 // of the body so far
	holds  atomic.Int32 // by readers, apart from those in a Reader's hazard
	hits   atomic.Uint32
	purged atomic.Bool

	// These, and queue, need the Store's lock.
	older, newer ref
	units        uint32 // in the chain
	// owners counts the fill or the index, and the entries that have this one as their base or tag.
	owners uint32
	// members counts, for a tag, the fills and the entries in the index that have it. The tag is in its
	// own index while there are any, unless it is purged.
	members uint32
	// serial orders the entries in the index by when they came. It may wrap.
	serial uint32
}

func (e *entry) responseLen() int {
	return int(e.varyLen + e.variantLen + e.metaLen + e.headerLen)
}

// These offsets count from the end of the entry.
func (e *entry) urlOffset() int      { return int(e.tagCount) * refSize }
func (e *entry) responseOffset() int { return e.urlOffset() + int(e.urlLen) }
func (e *entry) bodyOffset() int     { return e.responseOffset() + e.responseLen() }

func (a *arena) entry(r ref) *entry { return (*entry)(a.pointer(r)) }

// contents is what the entry's own block has after it.
func (e *entry) contents() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(e)), e.size())[entrySize:]
}

// contents is a cursor at the first byte after the entry.
func (a *arena) contents(r ref) cursor {
	return cursor{arena: a, block: r, rest: a.entry(r).contents()}
}

// read returns n bytes of an entry's contents. If they span blocks, it copies them to the scratch buffer.
func (a *arena) read(r ref, offset, n int, scratch *[]byte) []byte {
	if first := a.entry(r).contents(); offset+n <= len(first) {
		return first[offset : offset+n : offset+n]
	}
	c := a.contents(r)
	c.skip(int64(offset))
	return c.read(n, scratch)
}

func (a *arena) url(r ref, scratch *[]byte) []byte {
	e := a.entry(r)
	return a.read(r, e.urlOffset(), int(e.urlLen), scratch)
}

func (a *arena) hasKey(r ref, key Key, scratch *[]byte) bool {
	e := a.entry(r)
	return e.route == key.Route && e.secure == key.Secure && bytes.Equal(a.url(r, scratch), key.URL)
}

// selector returns an entry's Vary and Variant.
func (a *arena) selector(r ref, scratch *[]byte) (vary, variant []byte) {
	e := a.entry(r)
	both := a.read(r, e.responseOffset(), int(e.varyLen+e.variantLen), scratch)
	return both[:e.varyLen:e.varyLen], both[e.varyLen:]
}

// tags yields an entry's tags. No ref spans blocks, as every payload is a multiple of refSize.
func (a *arena) tags(r ref) iter.Seq[ref] {
	return func(yield func(ref) bool) {
		c := a.contents(r)
		for range a.entry(r).tagCount {
			if !yield(ref(binary.NativeEndian.Uint32(c.next(refSize)))) {
				return
			}
		}
	}
}
