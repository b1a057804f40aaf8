package terminal

import (
	"slices"
	"strings"
)

// Columns lines up rows of spans, two spaces apart. The columns named by left are aligned left, the others right.
func Columns(rows []Line, left ...int) []Line {
	widths := map[int]int{}
	for _, row := range rows {
		for column, cell := range row {
			widths[column] = max(widths[column], cell.Width())
		}
	}
	lines := make([]Line, len(rows))
	for i, row := range rows {
		for column, cell := range row {
			fill := Plain.Of(strings.Repeat(" ", widths[column]-cell.Width()))
			gap := Plain.Of("  ")
			if slices.Contains(left, column) {
				lines[i] = append(lines[i], cell, fill, gap)
			} else {
				lines[i] = append(lines[i], fill, cell, gap)
			}
		}
	}
	return lines
}

// Wrap breaks text between words into lines of at most width, the first behind label and the others indented as far.
// A word longer than a line stays whole, so that a URL can be copied.
func Wrap(label, text Span, width int) []Line {
	lines := []Line{{label}}
	used := label.Width()
	for word := range strings.FieldsSeq(text.text) {
		next := Span{text.style, word}
		if used > label.Width() {
			next.text = " " + word
			if used+next.Width() > width {
				lines = append(lines, Line{Plain.Of(strings.Repeat(" ", label.Width()))})
				next.text = word
				used = label.Width()
			}
		}
		lines[len(lines)-1] = append(lines[len(lines)-1], next)
		used += next.Width()
	}
	return lines
}

// Bar draws a share from 0 to 1 as a bar of a width.
func Bar(share float64, width int) Line {
	done := min(max(int(share*float64(width)), 0), width)
	return Line{Cyan.Of(strings.Repeat("━", done)), Faint.Of(strings.Repeat("─", width-done))}
}

// Sparkline draws values as a row of bars on a scale from zero.
func Sparkline(values []float64) Span {
	levels := []rune("▁▂▃▄▅▆▇█")
	var highest float64
	for _, value := range values {
		highest = max(highest, value)
	}
	bars := slices.Repeat(levels[:1], len(values))
	for i, value := range values {
		if value > 0 {
			bars[i] = levels[int(value/highest*float64(len(levels)-1)+0.5)]
		}
	}
	return Cyan.Of(string(bars))
}
