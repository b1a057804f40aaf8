package check

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/testkit/resulttest"
)

// paced is a run of 10 s at 10 ms, in which some of every hundred requests fail after 1 ms.
func paced(rate float64, failing int) *result.Run {
	steady := resulttest.Steady(rand.New(rand.NewPCG(1, 1)), 10*ms, 0.01)
	var n int
	return resulttest.Server(func(at time.Duration) (time.Duration, bool) {
		n++
		if n%100 < failing {
			return ms, true
		}
		return steady(at)
	}).Paced(0, 10*time.Second, rate)
}

func with(run *result.Run, change func(*result.Run)) *result.Run {
	change(run)
	return run
}

func cutShort(run *result.Run)  { run.Partial = true }
func saturated(run *result.Run) { run.Settings.Rate, run.Generator.CPUShare = 0, 0.97 }

func late(run *result.Run) {
	for range run.Requests {
		run.Generator.LagHistogram.Record(8 * ms)
	}
}

func slightlyLate(run *result.Run) {
	for range run.Requests {
		run.Generator.LagHistogram.Record(2 * ms)
	}
}

// stalling delays one probe in twenty.
func stalling(run *result.Run) {
	for range 19 {
		run.Generator.ProbeDelays.Record(0)
	}
	run.Generator.ProbeDelays.Record(4 * ms)
}

type expectation struct {
	checks  string
	outcome result.Outcome
	says    string
}

func (e expectation) verify(t *testing.T, name string, judge func([]Limit) []result.Check) {
	t.Helper()
	limits, err := ParseForComparison(strings.Fields(e.checks))
	if err != nil {
		t.Fatal(err)
	}
	checks := judge(limits)
	var said string
	for _, check := range checks {
		said += check.Actual + " " + check.Advice + "\n"
		if check.Inconclusive && (check.Advice == "" || check.Passed) {
			t.Errorf("%s: %+v", name, check)
		}
	}
	if result.OutcomeOf(checks) != e.outcome || !strings.Contains(said, e.says) {
		t.Errorf("%s: want outcome %d with %q, got %+v", name, e.outcome, e.says, checks)
	}
}

func TestARunPassesOnlyWhatItProved(t *testing.T) {
	for name, c := range map[string]struct {
		run *result.Run
		expectation
	}{
		"enough for p99":          {paced(10, 0), expectation{"p99<20ms", result.Held, ""}},
		"too few for p99":         {paced(9, 0), expectation{"p99<20ms", result.Inconclusive, "at least 100 latencies, and there were 90"}},
		"too few for p99.9":       {paced(90, 0), expectation{"p99.9<20ms", result.Inconclusive, "at least 1,000"}},
		"half, far from missing":  {paced(5, 0), expectation{"p99<5s", result.Held, ""}},
		"few, far from missing":   {paced(4, 0), expectation{"p99<5s", result.Inconclusive, "raise -n"}},
		"few, and slow":           {paced(1, 0), expectation{"p99<5ms", result.Missed, ""}},
		"max of few":              {paced(1, 0), expectation{"max<20ms p100<20ms", result.Held, ""}},
		"no requests":             {paced(0, 0), expectation{"rate<10", result.Inconclusive, "no requests"}},
		"interrupted":             {with(paced(100, 0), cutShort), expectation{"failed==0", result.Inconclusive, "cut short"}},
		"interrupted, and slow":   {with(paced(100, 0), cutShort), expectation{"p50<5ms", result.Missed, ""}},
		"interrupted, too few":    {with(paced(100, 0), cutShort), expectation{"requests>5000", result.Inconclusive, "cut short"}},
		"all failed":              {paced(100, 100), expectation{"p99<1s failed<=100%", result.Inconclusive, "nothing succeeded"}},
		"most failed":             {paced(100, 90), expectation{"p99<1s", result.Inconclusive, "90% of the requests failed"}},
		"some must fail":          {paced(100, 90), expectation{"p99<1s failed>1%", result.Inconclusive, "90% of the requests failed"}},
		"most may fail":           {paced(100, 90), expectation{"p99<1s failed<95%", result.Held, ""}},
		"failures flatter p25":    {paced(100, 30), expectation{"p25<5ms", result.Inconclusive, "failed"}},
		"failures flatter mean":   {paced(100, 30), expectation{"mean<9ms", result.Inconclusive, "failed"}},
		"failures flatter rate":   {paced(100, 30), expectation{"rate>90", result.Inconclusive, "failed"}},
		"failures do not matter":  {paced(100, 30), expectation{"p99<20ms rate>60", result.Held, ""}},
		"saturated, rate reached": {with(paced(100, 0), saturated), expectation{"rate>50", result.Held, ""}},
		"saturated, rate missed":  {with(paced(100, 0), saturated), expectation{"rate>500", result.Inconclusive, "load tester"}},
		"sent late":               {with(paced(100, 0), late), expectation{"p99<5ms", result.Inconclusive, "sent late"}},
		"sent late, and slow":     {with(paced(100, 0), late), expectation{"p99<1ms", result.Missed, ""}},
	} {
		c.verify(t, name, func(limits []Limit) []result.Check { return Run(limits, c.run) })
	}
}

