package overlay

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// An Experiment makes one target faster for a while. With no Speedup it is a baseline, and needs no Target.
type Experiment struct {
	Target Target
	// Speedup is the part of its time that the target saves, from 0 to 1.
	Speedup float64
	// Settle passes under the speed-up before measuring starts, and Duration after. Both are real time.
	Settle, Duration time.Duration
}

// A Kind is a way to mark progress.
type Kind int

// The kinds of Point.
const (
	Throughput Kind = causalThroughput // causal.Progress
	Latency    Kind = causalLatency    // causal.Begin and Span.End
	Iterations Kind = causalIterations // a benchmark
)

// A Point is a marker in the program.
type Point struct {
	Name string
	Kind Kind
}

// A Tally is units of progress and the time they took. Time/Count is what a speed-up should lower: the time from one
// unit to the next, the mean latency, or a benchmark's time for an iteration.
type Tally struct {
	Count uint64
	Time  time.Duration
}

func (t Tally) since(before Tally) Tally { return Tally{t.Count - before.Count, t.Time - before.Time} }

// A Measurement is the outcome of an experiment. Its times are on the program's clock.
type Measurement struct {
	// Elapsed is the time measured, and Delay what was left out of it. Together they are the real time.
	Elapsed, Delay time.Duration
	// Points has the markers that were passed.
	Points map[Point]Tally
	// Outside is the growth of Options.Outside. Elapsed/Outside.Count is the time from one unit to the next.
	Outside Tally
	// InTarget is the CPU time that was seen in the target.
	InTarget time.Duration
	// Backlog is the most by which a buffered channel filled or drained, settling included, as the real time that so
	// many sends take. Until the channels have settled, a stage can outrun the others.
	Backlog time.Duration
	// OwnPolls counts the program's own calls of epoll_wait. Other processes' answers that arrive so are not held back.
	OwnPolls uint64
	// OtherLoad is the fraction of the processors' time that went neither to the program nor to this process. The kernel
	// counts it in hundredths of a second, so only its mean over some seconds tells. Above 0.1 it spoils predictions.
	OtherLoad float64
}

// Run makes one experiment. It fails with an *ExitError if the program ends, and with ctx's error if that does.
func (p *Program) Run(ctx context.Context, e Experiment) (Measurement, error) {
	if !(e.Speedup >= 0 && e.Speedup <= 1) {
		return Measurement{}, fmt.Errorf("a speed-up of %v is not between 0 and 1", e.Speedup)
	}
	if err := p.calibrate(ctx); err != nil {
		return Measurement{}, err
	}
	p.setTarget(e.Target)
	p.setSpeedup(e.Speedup)
	defer p.setSpeedup(0)
	began := time.Now()
	p.resetQueues()
	if p.binary.benchmark == "" {
		if err := p.sleep(ctx, e.Settle); err != nil {
			return Measurement{}, err
		}
	}
	before := p.read()
	if err := p.work(ctx, e.Duration); err != nil {
		return Measurement{}, err
	}
	m := p.read().since(before)
	m.Backlog = p.backlog(time.Since(began))
	return m, nil
}

func (p *Program) resetQueues() {
	for i := range p.page.queues {
		atomic.StoreUint64(&p.page.queues[i].channel, 0)
	}
}

// backlog returns Measurement.Backlog. It ignores a channel that was filled only once, such as one that gathers results.
func (p *Program) backlog(watched time.Duration) (longest time.Duration) {
	const minSwing = 4
	for _, q := range &p.page.queues {
		swing := q.maxLength - q.minLength
		if q.channel != 0 && swing >= minSwing && swing <= q.sends/2 {
			longest = max(longest, time.Duration(float64(watched)*float64(swing)/float64(q.sends)))
		}
	}
	return longest
}

func (p *Program) setTarget(target Target) {
	if target == p.marked {
		return
	}
	p.toggleMark(p.marked, causalInTarget)
	p.toggleMark(target, causalInTarget)
	p.marked = target
	clear(p.page.sites[:])
	atomic.StoreInt64(&p.page.allocatedInTarget, 0)
	atomic.StoreInt64(&p.page.allocated, 0)
}

