package handler

import (
	"errors"
	"os"
	"sync"
	"time"
)

var errGone = errors.New("the client has gone, or the exchange is over")

// A deadline may be set while another goroutine waits for it.
type deadline struct {
	mu     sync.Mutex
	timer  *time.Timer
	passed chan struct{}
}

func (d *deadline) channel() chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.passed == nil {
		d.passed = make(chan struct{})
	}
	return d.passed
}

// set cannot undo a deadline that has passed, as under net/http.
func (d *deadline) set(at time.Time) {
	passed := d.channel()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil && !d.timer.Stop() {
		return
	}
	d.timer = nil
	if !at.IsZero() {
		d.timer = time.AfterFunc(time.Until(at), func() { close(passed) })
	}
}

// await receives from a channel, unless the call is cancelled or the deadline passes first.
func await[T any](c *call, from <-chan T, d *deadline) (value T, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-c.ctx.Done():
		return value, errGone
	case <-d.channel():
		return value, os.ErrDeadlineExceeded
	}
}
