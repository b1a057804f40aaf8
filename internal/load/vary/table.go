package vary

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/input/table"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

const (
	maxTableSize = 256 << 20
	// maxRows bounds the memory for very short rows.
	maxRows = 50_000_000
)

var (
	errTableSize = fmt.Errorf("the file is larger than the limit of %d MiB", maxTableSize>>20)
	errUnused    = errors.New("no request uses it, so all would be the same; write {{column}} in the URL, a header or the body")
)

// A Table is a CSV file with a header. Requests take its rows in turn.
type Table struct {
	path    string
	names   []string
	columns map[int]*column // only those that are used
	rows    int
	gaps    []gap
	escaped map[escapedKey]*column
}

// A gap is a row that is not on the line after the row before it.
type gap struct{ row, line int32 }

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

// ReadTable reads the columns of a CSV file that some placeholders name.
func ReadTable(path string, format table.Format, used Names) (*Table, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseTable(path, &textfile.Limited{From: textfile.NewReader(file), Left: maxTableSize, Err: errTableSize}, format, used)
}

func parseTable(path string, from io.Reader, format table.Format, used Names) (*Table, error) {
	text := bufio.NewReaderSize(textfile.WithLF(from), table.HeadSize)
	layout, err := findLayout(text, format, used)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t := &Table{path: path, columns: map[int]*column{}, escaped: map[escapedKey]*column{}}
	if err := t.setNames(layout.Names, used); err != nil {
		return nil, fmt.Errorf("%s:%d: %w", path, layout.Header, err)
	}
	rows := layout.Rows(text)
	for {
		cells, err := rows.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = t.add(cells, rows.Line())
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, rows.Line(), err)
		}
	}
	if t.rows == 0 {
		return nil, fmt.Errorf("%s needs at least one row of values below its header", path)
	}
	return t, nil
}

func findLayout(text *bufio.Reader, format table.Format, used Names) (table.Layout, error) {
	head, err := text.Peek(table.HeadSize)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return table.Layout{}, err
	case len(bytes.TrimSpace(head)) == 0:
		return table.Layout{}, errors.New("the file is empty; it needs a header and at least one row of values")
	case bytes.IndexByte(head, 0) >= 0:
		return table.Layout{}, errors.New("this is not text; save it as CSV in UTF-8")
	case format.Header == table.NoHeader:
		return table.Layout{}, errors.New("placeholders need a header that names the columns; add one, and drop --csv-header none")
	}
	layout, err := format.Find(string(head), table.Needs{Name: used.has})
	notFound, isNotFound := errors.AsType[*table.NotFoundError](err)
	if !isNotFound {
		return layout, err
	}
	name := used.firstColumn()
	if name == "" {
		return layout, errUnused
	}
	hint := suggest.Hint(name, slices.Concat(builtIn, notFound.Cells))
	if hint == "" {
		firstLine, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
		hint = fmt.Sprintf("; the file starts with %q", printable.Clip(string(firstLine), 200))
	}
	return layout, fmt.Errorf("no header names a column for {{%s}}%s", printable.Clip(name, 60), hint)
}

func (t *Table) setNames(header []string, used Names) error {
	seen := map[string]bool{}
	for i, name := range header {
		if name == "" {
			continue
		}
		if seen[name] {
			return fmt.Errorf("two columns are named %q", name)
		}
		seen[name] = true
		t.names = header[:i+1]
		if used.has(name) {
			t.columns[i] = new(column)
		}
	}
	return nil
}

func (t *Table) add(cells []string, line int) error {
	if t.rows == maxRows {
		return fmt.Errorf("the file has more than the limit of %d rows", maxRows)
	}
	if len(cells) < len(t.names) {
		return fmt.Errorf("the row has %d cells, and the header names %d", len(cells), len(t.names))
	}
	for i, c := range t.columns {
		if !utf8.ValidString(cells[i]) {
			return errors.New("the text is not UTF-8; save the file as CSV in UTF-8")
		}
		c.text = append(c.text, cells[i]...)
		c.endValue()
	}
	if t.rows == 0 || t.gaps[len(t.gaps)-1].lineOf(t.rows) != line {
		t.gaps = append(t.gaps, gap{int32(t.rows), int32(line)})
	}
	t.rows++
	return nil
}

func (g gap) lineOf(row int) int { return int(g.line) + row - int(g.row) }

// Rows counts the rows of values.
func (t *Table) Rows() int { return t.rows }

// Where names the file and line of the row that a request takes.
func (t *Table) Where(number uint64) string {
	row := int(number % uint64(t.rows))
	next := sort.Search(len(t.gaps), func(i int) bool { return int(t.gaps[i].row) > row })
	return fmt.Sprintf("%s:%d", t.path, t.gaps[next-1].lineOf(row))
}

func (t *Table) has(name string) bool {
	return t != nil && name != "" && slices.Contains(t.names, name)
}

// findColumn returns a column's name as the file has it, in whatever case it is given, or "" unless exactly one fits.
func (t *Table) findColumn(name string) (found string) {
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
	if t.columns[key.column] == nil { // only where Names were not told of this text
		return nil, fmt.Errorf("the column was not read from %s", t.path)
	}
	if values == nil {
		var err error
		values, err = t.escape(t.columns[key.column], place)
		if err != nil {
			return nil, err
		}
		t.escaped[key] = values
	}
	rows := uint64(t.rows)
	return func(dst []byte, number uint64) []byte { return append(dst, values.value(int(number%rows))...) }, nil
}

// escape returns the column itself if no value changes.
func (t *Table) escape(plain *column, place Place) (*column, error) {
	var escaped []byte
	size, same := 0, true
	for row := range t.rows {
		value := plain.value(row)
		if place == Header && !message.IsValue(value) {
			return nil, fmt.Errorf("%s: a header cannot hold the line break or control character in this value", t.Where(uint64(row)))
		}
		escaped = appendEscaped(escaped[:0], value, place)
		size += len(escaped)
		same = same && bytes.Equal(escaped, value)
	}
	if same {
		return plain, nil
	}
	values := &column{text: make([]byte, 0, size), ends: make([]uint32, 0, t.rows)}
	for row := range t.rows {
		values.text = appendEscaped(values.text, plain.value(row), place)
		values.endValue()
	}
	return values, nil
}
