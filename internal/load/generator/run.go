package generator

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	watchEvery = 200 * time.Millisecond
	// connectAhead is how long before a set start the connections are opened. Servers close those that idle for long.
	connectAhead = time.Second
	// stragglerWait is how long the start waits for one more connection, once some are open.
	stragglerWait = 500 * time.Millisecond
)

var errOverdue = errors.New("the timeout passed before a connection was free to send the request")

// A Report is a finished run.
type Report struct {
	*result.Run
	// SendRate is the rate at which a fixed rate's requests really left.
	SendRate float64
	// Halted says that the run ended itself early, since the target had stopped working.
	Halted bool
	// Used is how many call numbers were used. A later run's Plan takes it, so that no number repeats.
	Used uint64
}

// A run is what the workers of one Plan share.
type run struct {
	Plan
	protocol     Protocol
	goroutines   GoroutineProtocol // the protocol, if it has goroutines; otherwise nil
	collector    *result.Collector
	lanes, loops int
	schedule     schedule
	timedOut     Outcome
	watch        func(result.Snapshot)

	group      *loop.Group
	workers    []*worker
	connected  chan *ConnectError
	workerDone chan struct{}
	halted     chan string

	start       loop.Time
	stopped     loop.Time // when the run was cut short, if it was
	selfStopped bool      // the run stopped itself, and not its caller
	cpuShare    float64
	warnings    []string

	_      [64]byte // keeps the fields below, which every loop writes, off the cache line of those above
	budget atomic.Int64
	issued atomic.Uint64
}

// Run sends the plan's load, and calls watch, if not nil, a few times a second. The end of ctx ends the
// run, which is then partial. If no connection can be opened, the error is a *ConnectError, and the
// report counts the first request of each as failed.
func Run(ctx context.Context, plan Plan, protocol Protocol, about result.Settings, watch func(result.Snapshot)) (*Report, error) {
	r := newRun(plan, protocol, about)
	r.watch = watch
	group, err := loop.NewGroup(loop.Options{Loops: r.loops, Hold: r.hold()})
	if err != nil {
		return nil, err
	}
	for _, l := range group.Loops {
		r.workers = append(r.workers, newWorker(r, l))
	}
	r.group = group
	group.Start()
	failure := r.connect(ctx)
	switch {
	case ctx.Err() != nil:
		r.start = loop.Clock()
		r.stopped = r.start
	case failure == nil:
		r.drive(ctx)
	}
	group.Stop()
	if failure != nil {
		return r.conclude(r.connectFailureReport(failure)), failure
	}
	return r.conclude(r.report()), nil
}

func newRun(plan Plan, protocol Protocol, about result.Settings) *run {
	r := &run{Plan: plan, protocol: protocol, collector: result.NewCollector(plan.Settings(about)), lanes: plan.lanes()}
	r.goroutines, _ = protocol.(GoroutineProtocol)
	r.loops = min(r.lanes, runtime.GOMAXPROCS(0))
	r.connected = make(chan *ConnectError, r.lanes)
	r.workerDone = make(chan struct{}, r.loops)
	r.halted = make(chan string, 1)
	r.timedOut = Outcome{Failed: true, Cause: result.CauseTimeout, Err: fmt.Errorf("no whole reply within %s", figure.Duration(plan.Timeout))}
	r.budget.Store(int64(plan.share(plan.Requests)))
	if plan.Rate > 0 {
		r.schedule = plan.schedule()
	}
	return r
}

func (r *run) hold() loop.Hold {
	_, bound := r.protocol.(LoopBound)
	switch {
	case !r.Dedicated || r.goroutines != nil:
		return loop.Shared
	case bound && r.Observer == nil:
		return loop.Exclusive
	}
	return loop.Dedicated
}

// catchUp is how long after the end a fixed rate still sends what was due before it.
func (r *run) catchUp() time.Duration {
	if r.Rate == 0 {
		return 0
	}
	return min(max(r.Duration/10, 250*time.Millisecond), 2*time.Second)
}

