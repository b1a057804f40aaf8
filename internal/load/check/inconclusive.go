package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// This file holds the reasons for which a figure proves nothing about its limit.

const (
	// negligibleFailures is the share of the requests that may fail without putting a limit on speed in doubt.
	negligibleFailures = 0.01

	generatorAdvice = "the load tester itself was the limit; give it more cores, or share the load with --shard"
	partialAdvice   = "the run was cut short or lacks a shard; run it to its end"
)

// inconclusive turns a check into one that could not tell.
func inconclusive(check result.Check, advice string) result.Check {
	check.Passed = false
	check.Inconclusive = true
	check.Advice = advice
	return check
}

// limitsFailures reports whether the user has said how many requests may fail, of the whole run or of the named step.
func limitsFailures(limits []Limit, step string) bool {
	return slices.ContainsFunc(limits, func(l Limit) bool { return l.capsFailures() && (l.step == "" || l.step == step) })
}

// capsFailures reports whether the limit is an upper bound on failures. 'failed>0' is not.
func (l Limit) capsFailures() bool {
	if !l.countsFailures() {
		return false
	}
	if l.name == "succeeded" {
		return l.operator[0] != '<'
	}
	return l.operator[0] != '>'
}

func (l Limit) countsFailures() bool {
	return l.name == "failed" || l.name == "succeeded" && l.unit == share
}

// measuresSpeed reports whether fast failures would flatter the figure.
func (l Limit) measuresSpeed() bool { return l.unit == nanoseconds || l.name == "rate" }

// MinLatencies returns how many a run must measure for every percentile among limits to exist.
func MinLatencies(limits []Limit) (needed uint64) {
	for _, l := range limits {
		needed = max(needed, l.minLatencies())
	}
	return needed
}

// minLatencies is the count at which one latency lies beyond the percentile. With fewer it is only the maximum.
func (l Limit) minLatencies() uint64 {
	beyond := min(l.quantile, 1-l.quantile)
	if beyond == 0 {
		return 0
	}
	return uint64(math.Ceil(1/beyond - 1e-3))
}

// reviewPass makes a passed check inconclusive if the figures do not prove it. figures is the run, or one of its steps.
func (l Limit) reviewPass(check result.Check, run, figures *result.Run, failuresLimited bool) result.Check {
	measured, needed := figures.Histogram.Count(), l.minLatencies()
	switch {
	case run.Partial:
		return inconclusive(check, partialAdvice)
	case l.measuresSpeed() && figures.Succeeded == 0:
		return inconclusive(check, "nothing succeeded, so this is the speed of failures; mend them first")
	case l.measuresSpeed() && !failuresLimited && !l.holdsForSuccesses(figures):
		return inconclusive(check, fmt.Sprintf("%s of the requests failed, which may be why the limit was met; mend them, or say how many may fail, as in 'failed<1%%'",
			figure.Percent(figures.FailedShare())))
	case measured < needed && !l.farFromMissing(figures):
		const margin = 1.2
		check.NeedsSeconds = math.Ceil(margin * run.DurationSeconds * float64(needed) / float64(measured))
		return inconclusive(check, fmt.Sprintf("%s needs at least %s latencies, and there were %s; raise -n or -d",
			l.name, figure.Count(needed), figure.Count(measured)))
	}
	return check
}

// farFromMissing reports whether the limit is so generous, as in a smoke test, that half the usual latencies prove it.
func (l Limit) farFromMissing(run *result.Run) bool {
	const headroom = 10
	return l.operator[0] == '<' && 2*run.Histogram.Count() >= l.minLatencies() && l.holds(headroom*float64(run.Histogram.Max()))
}

// holdsForSuccesses reports whether the limit is met even if the failures were the fastest requests.
func (l Limit) holdsForSuccesses(run *result.Run) bool {
	timed := float64(run.Histogram.Count())
	succeeded := min(float64(run.Succeeded), timed)
	switch {
	case run.FailedShare() <= negligibleFailures:
		return true
	case run.MostlyFailed():
		return false
	case l.name == "rate":
		return l.holds(run.Goodput)
	case l.name == "mean":
		return l.holds(float64(run.Histogram.Mean()) * timed / succeeded)
	case l.quantile > 0:
		return l.holds(float64(run.Histogram.Quantile(1 - (1-l.quantile)*succeeded/timed)))
	}
	return true
}

// reviewMiss makes a missed check inconclusive if the load tester or an interruption may have caused the miss.
func (l Limit) reviewMiss(check result.Check, run, figures *result.Run) result.Check {
	switch {
	case l.unit == perSecond && (run.GeneratorSaturated() || run.GeneratorMissedRate()):
		return inconclusive(check, generatorAdvice)
	case l.holdsWithoutLag(run, figures):
		return inconclusive(check, "the load tester sent late by more than the limit was missed by; give it more cores, or share the load with --shard")
	case run.Partial && l.needsWholeRun():
		return inconclusive(check, partialAdvice)
	}
	return check
}

// holdsWithoutLag reports whether an upper limit on latency is met once the load tester's own lateness is taken off.
func (l Limit) holdsWithoutLag(run, figures *result.Run) bool {
	if l.unit != nanoseconds || l.operator[0] != '<' || !run.GeneratorLate(cmp.Or(l.quantile, 1)) {
		return false
	}
	return l.holds(float64(l.latency(&figures.Histogram) - l.latency(&run.Generator.LagHistogram)))
}

// needsWholeRun reports whether a run could miss the limit only because it was cut short.
func (l Limit) needsWholeRun() bool {
	return l.unit == perSecond || l.unit == count && !l.countsFailures()
}

// durationFlag writes a time as -d takes it, rounded up.
func durationFlag(seconds float64) string {
	if seconds > 2*time.Minute.Seconds() {
		return fmt.Sprintf("-d %.0fm", math.Ceil(seconds/60))
	}
	return fmt.Sprintf("-d %.0fs", math.Ceil(seconds))
}
