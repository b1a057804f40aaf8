package store

import "bytes"

func (s *Store) findTag(hash uint32, name []byte) ref {
	for tag := range s.tags.all(hash) {
		if bytes.Equal(s.arena.url(tag, &s.scratch), name) {
			return tag
		}
	}
	return 0
}

// joinTags finds or makes the tags, and counts a member and an owner of each.
func (s *Store) joinTags(names [][]byte) ([]ref, bool) {
	tags := make([]ref, 0, len(names))
	for _, name := range names {
		tag := s.joinTag(name)
		if tag == 0 {
			s.abandonTags(tags)
			return nil, false
		}
		tags = append(tags, tag)
	}
	return tags, true
}

func (s *Store) joinTag(name []byte) ref {
	hash := s.hash(name)
	if tag := s.findTag(hash, name); tag != 0 {
		if s.arena.inRetiringChunk(tag) { // overlapping fills could keep it there for ever
			return 0
		}
		e := s.arena.entry(tag)
		e.owners++
		e.members++
		return tag
	}
	var c chain
	if !s.newEntry(&c, int64(len(name)), 0) {
		return 0
	}
	e := s.arena.entry(c.first)
	e.hash = hash
	e.urlLen = uint32(len(name))
	e.members = 1
	contents := s.arena.contents(c.first)
	contents.write(name)
	s.tags.add(hash, c.first)
	return c.first
}

// abandonTags undoes joinTags.
func (s *Store) abandonTags(tags []ref) {
	for _, tag := range tags {
		s.leaveTag(tag)
		s.disownTag(tag)
	}
}

// leaveTags ends an entry's membership of its tags. It owns them until it is freed, as its readers check them.
func (s *Store) leaveTags(r ref) {
	for tag := range s.arena.tags(r) {
		s.leaveTag(tag)
	}
}

func (s *Store) leaveTag(tag ref) {
	e := s.arena.entry(tag)
	e.members--
	if e.members == 0 && !e.purged.Load() {
		s.tags.remove(e.hash, tag)
	}
}

func (s *Store) disownTag(tag ref) {
	e := s.arena.entry(tag)
	e.owners--
	if e.owners > 0 {
		return
	}
	if e.purged.Load() {
		s.purgedTags.Add(-1)
	}
	s.arena.freeChain(tag)
}

func (s *Store) tagNames(r ref) [][]byte {
	var names [][]byte
	for tag := range s.arena.tags(r) {
		names = append(names, bytes.Clone(s.arena.url(tag, &s.scratch)))
	}
	return names
}