func (p *Program) setSpeedup(speedup float64) {
	atomic.StoreInt64(&p.page.floor, int64(p.Delay()))
	atomic.StoreInt64(&p.page.speedup, int64(speedup*causalFractionOne))
	runtime.KeepAlive(p)
}

// work lets the program work for a while. A benchmark makes one run of about that length.
func (p *Program) work(ctx context.Context, d time.Duration) error {
	if p.binary.benchmark == "" {
		return p.sleep(ctx, d)
	}
	return p.iterate(ctx, max(int64(float64(d)/p.iterationNanos), 1))
}

func (p *Program) iterate(ctx context.Context, n int64) error {
	atomic.StoreInt64(&p.page.iterations, n)
	return p.await(ctx, func() bool { return atomic.LoadInt64(&p.page.iterations) == 0 })
}

// calibrate times a benchmark once, so that runs of the same length have the same iterations, and the same share of fixed costs.
func (p *Program) calibrate(ctx context.Context) error {
	const enough, maxIterations = 50 * time.Millisecond, 1e9
	for n := int64(1); p.binary.benchmark != "" && p.iterationNanos == 0; {
		before := p.read()
		if err := p.iterate(ctx, n); err != nil {
			return p.explainBenchmark(err)
		}
		took := time.Nanosecond
		for point, tally := range p.read().since(before).Points {
			if point.Kind == Iterations {
				took = max(took, tally.Time)
			}
		}
		if took >= enough || n >= maxIterations {
			p.iterationNanos = max(float64(took), float64(enough)) / float64(n)
		}
		n = min(n*100, int64(2*float64(enough)/float64(took)*float64(n)), maxIterations)
	}
	return nil
}

// explainBenchmark rewords a clean exit of the test binary, which happens only if it found no benchmark to run.
func (p *Program) explainBenchmark(err error) error {
	if p.binary.benchmark != "" && errors.Is(err, p.Err()) && p.exit.Status == "exit status 0" {
		return exit.BadInputf("%s has no benchmark that matches %q and is not skipped; \"go test -list Benchmark\" names them",
			p.binary.pkg.ImportPath, p.binary.benchmark)
	}
	return err
}

// A snapshot is the running totals at one moment.
type snapshot struct {
	at              time.Time
	delay, inTarget time.Duration
	ownPolls        uint64
	points          map[Point]Tally
	outside         Tally
	usage           usage
}

// usage is the running total of CPU time that was idle, or was the program's or the profiler's.
type usage struct {
	processors int
	explained  time.Duration
}

func (p *Program) read() snapshot {
	r := snapshot{usage: readUsage(p.process.Pid), ownPolls: atomic.LoadUint64(&p.page.ownPolls), points: map[Point]Tally{}}
	if p.outside != nil {
		r.outside = p.outside()
	}
	r.at = time.Now()
	r.delay = p.Delay()
	r.inTarget = time.Duration(atomic.LoadInt64(&p.page.inTarget))
	for i := range p.page.points {
		point := &p.page.points[i]
		if atomic.LoadUint64(&point.named) == 0 {
			break
		}
		name := string(point.name[:min(point.length, uint64(len(point.name)))])
		r.points[Point{name, Kind(point.kind)}] = Tally{atomic.LoadUint64(&point.count), time.Duration(atomic.LoadInt64(&point.time))}
	}
	runtime.KeepAlive(p)
	return r
}

func (r snapshot) since(before snapshot) Measurement {
	passed := r.at.Sub(before.at)
	m := Measurement{
		Delay: r.delay - before.delay, InTarget: r.inTarget - before.inTarget, OwnPolls: r.ownPolls - before.ownPolls,
		Points: map[Point]Tally{}, Outside: r.outside.since(before.outside),
	}
	m.Elapsed = passed - m.Delay
	if n := r.usage.processors; n > 0 && n == before.usage.processors {
		m.OtherLoad = 1 - float64(r.usage.explained-before.usage.explained)/float64(passed)/float64(n)
	}
	for point, total := range r.points {
		// A throughput is timed from one unit's end to another's, so that no unit is cut in two.
		tally := total.since(before.points[point])
		if point.Kind == Throughput && before.points[point].Count == 0 {
			tally.Time = m.Elapsed
		}
		if tally.Count > 0 {
			m.Points[point] = tally
		}
	}
	return m
}
