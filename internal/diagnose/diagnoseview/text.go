package diagnoseview

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

const (
	screenWidth = 79
	labelWidth  = 11
	valueWidth  = screenWidth - labelWidth
	// detailed is how many findings get more than their place, so that the first does not scroll away.
	detailed = 4
)

func (r *Report) text() []terminal.Line {
	heading := []terminal.Line{{terminal.Bold.Of(printable.Clip(r.Evidence.Target, screenWidth))}}
	if facts := r.facts(); len(facts) > 0 {
		heading = append(heading, terminal.Line{terminal.Faint.Of(printable.Clip(strings.Join(facts, " · "), screenWidth))})
	}
	limit := append([]terminal.Line{{label("Limit"), terminal.Bold.Of(limitName(r.Limit))}}, wrapped("", r.Why)...)
	paragraphs := [][]terminal.Line{page.Verdict{Headline: r.headline(), Details: r.clearVerdictCaveat()}.Lines(screenWidth), limit}
	for i, finding := range r.Findings {
		paragraphs = append(paragraphs, findingLines(i+1, finding))
	}
	paragraphs = slices.Concat(paragraphs, [][]terminal.Line{r.figureLines()}, r.changeParagraphs(), [][]terminal.Line{r.noteLines()})
	for _, paragraph := range paragraphs {
		if len(paragraph) > 0 {
			heading = append(append(heading, nil), paragraph...)
		}
	}
	return heading
}

func label(name string) terminal.Span {
	return terminal.Faint.Of(fmt.Sprintf("%-*s", labelWidth, name))
}

// wrapped wraps text beside a label. It keeps line breaks, and does not wrap an indented line, which is code to be copied.
func wrapped(name, text string) (lines []terminal.Line) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\n")
		if strings.HasPrefix(line, "\t") || strings.HasPrefix(line, " ") {
			lines = append(lines, terminal.Line{label(name), terminal.Cyan.Of(strings.ReplaceAll(line, "\t", "    "))})
		} else {
			lines = append(lines, terminal.Wrap(label(name), terminal.Plain.Of(line), screenWidth)...)
		}
		name = ""
	}
	return lines
}

func findingLines(rank int, f diagnose.Finding) []terminal.Line {
	lines := []terminal.Line{{terminal.Bold.Of(fmt.Sprintf("%d. %s  ", rank, findingName(f))), terminal.Yellow.Of(shareOf(f))}}
	if f.Function != "" || f.File != "" {
		lines = append(lines, terminal.Wrap(label("  At"), terminal.Cyan.Of(briefName(f.Function)+" "+relativePosition(f.Frame)), screenWidth)...)
	}
	if rank > detailed {
		return lines
	}
	for _, line := range f.Source {
		if line.Line == f.Line {
			code := strings.Join(strings.Fields(line.Text), " ")
			lines = append(lines, terminal.Line{label(""), terminal.Faint.Of("│ "), terminal.Plain.Of(printable.Clip(code, valueWidth-2))})
		}
	}
	lines = append(lines, packed("  Calls", " → ", abridged(callees(f))...)...)
	var related []string
	for _, site := range f.Related {
		related = append(related, site.Role+" "+briefPlace(site.Frame)+siteShare(site))
	}
	lines = append(lines, wrapped("  Related", strings.Join(related, "\n"))...)
	return slices.Concat(lines, wrapped("  Evidence", f.Evidence), wrapped("  Escapes", f.Escape), wrapped("  Advice", advice(f)))
}

func siteShare(site diagnose.Site) string {
	if site.Share <= 0 {
		return ""
	}
	return " (" + figure.Percent(site.Share) + ")"
}

// abridged keeps the ends of a chain of calls: what the line calls, and where the cost arises.
func abridged(names []string) []string {
	if len(names) <= 3 {
		return names
	}
	return []string{names[0], "…", names[len(names)-1]}
}

// packed joins parts into as few lines as possible, without breaking any part.
func packed(name, separator string, parts ...string) (lines []terminal.Line) {
	var rows []string
	for _, part := range slices.DeleteFunc(parts, func(part string) bool { return part == "" }) {
		if last := len(rows) - 1; last >= 0 && terminal.Plain.Of(rows[last]+separator+part).Width() <= valueWidth {
			rows[last] += separator + part
		} else {
			rows = append(rows, part)
		}
	}
	for _, row := range rows {
		lines = append(lines, terminal.Line{label(name), terminal.Plain.Of(row)})
		name = ""
	}
	return lines
}

func (r *Report) figureLines() (lines []terminal.Line) {
	parts := map[string][]string{}
	for _, m := range r.knownMetrics() {
		parts[m.group] = append(parts[m.group], m.String()+" "+m.unit)
	}
	for _, group := range []string{perRequest, usage, collector} {
		lines = append(lines, packed(group, " · ", parts[group]...)...)
	}
	return lines
}

func (r *Report) changeParagraphs() [][]terminal.Line {
	if r.Change == nil {
		return nil
	}
	paragraphs := [][]terminal.Line{{{terminal.Bold.Of("Since " + r.Change.File), terminal.Plain.Of(": " + r.limitChange())}}}
	for _, table := range []page.Table{r.findingChanges(), r.figureChanges()} {
		if len(table.Rows) > 0 {
			paragraphs = append(paragraphs, table.Lines())
		}
	}
	return paragraphs
}

func (r *Report) noteLines() (lines []terminal.Line) {
	for _, warning := range r.warnings() {
		lines = append(lines, terminal.Wrap(terminal.Yellow.Of("Warning    "), terminal.Plain.Of(warning), screenWidth)...)
	}
	for _, note := range r.Notes {
		lines = append(lines, wrapped("Note", note)...)
	}
	return lines
}
