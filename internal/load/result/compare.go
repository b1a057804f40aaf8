package result

import (
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// Comparison sets a second run against a first.
type Comparison struct {
	Format int           `json:"format"`
	Rate   stats.Ratio   `json:"rate"`
	P50    stats.Ratio   `json:"p50"`
	P99    stats.Ratio   `json:"p99"`
	Failed FailureChange `json:"failed"`
	// Pairs is the number of alternating slices of each side. It is zero for two separate runs.
	Pairs    int      `json:"pairs,omitempty"`
	Warnings []string `json:"warnings"`
	Checks   []Check  `json:"checks"`
	First    *Run     `json:"first"`
	Second   *Run     `json:"second"`
	// Slices holds the alternating slices of the first side and of the second, each laid end to end.
	Slices [2][]Span `json:"-"`
}

const (
	// A run of one second must not fail this by ending a little early.
	minDuration     = 900 * time.Millisecond
	minPartRequests = 5
	minRequests     = 20
	// With fewer latencies than this, more than one run in twenty sees none of the slowest 1%.
	minTailSamples = 300
)

// Compare compares two runs that were made at different times.
func Compare(first, second *Run) *Comparison {
	c := &Comparison{First: first, Second: second}
	a, b := batchesOf(first), batchesOf(second)
	p50 := func(s *Span) float64 { return s.P50 }
	p99 := func(s *Span) float64 { return s.P99 }
	medianA, medianB := a.series(first.Latency.P50, p50), b.series(second.Latency.P50, p50)
	latency := stats.Metric{Drift: stats.Drift(medianA, medianB)}
	c.P50 = latency.CompareRuns(medianA, medianB)
	c.P99 = latency.CompareRuns(a.series(first.Latency.P99, p99), b.series(second.Latency.P99, p99))
	rate := stats.Metric{HigherIsBetter: true, Drift: latency.Drift}
	c.Rate = rate.CompareRuns(a.series(first.Rate, (*Span).Rate), b.series(second.Rate, (*Span).Rate))
	bothKeptRate := first.keptRate() && second.keptRate()
	if bothKeptRate && enoughForBatches(first) && enoughForBatches(second) {
		const slack = 0.01 // within which a schedule counts as kept
		c.Rate = rate.Between(second.Rate/first.Rate, slack, slack)
	}
	c.conclude(a, b)
	return c
}

// keptRate reports whether the run's rate is that of its schedule, and so has no noise.
func (r *Run) keptRate() bool { return r.Settings.Rate > 0 && !r.RateMissed }

func enoughForBatches(run *Run) bool {
	return run.Duration() >= minDuration && run.Requests >= minRequests
}

func batchesOf(run *Run) splitter {
	return func(parts int) []Span {
		if !enoughForBatches(run) {
			return nil
		}
		return run.steadySpans(int(min(uint64(parts), run.Requests/minPartRequests)))
	}
}

// CompareSlices compares two targets that were loaded in turns: first[i] and second[i] are neighbours in time. Ten
// or more pairs give the best interval. A slice without a partner is left out. So is a last pair that was cut short,
// and the comparison is then partial.
func CompareSlices(first, second []*Run) *Comparison {
	c := &Comparison{Pairs: min(len(first), len(second))}
	partial := c.Pairs > 0 && (first[c.Pairs-1].Partial || second[c.Pairs-1].Partial)
	if partial && c.Pairs > 1 {
		c.Pairs--
	}
	c.First, c.Slices[0] = concatenate(first, c.Pairs)
	c.Second, c.Slices[1] = concatenate(second, c.Pairs)
	c.First.Partial = partial
	c.Second.Partial = partial
	cut := func(slices []Span) splitter {
		return func(parts int) []Span {
			batches := make([]Span, min(parts, len(slices)))
			for i := range slices {
				batch := &batches[i*len(batches)/len(slices)]
				batch.add(&slices[i].Interval)
				batch.Length += slices[i].Length
				batch.derive()
			}
			return batches
		}
	}
	a, b := cut(c.Slices[0]), cut(c.Slices[1])
	c.Rate = stats.Metric{HigherIsBetter: true}.ComparePairs(a.series(c.First.Rate, (*Span).Rate), b.series(c.Second.Rate, (*Span).Rate))
	latenciesA, latenciesB := histogramsOf(c.Slices[0]), histogramsOf(c.Slices[1])
	c.P50 = stats.CompareQuantiles(0.5, latenciesA, latenciesB)
	c.P99 = stats.CompareQuantiles(0.99, latenciesA, latenciesB)
	c.conclude(a, b)
	return c
}

func histogramsOf(spans []Span) (histograms []*stats.Histogram) {
	for i := range spans {
		histograms = append(histograms, &spans[i].Histogram)
	}
	return histograms
}

// concatenate joins the first count slices into one run.
func concatenate(slices []*Run, count int) (whole *Run, spans []Span) {
	whole = newRun()
	if len(slices) > 0 {
		whole.Start = slices[0].Start
		whole.Settings = slices[0].Settings
		whole.Settings.Requests = 0
		whole.Settings.DurationSeconds = 0
	}
	var elapsed time.Duration
	var missed int
	var busy float64
	for _, slice := range slices[:count] {
		if slice.RateMissed {
			missed++
		}
		whole.Settings.Requests += slice.Settings.Requests
		whole.Settings.DurationSeconds += slice.Settings.DurationSeconds
		whole.add(slice, elapsed)
		interval := Interval{slice.Requests, slice.Failed, slice.Latency.P50, slice.Latency.P99, slice.Histogram}
		spans = append(spans, Span{interval, elapsed, max(slice.Duration(), 1)})
		elapsed += slice.Duration()
		busy += slice.Generator.CPUShare * slice.DurationSeconds
	}
	whole.RateMissed = 2*missed > count // one hiccup is enough to spoil a short slice
	if elapsed > 0 {
		whole.Generator.CPUShare = busy / elapsed.Seconds()
	}
	whole.derive(elapsed)
	return whole, spans
}

// A splitter cuts a run into at most so many parts.
type splitter func(parts int) []Span

func (cut splitter) series(overall float64, of func(*Span) float64) stats.Series {
	return stats.Series{Overall: overall, Cut: func(parts int) (values []float64) {
		spans := cut(parts)
		for i := range spans {
			values = append(values, of(&spans[i]))
		}
		return values
	}}
}

// conclude adds what does not depend on how the runs were made.
func (c *Comparison) conclude(a, b splitter) {
	c.Format = Format
	c.Checks = []Check{}
	c.Warnings = []string{}
	if c.minLatencyCount() < minTailSamples {
		c.P99 = stats.Unbounded(c.First.Latency.P99, c.Second.Latency.P99)
	}
	c.Failed = compareFailures(c.First, c.Second, a, b)
	c.discountGains()
	c.warnOfData()
}

func (c *Comparison) minLatencyCount() uint64 {
	return min(c.First.Histogram.Count(), c.Second.Histogram.Count())
}

// Resolution returns about the smallest half-width of an interval, however long the runs are.
func (c *Comparison) Resolution() float64 {
	if c.Pairs > 0 {
		return 0.02 // the histogram's error
	}
	return 0.03 // the least drift
}

// DataShortfall returns the factor by which the latencies fall short of what an interval needs. tail is for p99.
func (c *Comparison) DataShortfall(tail bool) float64 {
	needed := float64(minRequests)
	if tail {
		needed = minTailSamples
	}
	return needed / float64(max(c.minLatencyCount(), 1))
}

// discountGains marks a gain in speed as unclear if failures may explain it.
func (c *Comparison) discountGains() {
	const notableRise = 0.01
	failsMore := c.Failed.Rise > notableRise || c.Failed.Verdict == stats.Worse || c.Second.Succeeded == 0
	for _, ratio := range []*stats.Ratio{&c.Rate, &c.P50, &c.P99} {
		if ratio.Verdict == stats.Better && failsMore {
			ratio.Verdict = stats.Unclear
		}
	}
}

// UnlikeSettings names the settings that differ between the runs and can change the figures by themselves.
func (c *Comparison) UnlikeSettings() string {
	a, b := c.First.Settings, c.Second.Settings
	// Under a schedule that is kept, spare connections change nothing.
	paced := c.First.keptRate() && c.Second.keptRate()
	var names []string
	for _, setting := range []struct {
		name    string
		differs bool
	}{
		{"connections", a.Connections != b.Connections && !paced},
		{"streams", a.Streams != b.Streams && !paced},
		{"asked rate", math.Abs(a.Rate-b.Rate) > 1e-6*a.Rate}, // a merge adds up its shards' parts
		{"ramp", a.RampSeconds != b.RampSeconds},
		{"warm-up", a.WarmupSeconds != b.WarmupSeconds},
		{"timeout", a.TimeoutSeconds != b.TimeoutSeconds && c.First.Errors[CauseTimeout]+c.Second.Errors[CauseTimeout] > 0},
		{"method", a.Method != b.Method && a.Protocol == b.Protocol},
		{"body size", a.BodyBytes != b.BodyBytes},
		{"kind of test", a.Scenario != b.Scenario},
	} {
		if setting.differs {
			names = append(names, setting.name)
		}
	}
	return strings.Join(names, ", ")
}

func (c *Comparison) warnOfData() {
	warn := func(format string, args ...any) { c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...)) }
	if !c.Rate.Bounded() || !c.P50.Bounded() || !c.P99.Bounded() {
		warn("too little was measured for an interval on every figure; run for at least 2 s and a few hundred replies")
	}
	if unlike := c.UnlikeSettings(); unlike != "" {
		warn("the runs differ in %s, which alone can change the figures", unlike)
	}
	for i, run := range []*Run{c.First, c.Second} {
		side := [...]string{"first", "second"}[i]
		if run.FailedShare() >= 0.001 {
			warn("%s of the %s run's requests failed; failures count in the rate, and are often fast",
				figure.Percent(run.FailedShare()), side)
		}
		if run.Partial {
			warn("the %s run is partial", side)
		}
		for _, warning := range distinctWarnings(run.Warnings) {
			warn("%s run: %s", side, warning)
		}
	}
}

// distinctWarnings drops warnings that differ from an earlier one only in their numbers, as those of slices do.
func distinctWarnings(warnings []string) (kept []string) {
	const shown = 3
	seen := map[string]bool{}
	for _, warning := range warnings {
		kind := strings.Join(strings.FieldsFunc(warning, func(r rune) bool { return !unicode.IsLetter(r) }), " ")
		if !seen[kind] && len(kept) < shown {
			seen[kind] = true
			kept = append(kept, warning)
		}
	}
	return kept
}
