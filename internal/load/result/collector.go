package result

import (
	"maps"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

const (
	// Peers choose statuses, so their number is bounded here; the rest are counted as "other".
	maxNames        = 1024
	maxSampleLength = 400
)

// Collector sums what the recorders of one run count. It is safe for concurrent use.
type Collector struct {
	mutex sync.Mutex
	run   *Run
	// latest holds the newest intervals at their first length, which the timeline of a long run no longer has.
	latest [32]Span
}

// NewCollector returns the collector of a run. It removes the credentials from settings.
func NewCollector(settings Settings) *Collector {
	run := newRun()
	run.Settings = settings.redacted()
	return &Collector{run: run}
}

// NewRecorder returns a recorder for one loop or goroutine. Each takes about 60 KiB.
func (c *Collector) NewRecorder() *Recorder {
	return &Recorder{collector: c, current: Interval{Histogram: *stats.NewHistogram()}, lag: stats.NewHistogram()}
}

func (c *Collector) take(r *Recorder) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	run := c.run
	run.Requests += r.current.Requests
	run.Failed += r.current.Failed
	run.Bytes.Sent += r.bytes.Sent
	run.Bytes.Received += r.bytes.Received
	run.Histogram.Merge(&r.current.Histogram)
	run.Generator.LagHistogram.Merge(r.lag)
	run.Timeline.at(r.from).add(&r.current)
	c.addToLatest(r.from, &r.current)
	run.addSteps(r.steps)
	for _, status := range r.statuses {
		run.Status[boundedName(run.Status, status.name)] += status.count
	}
	for _, cause := range r.causes {
		name := boundedName(run.Errors, cause.name)
		run.Errors[name] += cause.count
		if cause.err != nil && run.ErrorSamples[name] == "" {
			run.ErrorSamples[name] = Sample(cause.err)
		}
	}
}

// Sample returns an error's message as a run may keep it: short, and without credentials.
func Sample(err error) string { return printable.Clip(redactText(err.Error()), maxSampleLength) }

func (c *Collector) addToLatest(from time.Duration, interval *Interval) {
	slot := &c.latest[int(from/firstInterval)%len(c.latest)]
	if from > slot.Start {
		slot.Start = from
		slot.reset()
	}
	if from == slot.Start {
		slot.add(interval)
	}
}

func boundedName(counts map[string]uint64, name string) string {
	if _, known := counts[name]; known || len(counts) < maxNames {
		return name
	}
	return "other"
}

// Snapshot is the state of a run in progress.
type Snapshot struct {
	Elapsed          time.Duration
	Requests, Failed uint64
	Status, Errors   map[string]uint64
	// Recent is about the last second.
	Recent Span
	// Steps have their figures so far, without histograms.
	Steps []Step
}

// Snapshot returns what has been flushed so far.
func (c *Collector) Snapshot(elapsed time.Duration) Snapshot {
	// The newest counts are still with the recorders, and would read as a drop in the rate.
	const unflushed = 2 * firstInterval
	c.mutex.Lock()
	defer c.mutex.Unlock()
	end := max((elapsed - unflushed).Truncate(firstInterval), firstInterval)
	recent := Span{Start: max(end-time.Second, 0), Length: min(end, time.Second)}
	for i := range c.latest {
		if slot := &c.latest[i]; recent.Start <= slot.Start && slot.Start < end {
			recent.add(&slot.Interval)
		}
	}
	recent.derive()
	return Snapshot{elapsed, c.run.Requests, c.run.Failed, maps.Clone(c.run.Status), maps.Clone(c.run.Errors), recent, c.run.stepsSoFar(elapsed)}
}

// Finish returns the run, once every recorder has been flushed for the last time. The caller adds what only it knows:
// Warnings, Partial, Shard, Generator.CPUShare and Checks.
func (c *Collector) Finish(start time.Time, duration time.Duration) *Run {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.run.Start = start.UTC()
	c.run.Timeline.at(duration - 1)
	c.run.derive(duration)
	return c.run
}
