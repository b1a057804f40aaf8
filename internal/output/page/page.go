// Package page lays out a report as one HTML file that needs no other. Its tables and toned text also show on a
// terminal, so that a report builds them once.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
	"sync"

	"github.com/fullbore-go/fullbore/internal/output/chart"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

var (
	//go:embed page.css
	css string
	//go:embed page.html
	markup string
)

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"text": printable.Line}).Parse(markup))
})

// Tone is what a piece of text means to the reader, and picks its colour.
type Tone string

// The tones.
const (
	Plain   Tone = ""
	Muted   Tone = "muted"
	Good    Tone = "good"
	Caution Tone = "caution"
	Bad     Tone = "bad"
)

// Text is words in a tone.
type Text struct {
	Text string
	Tone Tone
}

// Of returns text in the tone.
func (t Tone) Of(text string) Text { return Text{text, t} }

// Page is a report.
type Page struct {
	// Kind is what sort of report this is, such as "Load test".
	Kind   string
	Title  string
	Facts  []string
	Badges []Text
	// Navigation, if set, stands beside the facts.
	Navigation Content
	// Verdict stands above every figure. Its zero value is not shown.
	Verdict  Verdict
	Tiles    []Tile
	Warnings []string
	Cards    []Card
	// Style is what a report's own markup needs.
	Style template.CSS
	// Script may ask only the page's own origin. A page that has one can have no style attributes.
	Script template.JS
}

// CSS is the page's whole style sheet.
func (p *Page) CSS() template.CSS {
	return template.CSS(css+chart.CSS) + p.Style //nolint:gosec // both are embedded files
}

// TitleParts cuts the title after each slash, where a narrow page may break a URL or a path.
func (p *Page) TitleParts() []string { return strings.SplitAfter(p.Title, "/") }

// Policy is the page's Content-Security-Policy.
func (p *Page) Policy() string {
	if p.Script == "" {
		return "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
	}
	return fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'",
		hashSource(string(p.CSS())), hashSource(string(p.Script)))
}

// hashSource allows one inline element. Browsers hash it after turning CRLF into LF.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Verdict is a report's answer in a sentence. Only what was proved is Good; what could not be told is Caution.
type Verdict struct {
	Headline Text
	// Details give the reasons, and what to try.
	Details []string
}

// Tile is a headline figure.
type Tile struct {
	Name  string
	Value Text
	Note  string
}

// Card is a titled chart or table. Cards stand two abreast where there is room, unless they are Wide.
type Card struct {
	Title, Note string
	Wide        bool
	Content     Content
}

// Content is what a card holds: a Table, a chart, or a report's own markup.
type Content interface {
	HTML() (template.HTML, error)
}

// Write writes the page.
func (p *Page) Write(w io.Writer) error { return templates().ExecuteTemplate(w, "page", p) }

// Table is rows of text under headings.
type Table struct {
	Columns []Column
	Rows    [][]Text
}

// Column is a column of a table. If the first has no heading, the table shows none.
type Column struct {
	Heading string
	// Number aligns the column right, and keeps its cells on one line.
	Number bool
}

// Stacks reports whether the table has too many columns for a phone, where each row then becomes a block of labelled
// cells.
func (t Table) Stacks() bool { return len(t.Columns) > 3 && t.Columns[0].Heading != "" }

// HTML draws the table.
func (t Table) HTML() (template.HTML, error) {
	var out strings.Builder
	err := templates().ExecuteTemplate(&out, "table", t)
	return template.HTML(out.String()), err //nolint:gosec // html/template has escaped it
}
