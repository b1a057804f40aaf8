package result_test

import (
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/testkit/resulttest"
)

func seeded(machine resulttest.Machine, seed uint64) *resulttest.Machine {
	machine.Random = rand.New(rand.NewPCG(seed, 1))
	machine.Connections = 4
	machine.Latency = 4 * time.Millisecond
	return &machine
}

func apart(m *resulttest.Machine, duration time.Duration, slowdown float64) *result.Comparison {
	return result.Compare(m.Run(duration, 1), m.Run(duration, slowdown))
}

func inTurns(m *resulttest.Machine, duration time.Duration, slowdown float64) *result.Comparison {
	const pairs = 20
	m.Drift = 0 // both sides share one stretch of time
	var sides [2][]*result.Run
	for i := range 2 * pairs {
		side := i % 2
		sides[side] = append(sides[side], m.Run(duration/pairs, [...]float64{1, slowdown}[side]))
	}
	return result.CompareSlices(sides[0], sides[1])
}

type method func(*resulttest.Machine, time.Duration, float64) *result.Comparison

// verdicts counts, for rate, p50 and p99, how many of 100 comparisons of 3 s runs are better and worse.
func verdicts(compare method, machine resulttest.Machine, slowdown float64) (better, worse [3]int) {
	for seed := range uint64(100) {
		c := compare(seeded(machine, seed), 3*time.Second, slowdown)
		for i, ratio := range []stats.Ratio{c.Rate, c.P50, c.P99} {
			switch ratio.Verdict {
			case stats.Better:
				better[i]++
			case stats.Worse:
				worse[i]++
			case stats.Unclear:
			}
		}
	}
	return better, worse
}

func TestVerdictsUnderSimulatedNoise(t *testing.T) {
	for name, c := range map[string]struct {
		machine            resulttest.Machine
		foundApart, inTurn [3]int // the fewest of 100 slowdowns of 20% that must be found
	}{
		"steady":    {resulttest.Machine{Jitter: 0.01}, [3]int{100, 100, 100}, [3]int{100, 100, 100}},
		"drifting":  {resulttest.Machine{Jitter: 0.15, Wander: 0.02, Memory: time.Second, Drift: 0.02}, [3]int{95, 95, 85}, [3]int{100, 100, 95}},
		"stalling":  {resulttest.Machine{Jitter: 0.15, StallEvery: 2 * time.Second, Drift: 0.02}, [3]int{60, 95, 0}, [3]int{60, 100, 0}},
		"noisy":     {resulttest.Machine{Jitter: 0.3, Wander: 0.1, Memory: 300 * time.Millisecond, Drift: 0.02}, [3]int{20, 20, 20}, [3]int{95, 95, 70}},
		"wandering": {resulttest.Machine{Jitter: 0.3, Wander: 0.1, Memory: 2 * time.Second, Drift: 0.02}, [3]int{25, 25, 20}, [3]int{100, 100, 80}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectVerdicts(t, "apart", apart, c.machine, c.foundApart)
			expectVerdicts(t, "in turns", inTurns, c.machine, c.inTurn)
		})
	}
}

func expectVerdicts(t *testing.T, name string, compare method, machine resulttest.Machine, mustFind [3]int) {
	t.Helper()
	better, worse := verdicts(compare, machine, 1)
	backwards, found := verdicts(compare, machine, 1.2)
	t.Logf("%s: against itself %v better and %v worse; of slowdowns %v found", name, better, worse, found)
	for i, figure := range []string{"rate", "p50", "p99"} {
		if better[i]+worse[i] > 6 || backwards[i] > 0 || found[i] < mustFind[i] {
			t.Errorf("%s, %s: %d false verdicts, %d backwards, %d found", name, figure, better[i]+worse[i], backwards[i], found[i])
		}
	}
}

func TestTooLittleDataIsUnclear(t *testing.T) {
	m := seeded(resulttest.Machine{Jitter: 0.01}, 1)
	empty := result.NewCollector(result.Settings{}).Finish(time.Now(), 2*time.Second)
	short := func(slowdown float64) []*result.Run { return []*result.Run{m.Run(300*time.Millisecond, slowdown)} }
	for name, c := range map[string]*result.Comparison{
		"short":        apart(m, 300*time.Millisecond, 2),
		"few requests": result.Compare(m.Run(2*time.Second, 300), m.Run(2*time.Second, 600)),
		"empty first":  result.Compare(empty, m.Run(2*time.Second, 1)),
		"empty second": result.Compare(m.Run(2*time.Second, 1), empty),
		"one pair":     result.CompareSlices(short(1), short(2)),
		"no pair":      result.CompareSlices(short(1), nil),
	} {
		for _, ratio := range []stats.Ratio{c.Rate, c.P50, c.P99} {
			if ratio.Verdict != stats.Unclear || ratio.Low > ratio.Ratio || ratio.High < ratio.Ratio {
				t.Errorf("%s: %+v", name, ratio)
			}
		}
		if err := result.WriteJSON(io.Discard, c); err != nil || !strings.Contains(c.Warnings[0], "too little") {
			t.Errorf("%s: %v, %q", name, err, c.Warnings)
		}
	}
}

func TestFastFailuresAreNotPraisedInSilence(t *testing.T) {
	m := seeded(resulttest.Machine{}, 1)
	first := m.Run(time.Second, 1)
	m.FailShare = 1
	if c := result.Compare(first, m.Run(time.Second, 0.5)); !strings.Contains(strings.Join(c.Warnings, ""), "100% of the second") {
		t.Fatalf("warnings %q", c.Warnings)
	}
}
