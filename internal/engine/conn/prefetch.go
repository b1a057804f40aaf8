package conn

import "github.com/fullbore-go/fullbore/internal/engine/prefetch"

// A Prefetcher is a Stream whose state can be loaded into the CPU cache ahead of its next event.
type Prefetcher interface {
	// Prefetch loads a Stream's state into the CPU cache: its own for 0 hops, its counterpart's for 1, and so on.
	Prefetch(hops int)
}

// PrefetchFrom is the Prefetch of a Stream that is a Prefetcher.
func PrefetchFrom(s Stream, hops int) {
	if p, ok := s.(Prefetcher); ok {
		p.Prefetch(hops)
	}
}

func (s *h2Stream) Prefetch(hops int) {
	if hops == 0 {
		prefetch.Value(s)
	}
}

// prefetchAfter loads the streams that follow one whose response has begun, since servers mostly answer
// in order. A response passes a chain of pointers, and each can be followed only once the one before it
// is in the cache. So every call takes each of the next few streams one pointer further.
func (t *h2Table) prefetchAfter(id uint32) {
	const depth = 3
	if t.count <= depth {
		return
	}
	if s := *t.bucket(id + 2*(depth+1)); s != nil {
		prefetch.Value(s)
	}
	for hops := range depth {
		if s := *t.bucket(id + 2*uint32(depth-hops)); s != nil {
			PrefetchFrom(s.counterpart, hops)
		}
	}
}
