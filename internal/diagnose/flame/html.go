package flame

import (
	_ "embed"
	"encoding/json"
	"html/template"
	"strings"
	"sync"
)

// CSS styles the graphs. It takes its colours from the variables of package page.
//
//go:embed flame.css
var CSS string

// Script draws the graphs of a page. A link with the attributes data-flame and data-find opens the graph of that title,
// and searches it.
//
//go:embed flame.js
var Script string

//go:embed flame.html
var markup string

var tabs = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(markup)) })

// Tabs shows one of several graphs at a time, none of them empty. A page has room for one Tabs, whose id is "flames".
type Tabs []*Graph

// HTML lays out the graphs for Script.
func (t Tabs) HTML() (template.HTML, error) {
	type tab struct {
		*Graph
		Data    string
		Trimmed bool
	}
	var all []tab
	for _, graph := range t {
		data, err := json.Marshal(graph.draw())
		if err != nil {
			return "", err
		}
		all = append(all, tab{graph, string(data), len(graph.nodes) > maxFrames})
	}
	var out strings.Builder
	err := tabs().Execute(&out, all)
	return template.HTML(out.String()), err //nolint:gosec // html/template has escaped it
}
