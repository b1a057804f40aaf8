package table

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

// maxRow bounds a row, each of whose cells costs memory however short it is.
const maxRow = 4 << 20

var errLongRow = fmt.Errorf("a row is longer than %d MiB, or a quote does not close", maxRow>>20)

// A RowError is about one row. Those after it can still be read.
type RowError struct{ error }

// Rows are those below a file's header.
type Rows struct {
	reader    *csv.Reader
	budget    *textfile.Limited
	separator Separator
	width     int
	skipped   int // lines
	line      int
}

func newCSVReader(text io.Reader, separator Separator) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = rune(separator)
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

// Rows reads the text whose start was given to Find, from its first line.
func (l Layout) Rows(text io.Reader) *Rows {
	r := &Rows{budget: &textfile.Limited{From: text, Left: maxRow, Err: errLongRow}, separator: l.Separator, width: len(l.Names)}
	if l.Header == NoHeader {
		r.width = len(l.First)
	}
	lines := bufio.NewReader(r.budget)
	for ; r.skipped < l.start-1; r.skipped++ {
		_, _ = lines.ReadString('\n') // Find has read these
	}
	r.reader = newCSVReader(lines, l.Separator)
	r.reader.ReuseRecord = true
	return r
}

// Line is where the row that Next came to begins.
func (r *Rows) Line() int { return r.skipped + r.line }

// Next returns the next row that is not empty, which is valid until the next call, or io.EOF. A row may
// have fewer cells than the header. With a RowError it returns the cells that it could read.
func (r *Rows) Next() ([]string, error) {
	for {
		r.budget.Left = maxRow
		cells, err := r.reader.Read()
		fault, isFault := errors.AsType[*csv.ParseError](err)
		switch {
		case r.budget.Left < 0:
			r.line++
			return nil, errLongRow
		case isFault:
			r.line = fault.StartLine
			return cells, r.explain(fault)
		case err != nil:
			return nil, err
		}
		r.line, _ = r.reader.FieldPos(0)
		if len(cells) > r.width && slices.ContainsFunc(cells[r.width:], isFilled) {
			return cells, RowError{fmt.Errorf("the row has more cells than the table's %d; put quotes around a cell that holds %q, "+
				"or give --csv-separator or --csv-header", r.width, rune(r.separator))}
		}
		if slices.ContainsFunc(cells, isFilled) {
			return cells, nil
		}
	}
}

func (r *Rows) explain(fault *csv.ParseError) error {
	if fault.Line > fault.StartLine {
		return RowError{fmt.Errorf("a quote opens here and does not close, so the lines up to %d were taken as its text", r.skipped+fault.Line)}
	}
	return RowError{fmt.Errorf("%w; put such a cell in quotes, and double the quotes in it", fault.Err)}
}
