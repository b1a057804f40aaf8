package watch

import (
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// events are inotify's hints that some file may have changed. They are only hints: a network file system
// sends none, and the kernel may refuse a watch, so the files are still polled.
type events struct {
	fd     int
	isOpen bool
	// fresh says that the watches are new, so that a change may have come just before them.
	fresh bool
}

func (e *events) open(files []*file) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return
	}
	*e = events{fd: fd, isOpen: true, fresh: true}
	// Folders are watched for new files and swapped links. Writes are watched on each file, since a folder
	// would also report those to a log beside it.
	folders := map[string]bool{}
	for _, f := range files {
		folders[filepath.Dir(f.path)] = true
	}
	for folder := range folders {
		_, _ = unix.InotifyAddWatch(fd, folder, unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVED_TO|unix.IN_MOVE_SELF)
	}
	for _, f := range files {
		_, _ = unix.InotifyAddWatch(fd, f.path, unix.IN_MODIFY|unix.IN_ATTRIB|unix.IN_MOVE_SELF|unix.IN_DELETE_SELF)
	}
}

func (e *events) close() {
	if e.isOpen {
		_ = unix.Close(e.fd)
	}
	*e = events{}
}

// happened reports whether there was any event since the last call.
func (e *events) happened() bool {
	happened := e.fresh
	e.fresh = false
	var buffer [4096]byte
	for e.isOpen {
		if n, _ := unix.Read(e.fd, buffer[:]); n <= 0 {
			break
		}
		happened = true
	}
	return happened
}

// sameChangeTime compares ctime, which a copy cannot preserve.
func sameChangeTime(a, b os.FileInfo) bool {
	return a.Sys().(*syscall.Stat_t).Ctim == b.Sys().(*syscall.Stat_t).Ctim
}
