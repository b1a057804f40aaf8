package loop

import (
	"os"
	"sync"
)

// A reserve is descriptors that new clients cannot take, so that those already accepted can still
// reach a server when the process has run out.
type reserve struct {
	mu     sync.Mutex
	files  []*os.File
	closed bool
}

func (r *reserve) refill() {
	const wanted = 4
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.files) < wanted && !r.closed {
		file, err := os.Open(os.DevNull)
		if err != nil {
			return
		}
		r.files = append(r.files, file)
	}
}

// spend frees one descriptor, and reports whether there was one.
func (r *reserve) spend() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := len(r.files)
	if n > 0 {
		_ = r.files[n-1].Close()
		r.files = r.files[:n-1]
	}
	return n > 0
}

func (r *reserve) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	for r.spend() {
		continue
	}
}
