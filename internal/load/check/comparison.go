package check

import (
	"math"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// Comparison judges a comparison by limits from ParseForComparison. The answer belongs in its Checks.
func Comparison(limits []Limit, c *result.Comparison) []result.Check {
	checks := make([]result.Check, len(limits))
	// Only the user's own upper bound on the whole run's failures can allow a rise, and only if it passes.
	riseAllowed := limitsFailures(limits, "")
	for i, limit := range limits {
		switch {
		case limit.unit == change:
			checks[i] = limit.judgeChange(c)
		case limit.unit == share && limit.step == "" && limit.countsFailures():
			checks[i] = limit.judgeFailedShare(c)
		default:
			checks[i] = limit.judgeRun(c.Second, limitsFailures(limits, limit.step))
		}
		if limit.countsFailures() && !checks[i].Passed {
			riseAllowed = false
		}
	}
	if !riseAllowed || c.Failed.Rise > result.LargeRise {
		for i := range checks {
			checks[i] = weighFailures(checks[i], c)
		}
	}
	if len(limits) > 0 {
		checks = slices.Concat(checks, loadChecks(c.First, " in the first run"), loadChecks(c.Second, " in the second run"))
	}
	return checks
}

// weighFailures lets no check pass beside a rise in failures, since failing is often faster than working.
func weighFailures(check result.Check, c *result.Comparison) result.Check {
	rise := "failures rose from " + figure.Percent(c.First.FailedShare()) + " to " + figure.Percent(c.Second.FailedShare())
	switch {
	case c.Failed.Verdict == stats.Worse && check.Outcome() != result.Missed:
		return result.Check{Expression: check.Expression, Actual: check.Actual + ", but " + rise}
	case c.Failed.Suspect && check.Passed:
		return needsTime(check, c, rise+", which may be chance", 0)
	}
	return check
}

// judgeFailedShare asks that the share's whole interval meet the limit: a burst of failures may fall mostly between
// the slices of its side, or be rarer than a run is long.
func (l Limit) judgeFailedShare(c *result.Comparison) result.Check {
	check := l.judgeRun(c.Second, true)
	worst := c.Second.FailedShare() + c.Failed.SecondMargin
	if l.name == "succeeded" {
		worst = 1 - worst
	}
	if check.Passed && l.operator[0] != '=' && !l.holds(worst) {
		return needsTime(check, c, "the share of failures is within noise of the limit", 0)
	}
	return check
}

// judgeChange passes a change whose whole interval meets the limit, and misses one whose whole interval does not.
func (l Limit) judgeChange(c *result.Comparison) result.Check {
	r := map[string]stats.Ratio{"rate": c.Rate, "p50": c.P50, "p99": c.P99}[l.name]
	check := result.Check{Expression: l.text, Actual: figure.Change(r.Ratio)}
	if r.Ratio == 0 {
		check.Actual = "nothing was measured"
		return inconclusive(check, "one side has no such figure; see that both answer")
	}
	if r.Bounded() {
		check.Actual += " (" + figure.Change(r.Low) + " to " + figure.Change(r.High) + ")"
	}
	lowHolds, highHolds := l.holds(r.Low-1), l.holds(r.High-1)
	if r.Bounded() && !lowHolds && !highHolds {
		return check
	}
	if advice := l.flawOf(c); advice != "" {
		return inconclusive(check, advice)
	}
	if !r.Bounded() {
		return needsTime(check, c, "there is too little data for an interval", c.DataShortfall(l.name == "p99"))
	}
	if lowHolds && highHolds {
		if advice := l.maskingNoise(c, r); advice != "" {
			return inconclusive(check, advice)
		}
		check.Passed = true
		return check
	}
	if resolution := c.Resolution(); math.Abs(l.bound) < resolution && math.Abs(r.Ratio-1) < resolution {
		return inconclusive(check, "no length of run resolves a change under about "+figure.Percent(resolution)+"; widen the limit")
	}
	reason, crossing := "noise reaches past the limit", r.High
	if !l.holds(r.Ratio - 1) {
		reason = "the change is past the limit, but noise may explain that"
	}
	if 1+l.bound < r.Ratio {
		crossing = r.Low
	}
	// An interval narrows with the square root of the time.
	excess := math.Log(crossing/r.Ratio) / math.Log((1+l.bound)/r.Ratio)
	return needsTime(check, c, reason, excess*excess)
}

// maskingNoise returns advice if noise on both sides may hide a rise in latency, or "". Such noise sets the percentile
// of both, so the interval is narrow and near zero whatever the servers do.
func (l Limit) maskingNoise(c *result.Comparison, r stats.Ratio) string {
	if l.name == "rate" || l.operator[0] != '<' {
		return ""
	}
	// At worst the first side's latency holds all of the lag, and the second side's holds none.
	latency, lag := c.First.Histogram.Quantile(l.quantile), c.GeneratorDelay(l.quantile)
	if lag > 0 && (lag >= latency || !l.holds(r.High*float64(latency)/float64(latency-lag)-1)) {
		return "the load tester ran " + figure.Duration(lag.Round(100*time.Microsecond)) + " late at " + l.name +
			", which could hide a change past the limit; use a quieter machine, or widen the limit"
	}
	calmFirst, calmSecond := c.CalmQuantiles(l.quantile)
	if calmFirst == 0 {
		return ""
	}
	stallsDecide := float64(latency) > (1+math.Abs(l.bound))*float64(calmFirst)
	calmRatio := float64(calmSecond) / float64(calmFirst)
	if stallsDecide && !l.holds(calmRatio-1) {
		return "stalls set " + l.name + " on both sides, and between them it changed by " + figure.Change(calmRatio) +
			"; use a quieter machine, or check a lower percentile"
	}
	return ""
}

// flawOf returns advice if the comparison could not prove the limit however long it ran, or "".
func (l Limit) flawOf(c *result.Comparison) string {
	if unlike := c.UnlikeSettings(); unlike != "" {
		return "the runs differ in " + unlike + ", which can hide a change; make both with the same flags"
	}
	for _, run := range []*result.Run{c.First, c.Second} {
		switch {
		case run.Partial:
			return partialAdvice
		case run.MostlyFailed():
			return figure.Percent(run.FailedShare()) + " of one side's requests failed, so this is the speed of failures; mend them first"
		case run.GeneratorSaturated(), l.name != "rate" && run.GeneratorLate(l.quantile):
			return generatorAdvice
		}
	}
	return ""
}

// needsTime makes a check inconclusive, with advice to run about factor times as long.
func needsTime(check result.Check, c *result.Comparison, reason string, factor float64) result.Check {
	const minFactor, maxFactor, margin = 2, 20, 1.5
	if math.IsNaN(factor) {
		factor = maxFactor
	}
	check.NeedsSeconds = math.Ceil(max(min(c.First.DurationSeconds, c.Second.DurationSeconds)*min(max(margin*factor, minFactor), maxFactor), 2))
	advice := reason + "; try " + durationFlag(check.NeedsSeconds)
	if c.Pairs == 0 {
		advice += " for both runs, or compare two URLs, which cancels the machine's drift"
	}
	return inconclusive(check, advice)
}
