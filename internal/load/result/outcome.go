package result

// Check is a limit and what became of it.
type Check struct {
	Expression string `json:"check"`
	Passed     bool   `json:"passed"`
	// Inconclusive marks a check that did not pass because the data could not tell.
	Inconclusive bool `json:"inconclusive,omitempty"`
	// Actual is what was measured, as text for people.
	Actual string `json:"actual"`
	// Advice says what an inconclusive check lacks, and how to get it.
	Advice string `json:"advice,omitempty"`
	// NeedsSeconds is about how long a run would settle the check, where time is all that it lacks.
	NeedsSeconds float64 `json:"needs_seconds,omitempty"`
}

// Outcome is what became of a check, or of several. A greater one outweighs a lesser.
type Outcome int

// The outcomes.
const (
	Held Outcome = iota
	Inconclusive
	Missed
)

// Outcome returns what became of the check.
func (c Check) Outcome() Outcome {
	switch {
	case c.Passed:
		return Held
	case c.Inconclusive:
		return Inconclusive
	}
	return Missed
}

// OutcomeOf returns the worst outcome among checks.
func OutcomeOf(checks []Check) Outcome {
	worst := Held
	for _, check := range checks {
		worst = max(worst, check.Outcome())
	}
	return worst
}

// Passed reports whether every check held.
func Passed(checks []Check) bool { return OutcomeOf(checks) == Held }
