// Package warm fetches and purges URLs on each node of a cache.
//
// Every node has its own queue, workers, rate and back-off, so that a slow or dead one holds up no
// other. The queues are ranges of one spool, which overflows to disk, so memory stays flat however
// far the nodes drift apart.
package warm

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

const (
	// maxWorkers bounds the requests in flight over all nodes.
	maxWorkers = 2048
	// maxStreamBacklog is how many tasks a stream is read ahead of its quickest node.
	maxStreamBacklog = 4096
)

// An Action is what to do with a URL.
type Action string

// The actions.
const (
	Warm      Action = "warm"
	Purge     Action = "purge"
	PurgeWarm Action = "purge+warm"
)

// Options describe a run.
type Options struct {
	Action Action
	// Nodes are as ParseNode reads them. With none, a URL's node is its own host.
	Nodes                   []string
	WarmMethod, PurgeMethod string
	Headers                 []message.Field
	// Variants are each one more request, besides the one with none of them.
	Variants               []message.Field
	Verify, Follow, DryRun bool
	// Tags make each purge one of all that has one of them, which its URL then only proves.
	Tags []string
	// Sample proves some of each node's purges, where Verify checks all.
	Sample bool

	Concurrency    int     // for each node
	NodeRate, Rate float64 // 0 for no limit
	Retries        int
	Timeout        time.Duration
	MaxFailures    int // 0 for no limit

	TLS      *tls.Config
	Resolver Resolver

	// Report is called with each result, and Unfinished with each task that failed or was not done on a node.
	// They are called one at a time.
	Report     func(*Result)
	Unfinished func(task *urllist.Entry, why string)
}

// errTooManyFailures is why a run stopped at Options.MaxFailures.
var errTooManyFailures = errors.New("the run stopped at --max-failures")

// A Run works on tasks as they are added.
type Run struct {
	Options
	ctx         context.Context
	stop        context.CancelCauseFunc
	limiter     *rate.Limiter
	workerSlots chan struct{}
	idle        idlePool
	spool       spool
	workers     sync.WaitGroup
	activeNodes atomic.Int32 // the nodes that have a worker
	started     time.Time

	// adding guards this group. On a pipe, Add may still be under way when Finish is called.
	adding sync.Mutex
	closed bool
	seen   history
	seed   maphash.Seed
	names  map[string]cachedLookup

	// mu guards this group, and the counts and warnings of each node.
	mu              sync.Mutex
	nodes           map[string]*node
	ordered         []*node
	totals          Counts
	countedFailures int // toward MaxFailures
}

// Start begins a run, which stops early when ctx ends.
func Start(ctx context.Context, options Options) *Run {
	r := &Run{
		Options: options, limiter: newLimiter(options.Rate), workerSlots: make(chan struct{}, maxWorkers),
		started: time.Now(), seed: maphash.MakeSeed(), names: map[string]cachedLookup{}, nodes: map[string]*node{},
	}
	r.ctx, r.stop = context.WithCancelCause(ctx)
	return r
}

func newLimiter(perSecond float64) *rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	const sleepSlack = 5 * time.Millisecond // a burst that makes up for timers that wake late
	return rate.NewLimiter(rate.Limit(perSecond), 1+int(perSecond*sleepSlack.Seconds()))
}

// Stopped reports whether the run has stopped early.
func (r *Run) Stopped() bool { return r.ctx.Err() != nil }

// Add queues a task for each of its nodes. One from a stream counts even if it was seen before, and
// waits while all its nodes are far behind. After a stop, tasks are counted as not done.
func (r *Run) Add(task *urllist.Entry, fromStream bool) error {
	r.adding.Lock()
	defer r.adding.Unlock()
	if r.closed {
		return urllist.ErrStop
	}
	steps, err := r.check(task)
	if err != nil {
		return err
	}
	if !fromStream && r.repeats(*task) {
		return nil
	}
	nodes, err := r.nodesFor(task)
	if err != nil {
		return err
	}
	wait.Until(r.ctx, func() bool { return r.hasRoom(nodes, fromStream) })
	at, err := r.spool.add(encode(task), len(nodes))
	if err != nil {
		r.stop(err)
		return urllist.ErrStop
	}
	r.countPlanned(nodes, steps*(1+len(r.Variants)))
	for _, n := range nodes {
		n.enqueue(at)
	}
	return nil
}

func (r *Run) hasRoom(nodes []*node, fromStream bool) bool {
	if fromStream && allBacklogged(nodes) {
		return false
	}
	return !r.spool.full()
}

// countPlanned counts a new task, which takes some requests on each of its nodes.
func (r *Run) countPlanned(nodes []*node, requests int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.URLs++
	r.totals.Planned += requests * len(nodes)
	for _, n := range nodes {
		n.counts.URLs++
		n.counts.Planned += requests
	}
}

// check validates a task, and returns how many steps its action has.
func (r *Run) check(task *urllist.Entry) (steps int, err error) {
	if _, err := ParseHeaders(task.Headers); err != nil {
		return 0, err
	}
	steps = len(r.steps(task))
	if steps == 0 {
		return 0, fmt.Errorf("the action %q is not %s, %s or %s", task.Action, Warm, Purge, PurgeWarm)
	}
	return steps, nil
}

var stepsOf = map[Action][]Action{Warm: {Warm}, Purge: {Purge}, PurgeWarm: {Purge, Warm}}

func (r *Run) action(task *urllist.Entry) Action { return cmp.Or(Action(task.Action), r.Action) }

func (r *Run) steps(task *urllist.Entry) []Action { return stepsOf[r.action(task)] }

// repeats reports whether a task was seen before, with no other action since: warming again after a
// purge is no repeat.
func (r *Run) repeats(task urllist.Entry) bool {
	action := 1 + slices.Index([]Action{Warm, Purge, PurgeWarm}, r.action(&task))
	task.Action = ""
	return r.seen.repeats(maphash.Bytes(r.seed, encode(&task)), uint64(action))
}

// Finish takes no more tasks, and waits for those that were added. It returns why the run stopped early, if it did.
func (r *Run) Finish() error {
	r.adding.Lock()
	r.closed = true
	r.seen = history{}
	r.adding.Unlock()
	r.workers.Wait()
	err := context.Cause(r.ctx)
	r.stop(nil)
	r.idle.close()
	r.spool.close()
	return err
}
