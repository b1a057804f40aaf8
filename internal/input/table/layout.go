// Package table reads CSV files with encoding/csv. It holds the one rule for their separator and header:
//
//   - The header is the first row that names most of the columns that the command needs. Rows above it are titles.
//   - Where the command knows its values by sight and no row names them, the header is the row above the first
//     value, if that has as many cells. Otherwise there is none.
//   - The separator is the comma, semicolon, tab or bar that splits the header, or else the first value's row.
//     With none, the file has one column.
//
// A file that fits in two ways is an error, which names the flags that decide.
package table

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// The header must be within this much of a file's start.
const (
	HeadLines = 100
	HeadSize  = 1 << 20
)

// Needs are what a command looks for in a file.
type Needs struct {
	// Name reports whether a cell names a column that the command needs.
	Name func(cell string) bool
	// Value, if set, reports whether a cell is one of the values that it needs. The header is then optional.
	Value func(cell string) bool
	// Columns says that a row with no header is split even if all of it could be one value.
	Columns bool
}

// A Layout is a way to read a file.
type Layout struct {
	Format
	// Names are the header's cells, and Named says that one of them is needed.
	Names []string
	Named bool
	// First is the first row with a value, for Needs that have a Value.
	First []string

	start int // the line at which rows begin
	rank  int
}

// The ranks of layouts; the highest wins. A named header gets two more for each needed name, and another one
// unless it is a comment or the separator does not split it.
const (
	rankWholeLines = iota
	rankNoHeader
	rankRowAbove
	rankNamed
)

// A NotFoundError says that no row has what is needed.
type NotFoundError struct {
	// Cells are those that were looked at.
	Cells []string
}

func (*NotFoundError) Error() string { return "no row names the columns" }

// Find applies the rule to the start of a file, whose lines end in LF.
func (f Format) Find(head string, needs Needs) (Layout, error) {
	var layouts []Layout
	var notFound NotFoundError
	for _, separator := range f.separators(head) {
		rows := readHead(head, separator)
		layouts = append(layouts, f.layouts(rows, separator, needs)...)
		for _, row := range rows {
			if len(row.cells) > 1 || separator == OneColumn {
				notFound.Cells = append(notFound.Cells, row.cells...)
			}
		}
	}
	if !needs.Columns && slices.ContainsFunc(layouts, func(l Layout) bool { return l.rank == rankWholeLines }) {
		layouts = slices.DeleteFunc(layouts, func(l Layout) bool { return l.rank == rankNoHeader })
	}
	if len(layouts) == 0 {
		return Layout{}, &notFound
	}
	slices.SortStableFunc(layouts, func(a, b Layout) int { return b.rank - a.rank })
	best := layouts[0]
	for _, other := range layouts[1:] {
		if other.rank == best.rank && best.competesWith(other) {
			return Layout{}, Ambiguous(best.Format, other.Format)
		}
	}
	return best, nil
}

// competesWith is false for a later row that only repeats a name as a value, and for a row that a tab
// splits, since tabs are not part of names or values.
func (l Layout) competesWith(later Layout) bool {
	if l.Separator == later.Separator {
		return filled(later.Names) > filled(l.Names)
	}
	return l.Separator != '\t' || l.Header != later.Header
}

// Ambiguous is the error for a file that can be read in both ways.
func Ambiguous(a, b Format) error {
	flags := func(f Format) string {
		var given []string
		if a.Separator != b.Separator {
			given = append(given, "--csv-separator "+f.Separator.String())
		}
		if a.Header != b.Header {
			given = append(given, "--csv-header "+f.Header.String())
		}
		return strings.Join(given, " ")
	}
	return fmt.Errorf("the file can be read in two ways; give %s, or %s", flags(a), flags(b))
}

// separators obeys the flag, or else Excel's first line of the form "sep=;".
func (f Format) separators(head string) []Separator {
	if f.Separator != 0 {
		return []Separator{f.Separator}
	}
	all := []Separator{'\t', ',', ';', '|', OneColumn}
	for _, separator := range all {
		if strings.HasPrefix(head, "sep="+string(separator)+"\n") {
			return []Separator{separator}
		}
	}
	return all
}

type row struct {
	cells []string
	line  int // where it begins
	next  int // the line after its end
}

func (r row) isComment() bool { return strings.HasPrefix(r.cells[0], "# ") }

// mayBeHeaderOf reports whether r has the shape of a header for the first row of values, if there is one.
func (r row) mayBeHeaderOf(first row) bool {
	return first.cells != nil && len(r.cells) == len(first.cells) && !r.isComment()
}

// readHead leaves out the rows that are empty, or are not CSV with this separator.
func readHead(head string, separator Separator) (rows []row) {
	reader := newCSVReader(strings.NewReader(head), separator)
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows
		}
		if err != nil || filled(cells) == 0 {
			continue
		}
		line, _ := reader.FieldPos(0)
		if line > HeadLines {
			return rows
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		lastLine := 1 + strings.Count(head[:reader.InputOffset()-1], "\n")
		rows = append(rows, row{cells, line, lastLine + 1})
	}
}

// layouts returns each way to read the rows of one separator.
func (f Format) layouts(rows []row, separator Separator, needs Needs) (found []Layout) {
	var first row
	if needs.Value != nil {
		i := slices.IndexFunc(rows, func(r row) bool { return r.line > int(f.Header) && slices.ContainsFunc(r.cells, needs.Value) })
		if i < 0 {
			return nil
		}
		first = rows[i]
		rows = rows[:i]
	}
	splits := func(r row) bool { return len(r.cells) > 1 || separator == OneColumn || f.Separator != 0 }
	add := func(header row, rank int) {
		found = append(found, Layout{
			Format: Format{separator, HeaderLine(header.line)}, Names: header.cells, Named: rank >= rankNamed,
			First: first.cells, start: max(header.next, first.line), rank: rank,
		})
	}
	for i, r := range rows {
		isRuledOut := f.Header != 0 && int(f.Header) != r.line
		if isRuledOut || !splits(r) {
			continue
		}
		isRowAbove := i == len(rows)-1 && r.mayBeHeaderOf(first)
		isUnsplit := len(r.cells) == 1 && separator != OneColumn
		names := countFunc(r.cells, needs.Name)
		switch {
		case names > 0 && (r.isComment() || isUnsplit):
			add(r, rankNamed+2*names)
		case names > 0:
			add(r, rankNamed+2*names+1)
		case f.Header != 0 && separator == OneColumn:
			add(r, rankWholeLines)
		case f.Header != 0, isRowAbove && len(r.cells) > 1:
			add(r, rankRowAbove)
		}
	}
	if first.cells != nil && f.Header <= 0 && splits(first) {
		rank := rankNoHeader
		if separator == OneColumn {
			rank = rankWholeLines
		}
		add(row{line: int(NoHeader)}, rank)
	}
	return found
}

func countFunc(cells []string, matches func(string) bool) (n int) {
	for _, cell := range cells {
		if matches(cell) {
			n++
		}
	}
	return n
}

func filled(cells []string) int { return countFunc(cells, isFilled) }

func isFilled(cell string) bool { return strings.TrimSpace(cell) != "" }
