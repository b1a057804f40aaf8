package store

import (
	"bytes"
	"slices"
)

// PurgeURL drops a URL's responses, of every route and both schemes, and voids its fills. It reports
// whether any was stored.
func (s *Store) PurgeURL(url []byte) (found bool) {
	hash := s.hash(url)
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := s.fills[hash]; f != nil; f = f.next {
		if bytes.Equal(f.key.URL, url) {
			f.markPurged()
		}
	}
	for _, r := range slices.Collect(s.objects.all(hash)) {
		if bytes.Equal(s.arena.url(r, &s.scratch), url) {
			found = found || !s.isVoid(r)
			s.arena.entry(r).purged.Store(true)
			s.remove(r)
		}
	}
	return found
}

// PurgeTag hides the responses with a tag at once, however many they are, and voids the fills that have
// it or turn out to. Sweep then frees them. It reports whether any fill or unswept response had the tag.
func (s *Store) PurgeTag(name []byte) (found bool) {
	hash := s.hash(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tagPurges.add(hash)
	tag := s.findTag(hash, name)
	if tag == 0 {
		return false
	}
	s.purgedTags.Add(1)
	s.arena.entry(tag).purged.Store(true)
	s.tags.remove(hash, tag)
	s.sweep.wanted = true
	return true
}

// Remove drops one held object, if it is still stored.
func (s *Store) Remove(o Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id := o.entry().queue; id == smallQueue || id == mainQueue {
		s.remove(o.ref)
	}
}

// DropRoute refuses a route's fills from now on, and leaves its responses for Sweep.
func (s *Store) DropRoute(route uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.routes, route)
	s.sweep.wanted = true
}

// isPurged needs no lock if the entry is held.
func (s *Store) isPurged(r ref) bool {
	if s.arena.entry(r).purged.Load() {
		return true
	}
	if s.purgedTags.Load() == 0 {
		return false
	}
	for tag := range s.arena.tags(r) {
		if s.arena.entry(tag).purged.Load() {
			return true
		}
	}
	return false
}

// isVoid reports whether an entry is purged, or its route dropped.
func (s *Store) isVoid(r ref) bool {
	_, routed := s.routes[s.arena.entry(r).route]
	return !routed || s.isPurged(r)
}

// purgeLogSize is how many purges by tag a Fill can wait through for its tags. After more, any tag voids it.
const purgeLogSize = 4096

// A purgeLog has the hashes of the tags that were purged last.
type purgeLog struct {
	hashes []uint32 // a ring
	count  uint64
}

func (l *purgeLog) add(hash uint32) {
	if len(l.hashes) < purgeLogSize {
		l.hashes = append(l.hashes, hash)
	} else {
		l.hashes[l.count%purgeLogSize] = hash
	}
	l.count++
}

func (l *purgeLog) bytes() int64 { return 4 * int64(cap(l.hashes)) }

// tagPurgedSince reports whether one of the tags may have been purged since the log had the count.
func (s *Store) tagPurgedSince(count uint64, tags []ref) bool {
	log := &s.tagPurges
	if len(tags) == 0 || count == log.count {
		return false
	}
	if log.count-count > purgeLogSize {
		return true
	}
	hashes := make([]uint32, len(tags))
	for i, tag := range tags {
		hashes[i] = s.arena.entry(tag).hash
	}
	slices.Sort(hashes)
	for ; count < log.count; count++ {
		if _, found := slices.BinarySearch(hashes, log.hashes[count%purgeLogSize]); found {
			return true
		}
	}
	return false
}
