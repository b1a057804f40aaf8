package wait

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// stuckAfter is how long one write may take before its destination counts as unread.
	stuckAfter = 500 * time.Millisecond
	maxFinish  = 2 * time.Second
)

// Writes times the writes of one goroutine, so that another can tell a slow destination from a stuck one.
type Writes struct {
	began atomic.Pointer[time.Time] // nil between writes
}

// Begin is called before each write.
func (w *Writes) Begin() { w.began.Store(new(time.Now())) }

// End is called after each write.
func (w *Writes) End() { w.began.Store(nil) }

// Finish waits until done, for at most two seconds. It gives up once a write has taken half a
// second, and so at once on a destination that was already stuck.
func (w *Writes) Finish(done func() bool) {
	ctx, cancel := context.WithTimeout(context.Background(), maxFinish)
	defer cancel()
	Until(ctx, func() bool { return done() || w.stuck() })
}

func (w *Writes) stuck() bool {
	began := w.began.Load()
	return began != nil && time.Since(*began) >= stuckAfter
}