func (r *run) each(step func(*worker)) {
	r.group.Each(func(l *loop.Loop) { step(r.workers[l.Index()]) })
}

// connect opens the lanes, and returns a failure if none opened.
func (r *run) connect(ctx context.Context) (failure *ConnectError) {
	for !r.StartAt.IsZero() && time.Until(r.StartAt) > connectAhead {
		r.show(r.collector.Snapshot(-time.Until(r.StartAt) - r.Warmup))
		if !wait.For(ctx, min(watchEvery, time.Until(r.StartAt)-connectAhead)) {
			return nil
		}
	}
	r.each((*worker).connect)
	var enough <-chan time.Time
	opened := false
	for range r.lanes {
		select {
		case err := <-r.connected:
			opened = opened || err == nil
			if err == nil && r.goroutines == nil {
				enough = time.After(stragglerWait)
			} else if failure == nil {
				failure = err
			}
		case <-enough:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	if opened {
		return nil
	}
	return failure
}

func (r *run) show(snapshot result.Snapshot) {
	if r.watch != nil {
		r.watch(snapshot)
	}
}

func (r *run) startTime() loop.Time {
	const tolerated = 100 * time.Millisecond
	var wait time.Duration
	if r.Rate > 0 {
		wait = time.Millisecond // time for every loop to be started
	}
	if !r.StartAt.IsZero() {
		ahead := time.Until(r.StartAt)
		wait = max(wait, ahead)
		if ahead < -tolerated {
			r.warnf("the run began %s after its --start-at", figure.Duration(-ahead))
		}
	}
	return loop.Clock().Add(wait)
}

// drive starts the workers and waits for them.
func (r *run) drive(ctx context.Context) {
	begin, cpuBefore := r.startTime(), processCPU()
	r.start = begin.Add(r.Warmup)
	r.each(func(w *worker) { w.launch(begin) })
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	var outage outageDetector
	interrupted := ctx.Done()
	for working := r.loops; working > 0; {
		select {
		case <-r.workerDone:
			working--
		case <-interrupted:
			interrupted = nil
			r.stop("")
		case reason := <-r.halted:
			r.stop(reason)
		case <-ticker.C:
			snapshot := r.collector.Snapshot(loop.Clock().Sub(r.start))
			r.show(snapshot)
			if outage.detected(snapshot, r.Duration > 0) {
				r.stop("every request was failing without a reply")
			}
		}
	}
	if elapsed := loop.Clock().Sub(begin); r.Dedicated && elapsed > 0 {
		r.cpuShare = min(1, float64(processCPU()-cpuBefore)/float64(elapsed)/float64(r.cores()))
	}
	// A slow schedule's last response comes well before its time is up.
	if r.Rate > 0 && r.stopped == 0 && r.schedule.length == r.Duration {
		wait.For(ctx, r.start.Add(r.Duration).Sub(loop.Clock()))
	}
}

func (r *run) stop(reason string) {
	if r.stopped != 0 {
		return
	}
	r.stopped = loop.Clock()
	if reason != "" {
		r.selfStopped = true
		r.warnf("the run was ended early, because %s", reason)
	}
	r.each((*worker).interrupt)
}

// An outageDetector notices a target that only breaks connections. One that is merely slow is left to the timeout.
type outageDetector struct {
	responses, broken uint64
	lastResponse      time.Duration
}

func (d *outageDetector) detected(s result.Snapshot, bounded bool) bool {
	const neverAnswered, stoppedAnswering = 3 * time.Second, 10 * time.Second
	responses := s.Requests - s.Failed
	for _, count := range s.Status {
		responses += count
	}
	broken := s.Failed - s.Errors[result.CauseTimeout]
	if responses > d.responses {
		d.responses = responses
		d.broken = broken
		d.lastResponse = s.Elapsed
	}
	if broken == d.broken {
		d.lastResponse = max(s.Elapsed, 0)
	}
	silence := s.Elapsed - d.lastResponse
	if responses == 0 {
		return silence > neverAnswered
	}
	// A run of a set length goes on, since an outage is something to measure.
	return !bounded && silence > stoppedAnswering
}
