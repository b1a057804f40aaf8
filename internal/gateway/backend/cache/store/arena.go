package store

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"
)

const (
	// A block's size is unitSize << order.
	unitSize = 128
	maxOrder = 9

	chunkSize     = 1 << 20
	unitsPerChunk = chunkSize / unitSize
	// maxMemory is what a ref can address.
	maxMemory = 1<<32*unitSize - chunkSize

	blockHeaderSize = int(unsafe.Sizeof(block{}))
)

// A ref is the address of a block, in units. Zero is no block.
type ref uint32

func (r ref) chunk() int { return int(r / unitsPerChunk) }

// A block is the header of a piece of a chunk.
type block struct {
	// next is the ref of the block that continues this one's bytes, or of the next in a free list.
	next  atomic.Uint32
	order uint8
	free  bool
}

func (b *block) size() int { return unitSize << b.order }

type freeBlock struct {
	block
	previous ref
}

// A chunk is what the arena takes from the system, and gives back, at a time.
type chunk struct {
	data []byte
	used int64
	// A retiring chunk gives out no blocks, and is unmapped when its last one is freed.
	retiring bool
}

// An arena is a buddy allocator. An entry is a chain of blocks of whatever sizes are free, so any freed
// byte serves any entry, and a change in the mix of sizes strands no memory.
//
// Readers may look at the blocks of entries that they hold. All else needs the Store's lock.
type arena struct {
	chunks    atomic.Pointer[[]atomic.Pointer[chunk]]
	freeLists [maxOrder + 1]ref
	// firstUnmapped is where to start looking for a place in chunks. Place 0 stays empty.
	firstUnmapped int

	active, retiring usage
	// onMap is told of each change in the bytes that are mapped.
	onMap func(bytes int64)
}

type usage struct{ mapped, used int64 }

func (a *arena) chunkOf(r ref) *chunk { return (*a.chunks.Load())[r.chunk()].Load() }

func (a *arena) pointer(r ref) unsafe.Pointer {
	return unsafe.Pointer(&a.chunkOf(r).data[r%unitsPerChunk*unitSize])
}

func (a *arena) block(r ref) *block         { return (*block)(a.pointer(r)) }
func (a *arena) freeBlock(r ref) *freeBlock { return (*freeBlock)(a.pointer(r)) }
func (a *arena) next(r ref) ref             { return ref(a.block(r).next.Load()) }

// payload is the block's bytes after its header.
func (a *arena) payload(r ref) []byte {
	b := a.block(r)
	return unsafe.Slice((*byte)(unsafe.Pointer(b)), b.size())[blockHeaderSize:]
}

// orderFor is the least order whose payload has n bytes, or else maxOrder.
func orderFor(n int64) uint8 {
	return uint8(min(bits.Len64(uint64(n+int64(blockHeaderSize)-1)/unitSize), maxOrder))
}

// take returns a block of the order, or zero if none that large is free.
func (a *arena) take(order uint8) ref {
	for larger := order; larger <= maxOrder; larger++ {
		r := a.freeLists[larger]
		if r == 0 {
			continue
		}
		a.unlink(r)
		for half := larger; half > order; half-- {
			a.link(r+1<<(half-1), half-1)
		}
		b := a.block(r)
		b.order = order
		b.next.Store(0)
		a.chunkOf(r).used += int64(b.size())
		a.active.used += int64(b.size())
		return r
	}
	return 0
}

// hasFree reports whether take would succeed.
func (a *arena) hasFree(order uint8) bool {
	return slices.ContainsFunc(a.freeLists[order:], func(first ref) bool { return first != 0 })
}

// takeSmaller returns the largest free block below the order, or zero.
func (a *arena) takeSmaller(order uint8) ref {
	for ; order > 0; order-- {
		if a.freeLists[order-1] != 0 {
			return a.take(order - 1)
		}
	}
	return 0
}

// freeChain frees a block and those that continue it.
func (a *arena) freeChain(r ref) {
	for r != 0 {
		next := a.next(r)
		a.free(r)
		r = next
	}
}

func (a *arena) free(r ref) {
	c, order := a.chunkOf(r), a.block(r).order
	size := int64(unitSize) << order
	c.used -= size
	if c.retiring {
		a.retiring.used -= size
		a.unmapIfEmpty(r.chunk())
		return
	}
	a.active.used -= size
	for ; order < maxOrder; order++ {
		buddy := r ^ 1<<order
		if b := a.block(buddy); !b.free || b.order != order {
			break
		}
		a.unlink(buddy)
		r = min(r, buddy)
	}
	a.link(r, order)
}

