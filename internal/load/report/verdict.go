package report

import (
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// This file puts the answer of a run or a comparison into a sentence.

var outcomeWords = map[result.Outcome]page.Text{
	result.Held:         page.Good.Of("✓ passed"),
	result.Inconclusive: page.Caution.Of("? inconclusive"),
	result.Missed:       page.Bad.Of("✗ missed"),
}

func checksVerdict(checks []result.Check) page.Verdict {
	if len(checks) == 0 {
		return page.Verdict{}
	}
	worst := result.OutcomeOf(checks)
	var details []string
	for _, check := range checks {
		if check.Outcome() == worst {
			details = append(details, check.Expression+": "+check.Actual)
		}
	}
	some := figure.Count(uint64(len(details))) + " of " + figure.Plural(len(checks), "check")
	const shown = 3 // the table of checks has them all
	details = details[:min(len(details), shown)]
	switch worst {
	case result.Missed:
		return page.Verdict{Headline: page.Bad.Of("✗ " + some + " missed"), Details: details}
	case result.Inconclusive:
		return page.Verdict{Headline: page.Caution.Of("Could not tell: " + some + " inconclusive"), Details: adviceOf(checks)}
	default:
		return page.Verdict{Headline: page.Good.Of("✓ " + figure.Plural(len(checks), "check") + " passed")}
	}
}

// adviceOf gives each piece of advice once, behind the first check that it concerns.
func adviceOf(checks []result.Check) (lines []string) {
	const shown = 3
	var given []string
	for _, check := range checks {
		if check.Advice != "" && len(given) < shown && !slices.Contains(given, check.Advice) {
			given = append(given, check.Advice)
			lines = append(lines, check.Expression+": "+check.Advice)
		}
	}
	return lines
}

// runVerdict looks at the run before its saved checks, since earlier releases passed runs that proved nothing.
func runVerdict(run *result.Run) page.Verdict {
	switch {
	case run.Requests == 0:
		return page.Verdict{Headline: page.Caution.Of("No requests were made.")}
	case run.Succeeded == 0:
		return page.Verdict{Headline: page.Bad.Of("No request succeeded.")}
	case run.Partial && result.Passed(run.Checks):
		return page.Verdict{Headline: page.Caution.Of("The run was cut short or lacks a shard, so its figures prove nothing of the whole.")}
	}
	return checksVerdict(run.Checks)
}

// comparisonVerdict leads with failures, then with the checks, and then with what changed.
func comparisonVerdict(c *result.Comparison) page.Verdict {
	change, checks := changeVerdict(c), checksVerdict(c.Checks)
	if len(c.Checks) == 0 {
		return change
	}
	if failureHeadline(c) != "" && result.OutcomeOf(c.Checks) != result.Held {
		change.Details = append([]string{checks.Headline.Text}, adviceOf(c.Checks)...)
		return change
	}
	if change.Headline.Tone == page.Good || change.Headline.Tone == page.Bad {
		checks.Details = append(checks.Details, change.Headline.Text)
	}
	return checks
}

// failureHeadline describes failures that outweigh any change in speed, or returns "".
func failureHeadline(c *result.Comparison) string {
	first := figure.Percent(c.First.FailedShare())
	second := figure.Percent(c.Second.FailedShare())
	switch {
	case c.Failed.Verdict == stats.Worse:
		return "The second run failed " + second + " of its requests, against " + first + " in the first."
	case c.First.MostlyFailed() && c.Second.MostlyFailed():
		return "Both runs failed: " + first + " of the first's requests, and " + second + " of the second's."
	case c.First.MostlyFailed():
		return "The first run failed " + first + " of its requests, so its speed is no baseline."
	case c.Second.MostlyFailed():
		return "The second run failed " + second + " of its requests."
	}
	return ""
}

func changeVerdict(c *result.Comparison) page.Verdict {
	changes := map[stats.Verdict][]string{}
	var doubtful []string
	for _, row := range comparedFigures(c) {
		changes[row.Verdict] = append(changes[row.Verdict], row.name+" "+row.change())
		if row.largeButUnclear() {
			doubtful = append(doubtful, row.name+" "+row.change())
		}
	}
	if c.Failed.Verdict == stats.Better {
		changes[stats.Better] = append(changes[stats.Better], "fewer failures")
	}
	better := strings.Join(changes[stats.Better], ", ")
	worse := strings.Join(changes[stats.Worse], ", ")
	var v page.Verdict
	if unlike := c.UnlikeSettings(); unlike != "" {
		v.Details = []string{"The runs differ in " + unlike + "."}
	}
	switch {
	case failureHeadline(c) != "":
		v.Headline = page.Bad.Of(failureHeadline(c))
	case worse != "" && better != "":
		v.Headline = page.Bad.Of("The second is worse in " + worse + ", and better in " + better + ".")
	case worse != "":
		v.Headline = page.Bad.Of("The second is worse: " + worse + ".")
	case c.First.Partial || c.Second.Partial:
		v.Headline = page.Caution.Of("Could not tell: a run was cut short or lacks a shard.")
	case c.Failed.Suspect:
		v.Headline = page.Caution.Of("Could not tell: failures rose to " + figure.Percent(c.Second.FailedShare()) + ", which may be chance. Run for longer.")
	case doubtful != nil:
		v.Headline = page.Caution.Of("Could not tell: noise may explain " + strings.Join(doubtful, ", ") + ". Run for longer.")
	case better != "" && v.Details != nil:
		v.Headline = page.Caution.Of("The second looks better, under other settings: " + better + ".")
	case better != "":
		v.Headline = page.Good.Of("The second is better: " + better + ".")
	case !c.Rate.Bounded() || !c.P50.Bounded():
		v.Headline = page.Caution.Of("Could not tell: too little was measured. Run for longer.")
	case c.First.GeneratorSaturated() || c.Second.GeneratorSaturated():
		v.Headline = page.Caution.Of("Could not tell: the load tester itself was the limit. Give it more cores.")
	default:
		v.Headline = page.Plain.Of("No change stands out from the noise.")
		v.Details = append(v.Details, "The intervals show how large a change the noise could hide.")
	}
	return v
}
