package report

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/check"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/testkit/resulttest"
)

// A judgedSample is a result with the verdict that its page must lead with.
type judgedSample struct {
	document result.Document
	tone     page.Tone
	says     string
}

func judgedSamples(t *testing.T) map[string]judgedSample {
	const ms = time.Millisecond
	random := rand.New(rand.NewPCG(1, 1))
	steady := func(latency time.Duration) resulttest.Server { return resulttest.Steady(random, latency, 0.05) }
	limits := func(texts ...string) []check.Limit {
		parsed, err := check.ParseForComparison(texts)
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	run := func(server resulttest.Server, rate float64, checks ...string) *result.Run {
		r := server.Paced(0, 3*time.Second, rate)
		r.Checks = check.Run(limits(checks...), r)
		return r
	}
	compare := func(first, second *result.Run, checks ...string) *result.Comparison {
		first.Source, second.Source, second.Settings.Target = "before.json", "after.json", "https://canary.example.com/v1/orders"
		c := result.Compare(first, second)
		c.Checks = check.Comparison(limits(checks...), c)
		return c
	}
	// The server is quick up to 1,000/s.
	search := func(rates ...float64) *result.Sweep {
		sweep := result.NewSweep()
		for _, rate := range rates {
			latency := 5 * ms
			if rate > 1000 {
				latency = time.Duration(rate/20) * ms
			}
			sweep.Runs = append(sweep.Runs, run(steady(latency), rate, "p99<20ms", "failed<=1%"))
		}
		return sweep
	}
	dying := resulttest.Server(func(at time.Duration) (time.Duration, bool) {
		latency, _ := steady(5 * ms)(at)
		return latency, at > 1500*ms
	})
	pausing := resulttest.Server(func(at time.Duration) (time.Duration, bool) {
		latency, _ := steady(5 * ms)(at)
		return latency + max(100*ms-at, 0), false
	})
	cutShort, testerLimited := search(100, 400), search(100, 400, 900)
	cutShort.Runs[1].Partial = true
	last := testerLimited.Runs[2]
	last.RateMissed, last.Generator.CPUShare = true, 0.99
	last.Checks = check.Run(limits("p99<20ms"), last)
	passedWhenPartial := run(steady(5*ms), 100, "p99<20ms")
	passedWhenPartial.Partial = true
	saturatedSweep := documents()["sweep"].(*result.Sweep)
	saturatedSweep.Runs[3].Generator.CPUShare = 0.98
	quick := func() *result.Run { return run(steady(5*ms), 200) }
	return map[string]judgedSample{
		"slow":            {run(steady(500*ms), 100, "p99<1s"), page.Good, "1 check passed"},
		"few":             {run(steady(5*ms), 10, "p99<20ms"), page.Caution, "at least 100 latencies"},
		"old-partial":     {passedWhenPartial, page.Caution, "cut short"},
		"search":          {search(100, 400, 1600, 800, 1130, 951, 1040, 994), page.Good, "highest rate that kept every check is 994/s"},
		"search-none":     {search(1600), page.Bad, "No rate kept every check"},
		"search-partial":  {cutShort, page.Caution, "cut short, with 100/s kept so far"},
		"search-limited":  {testerLimited, page.Caution, "at least 400/s"},
		"sweep-saturated": {saturatedSweep, page.Caution, "load tester itself was the limit"},
		"half-failed":     {compare(quick(), run(dying, 200)), page.Bad, "The second run failed 49.8% of its requests"},
		"failed-checked":  {compare(quick(), run(dying, 200), "p99<+10%"), page.Bad, "The second run failed"},
		"hundredfold":     {compare(quick(), run(steady(500*ms), 200), "p50<+10%"), page.Bad, "1 of 1 check missed"},
		"hundredth":       {compare(run(steady(500*ms), 200), quick()), page.Good, "The second is better"},
		"unlike":          {compare(run(steady(9*ms), 100), quick()), page.Caution, "differ in asked rate"},
		"one-pause":       {compare(quick(), run(pausing, 200)), page.Caution, "noise may explain p99 +"},
		"same":            {compare(quick(), quick()), page.Plain, "No change stands out"},
		"too-close":       {compare(quick(), quick(), "p99<+3%"), page.Caution, "try -d"},
		"too-fine":        {compare(quick(), quick(), "p99<+0.5%"), page.Caution, "widen the limit"},
	}
}

func TestSummariesGiveTheVerdict(t *testing.T) {
	for name, sample := range judgedSamples(t) {
		var out strings.Builder
		if err := WriteText(&out, sample.document); err != nil {
			t.Fatal(err)
		}
		t.Log("\n" + out.String())
		says := map[string]string{"slow": "✓ passed", "old-partial": "partial", "hundredfold": "The second is worse"}[name]
		if says == "" {
			says = sample.says
		}
		expect(t, name, strings.Join(strings.Fields(out.String()), " "), says)
		if name == "search" && strings.Contains(out.String(), "✗") {
			t.Errorf("a search that succeeded shows a miss:\n%s", &out)
		}
	}
}
