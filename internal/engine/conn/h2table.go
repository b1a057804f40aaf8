package conn

import (
	"iter"
	"slices"
)

// An h2Table finds a connection's open streams. Ids come in sequence, so their low bits are the hash.
type h2Table struct {
	buckets []*h2Stream
	count   int
}

func (t *h2Table) bucket(id uint32) **h2Stream { return &t.buckets[int(id>>1)&(len(t.buckets)-1)] }

func (t *h2Table) find(id uint32) *h2Stream {
	if t.count == 0 {
		return nil
	}
	s := *t.bucket(id)
	for s != nil && s.id != id {
		s = s.nextInBucket
	}
	return s
}

func (t *h2Table) add(s *h2Stream) {
	if t.count == len(t.buckets) {
		streams := t.all()
		*t = h2Table{buckets: make([]*h2Stream, max(8, 2*t.count))}
		for _, old := range streams {
			t.add(old)
		}
	}
	head := t.bucket(s.id)
	s.nextInBucket = *head
	*head = s
	t.count++
}

func (t *h2Table) remove(s *h2Stream) {
	slot := t.bucket(s.id)
	for *slot != s {
		slot = &(*slot).nextInBucket
	}
	*slot = s.nextInBucket
	t.count--
}

func (t *h2Table) all() []*h2Stream {
	return slices.AppendSeq(make([]*h2Stream, 0, t.count), t.values())
}

// values yields the streams, of which none may open or close meanwhile.
func (t *h2Table) values() iter.Seq[*h2Stream] {
	return func(yield func(*h2Stream) bool) {
		for _, s := range t.buckets {
			for ; s != nil; s = s.nextInBucket {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// each visits the streams that were open when it began and still are. visit may open and close any.
func (t *h2Table) each(visit func(*h2Stream)) {
	ids := make([]uint32, t.count)
	for i, s := range t.all() {
		ids[i] = s.id
	}
	for _, id := range ids {
		if s := t.find(id); s != nil {
			visit(s)
		}
	}
}
