package report

import (
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/chart"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

func runPage(run *result.Run) *page.Page {
	spans := spansOf(run, chartPoints)
	curve := chart.Series{Name: "latency", Colour: chart.Violet, Filled: true, Points: percentileCurve(&run.Histogram)}
	return &page.Page{
		Kind: "Load test", Title: title(run.Settings), Facts: withStart(runFacts(run), run),
		Badges: badges(run.Partial), Verdict: runVerdict(run), Tiles: runTiles(run), Warnings: run.Warnings,
		Cards: slices.Concat(checkCards(run.Checks), stepCards(run.Steps), []page.Card{
			{Title: "Rate", Note: strings.ToLower(countedNoun(run.Settings)) + " that ended in each second", Wide: true, Content: rateChart(run, spans)},
			{Title: "Latency", Note: "by when the request ended", Wide: true, Content: latencyChart(run, spans)},
			{Title: "Latency by percentile", Content: percentileChart(curve)},
			{Title: "Percentiles", Note: "each within 1% of a measured value", Content: percentileTable(run)},
		}, errorCards(run), stackCards(run.PanicStack), []page.Card{
			{Title: "Statuses", Content: countsTable("Status", run.Status, run.Requests)},
			{Title: "Settings and cost", Content: settingsTable(run)},
		}),
	}
}

func runTiles(run *result.Run) []page.Tile {
	l := run.Latency
	latencyTile := func(name string, ms float64, noteName string, noteMS float64) page.Tile {
		return page.Tile{Name: name, Value: page.Plain.Of(latency(run, ms)), Note: noteName + " " + latency(run, noteMS)}
	}
	return []page.Tile{
		{Name: "Rate", Value: page.Plain.Of(perSecond(run.Rate)), Note: "goodput " + perSecond(run.Goodput)},
		{Name: countedNoun(run.Settings), Value: page.Plain.Of(figure.Count(run.Requests)), Note: "in " + figure.Duration(run.Duration())},
		{Name: "Failed", Value: failedShare(run), Note: figure.Count(run.Failed) + " of them"},
		latencyTile("Latency p50", l.P50, "p90", l.P90),
		latencyTile("Latency p99", l.P99, "max", l.Max),
	}
}

func badges(partial bool) []page.Text {
	if !partial {
		return nil
	}
	return []page.Text{page.Caution.Of("Partial")}
}

func checkCards(checks []result.Check) []page.Card {
	if len(checks) == 0 {
		return nil
	}
	table := page.Table{Columns: []page.Column{{Heading: "Limit"}, {Heading: "Measured"}, {Heading: "Outcome", Number: true}}}
	for _, check := range checks {
		table.Rows = append(table.Rows, append(cells(check.Expression, check.Actual), outcomeWords[check.Outcome()]))
	}
	return []page.Card{{Title: "Checks", Wide: true, Content: table}}
}

func percentileTable(run *result.Run) page.Table {
	table := page.Table{Columns: []page.Column{{}, {Number: true}}}
	l := run.Latency
	names := []string{"min", "mean", "p50", "p90", "p99", "p99.9", "max"}
	for i, ms := range []float64{l.Min, l.Mean, l.P50, l.P90, l.P99, l.P999, l.Max} {
		table.Rows = append(table.Rows, cells(names[i], latency(run, ms)))
	}
	return table
}

func countsTable(heading string, counts map[string]uint64, requests uint64) page.Table {
	table := page.Table{Columns: append([]page.Column{{Heading: heading}}, numbers("Requests", "Share")...)}
	for _, name := range byCount(counts) {
		share := float64(counts[name]) / float64(max(requests, 1))
		table.Rows = append(table.Rows, cells(name, figure.Count(counts[name]), figure.Percent(share)))
	}
	if len(counts) == 0 {
		table.Rows = append(table.Rows, []page.Text{page.Muted.Of("No replies came.")})
	}
	return table
}

func errorCards(run *result.Run) []page.Card {
	if len(run.Errors) == 0 {
		return nil
	}
	table := countsTable("Cause", run.Errors, run.Requests)
	table.Columns = append(table.Columns, page.Column{Heading: "Example"})
	for i, cause := range byCount(run.Errors) {
		table.Rows[i][0].Tone = page.Bad
		table.Rows[i] = append(table.Rows[i], page.Muted.Of(run.ErrorSamples[cause]))
	}
	return []page.Card{{Title: "Errors", Wide: true, Content: table}}
}

func settingsTable(run *result.Run) page.Table {
	table := page.Table{Columns: make([]page.Column, 2)}
	add := func(name, value string, isSet bool) {
		if isSet {
			table.Rows = append(table.Rows, []page.Text{page.Muted.Of(name), page.Plain.Of(value)})
		}
	}
	s := run.Settings
	for _, header := range s.Headers {
		add("Header", header, true)
	}
	add("Body", figure.Bytes(float64(s.BodyBytes)), s.BodyBytes > 0)
	add("Pace", "closed loop: each reply frees the next request", s.Rate == 0 && s.Connections > 0)
	add("Pace", perSecond(s.Rate)+", with latency from the planned send", s.Rate > 0)
	add("Ramp", timeAxis.Format(s.RampSeconds), s.RampSeconds > 0)
	add("Warm-up", timeAxis.Format(s.WarmupSeconds), s.WarmupSeconds > 0)
	add("Timeout", timeAxis.Format(s.TimeoutSeconds), s.TimeoutSeconds > 0)
	add("Traffic", traffic(run), run.Bytes != result.Bytes{})
	add("Generator", generatorSummary(run.Generator), generatorSummary(run.Generator) != "")
	return table
}
