package page

import "github.com/fullbore-go/fullbore/internal/output/terminal"

var toneStyles = map[Tone]terminal.Style{
	Muted: terminal.Faint, Good: terminal.Green, Caution: terminal.Yellow, Bad: terminal.Red,
}

// Span shows the text on a terminal.
func (t Text) Span() terminal.Span { return toneStyles[t.Tone].Of(t.Text) }

// Lines shows the verdict on a terminal of a width.
func (v Verdict) Lines(width int) []terminal.Line {
	if v.Headline.Text == "" {
		return nil
	}
	lines := terminal.Wrap(terminal.Span{}, v.Headline.Span(), width)
	for _, detail := range v.Details {
		lines = append(lines, terminal.Wrap(terminal.Span{}, terminal.Plain.Of(detail), width)...)
	}
	return lines
}

// Lines shows the table on a terminal.
func (t Table) Lines() []terminal.Line {
	rows := make([]terminal.Line, 1+len(t.Rows))
	var left []int
	for i, column := range t.Columns {
		rows[0] = append(rows[0], terminal.Faint.Of(column.Heading))
		if !column.Number {
			left = append(left, i)
		}
	}
	for i, row := range t.Rows {
		for _, cell := range row {
			rows[i+1] = append(rows[i+1], cell.Span())
		}
	}
	return terminal.Columns(rows, left...)
}
