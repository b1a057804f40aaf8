package loop

import (
	"sync"
	"sync/atomic"
)

type mailbox struct {
	waiting atomic.Bool // spares a turn without mail the lock
	mu      sync.Mutex
	letters []func()
	shut    bool
	spare   []func()
	closed  chan struct{}
}

// Post has f run on the loop, in order with other mail. Any goroutine may call it. It reports false,
// and f never runs, if the loop has stopped.
func (l *Loop) Post(f func()) bool {
	m := &l.mailbox
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shut {
		return false
	}
	m.letters = append(m.letters, f)
	if !m.waiting.Swap(true) {
		l.driver.Wake() // under the lock, so that the driver cannot have been closed
	}
	return true
}

// Go runs slow work beside the loop, and then done on it. Call it on the loop.
func (l *Loop) Go(work, done func()) {
	l.beside++
	job := func() {
		l.call(work)
		l.Post(func() {
			l.beside--
			done()
		})
	}
	if l.scheduler != nil {
		l.scheduler.Go(job)
		return
	}
	go job()
}

func (l *Loop) readMail() {
	if l.scheduler != nil {
		l.scheduler.Settle()
	}
	m := &l.mailbox
	if !m.waiting.Load() {
		return
	}
	m.mu.Lock()
	letters := m.letters
	m.letters = m.spare[:0]
	m.waiting.Store(false)
	m.mu.Unlock()
	for _, f := range letters {
		l.call(f)
	}
	clear(letters)
	m.spare = letters
}

func (l *Loop) closeMailbox() {
	l.mailbox.mu.Lock()
	l.mailbox.shut = true
	l.mailbox.mu.Unlock()
	l.readMail()
}