func TestAComparisonPassesOnlyWhatItProved(t *testing.T) {
	good := paced(200, 0)
	for name, c := range map[string]struct {
		first, second *result.Run
		expectation
	}{
		"alike":                   {good, paced(200, 0), expectation{"p50<+10% p99<+10% rate>-5%", result.Held, ""}},
		"few for p99":             {paced(20, 0), paced(20, 0), expectation{"p99<+10%", result.Inconclusive, "try -d 23s"}},
		"other rates":             {good, paced(100, 0), expectation{"p50<+10%", result.Inconclusive, "differ in asked rate"}},
		"half the rate":           {good, paced(100, 0), expectation{"rate>-5%", result.Missed, "-50.0%"}},
		"first interrupted":       {with(paced(200, 0), cutShort), good, expectation{"p50<+10%", result.Inconclusive, "cut short"}},
		"first failed":            {paced(200, 100), good, expectation{"rate>-5%", result.Inconclusive, "speed of failures"}},
		"both failed":             {paced(200, 90), paced(200, 90), expectation{"p50<+10%", result.Inconclusive, "speed of failures"}},
		"both saturated":          {with(paced(200, 0), saturated), with(paced(200, 0), saturated), expectation{"rate>-5%", result.Inconclusive, "load tester"}},
		"both late":               {with(paced(200, 0), late), with(paced(200, 0), late), expectation{"p99<+10%", result.Inconclusive, "load tester"}},
		"a rise, by a limit":      {good, paced(200, 3), expectation{"max<1s", result.Missed, "failures rose from 0% to 3%"}},
		"a rise, allowed":         {good, paced(200, 1), expectation{"p50<+10% failed<3%", result.Held, ""}},
		"a rise, no upper bound":  {good, paced(200, 1), expectation{"p50<+10% failed>0", result.Missed, "failures rose"}},
		"a rise, past its limit":  {good, paced(200, 3), expectation{"p50<+10% failed<2%", result.Missed, "failures rose"}},
		"lag could hide it":       {with(paced(200, 0), slightlyLate), good, expectation{"p99<+10%", result.Inconclusive, "ran 2 ms late at p99"}},
		"stalls could hide it":    {good, with(paced(200, 0), stalling), expectation{"p99<+10%", result.Inconclusive, "ran 4 ms late at p99"}},
		"stalls spare p50":        {good, with(paced(200, 0), stalling), expectation{"p50<+10%", result.Held, ""}},
		"lag is within the limit": {with(paced(200, 0), slightlyLate), good, expectation{"p99<+50%", result.Held, ""}},
		"a large rise":            {good, paced(200, 30), expectation{"p99<+10% failed<50%", result.Missed, "failures rose"}},
		"a fall":                  {paced(200, 10), good, expectation{"p50<+10%", result.Held, ""}},
	} {
		c.verify(t, name, func(limits []Limit) []result.Check { return Comparison(limits, result.Compare(c.first, c.second)) })
	}
}
