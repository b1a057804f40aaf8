package files

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// The limits that tests go past.
const MaxHeld, MaxRunning = maxHeld, maxRunning

// stalls holds a Stall for each folder whose files do not answer.
var stalls sync.Map

// A Stall makes the disk hang for the files of one folder.
type Stall struct {
	// Entered gets a value for each job that has begun to hang.
	Entered  chan struct{}
	released chan struct{}
	folder   string
}

func init() {
	statFile = func(f *os.File) (fs.FileInfo, error) {
		found, _ := stalls.Load(filepath.Dir(f.Name()))
		if s, stalled := found.(*Stall); stalled {
			s.Entered <- struct{}{}
			<-s.released
		}
		return f.Stat()
	}
}

// StallDisk takes a path without symlinks.
func StallDisk(folder string) *Stall {
	s := &Stall{make(chan struct{}, 1000), make(chan struct{}), folder}
	stalls.Store(folder, s)
	return s
}

// Step lets one job that hangs go on.
func (s *Stall) Step() { s.released <- struct{}{} }

func (s *Stall) Release() {
	stalls.Delete(s.folder)
	close(s.released)
}

// CacheSize is in bytes.
func (l *Local) CacheSize() int64 { return l.cache.size }
