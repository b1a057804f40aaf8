package loop

import (
	"math/bits"
	"sync"
	"unsafe"
)

const (
	smallestShift = 9  // 512 B
	sizeClasses   = 13 // to 2 MiB
	keptPerClass  = 1 << 20
)

// overflow takes the buffers that a Pool does not keep, so the collector can free them after a burst. It holds
// pointers to first bytes, because putting a slice in an interface would allocate.
var overflow [sizeClasses]sync.Pool

// A Pool lends buffers whose sizes are powers of two. The last returned is lent first, while it is
// still in the cache.
type Pool struct {
	free [sizeClasses][][]byte
	lent int
}

func sizeClass(n int) int { return max(bits.Len(uint(max(n, 1)-1))-smallestShift, 0) }

// Get returns an empty buffer with room for n bytes.
func (p *Pool) Get(n int) []byte {
	p.lent++
	class := sizeClass(n)
	size := 1 << (class + smallestShift)
	if class >= sizeClasses {
		return make([]byte, 0, size)
	}
	if free := p.free[class]; len(free) > 0 {
		p.free[class] = free[:len(free)-1]
		return free[len(free)-1]
	}
	if first, ok := overflow[class].Get().(*byte); ok {
		return unsafe.Slice(first, size)[:0]
	}
	return make([]byte, 0, size)
}

// Put takes back a buffer from Get, whose start and capacity are unchanged. It ignores nil.
func (p *Pool) Put(b []byte) {
	if b == nil {
		return
	}
	p.lent--
	class := sizeClass(cap(b))
	switch {
	case class >= sizeClasses || cap(b) != 1<<(class+smallestShift): // left to the collector
	case len(p.free[class])*cap(b) < keptPerClass:
		p.free[class] = append(p.free[class], b[:0])
	default:
		overflow[class].Put(unsafe.SliceData(b))
	}
}

// trim leaves the free buffers to the collector.
func (p *Pool) trim() { p.free = [sizeClasses][][]byte{} }

// Lent counts the buffers that have not come back.
func (p *Pool) Lent() int { return p.lent }

// A Queue holds bytes in one borrowed buffer, and none while it is empty.
type Queue struct {
	buf   []byte
	start int
}

// Len counts the bytes in the queue.
func (q *Queue) Len() int { return len(q.buf) - q.start }

// Bytes is valid until the queue is next changed.
func (q *Queue) Bytes() []byte { return q.buf[q.start:] }

// Append adds a copy of p.
func (q *Queue) Append(pool *Pool, p []byte) {
	if len(p) > 0 {
		q.buf = append(q.reserve(pool, len(p)), p...)
	}
}

// Discard drops the first n bytes.
func (q *Queue) Discard(pool *Pool, n int) {
	q.start += n
	if q.start == len(q.buf) {
		q.Release(pool)
	}
}

// Release drops everything.
func (q *Queue) Release(pool *Pool) {
	pool.Put(q.buf)
	*q = Queue{}
}

// reserve returns the buffer with room to append n bytes.
func (q *Queue) reserve(pool *Pool, n int) []byte {
	switch {
	case cap(q.buf)-len(q.buf) >= n && q.buf != nil: // it has room
	case q.start >= q.Len() && q.Len()+n <= cap(q.buf) && q.buf != nil: // moving costs no more than what was discarded
		kept := copy(q.buf, q.Bytes())
		q.buf = q.buf[:kept]
		q.start = 0
	default:
		grown := append(pool.Get(max(q.Len()+n, q.Len()*3/2)), q.Bytes()...)
		pool.Put(q.buf)
		q.buf = grown
		q.start = 0
	}
	return q.buf
}
