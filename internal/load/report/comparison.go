package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/chart"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

// A comparedFigure is one row of a comparison.
type comparedFigure struct {
	name, first, second string
	stats.Ratio
}

func comparedFigures(c *result.Comparison) []comparedFigure {
	a, b := c.First, c.Second
	return []comparedFigure{
		{"rate", perSecond(a.Rate), perSecond(b.Rate), c.Rate},
		{"p50", latency(a, a.Latency.P50), latency(b, b.Latency.P50), c.P50},
		{"p99", latency(a, a.Latency.P99), latency(b, b.Latency.P99), c.P99},
	}
}

func (c comparedFigure) change() string {
	if c.Ratio.Ratio == 0 {
		return noValue
	}
	return figure.Change(c.Ratio.Ratio)
}

func (c comparedFigure) interval() string {
	if !c.Bounded() {
		return "too little data"
	}
	return figure.Change(c.Low) + " to " + figure.Change(c.High)
}

// largeButUnclear reports whether the measured change is too large to pass over, although it is not proved.
func (c comparedFigure) largeButUnclear() bool {
	const large = 1.25
	return c.Verdict == stats.Unclear && c.Ratio.Ratio > 0 && max(c.Ratio.Ratio, 1/c.Ratio.Ratio) > large
}

var verdictTones = map[stats.Verdict]page.Tone{stats.Better: page.Good, stats.Worse: page.Bad, stats.Unclear: page.Muted}

func (c comparedFigure) tone() page.Tone { return verdictTones[c.Verdict] }

func comparisonTable(c *result.Comparison) page.Table {
	table := page.Table{Columns: append([]page.Column{{Heading: "Figure"}}, numbers("First", "Second", "Change", "95% interval", "Verdict")...)}
	for _, row := range comparedFigures(c) {
		table.Rows = append(table.Rows, append(cells(row.name, row.first, row.second, row.change()),
			page.Muted.Of(row.interval()), row.tone().Of(string(row.Verdict))))
	}
	failed := append(cells("failed"), failedShare(c.First), failedShare(c.Second), page.Text{}, page.Text{}, page.Text{})
	if c.First.Failed+c.Second.Failed > 0 {
		f := c.Failed
		failed[3] = page.Plain.Of(fmt.Sprintf("%+.1f pts", 100*f.Rise))
		failed[4] = page.Muted.Of(fmt.Sprintf("%+.1f to %+.1f", 100*f.Low, 100*f.High))
		failed[5] = verdictTones[f.Verdict].Of(string(f.Verdict))
	}
	table.Rows = append(table.Rows, failed)
	return table
}

// sideName says what was loaded, and for a saved run from which file.
func sideName(run *result.Run) string {
	switch {
	case run.Source == "":
		return run.Settings.Target
	case run.Settings.Target == "":
		return run.Source
	}
	return run.Source + " (" + run.Settings.Target + ")"
}

// sidesTable describes each side separately, since saved runs may differ in any setting.
func sidesTable(c *result.Comparison) page.Table {
	table := page.Table{Columns: []page.Column{{Heading: "Side"}, {Heading: "Target"}, {Heading: "Load"}, {Heading: "Outcomes"}}}
	for i, run := range []*result.Run{c.First, c.Second} {
		outcomes := map[string]uint64{}
		maps.Copy(outcomes, run.Status)
		maps.Copy(outcomes, run.Errors)
		load := strings.Join(withStart(runFacts(run), run), " · ")
		table.Rows = append(table.Rows, cells([...]string{"first", "second"}[i], sideName(run), load, countsLine(outcomes)))
	}
	return table
}

func comparisonMethod(c *result.Comparison) string {
	if c.Pairs > 0 {
		return figure.Plural(c.Pairs, "pair") + " of alternating slices, " + figure.Duration(c.First.Duration()) + " for each side"
	}
	return "separate runs of " + figure.Duration(c.First.Duration()) + " and " + figure.Duration(c.Second.Duration())
}

func comparisonText(c *result.Comparison) []terminal.Line {
	return slices.Concat([]terminal.Line{
		labelled("First", terminal.Bold.Of(printable.Clip(sideName(c.First), valueWidth))),
		labelled("Second", terminal.Bold.Of(printable.Clip(sideName(c.Second), valueWidth))),
		labelled("", terminal.Faint.Of(comparisonMethod(c))),
	}, paragraph(comparisonTable(c).Lines()), paragraph(changeVerdict(c).Lines(screenWidth)),
		paragraph(checkLines(c.Checks)), adviceLines(c.Checks), paragraph(warningLines(c.Warnings)))
}

