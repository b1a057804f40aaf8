package loop

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
)

// opening guards every reserve. Descriptors belong to the process, so one that a loop frees for
// itself would otherwise go to another.
var opening sync.Mutex

// A reserve is descriptors that new clients cannot take, so that those already accepted can still
// reach a server when the process has run out.
type reserve struct {
	files  []*os.File
	closed bool
}

func (r *reserve) refill() {
	const wanted = 4
	opening.Lock()
	defer opening.Unlock()
	for len(r.files) < wanted && !r.closed {
		file, err := os.Open(os.DevNull)
		if err != nil {
			return
		}
		r.files = append(r.files, file)
	}
}

// dial connects to an address that needs no lookup, with a descriptor of the reserve if it must.
func (r *reserve) dial(ctx context.Context, network, address string) (net.Conn, error) {
	r.refill()
	opening.Lock()
	opened := sync.OnceFunc(opening.Unlock)
	defer opened()
	dialer := net.Dialer{Control: func(string, string, syscall.RawConn) error { opened(); return nil }}
	for {
		conn, err := dialer.DialContext(ctx, network, address)
		if !errors.Is(err, syscall.EMFILE) || len(r.files) == 0 { // EMFILE comes before Control, so the lock is held
			return conn, err
		}
		r.closeOne()
	}
}

func (r *reserve) closeOne() {
	last := len(r.files) - 1
	_ = r.files[last].Close()
	r.files = r.files[:last]
}

func (r *reserve) close() {
	opening.Lock()
	defer opening.Unlock()
	r.closed = true
	for len(r.files) > 0 {
		r.closeOne()
	}
}
