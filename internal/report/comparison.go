package report

import (
	"cmp"
	"slices"

	"github.com/fullbore-go/fullbore/internal/chart"
	"github.com/fullbore-go/fullbore/internal/figure"
	"github.com/fullbore-go/fullbore/internal/page"
	"github.com/fullbore-go/fullbore/internal/printable"
	"github.com/fullbore-go/fullbore/internal/result"
	"github.com/fullbore-go/fullbore/internal/stats"
	"github.com/fullbore-go/fullbore/internal/terminal"
)

// contrast is one compared figure.
type contrast struct {
	name, first, second string
	stats.Ratio
}

func contrasts(c *result.Comparison) []contrast {
	a, b := c.First, c.Second
	return []contrast{
		{"Rate", perSecond(a.Rate), perSecond(b.Rate), c.Rate},
		{"p50", latency(a, a.Latency.P50), latency(b, b.Latency.P50), c.P50},
		{"p99", latency(a, a.Latency.P99), latency(b, b.Latency.P99), c.P99},
	}
}

func (c contrast) change() string {
	if c.Ratio.Ratio == 0 {
		return nothing
	}
	return figure.Change(c.Ratio.Ratio)
}

func (c contrast) interval() string {
	if !c.Bounded() {
		return "too little data"
	}
	return figure.Change(c.Low) + " to " + figure.Change(c.High)
}

func (c contrast) tone() page.Tone {
	return map[stats.Verdict]page.Tone{stats.Better: page.Good, stats.Worse: page.Bad, stats.Unclear: page.Muted}[c.Verdict]
}

func comparisonTable(c *result.Comparison) page.Table {
	table := page.Table{Columns: append([]page.Column{{Heading: "Figure"}}, numbers("First", "Second", "Change", "95% interval", "Verdict")...)}
	for _, row := range contrasts(c) {
		table.Rows = append(table.Rows, append(cells(row.name, row.first, row.second, row.change()),
			page.Muted.Of(row.interval()), row.tone().Of(string(row.Verdict))))
	}
	table.Rows = append(table.Rows, append(cells("Failed"), failedShare(c.First), failedShare(c.Second), page.Text{}, page.Text{}, page.Text{}))
	return table
}

func sideName(run *result.Run) string { return cmp.Or(run.Source, run.Settings.Target) }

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
	}, paragraph(comparisonTable(c).Lines()), paragraph(checkLines(c.Checks)), paragraph(warningLines(c.Warnings)))
}

func comparisonPage(c *result.Comparison) *page.Page {
	p := &page.Page{
		Kind: "Comparison", Title: sideName(c.First) + " → " + sideName(c.Second),
		Facts:  withStart(append(loadFacts(c.Second.Settings), comparisonMethod(c)), c.Second),
		Badges: badges(c.Checks, c.First.Partial || c.Second.Partial), Warnings: c.Warnings,
	}
	for _, row := range contrasts(c) {
		value := row.tone().Of(row.change() + " " + string(row.Verdict))
		p.Tiles = append(p.Tiles, page.Tile{Name: row.name, Value: value, Note: row.first + " → " + row.second})
	}
	curves := sides(percentileCurve(&c.First.Histogram), percentileCurve(&c.Second.Histogram))
	p.Cards = append(checkCards(c.Checks),
		page.Card{Title: "Change", Note: "where a 95% interval crosses zero, noise may explain it", Wide: true, Content: changeChart(c)},
		page.Card{Title: "Rate", Note: "over time", Content: sidesOverTime(c, "Rate", rateAxis, rateOf)},
		page.Card{Title: "Latency by percentile", Content: percentileChart(curves...)},
		page.Card{Title: "Latency p50", Note: "over time", Content: sidesOverTime(c, "p50", latencyAxis, quantileOf(0.5))},
		page.Card{Title: "Latency p99", Note: "over time", Content: sidesOverTime(c, "p99", latencyAxis, quantileOf(0.99))},
		page.Card{Title: "Figures", Wide: true, Content: comparisonTable(c)})
	return p
}

func changeChart(c *result.Comparison) chart.Intervals {
	colours := map[page.Tone]chart.Colour{page.Good: chart.Green, page.Bad: chart.Red, page.Muted: chart.Grey}
	intervals := chart.Intervals{Label: "Changes with their 95% intervals", X: chart.Axis{Format: func(change float64) string {
		if change > 0 {
			return "+" + figure.Number(100*change) + "%"
		}
		return figure.Number(100*change) + "%"
	}}}
	for _, row := range contrasts(c) {
		if row.Bounded() {
			intervals.Rows = append(intervals.Rows, chart.Interval{
				Name: row.name, Colour: colours[row.tone()], Value: row.Ratio.Ratio - 1, Low: row.Low - 1, High: row.High - 1,
			})
		}
	}
	return intervals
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
