package urllist

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/input/table"
)

// format is what the flags say of the files that the user named. They say nothing of those that a site names.
func (s *source) format() table.Format {
	if s.depth > 0 {
		return table.Format{}
	}
	return s.CSV
}

var openQuote = pattern.Lazy(`(^|[,;|\t]) *"([^"]|"")*$`)

func endsInOpenQuote(row string) bool {
	return strings.Count(row, `"`)%2 == 1 && openQuote().MatchString(row)
}

// completeRow adds the further lines of a quoted cell.
func (r *lineReader) completeRow(row string) string {
	for endsInOpenQuote(row) && len(row) < maxLine && r.number < table.HeadLines {
		more, err := r.next()
		if errors.Is(err, errLongLine) {
			r.Sink.Problem(r.place(r.number), err)
		} else if err != nil { // the next read returns it again
			break
		}
		row += "\n" + more
	}
	return row
}

// readFromFirstURL decides between a list and a table, if the row that was just read has a URL in it.
// It reads a table to its end, and then returns io.EOF.
func (r *lineReader) readFromFirstURL(number int, line string) (found bool, err error) {
	isNamedCSV := strings.EqualFold(path.Ext(strings.TrimSuffix(r.name, ".gz")), ".csv")
	layout, err := r.format().Find(r.head.String(), table.Needs{
		Name:    func(cell string) bool { return r.nameRank(cell) >= usualName },
		Value:   holdsURL,
		Columns: isNamedCSV || r.Column != "",
	})
	_, notFound := errors.AsType[*table.NotFoundError](err)
	switch {
	case notFound && !holdsURL(line):
		return false, nil
	case notFound, err == nil && layout.Separator == table.OneColumn:
		r.isList = true
		for i, line := range strings.Split(line, "\n") { // several, after a quote that did not close
			if err := r.takeListLine(number+i, trimLine(line)); err != nil {
				return true, err
			}
		}
		return true, nil
	case err != nil:
		return true, err
	case r.format() == table.Format{} && r.mayBeOneURL(layout, line):
		return true, fmt.Errorf("line %d: %w", number, table.Ambiguous(layout.Format, table.Format{Separator: table.OneColumn, Header: layout.Header}))
	}
	column, err := r.urlColumn(layout)
	if err != nil {
		return true, err
	}
	return true, r.readRows(layout, column)
}

func holdsURL(cell string) bool {
	return looksLikeURL(unquote(cell)) && !strings.Contains(strings.TrimSpace(cell), "\t")
}

// mayBeOneURL reports whether what follows a row's URL reads like the rest of it, as in ";jsessionid=1",
// where no header says that there are columns.
func (r *lineReader) mayBeOneURL(layout table.Layout, line string) bool {
	if layout.Named || !looksLikeURL(line) || strings.ContainsAny(line, " \t\"") {
		return false
	}
	if layout.Header != table.NoHeader && strings.Contains(r.lastHeading, string(layout.Separator)+" ") {
		return true // a title, such as "Pages to warm, March"
	}
	return slices.ContainsFunc(layout.First[1:], func(cell string) bool { return !holdsURL(cell) && strings.ContainsAny(cell, "=?") })
}

// How surely a column's name says that it holds the URLs.
const (
	otherName = iota
	nameWithURL
	usualName
	urlName
	givenName
)

var urlWord = pattern.Lazy(`(?i)(^|[^a-z])(ur[il]s?|(perma)?link|href)($|[^a-z])|(?-i:[a-z]U(rl|RL))`)

func (r *lineReader) nameRank(name string) int {
	lower := strings.ToLower(name)
	switch {
	case r.Column != "" && strings.EqualFold(name, r.Column):
		return givenName
	case lower == "url", lower == "urls":
		return urlName
	case slices.Contains([]string{"address", "loc", "page", "link"}, lower):
		return usualName
	case urlWord().MatchString(name):
		return nameWithURL
	}
	return otherName
}

// urlColumn returns the column that --csv-column or the name "url" picks, or else the one that has a URL
// in the first row. Of several, the name must pick one.
func (r *lineReader) urlColumn(layout table.Layout) (int, error) {
	width := max(len(layout.Names), len(layout.First))
	number, err := strconv.Atoi(r.Column)
	if err == nil && number >= 1 && number <= width {
		return number - 1, nil
	}
	var best, possible []int
	bestRank := -1
	for i := range width {
		rank := r.nameRank(cellAt(layout.Names, i))
		cell := cellAt(layout.First, i)
		switch {
		case rank < urlName && !holdsURL(cell):
			if rank > otherName && (cell == "" || cell[0] == '/') {
				possible = append(possible, i)
			}
		case rank > bestRank:
			best = []int{i}
			bestRank = rank
		case rank == bestRank:
			best = append(best, i)
		}
	}
	if bestRank == otherName { // the URL may be a referrer, beside a column of pages that are only paths
		best = append(best, possible...)
	}
	switch {
	case r.Column != "" && bestRank != givenName:
		return 0, fmt.Errorf("--csv-column: there is no column %q; the header has %.300q", r.Column, strings.Join(layout.Names, ", "))
	case len(best) > 1:
		return 0, fmt.Errorf("the URLs can be in column %s or %s; give --csv-column with the name or the number",
			columnLabel(layout, best[0]), columnLabel(layout, best[1]))
	}
	return best[0], nil
}

func cellAt(cells []string, column int) string {
	if column < 0 || column >= len(cells) {
		return ""
	}
	return strings.TrimSpace(cells[column])
}

func columnLabel(layout table.Layout, column int) string {
	if name := cellAt(layout.Names, column); name != "" {
		return fmt.Sprintf("%d (%.60s)", column+1, name)
	}
	return strconv.Itoa(column + 1)
}

var errActionInRow = errors.New(`a CSV file gives only URLs; write an action as a task, such as {"url": "…", "action": "purge"}`)

// readRows returns io.EOF at the end.
func (r *lineReader) readRows(layout table.Layout, column int) error {
	actions := slices.IndexFunc(layout.Names, func(name string) bool { return strings.EqualFold(name, "action") || strings.EqualFold(name, "method") })
	rows := layout.Rows(io.MultiReader(strings.NewReader(r.head.String()), r.text))
	for {
		cells, err := rows.Next()
		_, isRowError := errors.AsType[table.RowError](err)
		url := unquote(cellAt(cells, column))
		action := cellAt(cells, actions)
		switch {
		case errors.Is(err, io.EOF):
			return err
		case err != nil && !isRowError:
			return fmt.Errorf("line %d: %w", rows.Line(), err)
		case isComment(cellAt(cells, 0), url):
			continue
		case err != nil:
			r.Sink.Problem(r.place(rows.Line()), err)
		case isActionWord(action) && !strings.EqualFold(action, r.Action):
			r.Sink.Problem(r.place(rows.Line()), errActionInRow)
		default:
			if err := r.takeURL(rows.Line(), &Entry{URL: URL(url)}); err != nil {
				return err
			}
		}
	}
}

// isComment is false for a row such as "#1 seller,https://…".
func isComment(firstCell, url string) bool {
	return strings.HasPrefix(firstCell, "# ") || strings.HasPrefix(firstCell, "#") && !looksLikeURL(url)
}