func comparisonPage(c *result.Comparison) *page.Page {
	p := &page.Page{
		Kind: "Comparison", Title: sideName(c.First) + " → " + sideName(c.Second), Facts: []string{comparisonMethod(c)},
		Badges: badges(c.First.Partial || c.Second.Partial), Verdict: comparisonVerdict(c), Warnings: c.Warnings,
	}
	if c.UnlikeSettings() == "" {
		p.Facts = append(loadFacts(c.Second.Settings), p.Facts...)
	}
	for _, row := range comparedFigures(c) {
		name := row.name + " · " + string(row.Verdict)
		p.Tiles = append(p.Tiles, page.Tile{Name: name, Value: row.tone().Of(row.change()), Note: row.first + " → " + row.second})
	}
	failed := page.Tile{Name: "failed", Value: failedShare(c.Second), Note: failedShare(c.First).Text + " → " + failedShare(c.Second).Text}
	if c.Failed.Verdict != stats.Unclear {
		failed.Name += " · " + string(c.Failed.Verdict)
	}
	p.Tiles = append(p.Tiles, failed)

	percentiles := percentileChart(sides(percentileCurve(&c.First.Histogram), percentileCurve(&c.Second.Histogram))...)
	p50 := sidesOverTime(c, "p50", latencyAxis, quantileOf(0.5))
	p99 := sidesOverTime(c, "p99", latencyAxis, quantileOf(0.99))
	shareScale(&p50, &p99)
	p.Cards = append(checkCards(c.Checks),
		page.Card{Title: "Change", Note: "where an interval crosses zero, noise may explain it", Wide: true, Content: changeChart(c)},
		page.Card{Title: "Rate", Note: "over time", Content: sidesOverTime(c, "Rate", rateAxis, rateOf)},
		page.Card{Title: "Latency by percentile", Content: percentiles},
		page.Card{Title: "Latency p50", Note: "over time", Content: p50},
		page.Card{Title: "Latency p99", Note: "over time", Content: p99})
	if c.First.Failed+c.Second.Failed > 0 {
		p.Cards = append(p.Cards, page.Card{Title: "Failures", Note: "over time", Wide: true, Content: sidesOverTime(c, "Failures", rateAxis, failuresOf)})
	}
	p.Cards = append(p.Cards,
		page.Card{Title: "Figures", Wide: true, Content: comparisonTable(c)},
		page.Card{Title: "What was compared", Wide: true, Content: sidesTable(c)})
	return p
}

// shareScale gives two charts one vertical scale, so that their heights can be compared by eye.
func shareScale(a, b *chart.Lines) {
	var reach []float64
	for _, series := range slices.Concat(a.Series, b.Series) {
		for _, point := range series.Points {
			reach = append(reach, point.Y)
		}
	}
	a.Y.Reach = reach
	b.Y.Reach = reach
}

func changeChart(c *result.Comparison) chart.Intervals {
	colours := map[page.Tone]chart.Colour{page.Good: chart.Green, page.Bad: chart.Red, page.Muted: chart.Grey}
	intervals := chart.Intervals{
		Label: "Changes with their 95% intervals", BandName: "95% interval",
		X: chart.Axis{Title: "change from the first to the second", Scale: chart.Ratio, Format: ratioTick},
	}
	for _, row := range comparedFigures(c) {
		if row.Ratio.Ratio == 0 {
			continue
		}
		interval := chart.Interval{Name: row.name, Colour: colours[row.tone()], Value: row.Ratio.Ratio, Low: row.Ratio.Ratio, High: row.Ratio.Ratio}
		if row.Bounded() {
			interval.Low = row.Low
			interval.High = row.High
		}
		intervals.Rows = append(intervals.Rows, interval)
	}
	return intervals
}

// ratioTick writes a small change in percent, and a large one as a factor.
func ratioTick(ratio float64) string {
	const large = 9.99
	percent := math.Round(1e4*(ratio-1)) / 100
	switch {
	case ratio >= large:
		return "×" + figure.Short(ratio)
	case ratio > 0 && 1/ratio >= large:
		return "÷" + figure.Short(1/ratio)
	case percent > 0:
		return "+" + figure.Number(percent) + "%"
	case percent < 0:
		return figure.Number(percent) + "%"
	}
	return "0%"
}

func sides(first, second []chart.Point) []chart.Series {
	return []chart.Series{{Name: "first", Colour: chart.Grey, Points: first}, {Name: "second", Colour: chart.Blue, Points: second}}
}

func sidesOverTime(c *result.Comparison, name string, y chart.Axis, of measure) chart.Lines {
	spans := c.Slices
	if c.Pairs == 0 {
		spans = [2][]result.Span{spansOf(c.First, chartPoints/2), spansOf(c.Second, chartPoints/2)}
	}
	return chart.Lines{
		Label: name + " over time", X: timeAxis, Y: y, Until: max(c.First.DurationSeconds, c.Second.DurationSeconds),
		Series: sides(overTime(spans[0], of), overTime(spans[1], of)),
	}
}
