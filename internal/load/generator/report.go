package generator

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

func (r *run) warnf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *run) connectFailureReport(failure *ConnectError) *Report {
	recorder := r.collector.NewRecorder()
	for range r.lanes {
		recorder.Fail(result.Failure{Cause: failure.Cause, Err: failure.Err})
	}
	recorder.Flush()
	run := r.collector.Finish(time.Now(), 0)
	run.Shard = r.Shard
	run.Warnings = append(run.Warnings, failure.Error())
	return &Report{Run: run, Used: r.Used}
}

// report builds the result. The loops must have stopped.
func (r *run) report() *Report {
	t := newCounters(r.Streams)
	used := r.issued.Load()
	for _, w := range r.workers {
		t.add(&w.counters)
		if r.Rate > 0 {
			used = max(used, min(w.round+w.turn, r.schedule.end))
		}
	}
	run := r.collector.Finish(time.Now().Add(r.start.Sub(loop.Clock())), max(r.length(&t), 0))
	run.Shard = r.Shard
	run.Partial = r.stopped != 0
	run.Generator.CPUShare = r.cpuShare
	for _, w := range r.workers {
		if w.probe != nil {
			run.Generator.ProbeDelays.Merge(&w.probe.delays)
		}
	}
	report := &Report{Run: run, Halted: r.selfStopped, Used: r.Used + used}
	if r.Rate > 0 && run.DurationSeconds > 0 {
		r.judgeRate(report, &t)
	}
	r.warnOfGenerator(report)
	if t.minStreams < r.Streams {
		r.warnf("the server allows %d streams on a connection, fewer than the %d of -m; add connections with -c", t.minStreams, r.Streams)
	}
	if t.abandoned > 0 {
		r.warnf("%s in flight when the run was stopped, and not counted", requestsWere(t.abandoned))
	}
	run.Warnings = append(append(run.Warnings, r.warnings...), slices.Sorted(maps.Keys(t.warnings))...)
	return report
}

// length is the time that the run's rate is taken over. The wait for the last responses must not dilute it.
func (r *run) length(t *counters) time.Duration {
	planned := r.Duration
	if r.Rate > 0 {
		planned = r.schedule.length
	}
	if r.stopped != 0 && (planned == 0 || r.stopped.Sub(r.start) < planned) {
		planned = r.stopped.Sub(r.start)
	}
	switch {
	case r.Rate > 0:
		return max(planned, t.lastSend.Sub(r.start))
	case r.budget.Load() < 0 || planned == 0:
		return t.lastFinish.Sub(r.start)
	}
	// Each request slot was busy until its own last response, so add the mean overrun of a slot.
	return planned + t.overrun/time.Duration(r.lanes*t.minStreams)
}

func (r *run) judgeRate(report *Report, t *counters) {
	due, length := r.schedule.end-r.schedule.first, r.schedule.length
	slack := max(length/100, 50*time.Millisecond)
	if r.stopped != 0 {
		length = min(length, r.stopped.Sub(r.start))
		due = min(due, max(r.share(r.schedule.before(r.Warmup+length)), r.schedule.first)-r.schedule.first)
	}
	report.SendRate = float64(t.sent) / report.DurationSeconds
	asked := float64(due) / length.Seconds()
	unsent := due - min(due, t.sent+t.overdue)
	if r.stopped != 0 && float64(unsent) <= asked*slack.Seconds()+1 {
		unsent = 0
	}
	report.RateMissed = unsent > 0 || t.overdue > 0 || report.Duration() > length+slack
	if !report.RateMissed {
		return
	}
	r.warnf("the rate was %s/s, not the %s/s asked for: %s", figure.Number(report.SendRate), figure.Number(asked), r.explainMissedRate(report.Run, t, asked))
	if t.overdue > 0 {
		r.warnf("%s never sent, and counted as timed out, after waiting %s for a turn", requestsWere(t.overdue), figure.Duration(r.Timeout))
	}
	if unsent > 0 {
		r.warnf("%s still waiting for a turn at the end, and not counted, so the latency is understated", requestsWere(unsent))
	}
}

// shortfall says what held a fixed rate back. Responses that stay near their best time show a server
// with room to spare, which more requests in flight would use.
func (r *run) explainMissedRate(run *result.Run, t *counters, asked float64) string {
	if run.GeneratorMissedRate() || t.served == 0 {
		return "the generator fell short; give it more cores, or share the load with --shard"
	}
	mean, slots := t.service/time.Duration(t.served), r.lanes*t.minStreams
	if run.Errors[result.CauseTimeout] > t.overdue {
		return "the server fell short, and let requests time out"
	}
	if slots > 1 && mean > 2*t.fastest+time.Millisecond/10 {
		return fmt.Sprintf("the server fell short; with %s in flight its replies took %s on average, against %s at best",
			figure.Count(uint64(slots)), milliseconds(mean), milliseconds(t.fastest))
	}
	if r.goroutines != nil {
		mean += t.paused / time.Duration(t.served)
		return fmt.Sprintf("the users fell short; an iteration takes %s with its think time, so that rate needs about %s users, and -c gives %s",
			milliseconds(mean), figure.Number(max(math.Ceil(asked*mean.Seconds()), float64(slots+1))), figure.Count(uint64(slots)))
	}
	return fmt.Sprintf("the connections fell short; replies take %s, so that rate needs about %s requests in flight, and -c and -m allow %s",
		milliseconds(mean), figure.Number(max(math.Ceil(asked*mean.Seconds()), float64(slots+1))), figure.Count(uint64(slots)))
}

func (r *run) warnOfGenerator(report *Report) {
	switch {
	case report.GeneratorSaturated():
		r.warnf("the generator's own CPU was saturated (%s), so the server may be faster than these figures", figure.Percent(r.cpuShare))
	case report.GeneratorLate(0.99):
		r.warnf("the generator itself sent late, by %s at p99, and the latency includes that; its machine is short of CPU", figure.Milliseconds(report.Generator.Lag.P99))
	}
}

func milliseconds(d time.Duration) string { return figure.Milliseconds(d.Seconds() * 1000) }

func requestsWere(n uint64) string {
	if n == 1 {
		return "1 request was"
	}
	return figure.Count(n) + " requests were"
}
