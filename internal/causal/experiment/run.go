// Package experiment turns a program that can be virtually sped up into a causal profile: it picks the targets,
// schedules the experiments, and estimates each gain.
package experiment

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// A Program runs experiments, as an *overlay.Program does.
type Program interface {
	Profile(context.Context, time.Duration) (*overlay.Profile, error)
	Run(context.Context, overlay.Experiment) (overlay.Measurement, error)
}

// A Plan says what to find out, and in what time.
type Plan struct {
	// Duration counts from the first progress.
	Duration time.Duration
	// Targets are picked from a first profile if there are none.
	Targets []overlay.Target
	// Point names the marker to measure, in place of the default.
	Point string
	// Loaded makes requests from outside the default measure: their rate, or if they are Paced their latency.
	Loaded, Paced bool
	// Watch is called at each step.
	Watch func(Status)
	Now   func() time.Time
	Rand  *rand.Rand
}

// A Status is how far a run has come.
type Status struct {
	Elapsed time.Duration
	Doing   string
}

// StartTimeout is how long a program may take to show its first progress.
func (plan *Plan) StartTimeout() time.Duration {
	return max(min(plan.Duration, 15*time.Second), plan.Duration/2)
}

var errStalled = errors.New("the program stopped making progress; it must keep working for as long as -d")

type run struct {
	Plan
	program Program
	began   time.Time
	seen    markers
	metric  metric
	timing  timing
	trials  []*trial

	experiments  int
	lastProgress time.Time
	// latest is the trial of the last round that saw progress. If the program then stalls, it did so during that round or just after.
	latest *trial
	// These sum up all baselines.
	baseline            stats.Cost
	measured, otherLoad float64
	ownPolls            uint64
}

// Run makes a causal profile. A run that is cut short gives the cause as its error, and with it a partial
// report if some target had been measured. There is never a report without a prediction.
func Run(ctx context.Context, program Program, plan Plan) (*Report, error) {
	r := &run{Plan: plan, program: program, seen: markers{}}
	if err := r.awaitProgress(ctx); err != nil {
		return nil, err
	}
	if err := r.prepare(ctx); err != nil {
		return nil, err
	}
	var err error
	for err == nil && r.left() > roundLength(r.timing.slot())/2 {
		err = r.round(ctx, nextTrial(r.trials))
	}
	report := r.report(err != nil)
	first := report.Targets[0]
	switch {
	case len(first.Points) > 0:
		return report, err
	case err != nil:
		return nil, err
	case slices.ContainsFunc(report.Targets, func(t Target) bool { return t.Verdict == NeverRan }):
		return nil, fmt.Errorf("%s was never seen running, so it has no time to save; leave out --func to try the code that does run", first.Name())
	}
	return nil, errors.New("too few experiments saw progress to predict anything; give a longer -d, or mark smaller units of work")
}

func (r *run) left() time.Duration { return r.Duration - r.Now().Sub(r.began) }

func (r *run) reportStatus(doing string) { r.Watch(Status{r.Duration - r.left(), doing}) }

func (r *run) awaitProgress(ctx context.Context) error {
	r.Watch(Status{Doing: "waiting for the first progress"})
	for since := r.Now(); r.Now().Sub(since) < r.StartTimeout(); {
		m, err := r.program.Run(ctx, overlay.Experiment{Duration: 100 * time.Millisecond})
		if err != nil {
			return err
		}
		r.seen.add(m)
		var moving bool
		r.metric, moving = r.choose(r.seen, m)
		if moving {
			r.began = r.Now()
			return nil
		}
	}
	return r.noProgress(r.seen, r.StartTimeout())
}

