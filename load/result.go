package load

import (
	"math"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/report"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

// A Result is what [Run] measured.
type Result struct {
	// Figures are those of all requests, or of a scenario's iterations.
	Figures
	Duration time.Duration
	// Steps holds a scenario's steps by name.
	Steps map[string]Figures
	// Status counts responses, and Errors the failures that no status explains, by cause.
	Status, Errors map[string]uint64
	// Checks has the outcome of each of Options.Checks, and of a Rate that was missed.
	Checks []Limit
	// Warnings are reasons to doubt the figures.
	Warnings []string
	// Partial says that the run, or the search of FindMax, was cut short.
	Partial bool

	document result.Document
}

// Figures count and time requests, iterations or one step.
type Figures struct {
	Requests, Succeeded, Failed uint64
	// Rate is all requests in a second, and Goodput those that succeeded.
	Rate, Goodput float64
	Latency       Latency
}

// Latency covers every request that got a response or timed out. A percentile is within 1% of a measured value.
type Latency struct {
	Min, Mean, P50, P90, P99, P999, Max time.Duration
}

// A Limit is one of Options.Checks, and whether it held, was missed or could not be judged.
type Limit struct {
	Expression string
	Passed     bool
	// Actual is what was measured, as text for people.
	Actual string
	// Inconclusive marks a limit that did not pass because the run could not tell. Advice then says what is missing.
	Inconclusive bool
	Advice       string
}

func newResult(run *result.Run, document result.Document) *Result {
	r := &Result{
		Figures: figuresOf(run), Duration: run.Duration(), Steps: map[string]Figures{}, Status: run.Status, Errors: run.Errors,
		Warnings: run.Warnings, Partial: run.Partial, document: document,
	}
	for i := range run.Steps {
		r.Steps[run.Steps[i].Name] = figuresOf(run.Steps[i].AsRun())
	}
	for _, check := range run.Checks {
		r.Checks = append(r.Checks, Limit{
			Expression: check.Expression, Passed: check.Passed, Actual: check.Actual, Inconclusive: check.Inconclusive, Advice: check.Advice,
		})
	}
	return r
}

func figuresOf(run *result.Run) Figures {
	of := func(ms float64) time.Duration { return time.Duration(math.Round(ms * float64(time.Millisecond))) }
	l := run.Latency
	return Figures{
		run.Requests, run.Succeeded, run.Failed, run.Rate, run.Goodput,
		Latency{of(l.Min), of(l.Mean), of(l.P50), of(l.P90), of(l.P99), of(l.P999), of(l.Max)},
	}
}

// String returns the command's summary, with a message for each cause of failure and the stack of a panic.
func (r *Result) String() string {
	var text strings.Builder
	_ = report.WriteText(&text, r.document) // a Builder takes every write
	return text.String()
}

// Save writes a .json or .html file, as -o does. "fullbore report" and "fullbore compare" read the first.
func (r *Result) Save(path string) error { return report.Save(path, r.document) }
