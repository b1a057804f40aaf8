package report

import (
	"slices"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// This file says what a sweep or a search found.

const testerWasLimit = "The load tester itself was the limit, so the server may take more. Give it more cores, or share the load with --shard."

// findHighestRate describes the result of a search. Tries above the highest rate are meant to miss.
func (v *sweepView) findHighestRate(sweep *result.Sweep) {
	v.marked = sweep.HighestRate()
	v.mark = "highest rate"
	if v.marked == nil {
		v.finding.Headline = page.Bad.Of("No rate kept every check.")
		if sweep.SearchOutcome() == result.Inconclusive {
			v.finding = page.Verdict{Headline: page.Caution.Of("Could not tell whether any rate keeps every check."), Details: adviceOf(v.checks(v.runs))}
		}
		return
	}
	rate, next := perSecond(v.marked.Settings.Rate), v.lowestMissedTry()
	switch {
	case sweep.Partial():
		v.mark = "highest so far"
		v.finding.Headline = page.Caution.Of("Could not tell the highest rate: the search was cut short, with " + rate + " kept so far.")
	case next == nil:
		v.finding.Headline = page.Good.Of("Every check was kept at " + rate + ", the highest rate that was tried.")
	case result.OutcomeOf(next.Checks) == result.Inconclusive:
		v.finding.Headline = page.Caution.Of("The highest rate is at least " + rate + "; above that, the search could not tell.")
		v.finding.Details = adviceOf(next.Checks)
	default:
		v.finding.Headline = page.Good.Of("The highest rate that kept every check is " + rate + ".")
		limit := notPassed(next.Checks)[0]
		v.finding.Details = []string{"At " + perSecond(next.Settings.Rate) + ", " + limit.Expression + " no longer held: " + limit.Actual + "."}
	}
}

// lowestMissedTry returns the lightest try above the marked one, or nil.
func (v *sweepView) lowestMissedTry() *result.Run {
	for _, run := range v.runs {
		if v.marked != nil && run.Settings.Rate > v.marked.Settings.Rate && !result.Passed(run.Checks) {
			return run
		}
	}
	return nil
}

func (v *sweepView) findKnee(sweep *result.Sweep) {
	knee := sweep.Knee()
	saturated := func(run *result.Run) bool { return run.GeneratorSaturated() && result.CompareLoad(run, knee) >= 0 }
	switch {
	case !slices.ContainsFunc(v.runs, func(run *result.Run) bool { return run.Succeeded > 0 }):
		v.finding.Headline = page.Bad.Of("No request succeeded.")
	case knee == nil && sweep.Partial():
		v.finding.Headline = page.Caution.Of("Could not tell where throughput stops growing: the sweep was cut short.")
	case knee == nil:
		v.finding.Headline = page.Plain.Of("Throughput was still growing at the heaviest load; try a heavier one.")
	case knee.Settings.Rate > 0 && !knee.RateMissed && knee.Goodput >= 0.95*knee.Rate:
		v.marked = knee
		v.mark = "keeps the rate"
		v.finding.Headline = page.Plain.Of("The asked rate is kept at " + v.name(knee) + ". To see where throughput stops growing, leave out -R.")
	case slices.ContainsFunc(v.runs, saturated):
		v.finding.Headline = page.Caution.Of("Could not tell where the server's throughput stops growing.")
		v.finding.Details = []string{testerWasLimit}
	default:
		v.marked = knee
		v.mark = "stops growing"
		v.finding.Headline = page.Plain.Of("Throughput stops growing at " + v.name(knee) + ", which is within 5% of the best.")
	}
}

// verdict leads with the checks of a sweep, all of which must pass.
func (v *sweepView) verdict() page.Verdict {
	checks := v.judged()
	if v.search || len(checks) == 0 || result.Passed(checks) && v.finding.Headline.Tone != page.Plain {
		return v.finding
	}
	verdict := checksVerdict(checks)
	verdict.Details = slices.Concat(verdict.Details, []string{v.finding.Headline.Text}, v.finding.Details)
	return verdict
}

// judged returns the checks that decide the outcome: of a search that found a rate, only those at that rate, and of
// one that was cut short, none.
func (v *sweepView) judged() []result.Check {
	switch {
	case v.search && result.NewSweep(v.runs...).Partial():
		return nil
	case v.search && v.marked != nil:
		return v.checks([]*result.Run{v.marked})
	}
	return v.checks(v.runs)
}
