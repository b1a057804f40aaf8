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
	readAhead = 8 << 10
	// A node is down after this many requests in a row, over this long, got no reply. Those that can be in
	// flight together come on top, since a few pages that hang will in time occupy every worker.
	downAfterFailures, downAfterTime = 8, 3 * time.Second
	// downFor is how long after its last silence a node that is down is tried again.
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

	servedStale atomic.Bool // after a purge
	perEncoding atomic.Bool // it keeps a copy for each Accept-Encoding

	mu      sync.Mutex
	spans   []span
	ahead   []byte // read from the spool, and not yet taken
	waiting int
	workers int
	busy    []urllist.URL
	samples map[string]*sample

	pausedUntil, silentSince, downUntil time.Time
	silences                            int
	lastSilence                         error
}

func (n *node) enqueue(at span) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if last := len(n.spans) - 1; last >= 0 && n.spans[last].end == at.start {
		n.spans[last].end = at.end
	} else {
		n.spans = append(n.spans, at)
	}
	n.waiting++
	n.hire()
}

func allBehind(nodes []*node) bool {
	return !slices.ContainsFunc(nodes, func(n *node) bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.waiting < pipeAhead
	})
}

func (n *node) hire() {
	if n.waiting > 0 && n.workers < n.run.share() {
		n.workers++
		if n.workers == 1 {
			n.run.working.Add(1)
		}
		n.run.workers.Go(n.work)
	}
}

// share is how many workers a node may have, so that slow ones cannot take them all.
func (r *Run) share() int {
	return min(r.Concurrency, max(1, maxWorkers/max(1, int(r.working.Load()))))
}

func (n *node) work() {
	n.run.slots <- struct{}{}
	defer func() { <-n.run.slots }()
	w := newWorker(n)
	defer w.leave()
	for task := n.next(""); task != nil; task = n.next(task.URL) {
		w.do(task)
	}
}

// next takes a task for a worker that is done with a URL, or else dismisses the worker. A task waits
// for an earlier one with its URL, so that a purge and the warming after it cannot change places.
func (n *node) next(done urllist.URL) *urllist.Entry {
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.Index(n.busy, done); i >= 0 {
		n.busy = slices.Delete(n.busy, i, i+1)
	}
	if record := n.peek(); record != nil && n.workers <= n.run.share() {
		if task := decode(record); !slices.Contains(n.busy, task.URL) {
			n.busy = append(n.busy, task.URL)
			n.ahead = n.ahead[len(record)+1:]
			n.waiting = n.waiting - 1
			n.run.spool.release()
			n.hire()
			return task
		}
	}
	n.workers--
	if n.workers == 0 {
		n.run.working.Add(-1)
	}
	return nil
}

func (n *node) peek() []byte {
	for {
		if end := bytes.IndexByte(n.ahead, '\n'); end >= 0 {
			return n.ahead[:end]
		}
		if len(n.spans) == 0 {
			n.ahead, n.spans = nil, nil
			return nil
		}
		grown, err := n.run.spool.read(n.ahead, n.spans[0], readAhead)
		if err != nil {
			n.run.stop(err)
			return nil
		}
		n.spans[0].start += int64(len(grown) - len(n.ahead))
		if n.spans[0].start == n.spans[0].end {
			n.spans = n.spans[1:]
		}
		n.ahead = grown
	}
}

// slowDown holds back all the node's requests for a time.
func (n *node) slowDown(d time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if until := time.Now().Add(d); until.After(n.pausedUntil) {
		n.pausedUntil = until
	}
}

// admission says how long a request must wait, or why it need not be tried.
func (n *node) admission() (wait time.Duration, down error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	if n.silences >= downAfterFailures+n.run.share() && now.Sub(n.silentSince) >= downAfterTime && now.Before(n.downUntil) {
		return 0, n.lastSilence
	}
	return n.pausedUntil.Sub(now), nil
}

// noteAnswer records whether an attempt got any reply: silence is nil if it did.
func (n *node) noteAnswer(silence error, isRetry bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if silence == nil {
		n.silences = 0
		return
	}
	if !isRetry {
		n.silences++
		if n.silences == 1 {
			n.silentSince = time.Now()
		}
	}
	n.lastSilence, n.downUntil = silence, time.Now().Add(downFor)
}
