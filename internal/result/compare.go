package result

import (
	"fmt"
	"time"

	"github.com/fullbore-go/fullbore/internal/figure"
	"github.com/fullbore-go/fullbore/internal/stats"
)

// Comparison sets a second run against a first.
type Comparison struct {
	Format int         `json:"format"`
	Rate   stats.Ratio `json:"rate"`
	P50    stats.Ratio `json:"p50"`
	P99    stats.Ratio `json:"p99"`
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
	minTailSamples  = 100
)

// Compare compares two runs that were made at different times.
func Compare(first, second *Run) *Comparison {
	c := &Comparison{First: first, Second: second}
	cut := func(run *Run) cutter {
		return func(parts int) []Span {
			if run.Duration() < minDuration || run.Requests < minPartRequests {
				return nil
			}
			return run.Spans(int(min(uint64(parts), run.Requests/minPartRequests)))
		}
	}
	c.measure(stats.Metric.CompareRuns, cut(first), cut(second))
	return c
}

// CompareSlices compares two targets that were loaded in turns: first[i] and second[i] are neighbours in time. Ten
// or more pairs give the best interval, and the side that goes first should alternate. A slice without a partner is
// left out.
func CompareSlices(first, second []*Run) *Comparison {
	c := &Comparison{Pairs: min(len(first), len(second))}
	c.First, c.Slices[0] = endToEnd(first, c.Pairs)
	c.Second, c.Slices[1] = endToEnd(second, c.Pairs)
	cut := func(slices []Span) cutter {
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
	c.measure(stats.Metric.ComparePairs, cut(c.Slices[0]), cut(c.Slices[1]))
	return c
}

// endToEnd joins the first count slices into one run.
func endToEnd(slices []*Run, count int) (whole *Run, spans []Span) {
	whole = newRun()
	if len(slices) > 0 {
		whole.Start, whole.Settings, whole.Partial = slices[0].Start, slices[0].Settings, slices[len(slices)-1].Partial
		whole.Settings.Requests, whole.Settings.DurationSeconds = 0, 0
	}
	var elapsed time.Duration
	var missed int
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
	}
	whole.RateMissed = 2*missed > count // one hiccup is enough to spoil a short slice
	whole.derive(elapsed)
	return whole, spans
}

// cutter cuts a run into at most so many parts.
type cutter func(parts int) []Span

func (cut cutter) series(overall float64, of func(*Span) float64) stats.Series {
	return stats.Series{Overall: overall, Cut: func(parts int) (values []float64) {
		spans := cut(parts)
		for i := range spans {
			values = append(values, of(&spans[i]))
		}
		return values
	}}
}

func (c *Comparison) measure(compare func(stats.Metric, stats.Series, stats.Series) stats.Ratio, a, b cutter) {
	c.Format, c.Checks, c.Warnings = Format, []Check{}, []string{}
	first, second := c.First, c.Second
	p50, p99 := func(s *Span) float64 { return s.P50 }, func(s *Span) float64 { return s.P99 }
	typical := stats.Metric{Drift: 0.03}
	c.P50 = compare(typical, a.series(first.Latency.P50, p50), b.series(second.Latency.P50, p50))
	typical.HigherIsBetter = true
	c.Rate = compare(typical, a.series(first.Rate, (*Span).Rate), b.series(second.Rate, (*Span).Rate))
	if min(first.Histogram.Count(), second.Histogram.Count()) < minTailSamples {
		a = func(int) []Span { return nil }
	}
	c.P99 = compare(stats.Metric{Drift: 0.04}, a.series(first.Latency.P99, p99), b.series(second.Latency.P99, p99))
	c.doubtGains()
	c.warnOfData()
}

// doubtGains gives a second run no credit for speed that it may owe to failing.
func (c *Comparison) doubtGains() {
	const more = 0.01
	for _, ratio := range []*stats.Ratio{&c.Rate, &c.P50, &c.P99} {
		if ratio.Verdict == stats.Better && c.Second.FailedShare() > c.First.FailedShare()+more {
			ratio.Verdict = stats.Unclear
		}
	}
}

func (c *Comparison) warnOfData() {
	warn := func(format string, args ...any) { c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...)) }
	if !c.Rate.Bounded() || !c.P50.Bounded() || !c.P99.Bounded() {
		warn("too little was measured for an interval on every figure; run for at least 2 s and a few hundred replies")
	}
	if a, b := c.First.Settings, c.Second.Settings; a.Connections != b.Connections || a.Streams != b.Streams || a.Rate != b.Rate {
		warn("the runs differ in connections, streams or asked rate, which alone can change the figures")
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
		const shown = 3 // each slice may bring a warning of its own
		for _, warning := range run.Warnings[:min(len(run.Warnings), shown)] {
			warn("%s run: %s", side, warning)
		}
	}
}
