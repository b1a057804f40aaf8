package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"
)

// openTimeout is how long Open waits for a file system that does not answer.
const openTimeout = time.Second

// Open opens "stdout", "stderr", or a file to append to. A file that cannot be opened without waiting,
// such as a FIFO with no reader, is no error: each write tries it again.
func Open(path string) (io.WriteCloser, error) {
	switch path {
	case "stdout":
		return standardStream(os.Stdout), nil
	case "stderr":
		return standardStream(os.Stderr), nil
	}
	f := &file{path: path}
	opened := make(chan error, 1)
	go func() {
		_, err := f.open()
		opened <- err
	}()
	select {
	case err := <-opened:
		if err != nil && !errors.Is(err, errNoReader) {
			return nil, fmt.Errorf("access log: %w", err)
		}
	case <-time.After(openTimeout):
	}
	return f, nil
}

func standardStream(f *os.File) io.WriteCloser {
	if info, err := f.Stat(); err == nil && isPipe(info) {
		return nopCloser{sharedPipe{f}}
	}
	return nopCloser{f}
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

var errNoReader = errors.New("the FIFO has no reader")

// A file is a destination with a path. Close may be called during a Write, and ends one that waits for a FIFO.
type file struct {
	path string

	mu     sync.Mutex // never held during a system call that may wait
	handle *os.File   // nil until it could be opened
	info   fs.FileInfo
	closed bool
}

func (f *file) state() (*os.File, fs.FileInfo) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.handle, f.info
}

// open returns the handle, and opens the file if there is none yet.
func (f *file) open() (*os.File, error) {
	if handle, _ := f.state(); handle != nil {
		return handle, nil
	}
	handle, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
	if errors.Is(err, syscall.ENXIO) && isFIFO(f.path) {
		return nil, fmt.Errorf("%s: %w", f.path, errNoReader)
	}
	if err != nil {
		return nil, err
	}
	info, err := handle.Stat()
	if err == nil {
		f.keep(handle, info)
	}
	kept, _ := f.state()
	if kept != handle {
		_ = handle.Close()
	}
	if kept != nil {
		return kept, nil
	}
	return nil, cmp.Or(err, fs.ErrClosed)
}

// keep stores the handle, unless the file was closed or opened meanwhile.
func (f *file) keep(handle *os.File, info fs.FileInfo) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed && f.handle == nil {
		f.handle, f.info = handle, info
	}
}

func isFIFO(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

func (f *file) Write(p []byte) (int, error) {
	handle, err := f.open()
	if err != nil {
		return 0, err
	}
	if _, info := f.state(); isPipe(info) {
		return sharedPipe{handle}.Write(p)
	}
	return handle.Write(p)
}

func (f *file) Close() error {
	f.mu.Lock()
	f.closed = true
	handle := f.handle
	f.mu.Unlock()
	if handle == nil {
		return nil
	}
	return handle.Close()
}

// sameDestination reports whether two destinations lead to one file. Two writers of one pipe would
// split each other's lines.
func sameDestination(a, b io.WriteCloser) bool {
	first, isFile := a.(*file)
	second, bothFiles := b.(*file)
	if !isFile || !bothFiles {
		return a == b
	}
	_, firstInfo := first.state()
	_, secondInfo := second.state()
	if firstInfo == nil { // it is opened at the next write
		return first.path == second.path
	}
	return first.path == second.path && os.SameFile(firstInfo, secondInfo)
}
