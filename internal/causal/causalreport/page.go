package causalreport

import (
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/fullbore-go/fullbore/internal/causal/experiment"
	"github.com/fullbore-go/fullbore/internal/output/chart"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// WriteJSON writes the report on one line.
func WriteJSON(w io.Writer, r *experiment.Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// WriteHTML writes the table, and a curve for each target.
func WriteHTML(w io.Writer, r *experiment.Report) error {
	p := &page.Page{
		Kind: "Causal profile", Title: r.Program, Facts: facts(r), Warnings: r.Warnings, Tiles: tiles(r),
		Verdict: page.Verdict{Headline: headline(r)},
		Cards:   []page.Card{{Title: "Targets", Note: strings.Join(append([]string{legend(r)}, notes(r)...), " "), Wide: true, Content: table(r, label)}},
	}
	if r.Partial {
		p.Badges = []page.Text{page.Caution.Of("partial")}
	}
	// All curves share one scale, so that a flat one looks flat.
	gain := chart.Axis{Title: "gain in " + r.Measure.Kind, Format: percent, Tick: wholePercent, Reach: []float64{0.1}}
	for _, t := range r.Targets {
		for _, p := range t.Points {
			gain.Reach = append(gain.Reach, p.Gain, p.Low, p.High)
		}
	}
	for _, t := range r.Targets {
		if len(t.Points) > 0 {
			p.Cards = append(p.Cards, curve(t, gain))
		}
	}
	return p.Write(w)
}

func tiles(r *experiment.Report) []page.Tile {
	first, busiest := r.Targets[0], r.Targets[0]
	for _, t := range r.Targets {
		if t.Share > busiest.Share && len(t.Points) > 0 {
			busiest = t
		}
	}
	tile := func(name string, t experiment.Target) page.Tile {
		p, _ := t.At(experiment.Headline)
		return page.Tile{Name: name, Value: verdicts[t.Verdict].Tone.Of(percent(p.Gain)), Note: "from halving " + t.Name()}
	}
	tiles := []page.Tile{{Name: "Baseline " + r.Measure.Kind, Value: page.Plain.Of(baseline(r.Measure)), Note: r.Measure.Name}}
	if first.Verdict == experiment.Helps {
		tiles = append(tiles, tile("Best gain", first))
	}
	if busiest.Verdict != experiment.Unclear {
		tiles = append(tiles, tile("Gain where most CPU goes", busiest))
	}
	return tiles
}

func curve(t experiment.Target, gain chart.Axis) page.Card {
	series := chart.Series{Name: "gain", BandName: "95% interval", Colour: chart.Grey, Points: []chart.Point{{}}}
	if t.Verdict == experiment.Helps {
		series.Colour = chart.Blue
	}
	for _, p := range t.Points {
		series.Points = append(series.Points, chart.Point{X: p.Speedup, Y: p.Gain, Low: p.Low, High: p.High})
	}
	note := fmt.Sprintf("%s of CPU · %s · %s:%d", percent(t.Share), verdicts[t.Verdict].Text, path.Join(path.Base(path.Dir(t.File)), path.Base(t.File)), t.Line)
	if t.Underestimated {
		note += " · underestimated"
	}
	return page.Card{Title: label(t), Note: note, Content: chart.Lines{
		Label: "Gain by the speed-up of " + label(t), Y: gain, Until: 1, Series: []chart.Series{series},
		X: chart.Axis{
			Title: "time saved in this code", Format: func(s float64) string { return wholePercent(s) + " less time" },
			Tick: wholePercent, Ticks: []float64{0, 0.25, 0.5, 0.75, 1},
		},
	}}
}