// prepare takes the first profile, and uses it to choose the metric, the targets and the length of experiments.
func (r *run) prepare(ctx context.Context) error {
	r.reportStatus("taking a CPU profile")
	profile, err := r.program.Profile(ctx, min(max(r.Duration/12, 200*time.Millisecond), 30*time.Second))
	if err != nil {
		return err
	}
	r.seen.add(profile.Measurement)
	r.metric, _ = r.choose(r.seen, profile.Measurement)
	r.timing.latency = r.metric.Kind == overlay.Latency
	r.timing.observe(profile.Elapsed, r.metric.cost(profile.Measurement))
	r.timing.backlog = profile.Backlog
	shares := sharesOf(profile, r.Targets)
	if len(r.Targets) == 0 {
		shares = pick(profile, r.timing.maxTargets(r.left()))
	}
	if len(shares) == 0 {
		return errors.New("the program used next to no CPU, so none of its code has time to save; give it more work")
	}
	for _, share := range shares {
		r.trials = append(r.trials, newTrial(share))
	}
	r.lastProgress = r.Now()
	return r.timing.fit(len(r.trials), r.left())
}

// round runs a baseline and two speed-ups of one target. They run close together and in random order, so that neither
// the machine's drift nor the after-effects of the previous experiment favour one of them.
func (r *run) round(ctx context.Context, t *trial) error {
	r.reportStatus(t.target().Name())
	speedups := [slotsInRound]float64{0, Headline, t.nextSecondSpeedup()}
	costs := map[float64]stats.Cost{}
	var baseline overlay.Measurement
	var units float64
	backlog := r.timing.backlog
	for _, i := range r.Rand.Perm(slotsInRound) {
		m, err := r.program.Run(ctx, r.timing.experiment(t.Target, speedups[i]))
		if err != nil {
			return err
		}
		if speedups[i] == 0 {
			baseline = m
		}
		r.seen.add(m)
		t.inTarget += m.InTarget
		backlog = max(backlog, m.Backlog)
		costs[speedups[i]] = r.metric.cost(m)
		units += costs[speedups[i]].Units
	}
	r.timing.observe(baseline.Elapsed, costs[0])
	r.timing.backlog = backlog
	if units == 0 {
		if r.Now().Sub(r.lastProgress) > max(r.Duration/4, 3*roundLength(r.timing.slot())) {
			if r.latest != nil {
				r.latest.dropLastRound()
			}
			return errStalled
		}
		return nil
	}
	r.lastProgress = r.Now()
	r.experiments += slotsInRound
	r.baseline = r.baseline.Plus(costs[0])
	r.measured += baseline.Elapsed.Seconds()
	r.otherLoad += baseline.OtherLoad * baseline.Elapsed.Seconds()
	r.ownPolls += baseline.OwnPolls
	t.record(costs)
	r.latest = t
	return nil
}

func (r *run) report(partial bool) *Report {
	report := &Report{
		Format: 1, DurationSeconds: r.Now().Sub(r.began).Seconds(), Experiments: r.experiments, Partial: partial, Warnings: r.warnings(),
		Measure: Measure{
			Name: r.metric.Name, Kind: Throughput, Others: r.seen.namesExcept(r.metric),
			Milliseconds: r.baseline.Each() / float64(time.Millisecond), Rate: r.baseline.Units / r.measured,
		},
	}
	if r.metric.Kind == overlay.Latency {
		report.Measure.Kind = Latency
	}
	for _, t := range r.trials {
		report.Targets = append(report.Targets, t.target())
	}
	rank(report.Targets)
	return report
}

// warnings says what may have spoilt the predictions. It is never nil.
func (r *run) warnings() []string {
	const tolerableLoad, idlePolls = 0.1, 50 // a second
	warnings := []string{}
	if other := r.otherLoad / r.measured; other > tolerableLoad {
		warnings = append(warnings, fmt.Sprintf(
			"other programs took %s of the processors' time, which spoils predictions; run again on a quiet machine", figure.Percent(other)))
	}
	if r.timing.unsettled() {
		warnings = append(warnings, fmt.Sprintf("a buffered channel holds up to %s of work, which carries one experiment into the next; "+
			"if progress goes through it, give a longer -d, fewer targets with --func, or a smaller buffer", figure.Milliseconds(r.timing.backlog.Seconds()*1000)))
	}
	if float64(r.ownPolls) > idlePolls*r.measured {
		warnings = append(warnings, "the program waits in an epoll loop of its own, where other processes' answers cannot be held back; "+
			"unless that loop is what limits the rate, gains may come out too high")
	}
	return warnings
}
