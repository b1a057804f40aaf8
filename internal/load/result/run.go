// Package result is the outcome of a load run: how it is recorded, saved, read back, merged and compared.
package result

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// Format is the version of the saved form. Keys may be added to a format, and are never changed or removed.
const Format = 1

// Run is one load run, or the merge of several that ran side by side.
type Run struct {
	Format          int               `json:"format"`
	Requests        uint64            `json:"requests"`
	Succeeded       uint64            `json:"succeeded"`
	Failed          uint64            `json:"failed"`
	DurationSeconds float64           `json:"duration_seconds"`
	Rate            float64           `json:"rate"`
	Goodput         float64           `json:"goodput"`
	Latency         Percentiles       `json:"latency_ms"`
	Status          map[string]uint64 `json:"status"`
	Errors          map[string]uint64 `json:"errors"`
	Warnings        []string          `json:"warnings"`

	// Partial marks a run that was interrupted, or a merge that lacks a shard.
	Partial  bool      `json:"partial"`
	Checks   []Check   `json:"checks"`
	Steps    []Step    `json:"steps,omitempty"`
	Settings Settings  `json:"settings"`
	Start    time.Time `json:"start,omitzero"`
	Shard    Shard     `json:"shard,omitzero"`
	// RateMissed marks a fixed rate that fell short, so that the figures are those of less load than was asked for.
	RateMissed bool `json:"rate_missed,omitempty"`
	// Merged is the number of runs that were merged into this one.
	Merged    int       `json:"merged,omitempty"`
	Bytes     Bytes     `json:"bytes"`
	Generator Generator `json:"generator"`
	// ErrorSamples holds the first message of each cause in Errors.
	ErrorSamples map[string]string `json:"error_samples"`
	// PanicStack is where a scenario first panicked.
	PanicStack string          `json:"panic_stack,omitempty"`
	Timeline   Timeline        `json:"timeline"`
	Histogram  stats.Histogram `json:"histogram"`

	// Source is the file that the run was read from, if any.
	Source string `json:"-"`
}

// Percentiles summarises a histogram in milliseconds. All are zero when it is empty.
type Percentiles struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
	Min  float64 `json:"min"`
	Mean float64 `json:"mean"`
}

// Shard is one machine's place among those that share a load. Index counts from zero.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Bytes counts traffic in each direction.
type Bytes struct {
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
}

// Duration returns how long the run took.
func (r *Run) Duration() time.Duration { return fromSeconds(r.DurationSeconds) }

// HasLatency reports whether any request got a response or timed out.
func (r *Run) HasLatency() bool { return r.Histogram.Count() > 0 || r.Latency.Max > 0 }

// FailedShare returns the part of the requests that failed, from 0 to 1.
func (r *Run) FailedShare() float64 { return float64(r.Failed) / float64(max(r.Requests, 1)) }

// MostlyFailed reports whether the run's figures say more of failures than of work.
func (r *Run) MostlyFailed() bool { return r.FailedShare() >= 0.5 }

// newRun returns a run whose lists and maps are saved as empty, not as null.
func newRun() *Run {
	return &Run{
		Format: Format, Warnings: []string{}, Checks: []Check{},
		Status: map[string]uint64{}, Errors: map[string]uint64{}, ErrorSamples: map[string]string{},
		Timeline: Timeline{IntervalSeconds: firstInterval.Seconds(), Intervals: []Interval{}},
	}
}

// derive fills the figures that follow from the counts and the histograms.
func (r *Run) derive(duration time.Duration) {
	r.Succeeded = r.Requests - r.Failed
	r.DurationSeconds = duration.Seconds()
	if duration > 0 {
		r.Rate = float64(r.Requests) / r.DurationSeconds
		r.Goodput = float64(r.Succeeded) / r.DurationSeconds
	}
	r.Latency = percentilesOf(&r.Histogram)
	r.Generator.Lag = percentilesOf(&r.Generator.LagHistogram)
	for i := range r.Steps {
		r.Steps[i].derive(duration)
	}
	for i := range r.Timeline.Intervals {
		r.Timeline.Intervals[i].derive()
	}
}

func percentilesOf(h *stats.Histogram) Percentiles {
	at := func(q float64) float64 { return milliseconds(h.Quantile(q)) }
	return Percentiles{at(0.5), at(0.9), at(0.99), at(0.999), at(1), at(0), milliseconds(h.Mean())}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func fromSeconds(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}
