package warm

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

const (
	// readAhead is how many bytes of the spool a node reads at a time.
	readAhead = 8 << 10
	// A node is down once downAfterFailures requests in a row, over downAfterTime, got no response. The number
	// of its workers is added to that count, since a few pages that hang will in time occupy them all.
	downAfterFailures = 8
	downAfterTime     = 3 * time.Second
	// downFor is how long after its last failure a node that is down is tried again.
	downFor = time.Second
)

// A node is one cache, with its queue.
type node struct {
	Address
	run     *Run
	name    string
	number  int
	limiter *rate.Limiter

	// These are under the run's lock.
	counts      Counts
	warnings    []string
	unconfirmed []*sample

	servedStale       atomic.Bool // it has served an old copy after a purge
	cachesPerEncoding atomic.Bool // it keeps a copy for each Accept-Encoding

	mu         sync.Mutex
	spans      []span // the queue: the parts of the spool that are this node's
	buffered   []byte // read from the spool, and not yet taken
	waiting    int    // tasks in the queue
	workers    int
	inProgress []urllist.URL
	samples    map[string]*sample

	pausedUntil    time.Time
	downUntil      time.Time
	failingSince   time.Time
	failuresInARow int // requests that got no response
	lastFailure    error
}

func (n *node) enqueue(at span) {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := len(n.spans) - 1
	if last >= 0 && n.spans[last].end == at.start {
		n.spans[last].end = at.end
	} else {
		n.spans = append(n.spans, at)
	}
	n.waiting++
	n.startWorkerIfNeeded()
}

// allBacklogged reports whether even the quickest node has a long queue.
func allBacklogged(nodes []*node) bool {
	return !slices.ContainsFunc(nodes, func(n *node) bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.waiting < maxStreamBacklog
	})
}

func (n *node) startWorkerIfNeeded() {
	if n.waiting > 0 && n.workers < n.run.workersPerNode() {
		n.workers++
		if n.workers == 1 {
			n.run.activeNodes.Add(1)
		}
		n.run.workers.Go(n.work)
	}
}

// workersPerNode is how many workers a node may have, so that slow ones cannot take them all.
func (r *Run) workersPerNode() int {
	return min(r.Concurrency, max(1, maxWorkers/max(1, int(r.activeNodes.Load()))))
}

func (n *node) work() {
	n.run.workerSlots <- struct{}{}
	defer func() { <-n.run.workerSlots }()
	w := newWorker(n)
	defer w.recycle()
	for task := n.next(""); task != nil; task = n.next(task.URL) {
		w.do(task)
	}
}

// next gives a worker that has finished a URL its next task. If it returns nil, the worker must exit.
func (n *node) next(finished urllist.URL) *urllist.Entry {
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.Index(n.inProgress, finished); i >= 0 {
		n.inProgress = slices.Delete(n.inProgress, i, i+1)
	}
	task := n.dequeue()
	if task != nil {
		n.startWorkerIfNeeded()
		return task
	}
	n.workers--
	if n.workers == 0 {
		n.run.activeNodes.Add(-1)
	}
	return nil
}

// dequeue returns nil if there is no task, if the node has too many workers, or if the task's URL is in
// progress. That keeps a purge and the warming after it in order; the worker on that URL takes the task next.
func (n *node) dequeue() *urllist.Entry {
	record := n.peek()
	if record == nil || n.workers > n.run.workersPerNode() {
		return nil
	}
	task := decode(record)
	if slices.Contains(n.inProgress, task.URL) {
		return nil
	}
	n.inProgress = append(n.inProgress, task.URL)
	n.buffered = n.buffered[len(record)+1:]
	n.waiting--
	n.run.spool.release()
	return task
}

// peek returns the first record of the queue, or nil.
func (n *node) peek() []byte {
	for {
		if end := bytes.IndexByte(n.buffered, '\n'); end >= 0 {
			return n.buffered[:end]
		}
		if len(n.spans) == 0 {
			n.buffered, n.spans = nil, nil
			return nil
		}
		grown, err := n.run.spool.read(n.buffered, n.spans[0], readAhead)
		if err != nil {
			n.run.stop(err)
			return nil
		}
		n.spans[0].start += int64(len(grown) - len(n.buffered))
		if n.spans[0].start == n.spans[0].end {
			n.spans = n.spans[1:]
		}
		n.buffered = grown
	}
}

// pause holds back all the node's requests for a time.
func (n *node) pause(d time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	until := time.Now().Add(d)
	if until.After(n.pausedUntil) {
		n.pausedUntil = until
	}
}

// admission returns how long a request must wait, or the last failure if the node is down.
func (n *node) admission() (delay time.Duration, down error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	if n.isDown(now) {
		return 0, n.lastFailure
	}
	return n.pausedUntil.Sub(now), nil
}

func (n *node) isDown(now time.Time) bool {
	failedOften := n.failuresInARow >= downAfterFailures+n.run.workersPerNode()
	failedForLong := now.Sub(n.failingSince) >= downAfterTime
	return failedOften && failedForLong && now.Before(n.downUntil)
}

// recordResponse notes that an attempt got a response, with any status.
func (n *node) recordResponse() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failuresInARow = 0
}

// recordNoResponse notes an attempt that got none. A request counts once, however often it is retried.
func (n *node) recordNoResponse(err error, isRetry bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !isRetry {
		n.failuresInARow++
		if n.failuresInARow == 1 {
			n.failingSince = time.Now()
		}
	}
	n.lastFailure = err
	n.downUntil = time.Now().Add(downFor)
}
