package status

import (
	"cmp"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// These bound the page, whatever the configuration and the servers hold.
const maxRows, maxText, maxSentence = 50, 160, 400

// A table has any number of rows, of which its card shows the most urgent and the busiest.
type table struct {
	title, note string
	order       string // how rows are chosen when not all fit
	columns     []page.Column
	rows        []row
	hasBars     bool
}

// An urgency decides which rows are shown when not all fit.
type urgency uint8

const (
	usual urgency = iota
	slow
	failing
)

type row struct {
	name    string // with all else that ?find= looks in
	urgency urgency
	load    uint64
	cells   func() []cell // called only if the row is shown
}

// A cell is text that may be a link, with a smaller line below it or a bar above it.
type cell struct {
	page.Text
	Link, Below string
	Bar         bar
}

func plain(s string) cell { return toned(page.Plain, s) }

func toned(tone page.Tone, s string) cell { return cell{Text: tone.Of(printable.Clip(s, maxText))} }

func linked(s string, to focus, below string) cell {
	c := plain(s)
	c.Link = to.link()
	c.Below = printable.Clip(below, maxText)
	return c
}

func words(heading string) page.Column  { return page.Column{Heading: heading} }
func number(heading string) page.Column { return page.Column{Heading: heading, Number: true} }

// card keeps the rows in the order of their names while all fit, so that they stay put as figures change.
func (t table) card(find string) page.Card {
	total := len(t.rows)
	wanted := strings.ToLower(find)
	rows := slices.DeleteFunc(t.rows, func(r row) bool { return !strings.Contains(strings.ToLower(r.name), wanted) })
	card := page.Card{Title: t.title, Note: t.note, Wide: true}
	if find != "" {
		card.Note = fmt.Sprintf("%s of %s match %q", count(len(rows)), count(total), printable.Clip(find, maxText))
	}
	slices.SortFunc(rows, func(a, b row) int { return strings.Compare(a.name, b.name) })
	if len(rows) > maxRows {
		card.Note = fmt.Sprintf("%d of %s, %s; search for others", maxRows, count(len(rows)), t.order)
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(b.urgency, a.urgency), cmp.Compare(b.load, a.load)) })
		rows = rows[:maxRows]
	}
	content := grid{Columns: t.columns}
	if t.hasBars {
		content.Legend = legend()
	}
	for _, r := range rows {
		content.Rows = append(content.Rows, r.cells())
	}
	card.Content = content
	return card
}

// A grid is the rows of a table that are shown.
type grid struct {
	Columns []page.Column
	Rows    [][]cell
	Legend  []phaseLabel
}

func (g grid) HTML() (template.HTML, error) { return render("grid", g) }
