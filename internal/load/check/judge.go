package check

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// Run judges a run by limits from Parse. The answer belongs in the run's Checks.
func Run(limits []Limit, run *result.Run) []result.Check {
	checks := make([]result.Check, len(limits))
	for i, limit := range limits {
		checks[i] = limit.judgeRun(run, limitsFailures(limits, limit.step))
	}
	if len(limits) > 0 {
		checks = append(checks, loadChecks(run, "")...)
	}
	return checks
}

// ForSearch returns the limits of a search for the highest rate. A server that sheds load answers quickly at any rate,
// so they include one on failures.
func ForSearch(limits []Limit) []Limit {
	if limitsFailures(limits, "") {
		return limits
	}
	return append(slices.Clone(limits), Limit{text: "failed<=1%", name: "failed", operator: "<=", bound: negligibleFailures, unit: share})
}

// loadChecks returns extra checks that do not pass if the run sent less load than was asked for.
func loadChecks(run *result.Run, side string) (checks []result.Check) {
	if run.RateMissed {
		check := result.Check{Expression: "-R " + figure.Number(run.Settings.Rate), Actual: "the rate was not kept" + side}
		if run.GeneratorMissedRate() {
			check = inconclusive(check, generatorAdvice)
		}
		checks = append(checks, check)
	}
	if run.Merged > 0 && run.Partial {
		check := result.Check{Expression: "--shard", Actual: "a part is missing or was cut short" + side}
		checks = append(checks, inconclusive(check, partialAdvice))
	}
	return checks
}

func (l Limit) judgeRun(run *result.Run, failuresLimited bool) result.Check {
	figures := run
	if l.step != "" {
		var names []string
		for i := range run.Steps {
			names = append(names, run.Steps[i].Name)
		}
		i := slices.Index(names, l.step)
		if i < 0 {
			check := result.Check{Expression: l.text, Actual: "no such step ran" + suggest.Hint(l.step, names)}
			return inconclusive(check, "name a step that the scenario reaches")
		}
		figures = run.Steps[i].AsRun()
	}
	check := l.judgeFigures(figures)
	switch check.Outcome() {
	case result.Held:
		return l.reviewPass(check, run, figures, failuresLimited)
	case result.Missed:
		return l.reviewMiss(check, run, figures)
	default:
		return check
	}
}

func (l Limit) judgeFigures(run *result.Run) result.Check {
	counted := map[string]uint64{"requests": run.Requests, "succeeded": run.Succeeded, "failed": run.Failed}[l.name]
	switch {
	case run.Requests == 0:
		return inconclusive(result.Check{Expression: l.text, Actual: "no requests were made"}, "run for long enough to make some")
	case l.unit == nanoseconds && run.Histogram.Count() == 0:
		return inconclusive(result.Check{Expression: l.text, Actual: "no latency was measured"}, "no reply came; see that the server answers")
	case l.unit == nanoseconds:
		latency := l.latency(&run.Histogram)
		return l.judge(float64(latency), figure.Milliseconds(latency.Seconds()*1000))
	case l.name == "rate":
		return l.judge(run.Rate, figure.Number(run.Rate)+"/s")
	case l.name == "goodput":
		return l.judge(run.Goodput, figure.Number(run.Goodput)+"/s")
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

func (l Limit) judge(value float64, actual string) result.Check {
	return result.Check{Expression: l.text, Passed: l.holds(value), Actual: actual}
}

func (l Limit) holds(value float64) bool {
	switch l.operator {
	case "<":
		return value < l.bound
	case "<=":
		return value <= l.bound
	case ">":
		return value > l.bound
	case ">=":
		return value >= l.bound
	}
	return value == l.bound
}
