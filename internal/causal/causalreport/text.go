package causalreport

import (
	"io"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/experiment"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/printable"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

const (
	screenWidth = 79
	nameWidth   = 52
)

// WriteText prints the ranked table.
func WriteText(w io.Writer, r *experiment.Report) error {
	about := append([]string{r.Measure.Kind + " " + baseline(r.Measure)}, facts(r)...)
	second := terminal.Line{terminal.Faint.Of(strings.Join(about, " · "))}
	if r.Partial {
		second = append(terminal.Line{terminal.Yellow.Of("partial"), terminal.Faint.Of(" · ")}, second...)
	}
	lines := []terminal.Line{{terminal.Bold.Of(printable.Clip("Causal profile of "+r.Program, screenWidth))}, second}
	paragraph := func(label, text terminal.Span) {
		lines = append(append(lines, nil), terminal.Wrap(label, text, screenWidth)...)
	}
	paragraph(terminal.Span{}, terminal.Plain.Of(legend(r)))
	lines = append(append(lines, nil), table(r, func(t experiment.Target) string { return printable.Clip(label(t), nameWidth) }).Lines()...)
	paragraph(terminal.Span{}, terminal.Bold.Of(headline(r).Text))
	for _, note := range notes(r) {
		lines = append(lines, terminal.Wrap(terminal.Span{}, terminal.Faint.Of(note), screenWidth)...)
	}
	for _, warning := range r.Warnings {
		paragraph(terminal.Yellow.Of("Warning  "), terminal.Plain.Of(warning))
	}
	return terminal.New(w).Print(lines)
}

// ProgressBar is the live view of a run that lasts for a planned time.
func ProgressBar(s experiment.Status, planned time.Duration) []terminal.Line {
	clock := figure.Duration(s.Elapsed.Truncate(time.Second)) + " of " + figure.Duration(planned)
	return []terminal.Line{
		append(terminal.Bar(min(float64(s.Elapsed)/float64(planned), 1), 36), terminal.Plain.Of("  "+clock)),
		{terminal.Faint.Of(printable.Clip(s.Doing, screenWidth))},
	}
}
