package report

import (
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/chart"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

// sweepView is a sweep in order of load, with what changes from run to run and what it found.
type sweepView struct {
	runs       []*result.Run
	dimensions []dimension
	// search says that the runs are tries for the highest rate.
	search  bool
	marked  *result.Run
	mark    string
	finding page.Verdict
}

// A dimension is a setting that a sweep may vary.
type dimension struct {
	flag, name string
	value      func(result.Settings) float64
}

func newSweepView(sweep *result.Sweep) sweepView {
	v := sweepView{runs: slices.SortedStableFunc(slices.Values(sweep.Runs), result.CompareLoad)}
	dimensions := []dimension{
		{"-c", "connections", func(s result.Settings) float64 { return float64(s.Connections) }},
		{"-m", "streams", func(s result.Settings) float64 { return float64(s.Streams) }},
		{"-R", "requests per second asked", func(s result.Settings) float64 { return s.Rate }},
	}
	for _, k := range dimensions {
		if slices.ContainsFunc(v.runs, func(run *result.Run) bool { return k.value(run.Settings) != k.value(v.runs[0].Settings) }) {
			v.dimensions = append(v.dimensions, k)
		}
	}
	// Only a search is shown as a sweep when it has one run.
	v.search = len(v.runs[0].Checks) > 0 && (sweep.IsSearch() || len(v.runs) == 1)
	if v.search {
		v.dimensions = dimensions[2:]
		v.findHighestRate(sweep)
		return v
	}
	if v.dimensions == nil {
		v.dimensions = dimensions[:1]
	}
	v.findKnee(sweep)
	return v
}

// name gives the flags that set a run apart from the others.
func (v *sweepView) name(run *result.Run) string {
	var flags []string
	for _, k := range v.dimensions {
		flags = append(flags, k.flag, strconv.FormatFloat(k.value(run.Settings), 'f', -1, 64))
	}
	return strings.Join(flags, " ")
}

func (v *sweepView) facts() []string {
	shared := v.runs[0].Settings
	for _, run := range v.runs {
		if run.Settings.Connections != shared.Connections {
			shared.Connections = 0
		}
		if run.Settings.Streams != shared.Streams {
			shared.Streams = 0
		}
		if run.Settings.Rate != shared.Rate {
			shared.Rate = 0
		}
	}
	return append(loadFacts(shared), figure.Plural(len(v.runs), "run"))
}

func (v *sweepView) table() page.Table {
	var table page.Table
	for _, k := range v.dimensions {
		table.Columns = append(table.Columns, numbers(k.flag)...)
	}
	table.Columns = append(append(table.Columns, numbers("Rate", "p50", "p99", "max", "Failed")...), page.Column{})
	for _, run := range v.runs {
		var row []page.Text
		for _, k := range v.dimensions {
			row = append(row, page.Plain.Of(figure.Number(k.value(run.Settings))))
		}
		l := run.Latency
		row = append(row, cells(perSecond(run.Rate), latency(run, l.P50), latency(run, l.P99), latency(run, l.Max))...)
		table.Rows = append(table.Rows, append(row, failedShare(run), v.remark(run)))
	}
	return table
}

func (v *sweepView) remark(run *result.Run) page.Text {
	outcome := result.OutcomeOf(run.Checks)
	switch {
	case run.Partial:
		return page.Caution.Of("partial")
	case outcome == result.Missed && v.search && v.marked != nil:
		return page.Muted.Of("too high")
	case outcome != result.Held:
		return outcomeWords[outcome]
	case run == v.marked:
		return page.Good.Of("← " + v.mark)
	}
	return page.Text{}
}

// checks returns the checks of some runs, each named after its run.
func (v *sweepView) checks(runs []*result.Run) (checks []result.Check) {
	for _, run := range runs {
		for _, check := range run.Checks {
			check.Actual += " at " + v.name(run)
			checks = append(checks, check)
		}
	}
	return checks
}

// warnings gives each warning once, behind the runs that it concerns.
func (v *sweepView) warnings() []string {
	var warnings []string
	names := map[string][]string{}
	next := v.lowestMissedTry()
	for _, run := range v.runs {
		if v.search && v.marked != nil && run != v.marked && run != next {
			continue // it has no bearing on the answer
		}
		for _, warning := range run.Warnings {
			names[warning] = append(names[warning], v.name(run))
			if len(names[warning]) == 1 {
				warnings = append(warnings, warning)
			}
		}
	}
	for i, warning := range warnings {
		if len(names[warning]) < len(v.runs) {
			warnings[i] = "at " + strings.Join(names[warning], ", ") + ": " + warning
		}
	}
	return warnings
}

// total holds the failures of all runs.
func (v *sweepView) total() *result.Run {
	total := &result.Run{Errors: map[string]uint64{}, ErrorSamples: map[string]string{}}
	for _, run := range v.runs {
		total.Requests += run.Requests
		total.Partial = total.Partial || run.Partial
		for cause, n := range run.Errors {
			total.Errors[cause] += n
			total.ErrorSamples[cause] = run.ErrorSamples[cause]
		}
	}
	return total
}

func sweepText(sweep *result.Sweep) []terminal.Line {
	v := newSweepView(sweep)
	total := v.total()
	checks := briefCheckLines(v.judged())
	if !v.search {
		checks = append(checks, adviceLines(v.judged())...)
	}
	return slices.Concat(
		heading(title(v.runs[0].Settings), v.facts(), total.Partial), v.table().Lines(),
		paragraph(v.finding.Lines(screenWidth)), paragraph(errorLines(total, 3)), paragraph(checks), paragraph(warningLines(v.warnings())))
}

func sweepPage(sweep *result.Sweep) *page.Page {
	v := newSweepView(sweep)
	total := v.total()
	goodput := v.chart("Goodput by load", rateAxis, chart.Series{
		Name: "goodput", Colour: chart.Blue, Filled: true, Points: v.points(func(r *result.Run) float64 { return r.Goodput }),
	})
	latencies := v.chart("Latency by load", latencyAxis,
		chart.Series{Name: "p99", Colour: chart.Amber, Points: v.points(func(r *result.Run) float64 { return r.Latency.P99 })},
		chart.Series{Name: "p50", Colour: chart.Blue, Points: v.points(func(r *result.Run) float64 { return r.Latency.P50 })})
	kind, checks := "Load sweep", notPassed(v.judged())
	if v.search {
		kind, checks = "Highest rate", v.judged()
	}
	return &page.Page{
		Kind: kind, Title: title(v.runs[0].Settings), Facts: withStart(v.facts(), sweep.Runs[0]),
		Badges: badges(total.Partial), Verdict: v.verdict(), Tiles: v.tiles(), Warnings: v.warnings(),
		Cards: slices.Concat([]page.Card{
			{Title: "Throughput", Note: "successes in each second, by load", Content: goodput},
			{Title: "Latency", Note: "by load", Content: latencies},
			{Title: "Runs", Wide: true, Content: v.table()},
		}, checkCards(checks), errorCards(total)),
	}
}

func (v *sweepView) tiles() []page.Tile {
	run := v.runs[len(v.runs)-1]
	where := page.Tile{Name: "Load", Value: page.Plain.Of(v.name(run)), Note: "the heaviest load"}
	if v.marked != nil {
		run = v.marked
		where.Value = page.Plain.Of(v.name(v.marked))
		where.Note = v.mark
	}
	return append([]page.Tile{where}, slices.Delete(runTiles(run), 1, 2)...)
}

func (v *sweepView) points(of func(*result.Run) float64) (points []chart.Point) {
	for i, run := range v.runs {
		if run.HasLatency() {
			points = append(points, chart.Point{X: float64(i), Y: of(run)})
		}
	}
	return points
}

// chart spaces the runs evenly, since loads usually grow by a factor.
func (v *sweepView) chart(label string, y chart.Axis, series ...chart.Series) chart.Lines {
	var names []string
	for _, k := range v.dimensions {
		names = append(names, k.name+" ("+k.flag+")")
	}
	x := chart.Axis{
		Title:  strings.Join(names, " × ") + ", a step for each run",
		Format: func(i float64) string { return v.name(v.runs[int(i)]) },
		Tick: func(i float64) string {
			var values []string
			for _, k := range v.dimensions {
				values = append(values, figure.Short(k.value(v.runs[int(i)].Settings)))
			}
			return strings.Join(values, "×")
		},
	}
	maxTicks := 8 / len(v.dimensions)
	for i := 0; i < len(v.runs); i += (len(v.runs) + maxTicks - 1) / maxTicks {
		x.Ticks = append(x.Ticks, float64(i))
	}
	lines := chart.Lines{Label: label, X: x, Y: y, Series: series, Until: float64(len(v.runs) - 1)}
	if i := slices.Index(v.runs, v.marked); i >= 0 {
		lines.Marks = []chart.Mark{{X: float64(i), Text: v.mark}}
	}
	return lines
}
