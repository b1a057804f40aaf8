package check

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/testkit/resulttest"
)

const (
	ms     = time.Millisecond
	trials = 40
)

// A fault changes what a steady server does with a request. luck is random, from 0 to 1.
type fault func(at, latency time.Duration, luck float64) (time.Duration, bool)

func none(_, latency time.Duration, _ float64) (time.Duration, bool) { return latency, false }

func slower(factor float64, when func(at time.Duration, luck float64) bool) fault {
	return func(at, latency time.Duration, luck float64) (time.Duration, bool) {
		if when(at, luck) {
			return time.Duration(float64(latency) * factor), false
		}
		return latency, false
	}
}

func failing(when func(at time.Duration, luck float64) bool) fault {
	return func(at, latency time.Duration, luck float64) (time.Duration, bool) { return latency, when(at, luck) }
}

func pausing(length, period time.Duration) fault {
	return func(at, latency time.Duration, _ float64) (time.Duration, bool) {
		return latency + max(length-at%period, 0), false
	}
}

func byChance(share float64) func(time.Duration, float64) bool {
	return func(_ time.Duration, luck float64) bool { return luck < share }
}

func inBursts(length, period time.Duration) func(time.Duration, float64) bool {
	return func(at time.Duration, _ float64) bool { return at%period < length }
}

// simulate compares two servers for 10 s each at 200/s, as two URLs or as saved runs.
func simulate(seed uint64, saved bool, first, second fault) *result.Comparison {
	const duration, rate = 10 * time.Second, 200
	random := rand.New(rand.NewPCG(seed, 17))
	steady := resulttest.Steady(random, 10*ms, 0.05)
	server := func(f fault) resulttest.Server {
		return func(at time.Duration) (time.Duration, bool) {
			latency, _ := steady(at)
			return f(at, latency, random.Float64())
		}
	}
	if !saved {
		return resulttest.InTurns(random, server(first), server(second), duration, rate)
	}
	start := time.Duration(random.Int64N(int64(time.Minute)))
	return result.Compare(server(first).Paced(0, duration, rate), server(second).Paced(start, duration, rate))
}

var methods = map[string]bool{"two URLs": false, "saved runs": true}

func TestNoPlantedRegressionPasses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		check string
		fault fault
		// missed is the fewest that two URLs must settle, so that the answer is not always "could not tell".
		missed int
	}{
		"p50, steady":         {"p50<+10%", slower(1.2, byChance(1)), 40},
		"p50, in bursts":      {"p50<+10%", slower(1.25, inBursts(900*ms, 1300*ms)), 20},
		"p99, steady":         {"p99<+10%", slower(1.3, byChance(0.05)), 36},
		"p99, in bursts":      {"p99<+10%", slower(1.3, inBursts(100*ms, 2*time.Second)), 20},
		"p99, pauses":         {"p99<+10%", pausing(300*ms, 4*time.Second), 20},
		"failures, steady":    {"failed<1%", failing(byChance(0.02)), 40},
		"failures, in bursts": {"failed<1%", failing(inBursts(40*ms, 2*time.Second)), 30},
		"failures under rate": {"rate>-5%", failing(byChance(0.9)), 40},
		"failures under p50":  {"p50<+10%", failing(byChance(0.02)), 40},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for method, saved := range methods {
				outcomes := map[result.Outcome]int{}
				for seed := range uint64(trials) {
					outcomes[judge(t, c.check, simulate(seed, saved, none, c.fault)).Outcome()]++
				}
				t.Logf("%s: %d passed, %d inconclusive, %d missed", method, outcomes[result.Held], outcomes[result.Inconclusive], outcomes[result.Missed])
				if outcomes[result.Held] > 0 || !saved && outcomes[result.Missed] < c.missed {
					t.Errorf("%s: a regression passed, or too few were settled", method)
				}
			}
		})
	}
}

// Stalls of the machine give both sides the same p99, far above that of either server.
func TestStallsOnBothSidesHideNoRegression(t *testing.T) {
	t.Parallel()
	stalled := func(f fault) fault {
		return func(at, latency time.Duration, luck float64) (time.Duration, bool) {
			if at%(900*ms) < 45*ms {
				return 40 * ms, false
			}
			return f(at, latency, luck)
		}
	}
	var selfPasses int
	for seed := range uint64(10) {
		if got := judge(t, "p99<+10%", simulate(seed, false, stalled(none), stalled(slower(1.3, byChance(0.2))))); got.Passed {
			t.Errorf("seed %d: %+v", seed, got)
		}
		if judge(t, "p99<+10%", simulate(seed, false, stalled(none), stalled(none))).Passed {
			selfPasses++
		}
	}
	if selfPasses < 7 {
		t.Errorf("an unchanged server passed only %d of 10 times", selfPasses)
	}
}

func TestAServerPassesAgainstItself(t *testing.T) {
	for name, c := range map[string]struct {
		fault  fault
		checks []string
	}{
		"steady":      {none, []string{"p50<+10%", "p99<+10%", "rate>-5%", "failed<1%"}},
		"with pauses": {pausing(100*ms, 3*time.Second), []string{"p50<+10%", "rate>-5%"}},
		"flaky":       {failing(byChance(0.1)), []string{"p50<+10%", "failed<15%"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for method, saved := range methods {
				worse, passed := 0, map[string]int{}
				for seed := range uint64(trials) {
					got := simulate(seed, saved, c.fault, c.fault)
					if got.Rate.Verdict == stats.Worse || got.P50.Verdict == stats.Worse || got.P99.Verdict == stats.Worse || got.Failed.Verdict == stats.Worse {
						worse++
					}
					for _, text := range c.checks {
						if judge(t, text, got).Passed {
							passed[text]++
						}
					}
				}
				t.Logf("%s: %d worse; passed %v", method, worse, passed)
				for _, text := range c.checks {
					if worse > 4 || passed[text] < 30 {
						t.Errorf("%s: %d were worse, and %d passed %s", method, worse, passed[text], text)
					}
				}
			}
		})
	}
}
