package diagnoseview

import (
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/baseline"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
)

// blind is the report of a saturated service whose CPU profile somebody else held.
func blind() *Report {
	return &Report{Evidence: &evidence.Evidence{Target: "http://localhost:6060"}, Diagnosis: &diagnose.Diagnosis{
		Limit: diagnose.LimitCPU, Why: "It uses 2 of 2 cores.", Verdict: diagnose.Inconclusive,
		NotJudged: []diagnose.Gap{{Kinds: []diagnose.Kind{diagnose.CPU, diagnose.StackGrowth}, Missing: "there is no CPU profile", Fix: "give one"}},
	}}
}

func TestOnlyAClearVerdictIsGreen(t *testing.T) {
	r := blind()
	expectInOrder(t, written(t, r.WriteText), "Could not tell. Not judged: hot code, stack growth", "Warning", "there is no CPU profile; give one")
	expectInOrder(t, written(t, r.WriteHTML), `class="verdict caution"`)
	r.Verdict, r.NotJudged = diagnose.Clear, nil
	expectInOrder(t, written(t, r.WriteHTML), `class="verdict good"><strong>No findings`)
}

func TestAFigureFromFewSamplesHasItsRange(t *testing.T) {
	run := func(bytes float64, bounds diagnose.Range) *diagnose.Diagnosis {
		return &diagnose.Diagnosis{PerRequest: &diagnose.PerRequest{AllocBytes: bytes, AllocBytesRange: bounds}}
	}
	before := run(1400, diagnose.Range{400, 4700})
	for _, c := range []struct {
		before, after *diagnose.Diagnosis
		want          string
		green         bool
	}{
		{before, run(347, diagnose.Range{40, 2900}), "400 B–4.59 KiB 40 B–2.83 KiB within noise", false},
		{before, run(10, diagnose.Range{0.5, 100}), "under 100 B at least -75.0%", true},
		{run(1400, diagnose.Range{}), run(347, diagnose.Range{340, 350}), "1.37 KiB 347 B unclear", false},
		{run(1400, diagnose.Range{1380, 1420}), run(350, diagnose.Range{340, 360}), "1.37 KiB 350 B -75.0%", true},
	} {
		r := &Report{Diagnosis: c.after, Evidence: &evidence.Evidence{}, Change: baseline.Compare("before.json", c.before, c.after)}
		expectInOrder(t, written(t, r.WriteText), "Allocated a request", c.want)
		if strings.Contains(written(t, r.WriteHTML), `class="good`) != c.green {
			t.Errorf("%s: green is not %v", c.want, c.green)
		}
	}
}
