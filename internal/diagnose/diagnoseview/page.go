package diagnoseview

import (
	_ "embed"
	"html/template"
	"slices"
	"strings"
	"sync"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/flame"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

var (
	//go:embed page.css
	css string
	//go:embed page.html
	markup string
)

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"text": printable.Line, "prose": prose, "percent": figure.Percent, "kind": kindName, "name": briefName,
		"position": position, "briefPosition": briefPosition, "callees": callees, "dedent": dedent, "advice": advice,
		"code": func(line string) string { return printable.Clip(line, 300) },
	}).Parse(markup))
})

// prose is printable.Line for a text whose line breaks matter.
func prose(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = printable.Line(line)
	}
	return strings.Join(lines, "\n")
}

func render[T findingCard | paragraphs](name string, data T) (template.HTML, error) {
	var out strings.Builder
	err := templates().ExecuteTemplate(&out, name, data)
	return template.HTML(out.String()), err //nolint:gosec // html/template has escaped it
}

type paragraphs []string

func (p paragraphs) HTML() (template.HTML, error) { return render("paragraphs", p) }

type findingCard struct {
	diagnose.Finding
	// Graph is the title of the flame graph that shows it, if any does.
	Graph string
}

func (f findingCard) HTML() (template.HTML, error) { return render("finding", f) }

func (r *Report) page() *page.Page {
	graphs := r.flameGraphs()
	p := &page.Page{
		Kind: "Diagnosis", Title: strings.TrimSuffix(r.Evidence.Target, "/debug/pprof"), Facts: r.facts(),
		Verdict: page.Verdict{Headline: r.headline(), Details: append([]string{"Limit: " + limitName(r.Limit) + ". " + r.Why}, r.clearVerdictCaveat()...)},
		Tiles:   r.tiles(), Warnings: r.warnings(),
		Cards: slices.Concat(r.changeCards(), r.findingCards(graphs), r.flameCards(graphs), r.timelineCards(), r.closingCards()),
		Style: template.CSS(css + flame.CSS), //nolint:gosec // both are embedded files
	}
	if start := r.Evidence.Window.Start; !start.IsZero() {
		p.Facts = append(p.Facts, start.UTC().Format("2 Jan 2006, 15:04 UTC"))
	}
	if len(graphs) > 0 {
		p.Script = template.JS(flame.Script) //nolint:gosec // an embedded file
	}
	return p
}

// tiles shows the first known figures, which are those of a request if there was a load.
func (r *Report) tiles() (tiles []page.Tile) {
	const maxShown = 6
	known := r.knownMetrics()
	for _, m := range known[:min(len(known), maxShown)] {
		tile := page.Tile{Name: strings.TrimSuffix(m.name, " a request"), Value: page.Plain.Of(m.String())}
		if m.group == perRequest {
			tile.Note = "for each request"
		}
		tiles = append(tiles, tile)
	}
	return tiles
}

func (r *Report) changeCards() (cards []page.Card) {
	if r.Change == nil {
		return nil
	}
	findings := page.Card{Title: "Since " + r.Change.File, Note: r.limitChange(), Content: r.findingChanges()}
	if len(r.Change.Findings) == 0 {
		findings.Content = paragraphs{"Neither run has a finding."}
	}
	figures := r.figureChanges()
	findings.Wide = len(figures.Rows) == 0
	if findings.Wide {
		return []page.Card{findings}
	}
	return []page.Card{findings, {Title: "Figures", Note: "from one run of each", Content: figures}}
}

func (r *Report) findingCards(graphs flame.Tabs) (cards []page.Card) {
	for i, f := range r.Findings {
		cards = append(cards, page.Card{
			Title: figure.Count(uint64(i+1)) + ". " + findingName(f), Note: shareOf(f), Wide: true,
			Content: findingCard{f, graphOf(f, graphs)},
		})
	}
	return cards
}

func (r *Report) closingCards() (cards []page.Card) {
	if host := r.Evidence.Host; host != nil {
		cards = append(cards, page.Card{Title: "Host", Note: "what the kernel counted", Content: hostTable(host)})
	}
	if known := r.knownMetrics(); len(known) > len(r.tiles()) {
		table := page.Table{Columns: []page.Column{{}, {Number: true}}}
		for _, m := range known[len(r.tiles()):] {
			table.Rows = append(table.Rows, []page.Text{page.Muted.Of(m.name), page.Plain.Of(m.String())})
		}
		cards = append(cards, page.Card{Title: "Runtime", Content: table})
	}
	if len(r.Notes) > 0 {
		cards = append(cards, page.Card{Title: "Notes", Note: "on the evidence", Content: paragraphs(r.Notes)})
	}
	return fillGrid(cards)
}

// fillGrid widens the last card if their number is odd, so that the two-column grid has no hole.
func fillGrid(cards []page.Card) []page.Card {
	if len(cards)%2 == 1 {
		cards[len(cards)-1].Wide = true
	}
	return cards
}
