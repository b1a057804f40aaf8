package loop

import (
	"sync"
	"sync/atomic"
)

// A taskQueue holds the functions that other goroutines have posted to a loop.
type taskQueue struct {
	waiting atomic.Bool // there are tasks; a turn without any takes no lock
	mu      sync.Mutex
	tasks   []func()
	stopped bool
	spare   []func()      // the previous slice of tasks, for reuse
	closed  chan struct{} // closed once the loop has ended
}

// Post has f run on the loop, after the functions that were posted before it. Any goroutine may call
// it. It reports false, and f never runs, if the loop has stopped.
func (l *Loop) Post(f func()) bool {
	q := &l.taskQueue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopped {
		return false
	}
	q.tasks = append(q.tasks, f)
	wasWaiting := q.waiting.Swap(true)
	if !wasWaiting {
		l.driver.Wake() // under the lock, so that the driver cannot have been closed
	}
	return true
}

// Go runs slow work on another goroutine, and then done on the loop. Call it on the loop.
func (l *Loop) Go(work, done func()) {
	l.offLoopJobs++
	job := func() {
		l.callRecovering(work)
		l.Post(func() {
			l.offLoopJobs--
			done()
		})
	}
	if l.scheduler != nil {
		l.scheduler.Go(job)
		return
	}
	go job()
}

func (l *Loop) runTasks() {
	if l.scheduler != nil {
		l.scheduler.Settle()
	}
	q := &l.taskQueue
	if !q.waiting.Load() {
		return
	}
	q.mu.Lock()
	tasks := q.tasks
	q.tasks = q.spare[:0]
	q.waiting.Store(false)
	q.mu.Unlock()
	for _, f := range tasks {
		l.callRecovering(f)
	}
	clear(tasks)
	q.spare = tasks
}

func (l *Loop) closeTaskQueue() {
	l.taskQueue.mu.Lock()
	l.taskQueue.stopped = true
	l.taskQueue.mu.Unlock()
	l.runTasks()
}
