// Package causalreport shows a causal profile: on a terminal, as JSON, and as one HTML file.
package causalreport

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/experiment"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

var verdicts = map[experiment.Verdict]page.Text{
	experiment.Helps:      page.Good.Of("helps"),
	experiment.Little:     page.Muted.Of("little gain"),
	experiment.Hurts:      page.Bad.Of("hurts"),
	experiment.Unclear:    page.Caution.Of("cannot tell"),
	experiment.NeverRan:   page.Muted.Of("never ran"),
	experiment.Unmeasured: page.Caution.Of("not measured"),
}

// tenths rounds a share to a tenth of a percent, with no negative zero.
func tenths(share float64) float64 { return float64(int(math.Round(1000*share))) / 10 }

func percent(share float64) string { return fmt.Sprintf("%.1f%%", tenths(share)) }

func wholePercent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func interval(p experiment.Point) string {
	return fmt.Sprintf("%.1f to %.1f", tenths(p.Low), tenths(p.High))
}

// label names a target, and for a line also its function.
func label(t experiment.Target) string {
	if t.Kind == experiment.Line {
		return t.Name() + " in " + experiment.Target{Function: t.Function}.Name()
	}
	return t.Name()
}

// measured names the quantity that a gain lowers.
func measured(m experiment.Measure) string {
	if m.Kind == experiment.Latency {
		return fmt.Sprintf("the mean latency of %q", m.Name)
	}
	return fmt.Sprintf("the time for each of %q", m.Name)
}

func baseline(m experiment.Measure) string {
	if m.Kind == experiment.Latency {
		return figure.Milliseconds(m.Milliseconds)
	}
	return figure.Number(1000/m.Milliseconds) + "/s"
}

func facts(r *experiment.Report) []string {
	took := time.Duration(r.DurationSeconds * float64(time.Second)).Round(100 * time.Millisecond)
	return []string{figure.Duration(took), figure.Count(uint64(r.Experiments)) + " experiments", r.GoVersion}
}

func table(r *experiment.Report, name func(experiment.Target) string) page.Table {
	table := page.Table{Columns: []page.Column{
		{Heading: "target"}, {Heading: "CPU", Number: true}, {Heading: "at 25%", Number: true}, {Heading: "at 50%", Number: true},
		{Heading: "95% interval", Number: true}, {},
	}}
	for _, t := range r.Targets {
		verdict := verdicts[t.Verdict]
		quarter, half, between := page.Muted.Of("-"), page.Muted.Of("-"), page.Muted.Of("-")
		if p, ok := t.At(experiment.Headline); ok {
			quarter = page.Plain.Of(percent(t.Points[0].Gain))
			half = verdict.Tone.Of(percent(p.Gain))
			between = page.Muted.Of(interval(p))
		}
		if showsUnderestimate(t) {
			verdict.Text += " *"
		}
		table.Rows = append(table.Rows, []page.Text{page.Plain.Of(name(t)), page.Plain.Of(percent(t.Share)), quarter, half, between, verdict})
	}
	return table
}

func showsUnderestimate(t experiment.Target) bool { return t.Underestimated && len(t.Points) > 0 }

func legend(r *experiment.Report) string {
	return "How far " + measured(r.Measure) + " would fall, if a target took 25% or 50% less time."
}

// headline sums up the report in one sentence.
func headline(r *experiment.Report) page.Text {
	first := r.Targets[0]
	p, _ := first.At(experiment.Headline)
	switch {
	case first.Verdict == experiment.Helps:
		tone := page.Good
		if len(r.Warnings) > 0 { // the prediction may be spoilt
			tone = page.Caution
		}
		return tone.Of(fmt.Sprintf("Start with %s: halving its time would gain about %s.", label(first), wholePercent(p.Gain)))
	case has(r, experiment.Unclear) || has(r, experiment.Unmeasured):
		return page.Caution.Of("The data cannot tell whether any of these would help.")
	case !has(r, experiment.Little) && !has(r, experiment.Hurts):
		return page.Caution.Of("None of these ran, so nothing was measured. Send load that reaches them, or name others with --func.")
	}
	return page.Plain.Of("None of these would gain much: the limit lies in other code, or in waiting.")
}

func has(r *experiment.Report, verdict experiment.Verdict) bool {
	return slices.ContainsFunc(r.Targets, func(t experiment.Target) bool { return t.Verdict == verdict })
}

func notes(r *experiment.Report) (notes []string) {
	if slices.ContainsFunc(r.Targets, showsUnderestimate) {
		notes = append(notes, "* Underestimated: it allocates, and allocating less would also save work in the collector.")
	}
	if has(r, experiment.Unclear) || has(r, experiment.Unmeasured) {
		notes = append(notes, "A longer -d, or --func for a few targets, narrows the intervals.")
	}
	if others := r.Measure.Others; len(others) > 0 {
		notes = append(notes, "--point measures another marker: "+strings.Join(others, ", ")+".")
	}
	return notes
}
