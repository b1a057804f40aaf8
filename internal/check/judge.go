package check

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/figure"
	"github.com/fullbore-go/fullbore/internal/result"
	"github.com/fullbore-go/fullbore/internal/stats"
	"github.com/fullbore-go/fullbore/internal/suggest"
)

// Run judges a run by limits from Parse. The answer belongs in the run's Checks.
func Run(limits []Limit, run *result.Run) []result.Check {
	checks := make([]result.Check, len(limits))
	for i, limit := range limits {
		checks[i] = limit.judgeRun(run)
	}
	if len(limits) > 0 {
		checks = append(checks, shortfalls(run, "")...)
	}
	return checks
}

// shortfalls fails a run whose limits were met under less load than was asked for.
func shortfalls(run *result.Run, side string) (checks []result.Check) {
	if run.RateMissed {
		checks = append(checks, result.Check{Expression: "-R " + figure.Number(run.Settings.Rate), Actual: "the rate was not kept" + side})
	}
	if run.Merged > 0 && run.Partial {
		checks = append(checks, result.Check{Expression: "--shard", Actual: "a part is missing or was cut short" + side})
	}
	return checks
}

// Comparison judges a comparison by limits from ParseForComparison. The answer belongs in its Checks.
func Comparison(limits []Limit, c *result.Comparison) []result.Check {
	ratios := map[string]stats.Ratio{"rate": c.Rate, "p50": c.P50, "p99": c.P99}
	checks := make([]result.Check, len(limits))
	for i, limit := range limits {
		if limit.unit == change {
			checks[i] = limit.judgeChange(ratios[limit.name])
		} else {
			checks[i] = limit.judgeRun(c.Second)
		}
	}
	if len(limits) > 0 {
		checks = slices.Concat(checks, shortfalls(c.First, " in the first run"), shortfalls(c.Second, " in the second run"))
	}
	return checks
}

func (l Limit) judgeRun(run *result.Run) result.Check {
	if l.step == "" {
		return l.judgeFigures(run)
	}
	var names []string
	for i := range run.Steps {
		if run.Steps[i].Name == l.step {
			return l.judgeFigures(run.Steps[i].AsRun())
		}
		names = append(names, run.Steps[i].Name)
	}
	return result.Check{Expression: l.text, Actual: "no such step ran" + suggest.Hint(l.step, names)}
}

func (l Limit) judgeFigures(run *result.Run) result.Check {
	counted := map[string]uint64{"requests": run.Requests, "succeeded": run.Succeeded, "failed": run.Failed}[l.name]
	switch {
	case l.unit == nanoseconds && run.Histogram.Count() == 0:
		return result.Check{Expression: l.text, Actual: "no latency was measured"}
	case l.unit == nanoseconds:
		latency := l.latency(&run.Histogram)
		return l.judge(float64(latency), figure.Milliseconds(latency.Seconds()*1000))
	case l.name == "rate":
		return l.judge(run.Rate, figure.Number(run.Rate)+"/s")
	case l.name == "goodput":
		return l.judge(run.Goodput, figure.Number(run.Goodput)+"/s")
	case run.Requests == 0 && (l.unit == share || l.name == "failed"):
		return result.Check{Expression: l.text, Actual: "no requests were made"}
	case l.unit == share:
		part := float64(counted) / float64(run.Requests)
		return l.judge(part, figure.Percent(part))
	}
	return l.judge(float64(counted), figure.Count(counted))
}

func (l Limit) latency(h *stats.Histogram) time.Duration {
	switch l.name {
	case "min":
		return h.Min()
	case "mean":
		return h.Mean()
	case "max":
		return h.Max()
	}
	return h.Quantile(l.quantile)
}

// judgeChange counts a change that noise explains as none: it neither breaks a build nor proves a gain. Without an
// interval, the change is taken as it was measured.
func (l Limit) judgeChange(r stats.Ratio) result.Check {
	switch {
	case r.Ratio == 0:
		return result.Check{Expression: l.text, Actual: "nothing was measured"}
	case r.Bounded() && r.Verdict == stats.Unclear:
		return l.judge(0, figure.Change(r.Ratio)+", within noise")
	}
	return l.judge(r.Ratio-1, figure.Change(r.Ratio))
}

func (l Limit) judge(value float64, actual string) result.Check {
	passed := value == l.bound && l.operator != "<" && l.operator != ">" ||
		value < l.bound && l.operator[0] == '<' ||
		value > l.bound && l.operator[0] == '>'
	return result.Check{Expression: l.text, Passed: passed, Actual: actual}
}
