package urllist

import (
	"encoding/csv"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const separators = "\t,;|"

var urlColumns = []string{"url", "urls", "address", "loc", "page", "link"}

// A table is the shape of CSV rows. With no column, the first cell that holds a URL counts.
type table struct {
	separator rune
	column    int
	width     int // of the heading, if there is one
}

// findURL finds the URL in a line of a list or a row of a table. A URL may hold commas, so a line that
// starts with one is a row only if a heading, a tab or the file's name says so.
func (r *lineReader) findURL(raw, line string) (string, error) {
	if r.table == nil && !r.started {
		r.table = r.guessTable(raw, line)
	}
	if r.table == nil {
		if url := unwrap(line); looksLikeURL(url) {
			return url, nil
		}
		return "", errNotURL
	}
	cells, err := split(raw, r.table.separator)
	for number := r.number; errors.Is(err, csv.ErrQuote) && strings.Count(raw, `"`)%2 == 1 && len(raw) < maxLine && r.number < number+100; {
		more, readErr := r.next() // a quoted cell goes on in the next line
		if readErr != nil {
			break
		}
		raw += "\n" + more
		cells, err = split(raw, r.table.separator)
	}
	if errors.Is(err, csv.ErrQuote) && strings.Contains(raw, "\n") {
		return "", errors.New("a quote opens here and does not close, so the lines after it were taken as its text")
	}
	if width := r.table.width; width > 0 && len(cells) > width && strings.TrimSpace(strings.Join(cells[width:], "")) != "" {
		return "", fmt.Errorf("the row has more cells than the heading; put quotes around a cell that holds %q", r.table.separator)
	}
	if column := r.table.column; column >= 0 {
		cells = cells[min(column, len(cells)):min(column+1, len(cells))]
	}
	if i := slices.IndexFunc(cells, holdsURL); i >= 0 {
		return unwrap(cells[i]), nil
	}
	return "", errNotURL
}

func holdsURL(cell string) bool { return looksLikeURL(unwrap(cell)) }

// unwrap removes the quotes or brackets around a URL, and the comma after an item of a list in code.
func unwrap(text string) string {
	text = strings.TrimSpace(text)
	for _, pair := range [][2]string{{`"`, `"`}, {"'", "'"}, {"<", ">"}, {"“", "”"}} {
		if inner, ok := strings.CutPrefix(text, pair[0]); ok {
			return strings.TrimSpace(strings.TrimSuffix(strings.TrimSuffix(inner, ","), pair[1]))
		}
	}
	return text
}

// guessTable looks at the first line that may hold a URL, and the headings before it.
func (r *lineReader) guessTable(raw, line string) *table {
	if t, decided := r.tableFromNames(raw); decided {
		return t
	}
	named := strings.EqualFold(path.Ext(strings.TrimSuffix(r.name, ".gz")), ".csv")
	for _, separator := range separators {
		cells, _ := split(raw, separator)
		first := slices.IndexFunc(cells, holdsURL)
		if first < 0 || len(cells) < 2 {
			continue
		}
		if n := len(r.headings); n > 0 {
			names, _ := split(r.headings[n-1].text, separator)
			// A title has a space after its comma, and a URL has none.
			spaced := string(separator) + " "
			if len(names) == len(cells) && strings.Contains(r.headings[n-1].text, spaced) == strings.Contains(raw, spaced) {
				return &table{separator, -1, len(names)}
			}
		}
		isParameter := separator != ',' && strings.Contains(cells[1], "=") // as in ;jsessionid=1
		if _, err := ParseURL(unwrap(cells[first])); err == nil && (separator == '\t' || named && !isParameter || first > 0 || line[0] == '"') {
			return &table{separator: separator, column: -1}
		}
	}
	return nil
}

// tableFromNames looks for the heading that names the URLs' column, which rows with no URL may have
// followed. A heading that is only that name decides on a plain list.
func (r *lineReader) tableFromNames(raw string) (t *table, decided bool) {
	for i, h := range slices.Backward(r.headings) {
		for _, separator := range separators {
			names, _ := split(h.text, separator)
			cells, _ := split(raw, separator)
			column := urlColumn(names)
			switch {
			case column < 0 || !slices.ContainsFunc(cells, holdsURL):
			case len(names) == 1:
				decided = decided || i == len(r.headings)-1
			case column < len(cells):
				return &table{separator, column, len(names)}, true
			}
		}
		if decided {
			break
		}
	}
	return nil, decided
}

// urlColumn prefers the names that come first in urlColumns: beside "url", "page" is a title.
func urlColumn(names []string) int {
	for _, wanted := range urlColumns {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), wanted) }); i >= 0 {
			return i
		}
	}
	return -1
}

// split returns what cells it can, even with an error.
func split(row string, separator rune) ([]string, error) {
	reader := csv.NewReader(strings.NewReader(row))
	reader.Comma, reader.TrimLeadingSpace = separator, separator != '\t'
	cells, err := reader.Read()
	if err != nil {
		reader = csv.NewReader(strings.NewReader(row))
		reader.Comma, reader.LazyQuotes = separator, true
		cells, _ = reader.Read()
	}
	return cells, err
}
