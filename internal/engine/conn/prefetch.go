package conn

import "github.com/fullbore-go/fullbore/internal/engine/prefetch"

// A Prefetcher is a Stream whose state can be asked for ahead of its next event.
type Prefetcher interface {
	// Prefetch asks for its own state, or with hops above 0 for that of a party so much further along.
	Prefetch(hops int)
}

// PrefetchFrom is the Prefetch of a party that is a Prefetcher.
func PrefetchFrom(party Stream, hops int) {
	if p, ok := party.(Prefetcher); ok {
		p.Prefetch(hops)
	}
}

func (s *h2Stream) Prefetch(hops int) {
	if hops == 0 {
		prefetch.Value(s)
	}
}

// prefetchAfter readies the streams behind one whose response has begun, since servers mostly answer in
// order. Each link in a response's way can be followed only once the one before it has arrived, so every
// call takes each of the next few streams one link further.
func (t *h2Table) prefetchAfter(id uint32) {
	const links = 3
	if t.count <= links {
		return
	}
	if s := *t.bucket(id + 2*(links+1)); s != nil {
		prefetch.Value(s)
	}
	for hops := range links {
		if s := *t.bucket(id + 2*uint32(links-hops)); s != nil {
			PrefetchFrom(s.party, hops)
		}
	}
}
