// Package watch notices when files change. It compares what is behind each path, so it sees a save, a
// rename and a swapped symbolic link alike, on any file system.
package watch

import (
	"crypto/sha256"
	"io"
	"os"
	"slices"
)

const (
	// maxRead bounds the work for a path that leads to something huge.
	maxRead = 32 << 20
	// maxAlwaysRead is the size up to which a file is read even if its metadata is unchanged, in case a copy
	// kept its size and its time.
	maxAlwaysRead = 64 << 10
	// readsPerPoll bounds the work of a poll while nothing happens. More files than this are read in
	// batches, and on Linux an inotify event has all of them checked.
	readsPerPoll = 16
)

// A file is one watched path.
type file struct {
	path string
	// isPattern says that path is one for package glob. What is compared is then the list of its matches.
	isPattern bool
	info      os.FileInfo // nil unless it is a regular file
	seen      digest
	applied   digest // when a change was last reported
}

type digest [sha256.Size]byte

// A Watcher is polled now and then, and closed when it is no longer needed.
type Watcher struct {
	files     []*file
	patterns  []*file // each is read at every poll
	next      int     // where the next batch starts
	unsettled []*file // those that the last poll found changed
	events    events
}

// Follow makes paths the files to watch. One that is new to it counts as unchanged as it is now. The
// first is read at every poll. A file that starts or ceases to match one of the patterns is a change too.
func (w *Watcher) Follow(paths []string, patterns ...string) {
	known := make(map[string]*file, len(w.files))
	for _, f := range w.files {
		known[f.path] = f
	}
	listed := map[string]bool{}
	w.files = nil
	w.next = 0
	for _, path := range paths {
		if listed[path] {
			continue
		}
		listed[path] = true
		f := known[path]
		if f == nil {
			f = &file{path: path}
			f.read()
			f.applied = f.seen
		}
		w.files = append(w.files, f)
	}
	w.followPatterns(patterns)
	w.subscribe()
}

// subscribe asks for events, where the files are too many to read at each poll.
func (w *Watcher) subscribe() {
	w.events.close()
	if len(w.files) > readsPerPoll {
		w.events.open(w.files)
	}
}

// Close frees what the Watcher holds in the kernel.
func (w *Watcher) Close() { w.events.close() }

// Poll reports, once for each change, that the files differ from before and have been the same for
// two polls in a row. So a file is not read half written, nor a certificate without its new key.
func (w *Watcher) Poll() bool {
	settling := w.unsettled
	w.unsettled = nil
	for _, f := range slices.Concat(w.nextBatch(), w.patterns, settling) {
		w.check(f)
	}
	notified := w.events.happened()
	if notified || len(w.unsettled) > 0 || len(settling) > 0 {
		w.checkTouched()
	}
	if len(w.unsettled) > 0 || len(settling) == 0 {
		return false
	}
	changed := false
	for _, f := range slices.Concat(w.files, w.patterns) {
		changed = changed || f.applied != f.seen
		f.applied = f.seen
	}
	return changed
}

// nextBatch returns the first file, and the next few of the others.
func (w *Watcher) nextBatch() []*file {
	if len(w.files) == 0 {
		return nil
	}
	batch := []*file{w.files[0]}
	others := w.files[1:]
	for range min(len(others), readsPerPoll-1) {
		batch = append(batch, others[w.next])
		w.next = (w.next + 1) % len(others)
	}
	return batch
}

func (w *Watcher) check(f *file) {
	before := f.seen
	f.read()
	if f.seen != before {
		w.unsettled = append(w.unsettled, f)
	}
}

// checkTouched reads each file whose metadata has changed.
func (w *Watcher) checkTouched() {
	touched := false
	for _, f := range w.files {
		if !sameMetadata(f.info, stat(f.path)) {
			touched = true
			w.check(f)
		}
	}
	if touched || len(w.unsettled) > 0 {
		w.subscribe() // a path may now lead to another file
	}
}

// stat returns nil for anything but a regular file.
func stat(path string) os.FileInfo {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return info
}

func sameMetadata(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && sameChangeTime(a, b)
}

// read brings f up to date. A file that cannot be read has the zero digest.
func (f *file) read() {
	if f.isPattern {
		f.seen = digestOfMatches(f.path)
		return
	}
	info := stat(f.path)
	if info != nil && info.Size() > maxAlwaysRead && sameMetadata(f.info, info) {
		return
	}
	f.info = info
	f.seen = digest{}
	if info == nil {
		return
	}
	content, err := os.Open(f.path)
	if err != nil {
		return
	}
	defer content.Close()
	hash := sha256.New()
	if _, err := io.CopyN(hash, content, min(info.Size(), maxRead)); err == nil {
		f.seen = digest(hash.Sum(nil))
	}
}
