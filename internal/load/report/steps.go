package report

import (
	"strings"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

// liveSteps is how many steps fit on the screen below the rest of the live view.
const liveSteps = 10

func stepTable(steps []result.Step) page.Table {
	table := page.Table{Columns: append([]page.Column{{Heading: "Step"}}, numbers("Count", "Rate", "Failed", "p50", "p99", "max")...)}
	for i := range steps {
		run := steps[i].AsRun()
		row := append(cells(steps[i].Name, figure.Count(run.Requests), perSecond(run.Rate)), failedShare(run))
		l := run.Latency
		table.Rows = append(table.Rows, append(row, cells(latency(run, l.P50), latency(run, l.P99), latency(run, l.Max))...))
	}
	return table
}

func stepLines(steps []result.Step) []terminal.Line {
	const nameWidth = 24
	if len(steps) == 0 {
		return nil
	}
	table := stepTable(steps)
	for _, row := range table.Rows {
		row[0].Text = printable.Clip(row[0].Text, nameWidth)
	}
	return table.Lines()
}

func stepCards(steps []result.Step) []page.Card {
	if len(steps) == 0 {
		return nil
	}
	return []page.Card{{Title: "Steps", Note: "without think time", Wide: true, Content: stepTable(steps)}}
}

func stackLines(stack string) []terminal.Line {
	if stack == "" {
		return nil
	}
	lines := []terminal.Line{{terminal.Red.Of("The first panic")}}
	for line := range strings.SplitSeq(strings.ReplaceAll(stack, "\t", "    "), "\n") {
		lines = append(lines, terminal.Line{terminal.Plain.Of(printable.Line(line))})
	}
	return lines
}

func stackCards(stack string) []page.Card {
	if stack == "" {
		return nil
	}
	table := page.Table{Columns: []page.Column{{Heading: "Function"}, {Heading: "Place"}}}
	for frame := range strings.SplitSeq(strings.ReplaceAll(stack, "\n\t", "\t"), "\n") {
		function, place, _ := strings.Cut(frame, "\t")
		table.Rows = append(table.Rows, []page.Text{page.Plain.Of(function), page.Muted.Of(place)})
	}
	return []page.Card{{Title: "The first panic", Wide: true, Content: table}}
}
