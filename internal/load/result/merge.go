package result

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const maxWarnings = 50

// Merge adds up results that ran side by side, sweeps step by step. What is doubtful about doing so becomes a warning.
func Merge(sweeps []*Sweep) (*Sweep, error) {
	if len(sweeps) == 0 {
		return nil, errors.New("there is nothing to merge")
	}
	steps := make([][]*Run, len(sweeps[0].Runs))
	for _, sweep := range sweeps {
		if len(sweep.Runs) != len(steps) {
			return nil, fmt.Errorf("cannot merge %s, a result of %d runs, with %s, one of %d; report them apart",
				sweeps[0].Runs[0].Source, len(steps), sweep.Runs[0].Source, len(sweep.Runs))
		}
		for i, run := range sweep.Runs {
			steps[i] = append(steps[i], run)
		}
	}
	merged := NewSweep()
	for _, runs := range steps {
		run, err := merge(runs)
		if err != nil {
			return nil, err
		}
		merged.Runs = append(merged.Runs, run)
	}
	return merged, nil
}

func merge(given []*Run) (*Run, error) {
	if len(given) == 1 {
		return given[0], nil
	}
	for _, run := range given {
		if run.HasLatency() && run.Histogram.Count() == 0 {
			return nil, fmt.Errorf("%s: the run has no histogram, and percentiles alone cannot be merged", run.Source)
		}
	}
	merged := newRun()
	runs := merged.withoutDuplicates(given)
	slices.SortStableFunc(runs, func(a, b *Run) int { return a.Start.Compare(b.Start) })
	merged.Start = runs[0].Start
	merged.Settings = runs[0].Settings
	offsets, duration := align(runs)
	for i, run := range runs {
		merged.add(run, offsets[i])
		merged.Merged += max(run.Merged, 1)
		if i > 0 {
			merged.Settings.Connections += run.Settings.Connections
			merged.Settings.Rate += run.Settings.Rate
			merged.Settings.Requests += run.Settings.Requests
		}
	}
	merged.derive(duration)
	// What is doubtful about the merge comes first, so that the runs' own warnings cannot crowd it out.
	inherited := merged.Warnings
	merged.Warnings = []string{}
	merged.warnOfTiming(runs)
	merged.warnOfShards(runs)
	merged.warnOfDifferences(runs)
	for _, warning := range inherited {
		merged.Warn(warning)
	}
	return merged, nil
}

// align returns when each run began, and for how long any ran. Time in which none ran is left out, so that it does
// not dilute the rate. The runs are in order of their start.
func align(runs []*Run) (offsets []time.Duration, duration time.Duration) {
	var offset time.Duration
	for i, run := range runs {
		if i > 0 {
			offset += min(run.Start.Sub(runs[i-1].Start), duration-offset)
		}
		offsets = append(offsets, offset)
		duration = max(duration, offset+run.Duration())
	}
	return offsets, duration
}

// add counts a run that began at offset.
func (r *Run) add(run *Run, offset time.Duration) {
	r.Requests += run.Requests
	r.Failed += run.Failed
	r.Partial = r.Partial || run.Partial
	r.RateMissed = r.RateMissed || run.RateMissed
	r.Bytes.Sent += run.Bytes.Sent
	r.Bytes.Received += run.Bytes.Received
	r.Histogram.Merge(&run.Histogram)
	r.Generator.LagHistogram.Merge(&run.Generator.LagHistogram)
	r.Generator.ProbeDelays.Merge(&run.Generator.ProbeDelays)
	r.Generator.CPUShare = max(r.Generator.CPUShare, run.Generator.CPUShare)
	for status, n := range run.Status {
		r.Status[status] += n
	}
	for cause, n := range run.Errors {
		r.Errors[cause] += n
	}
	maps.Copy(r.ErrorSamples, run.ErrorSamples)
	r.addSteps(run.Steps)
	r.PanicStack = cmp.Or(r.PanicStack, run.PanicStack)
	for _, warning := range run.Warnings {
		r.warn("%s", warning)
	}
	width := run.Timeline.width()
	for r.Timeline.width() < width {
		r.Timeline.coarsen()
	}
	for i := range run.Timeline.Intervals {
		r.Timeline.at(offset + time.Duration(i)*width + width/2).add(&run.Timeline.Intervals[i])
	}
}

func (r *Run) warn(format string, args ...any) { r.Warn(fmt.Sprintf(format, args...)) }

// Warn adds a warning, unless the run has it. Each of many merged runs may bring its own, so their number is bounded.
func (r *Run) Warn(warning string) {
	if len(r.Warnings) >= maxWarnings {
		warning = "there were more warnings, which are left out"
	}
	if !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}

func (r *Run) withoutDuplicates(given []*Run) (runs []*Run) {
	type identity struct {
		start, duration int64
		shard           Shard
		requests        uint64
		latency         Percentiles
	}
	seen := map[identity]*Run{}
	for _, run := range given {
		key := identity{run.Start.UnixNano(), int64(run.Duration()), run.Shard, run.Requests, run.Latency}
		if original := seen[key]; original != nil {
			r.warn("the same run was given twice, in %s and %s; it is counted once", original.Source, run.Source)
			continue
		}
		seen[key] = run
		runs = append(runs, run)
	}
	return runs
}

func (r *Run) warnOfTiming(runs []*Run) {
	last := runs[len(runs)-1]
	together := last.Duration()
	for _, run := range runs {
		together = min(together, run.Duration()-last.Start.Sub(run.Start))
	}
	switch {
	case len(runs) == 1:
	case together <= 0:
		r.warn("the runs did not overlap in time, so the target never bore their sum; to set two runs side by side, use compare")
	case together.Seconds() < 0.9*r.DurationSeconds:
		r.warn("the runs overlapped for only %s of %s, so the rate is below their sum; give them a common start time",
			figure.Duration(together), figure.Duration(r.Duration()))
	}
}

func (r *Run) warnOfShards(runs []*Run) {
	var count int
	seen := map[int]bool{}
	for _, run := range runs {
		shard := run.Shard
		if shard.Count == 0 {
			continue
		}
		count = cmp.Or(count, shard.Count)
		if count != shard.Count {
			r.warn("the runs are shards of different loads: one of %d parts and one of %d", count, shard.Count)
			return
		}
		if seen[shard.Index] {
			r.warn("shard %d was given twice, from different runs; both are counted", shard.Index)
		}
		seen[shard.Index] = true
	}
	if len(seen) == count {
		return
	}
	const listed = 8
	var missing []string
	for index := 0; index < count && len(missing) <= listed; index++ {
		if !seen[index] {
			missing = append(missing, strconv.Itoa(index))
		}
	}
	if len(missing) > listed {
		missing[listed] = "…"
	}
	r.Partial = true
	r.warn("only %d of %d shards were given; missing: shard %s", len(seen), count, strings.Join(missing, ", "))
}

func (r *Run) warnOfDifferences(runs []*Run) {
	other := slices.IndexFunc(runs, func(run *Run) bool { return run.Settings.Target != r.Settings.Target })
	if other >= 0 {
		r.warn("the runs differ in target: %s and %s", r.Settings.Target, runs[other].Settings.Target)
	}
	for _, run := range runs {
		for _, check := range run.Checks {
			if check.Outcome() == Missed {
				r.warn("one of the merged runs missed its check %s", check.Expression)
			}
		}
	}
}
