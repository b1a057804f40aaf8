package result

import "cmp"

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
		if best > 0 && run.Goodput >= 0.95*best && (knee == nil || CompareLoad(run, knee) < 0) {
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
