package result

import (
	"cmp"
	"slices"
)

// Sweep is runs that were made one after another under different loads.
type Sweep struct {
	Format int    `json:"format"`
	Runs   []*Run `json:"runs"`
}

// NewSweep returns the sweep of runs.
func NewSweep(runs ...*Run) *Sweep { return &Sweep{Format, runs} }

// Document returns the sweep, or its run if it has only one.
func (s *Sweep) Document() Document {
	if len(s.Runs) == 1 {
		return s.Runs[0]
	}
	return s
}

// Knee returns where throughput stops growing: the run with the lightest load whose goodput is within 5% of the
// best. It is nil if that run has the heaviest load, since throughput may then grow further.
func (s *Sweep) Knee() *Run {
	var best float64
	for _, run := range s.Runs {
		best = max(best, run.Goodput)
	}
	var knee *Run
	for _, run := range s.Runs {
		nearBest := best > 0 && run.Goodput >= 0.95*best
		if nearBest && (knee == nil || CompareLoad(run, knee) < 0) {
			knee = run
		}
	}
	for _, run := range s.Runs {
		if knee != nil && !run.Partial && CompareLoad(run, knee) > 0 {
			return knee
		}
	}
	return nil
}

// IsSearch reports whether the runs are the tries of a search for the highest rate, in which some are meant to miss.
// Nothing else varies the rate.
func (s *Sweep) IsSearch() bool {
	return slices.ContainsFunc(s.Runs, func(run *Run) bool { return run.Settings.Rate != s.Runs[0].Settings.Rate })
}

// Partial reports whether any run was cut short.
func (s *Sweep) Partial() bool {
	return slices.ContainsFunc(s.Runs, func(run *Run) bool { return run.Partial })
}

// SearchOutcome judges a search. It holds if some rate kept every check, and the search came to its end.
func (s *Sweep) SearchOutcome() Outcome {
	undecided := func(run *Run) bool { return OutcomeOf(run.Checks) == Inconclusive }
	switch {
	case s.Partial():
		return Inconclusive
	case s.HighestRate() != nil:
		return Held
	case slices.ContainsFunc(s.Runs, undecided):
		return Inconclusive
	}
	return Missed
}

// HighestRate returns the whole run with the highest fixed rate that had checks and kept them, or nil.
func (s *Sweep) HighestRate() *Run {
	var highest *Run
	for _, run := range s.Runs {
		kept := run.Settings.Rate > 0 && !run.Partial && len(run.Checks) > 0 && Passed(run.Checks)
		if kept && (highest == nil || run.Settings.Rate > highest.Settings.Rate) {
			highest = run
		}
	}
	return highest
}

// CompareLoad orders runs from the lightest load to the heaviest.
func CompareLoad(a, b *Run) int {
	inFlight := func(s Settings) int { return s.Connections * max(s.Streams, 1) }
	return cmp.Or(cmp.Compare(a.Settings.Rate, b.Settings.Rate), cmp.Compare(inFlight(a.Settings), inFlight(b.Settings)))
}
