// Package chart draws the inline SVG charts of every report. They need no script: text is placed in percent, so that
// it keeps its size at any width, and values show on hover through CSS alone.
package chart

import (
	_ "embed"
	"html/template"
	"strconv"
	"strings"
	"sync"
)

// CSS styles the charts. It takes its colours from the variables of package page.
//
//go:embed chart.css
var CSS string

//go:embed chart.html
var markup string

var templates = sync.OnceValue(func() *template.Template {
	percent := func(position float64) string { return coordinate(position) + "%" }
	return template.Must(template.New("").Funcs(template.FuncMap{"percent": percent}).Parse(markup))
})

// Colour names a colour that suits both the light and the dark theme.
type Colour string

// The colours. Red and Green are for what is bad and good.
const (
	Blue   Colour = "blue"
	Amber  Colour = "amber"
	Violet Colour = "violet"
	Grey   Colour = "grey"
	Red    Colour = "red"
	Green  Colour = "green"
)

func render[T plot | intervalPlot](name string, data T) (template.HTML, error) {
	var out strings.Builder
	err := templates().ExecuteTemplate(&out, name, data)
	return template.HTML(out.String()), err //nolint:gosec // html/template has escaped it
}

func coordinate(position float64) string { return strconv.FormatFloat(position, 'f', 2, 64) }
