package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/printable"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

const (
	screenWidth  = 79
	screenHeight = 23 // and one line for the prompt
	labelWidth   = 11
	valueWidth   = screenWidth - labelWidth
	sparkWidth   = 24
)

// runText fits one screen by showing fewer errors and passed checks. It never drops a warning or a missed check.
func runText(run *result.Run) []terminal.Line {
	compose := func(causes int, checks []terminal.Line) []terminal.Line {
		return slices.Concat(
			heading(title(run.Settings), runFacts(run), run.Partial), figureLines(run), errorLines(run, causes),
			costLines(run), paragraph(stepLines(run.Steps)), paragraph(checks), adviceLines(run.Checks),
			paragraph(warningLines(run.Warnings)), paragraph(stackLines(run.PanicStack)))
	}
	lines := compose(5, checkLines(run.Checks))
	// A scenario's steps and stack have no set length, and must not crowd out its errors.
	for causes := 5; len(lines) > screenHeight && !run.Settings.Scenario && causes > 0; causes-- {
		lines = compose(causes, briefCheckLines(run.Checks))
	}
	return lines
}

func heading(title string, facts []string, partial bool) []terminal.Line {
	second := terminal.Line{terminal.Faint.Of(printable.Clip(strings.Join(facts, " · "), screenWidth))}
	if partial {
		const mark = "partial"
		second = terminal.Line{terminal.Yellow.Of(mark), terminal.Faint.Of(
			printable.Clip(" · "+strings.Join(facts, " · "), screenWidth-len(mark)))}
	}
	return []terminal.Line{{terminal.Bold.Of(printable.Clip(title, screenWidth))}, second, nil}
}

func label(name string) terminal.Span {
	return terminal.Faint.Of(fmt.Sprintf("%-*s", labelWidth, name))
}

func labelled(name string, spans ...terminal.Span) terminal.Line {
	return append(terminal.Line{label(name)}, spans...)
}

func paragraph(lines []terminal.Line) []terminal.Line {
	if len(lines) == 0 {
		return nil
	}
	return append([]terminal.Line{nil}, lines...)
}

func figureLines(run *result.Run) []terminal.Line {
	rate := labelled("Rate", terminal.Bold.Of(perSecond(run.Rate)))
	if run.Failed > 0 {
		rate = append(rate, terminal.Plain.Of(" · goodput "+perSecond(run.Goodput)))
	}
	var rates []float64
	for _, span := range spansOf(run, sparkWidth) {
		rates = append(rates, span.Rate())
	}
	if len(rates) > 2 {
		rate = append(rate, terminal.Plain.Of("  "), terminal.Sparkline(rates))
	}
	lines := append([]terminal.Line{rate, requestLine(run.Settings, run.Requests, run.Failed)}, latencyLines(run)...)
	if len(run.Status) > 0 && !run.Settings.Scenario {
		lines = append(lines, labelled("Status", terminal.Plain.Of(countsLine(run.Status))))
	}
	return lines
}

func requestLine(s result.Settings, requests, failed uint64) terminal.Line {
	outcome := terminal.Plain.Of("none failed")
	if failed > 0 {
		outcome = terminal.Red.Of(figure.Count(failed) + " failed (" + figure.Percent(float64(failed)/float64(requests)) + ")")
	}
	return labelled(countedNoun(s), terminal.Bold.Of(figure.Count(requests)), terminal.Plain.Of(" · "), outcome)
}

func latencyLines(run *result.Run) []terminal.Line {
	if !run.HasLatency() {
		return []terminal.Line{labelled("Latency", terminal.Plain.Of("none was measured"))}
	}
	l := run.Latency
	names, values := labelled("Latency"), labelled("")
	for i, ms := range []float64{l.P50, l.P90, l.P99, l.P999, l.Max, l.Mean} {
		names = append(names, terminal.Faint.Of(fmt.Sprintf("%-10s", []string{"p50", "p90", "p99", "p99.9", "max", "mean"}[i])))
		values = append(values, terminal.Bold.Of(fmt.Sprintf("%-10s", figure.Milliseconds(ms))))
	}
	return []terminal.Line{names, values}
}

// countsLine lists as many of the most frequent names as fit on a line.
func countsLine(counts map[string]uint64) string {
	const roomForRest = len(" · 1,000 more")
	var parts []string
	names := byCount(counts)
	for i, name := range names {
		part := printable.Clip(name, 30) + " × " + figure.Count(counts[name])
		room := valueWidth
		if i+1 < len(names) {
			room -= roomForRest
		}
		if i > 0 && terminal.Plain.Of(strings.Join(parts, " · ")+" · "+part).Width() > room {
			parts = append(parts, figure.Number(float64(len(names)-i))+" more")
			break
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " · ")
}

// errorLines gives each cause a line with its sample, and the last line to all that are left.
func errorLines(run *result.Run, limit int) (lines []terminal.Line) {
	causes, name := byCount(run.Errors), "Errors"
	rest := map[string]uint64{}
	for i, cause := range causes {
		if len(causes) > limit && i >= limit-1 {
			rest[cause] = run.Errors[cause]
			continue
		}
		count := terminal.Red.Of(countsLine(map[string]uint64{cause: run.Errors[cause]}))
		sample := terminal.Faint.Of("  " + clipFront(run.ErrorSamples[cause], valueWidth-count.Width()-2))
		lines = append(lines, labelled(name, count, sample))
		name = ""
	}
	if len(rest) > 0 {
		lines = append(lines, labelled(name, terminal.Red.Of(countsLine(rest))))
	}
	return lines
}

// clipFront shortens an error message from the front, since its cause comes last.
func clipFront(message string, limit int) string {
	runes := []rune(printable.Line(message))
	if len(runes) <= limit {
		return string(runes)
	}
	tail := string(runes[len(runes)-max(limit-1, 0):])
	if _, whole, found := strings.Cut(tail, ": "); found {
		return whole
	}
	return "…" + tail
}

func costLines(run *result.Run) (lines []terminal.Line) {
	if run.Bytes != (result.Bytes{}) {
		lines = append(lines, labelled("Traffic", terminal.Plain.Of(traffic(run))))
	}
	if text := generatorSummary(run.Generator); text != "" {
		lines = append(lines, labelled("Generator", terminal.Plain.Of(text)))
	}
	return lines
}

func checkLines(checks []result.Check) []terminal.Line {
	var rows []terminal.Line
	for _, check := range checks {
		outcome := outcomeWords[check.Outcome()]
		outcome.Text += " "
		rows = append(rows, terminal.Line{outcome.Span(), terminal.Plain.Of(check.Expression), terminal.Faint.Of(check.Actual)})
	}
	return terminal.Columns(rows, 0, 1, 2)
}

func adviceLines(checks []result.Check) (lines []terminal.Line) {
	for _, advice := range adviceOf(checks) {
		lines = append(lines, terminal.Wrap(terminal.Yellow.Of("Not proved "), terminal.Plain.Of(advice), screenWidth)...)
	}
	return lines
}

func briefCheckLines(checks []result.Check) []terminal.Line {
	shown := notPassed(checks)
	if passed := len(checks) - len(shown); passed > 0 {
		shown = append(shown, result.Check{Passed: true, Expression: figure.Plural(passed, "check")})
	}
	return checkLines(shown)
}

func warningLines(warnings []string) (lines []terminal.Line) {
	for _, warning := range warnings {
		lines = append(lines, terminal.Wrap(terminal.Yellow.Of("Warning    "), terminal.Plain.Of(warning), screenWidth)...)
	}
	return lines
}
