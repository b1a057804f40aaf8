// Package watch notices when files change. It compares what is behind each path, and not events on
// its directory, so it sees a save, a rename and a swapped symbolic link alike, on any file system.
package watch

import (
	"crypto/sha256"
	"io"
	"maps"
	"os"
)

// maxRead bounds the work for a path that leads to something huge.
const maxRead = 32 << 20

// A state is the content of some files at one time.
type state map[string]fingerprint

type fingerprint struct {
	info os.FileInfo // nil if the file cannot be read
	sum  [sha256.Size]byte
}

// A Watcher is polled now and then.
type Watcher struct{ applied, seen state }

// Follow makes paths the files to watch. One that is new to it counts as unchanged as it is now.
func (w *Watcher) Follow(paths []string) {
	applied := make(state, len(paths))
	for _, path := range paths {
		known, ok := w.applied[path]
		if !ok {
			known = look(path, fingerprint{})
		}
		applied[path] = known
	}
	w.applied, w.seen = applied, applied
}

// Poll reports, once for each change, that the files differ from before and have been the same for
// two polls in a row. So a file is not read half written, nor a certificate without its new key.
func (w *Watcher) Poll() bool {
	now := make(state, len(w.seen))
	for path, last := range w.seen {
		now[path] = look(path, last)
	}
	settled := now.equal(w.seen)
	if w.seen = now; !settled || now.equal(w.applied) {
		return false
	}
	w.applied = now
	return true
}

func (s state) equal(other state) bool {
	return maps.EqualFunc(s, other, func(a, b fingerprint) bool { return a.sum == b.sum })
}

// look reads a file only if it may differ from last.
func look(path string, last fingerprint) fingerprint {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return fingerprint{}
	}
	const small = 64 << 10 // always read, in case a copy kept the size and the time
	if old := last.info; old != nil && info.Size() > small && os.SameFile(old, info) && old.Size() == info.Size() && old.ModTime().Equal(info.ModTime()) {
		return last
	}
	file, err := os.Open(path)
	if err != nil {
		return fingerprint{}
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.CopyN(hash, file, min(info.Size(), maxRead)); err != nil {
		return fingerprint{}
	}
	return fingerprint{info, [sha256.Size]byte(hash.Sum(nil))}
}
