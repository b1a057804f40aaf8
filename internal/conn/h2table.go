package conn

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
		s = s.chained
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
	s.chained, *head = *head, s
	t.count++
}

func (t *h2Table) remove(s *h2Stream) {
	link := t.bucket(s.id)
	for *link != s {
		link = &(*link).chained
	}
	*link = s.chained
	t.count--
}

func (t *h2Table) all() []*h2Stream {
	streams := make([]*h2Stream, 0, t.count)
	for _, s := range t.buckets {
		for ; s != nil; s = s.chained {
			streams = append(streams, s)
		}
	}
	return streams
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
