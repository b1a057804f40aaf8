package conn

import "sync"

// An h2Block fills a 4 KiB allocation, with the runtime's own header.
type h2Block struct {
	next  *h2Block
	bytes [h2BlockSize]byte
}

const h2BlockSize = 4096 - 16

var h2Blocks = sync.Pool{New: func() any { return new(h2Block) }}

// An h2Queue holds a stream's unsent body in blocks of one size, so that it takes little more
// memory than it has bytes, and growing it leaves no garbage.
type h2Queue struct {
	first, last *h2Block
	start, end  int // within first and last
	size        int
}

func (q *h2Queue) push(p []byte) {
	q.size += len(p)
	for len(p) > 0 {
		if q.last == nil || q.end == h2BlockSize {
			block := h2Blocks.Get().(*h2Block)
			if q.last == nil {
				q.first = block
			} else {
				q.last.next = block
			}
			q.last = block
			q.end = 0
		}
		n := copy(q.last.bytes[q.end:], p)
		q.end += n
		p = p[n:]
	}
}

// pop moves the first n bytes to the end of dst.
func (q *h2Queue) pop(dst []byte, n int) []byte {
	q.size -= n
	for n > 0 {
		part := min(n, h2BlockSize-q.start)
		dst = append(dst, q.first.bytes[q.start:q.start+part]...)
		n -= part
		q.start += part
		if q.start == h2BlockSize {
			q.dropFirst()
		}
	}
	if q.size == 0 {
		q.release()
	}
	return dst
}

func (q *h2Queue) dropFirst() {
	block := q.first
	q.first = block.next
	q.start = 0
	block.next = nil
	h2Blocks.Put(block)
}

func (q *h2Queue) release() {
	for q.first != nil {
		q.dropFirst()
	}
	*q = h2Queue{}
}