func (a *arena) link(r ref, order uint8) {
	b, first := a.freeBlock(r), a.freeLists[order]
	b.order = order
	b.free = true
	b.previous = 0
	b.next.Store(uint32(first))
	if first != 0 {
		a.freeBlock(first).previous = r
	}
	a.freeLists[order] = r
}

func (a *arena) unlink(r ref) {
	b := a.freeBlock(r)
	b.free = false
	next := ref(b.next.Load())
	if next != 0 {
		a.freeBlock(next).previous = b.previous
	}
	if b.previous != 0 {
		a.block(b.previous).next.Store(uint32(next))
	} else {
		a.freeLists[b.order] = next
	}
}

// grow maps a chunk, unless the system refuses.
func (a *arena) grow() {
	data, err := mapChunk()
	if err != nil {
		return
	}
	place := a.unmappedPlace()
	(*a.chunks.Load())[place].Store(&chunk{data: data})
	for unit := unitsPerChunk - 1<<maxOrder; unit >= 0; unit -= 1 << maxOrder {
		a.link(ref(place*unitsPerChunk+unit), maxOrder)
	}
	a.active.mapped += chunkSize
	a.onMap(chunkSize)
}

func (a *arena) places() []atomic.Pointer[chunk] {
	if chunks := a.chunks.Load(); chunks != nil {
		return *chunks
	}
	return nil
}

func (a *arena) unmappedPlace() int {
	places := a.places()
	place := max(a.firstUnmapped, 1)
	for place < len(places) && places[place].Load() != nil {
		place++
	}
	if place >= len(places) {
		grown := make([]atomic.Pointer[chunk], 2*place)
		for i := range places {
			grown[i].Store(places[i].Load())
		}
		a.chunks.Store(&grown)
	}
	a.firstUnmapped = place + 1
	return place
}

// retireLast retires the last of the active chunks, and returns how many blocks it looked at.
func (a *arena) retireLast() (work int) {
	places := a.places()
	for place := range slices.Backward(places) {
		c := places[place].Load()
		if c == nil || c.retiring {
			continue
		}
		for r := ref(place * unitsPerChunk); r.chunk() == place; r += 1 << a.block(r).order {
			if a.block(r).free {
				a.unlink(r)
			}
			work++
		}
		c.retiring = true
		a.active.mapped -= chunkSize
		a.active.used -= c.used
		a.retiring.mapped += chunkSize
		a.retiring.used += c.used
		a.unmapIfEmpty(place)
		break
	}
	return work
}

func (a *arena) unmapIfEmpty(place int) {
	slot := &a.places()[place]
	c := slot.Load()
	if c.used > 0 {
		return
	}
	slot.Store(nil)
	unmapChunk(c.data)
	a.firstUnmapped = min(a.firstUnmapped, place)
	a.retiring.mapped -= chunkSize
	a.onMap(-chunkSize)
}

// inRetiringChunk reports whether any block of a chain is in one.
func (a *arena) inRetiringChunk(r ref) bool {
	for ; r != 0; r = a.next(r) {
		if a.chunkOf(r).retiring {
			return true
		}
	}
	return false
}

// A cursor is a position in the bytes of a chain. It follows a link only when it needs a byte beyond it,
// so it can wait at the end of a chain that is still growing.
type cursor struct {
	arena *arena
	block ref
	rest  []byte // of that block
}

// next returns from 1 to n bytes, which must exist.
func (c *cursor) next(n int) []byte {
	if len(c.rest) == 0 {
		c.block = c.arena.next(c.block)
		c.rest = c.arena.payload(c.block)
	}
	n = min(n, len(c.rest))
	piece := c.rest[:n:n]
	c.rest = c.rest[n:]
	return piece
}

func (c *cursor) skip(n int64) {
	for n > 0 {
		n -= int64(len(c.next(int(min(n, chunkSize)))))
	}
}

func (c *cursor) write(p []byte) {
	for len(p) > 0 {
		p = p[copy(c.next(len(p)), p):]
	}
}

// read returns the next n bytes. If they span blocks, it copies them to the scratch buffer.
func (c *cursor) read(n int, scratch *[]byte) []byte {
	if n == 0 {
		return nil
	}
	piece := c.next(n)
	if len(piece) == n {
		return piece
	}
	joined := append(slices.Grow((*scratch)[:0], n), piece...)
	for len(joined) < n {
		joined = append(joined, c.next(n-len(joined))...)
	}
	*scratch = joined
	return joined[:n:n]
}
