package watch

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/input/glob"
)

func (w *Watcher) followPatterns(patterns []string) {
	known := w.patterns
	w.patterns = nil
	for _, pattern := range patterns {
		if i := slices.IndexFunc(known, func(f *file) bool { return f.path == pattern }); i >= 0 {
			w.patterns = append(w.patterns, known[i])
			continue
		}
		f := &file{path: pattern, isPattern: true}
		f.read()
		f.applied = f.seen
		w.patterns = append(w.patterns, f)
	}
}

// digestOfMatches covers each file's size and time too. A new file is not followed until it has been loaded,
// and so this is what waits for it to be whole, and notices when a mistake in it is mended.
func digestOfMatches(pattern string) digest {
	paths, err := glob.Files(pattern)
	if err != nil {
		return digest{}
	}
	hash := sha256.New()
	for _, path := range paths {
		if info := stat(path); info != nil {
			fmt.Fprintf(hash, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return digest(hash.Sum(nil))
}
