package vary

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/textfile"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

const maxTableSize = 256 << 20

// A Table is a CSV file whose first row names its columns. Requests take its rows in turn.
type Table struct {
	path    string
	names   []string
	columns []column
	lines   []int32 // of each row in the file
	escaped map[escapedKey]*column
}

type escapedKey struct {
	column int
	place  Place
}

// A column holds its values end to end, which leaves the garbage collector nothing to walk.
type column struct {
	text []byte
	ends []uint32
}

func (c *column) endValue() { c.ends = append(c.ends, uint32(len(c.text))) }

func (c *column) value(row int) []byte {
	if row == 0 {
		return c.text[:c.ends[0]]
	}
	return c.text[c.ends[row-1]:c.ends[row]]
}

// ReadTable reads a file whose fields are set apart by commas, semicolons or tabs.
func ReadTable(path string) (*Table, error) {
	text, err := textfile.Read(path, maxTableSize)
	if err != nil {
		return nil, err
	}
	return parseTable(path, text)
}

func parseTable(path string, text []byte) (*Table, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s is not text; save it as CSV in UTF-8", path)
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	t := &Table{path: path, escaped: map[escapedKey]*column{}}
	reader := newReader(text, separator(text))
	for {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("%s:%d: %w; put such a field in quotes, and double the quotes in it", path, fault.StartLine, fault.Err)
		}
		line, _ := reader.FieldPos(0)
		if err := t.add(record, line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
	if len(t.lines) == 0 {
		return nil, fmt.Errorf("%s needs a row of column names and at least one row of values", path)
	}
	return t, nil
}

func newReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = separator, -1, true
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

// separator picks the one that splits most of the first rows.
func separator(text []byte) rune {
	const sample = 20
	best, bestRows := ',', 0
	for _, candidate := range ",;\t" {
		reader, rows, split := newReader(text, candidate), 0, 0
		for ; rows < sample; rows++ {
			record, err := reader.Read()
			if err != nil {
				break
			}
			if len(record) > 1 {
				split++
			}
		}
		if split > bestRows && 2*split > rows {
			best, bestRows = candidate, split
		}
	}
	return best
}

// width counts a record's fields up to the last that is not blank.
func width(record []string) int {
	n := len(record)
	for n > 0 && strings.TrimSpace(record[n-1]) == "" {
		n--
	}
	return n
}

func (t *Table) add(record []string, line int) error {
	filled := width(record)
	switch {
	case filled == 0, t.names == nil && filled == 1 && strings.HasPrefix(record[0], "# "): // an exporter's remark
		return nil
	case t.names == nil, len(t.lines) == 0 && len(t.names) == 1 && filled > 1: // the line before was a title
		return t.name(record[:filled])
	case filled > len(t.names) || len(record) < len(t.names):
		return fmt.Errorf("the row has %d fields, and the header names %d", len(record), len(t.names))
	}
	for i := range t.columns {
		if !utf8.ValidString(record[i]) {
			return errors.New("the text is not UTF-8; save the file as CSV in UTF-8")
		}
		t.columns[i].text = append(t.columns[i].text, record[i]...)
		t.columns[i].endValue()
	}
	t.lines = append(t.lines, int32(line))
	return nil
}

func (t *Table) name(header []string) error {
	t.names, t.columns = nil, make([]column, len(header))
	seen := map[string]bool{}
	for _, name := range header {
		if name = strings.TrimSpace(name); seen[name] && name != "" {
			return fmt.Errorf("two columns are named %q", name)
		}
		t.names, seen[name] = append(t.names, name), true
	}
	return nil
}

// Rows counts the rows of values.
func (t *Table) Rows() int { return len(t.lines) }

// Where names the file and line of the row that a request takes.
func (t *Table) Where(number uint64) string {
	return fmt.Sprintf("%s:%d", t.path, t.lines[number%uint64(len(t.lines))])
}

func (t *Table) has(name string) bool {
	return t != nil && name != "" && slices.Contains(t.names, name)
}

// spelled returns a column's name as the file has it, in whatever case it is given, or "" unless exactly one fits.
func (t *Table) spelled(name string) (found string) {
	if t.has(name) {
		return name
	}
	for i := 0; t != nil && i < len(t.names); i++ {
		if strings.EqualFold(t.names[i], name) {
			if found != "" {
				return ""
			}
			found = t.names[i]
		}
	}
	return found
}

// source escapes a whole column now, so that a bad value is found before the run, and a request only copies.
func (t *Table) source(name string, place Place) (source, error) {
	key := escapedKey{slices.Index(t.names, name), place}
	values := t.escaped[key]
	if values == nil {
		values = &column{}
		for row := range t.lines {
			value := t.columns[key.column].value(row)
			if place == Header && !message.IsValue(value) {
				return nil, fmt.Errorf("%s: a header cannot hold the line break or control character in this value", t.Where(uint64(row)))
			}
			values.text = appendEscaped(values.text, value, place)
			values.endValue()
		}
		t.escaped[key] = values
	}
	rows := uint64(len(t.lines))
	return func(dst []byte, number uint64) []byte { return append(dst, values.value(int(number%rows))...) }, nil
}
