package files

import (
	"errors"
	"os"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// These bounds are for each root on each loop, so a mount that hangs holds up no other. A job that waits
// for the disk takes a thread.
const (
	maxRunning = 16
	maxQueued  = 4096
)

var (
	errDiskBusy = errors.New("too many requests are waiting for the disk")
	// errUnfinished is the result of a job until its work sets one, which after a panic it has not.
	errUnfinished = errors.New("reading the file did not finish")
)

// A job is called on the loop when its turn comes, so it holds no buffer while it is queued. work then runs
// beside the loop, and done on it. A job that is no longer wanted returns nil.
type job func() (work, done func())

// A disk runs the blocking work of one loop.
type disk struct {
	loop   *loop.Loop
	queues map[string]*queue // by root, while it has jobs
}

type queue struct {
	running int
	waiting []job
}

// isFull reports whether a root should be given no new request. Those under way may still add jobs.
func (d *disk) isFull(root string) bool {
	q := d.queues[root]
	return q != nil && len(q.waiting) >= maxQueued
}

func (d *disk) run(root string, j job) {
	q := d.queues[root]
	if q == nil {
		q = new(queue)
		d.queues[root] = q
	}
	q.waiting = append(q.waiting, j)
	d.startJobs(root, q)
}

func (d *disk) startJobs(root string, q *queue) {
	for q.running < maxRunning && len(q.waiting) > 0 {
		next := q.waiting[0]
		q.waiting[0] = nil
		q.waiting = q.waiting[1:]
		work, done := next()
		if work == nil {
			continue
		}
		q.running++
		d.loop.Go(work, func() {
			q.running--
			d.startJobs(root, q)
			done()
		})
	}
	if q.running == 0 {
		delete(d.queues, root)
	}
}

// close takes nil too. Closing can block, as when it frees the space of a deleted file.
func (d *disk) close(root string, file *os.File) {
	if file != nil {
		d.run(root, func() (work, done func()) { return func() { _ = file.Close() }, func() {} })
	}
}
