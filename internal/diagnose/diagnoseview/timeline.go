package diagnoseview

import (
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/output/chart"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

const (
	chartPoints = 128
	mebibyte    = 1 << 20
)

var (
	timeAxis = chart.Axis{Title: "time", Scale: chart.Seconds, Format: seconds}
	heapAxis = chart.Axis{Title: "MiB", Format: func(n float64) string { return figure.Bytes(n * mebibyte) }, Tick: figure.Short}
)

func (r *Report) timelineCards() []page.Card {
	cycles := mergeCycles(r.Timeline)
	if len(cycles) < 3 && len(r.Evidence.Heaps) > 2 && !r.Evidence.Heaps[0].Window.Start.IsZero() { // a large heap is seldom collected within a short trace
		return r.snapshotCards()
	}
	if len(cycles) == 0 {
		return nil
	}
	when := "at each collection"
	if r.GC == nil {
		when += " during the trace"
	}
	// A log may begin days after its process did.
	start := cycles[0].AtSeconds
	series := func(name string, colour chart.Colour, of func(diagnose.Cycle) float64) chart.Series {
		s := chart.Series{Name: name, Colour: colour}
		for _, cycle := range cycles {
			s.Points = append(s.Points, chart.Point{X: cycle.AtSeconds - start, Y: of(cycle)})
		}
		return s
	}
	goal := series("goal", chart.Grey, func(c diagnose.Cycle) float64 { return c.HeapGoal / mebibyte })
	live := series("live", chart.Blue, func(c diagnose.Cycle) float64 { return c.HeapLive / mebibyte })
	goal.Dashed, live.Filled = true, true
	heap := []chart.Series{goal, series("peak", chart.Violet, func(c diagnose.Cycle) float64 { return c.HeapBefore / mebibyte }), live}
	times := []chart.Series{
		series("marking", chart.Grey, func(c diagnose.Cycle) float64 { return c.MarkMs }),
		series("pause", chart.Amber, func(c diagnose.Cycle) float64 { return c.PauseMs }),
	}
	return []page.Card{
		{Title: "Heap", Note: when, Content: chart.Lines{Label: "Heap over time", X: timeAxis, Y: heapAxis, Series: withoutEmptySeries(heap)}},
		{Title: "Collections", Note: "the program runs during marking; only the pause stops it", Content: chart.Lines{
			Label: "Pauses and marking over time", X: timeAxis, Y: chart.Axis{Title: "duration", Scale: chart.LogIfWide, Format: figure.Milliseconds}, Series: withoutEmptySeries(times),
		}},
	}
}

func (r *Report) snapshotCards() []page.Card {
	live, heaps := chart.Series{Name: "live", Colour: chart.Blue, Filled: true}, r.Evidence.Heaps
	for _, heap := range heaps {
		point := chart.Point{X: heap.Window.Start.Sub(heaps[0].Window.Start).Seconds()}
		for stack, bytes := range profileStacks(heap, "inuse_space") {
			if !stack.Profiling() {
				point.Y += float64(bytes) / mebibyte
			}
		}
		live.Points = append(live.Points, point)
	}
	return []page.Card{{Title: "Heap", Note: "as each heap profile estimates it", Wide: true, Content: chart.Lines{
		Label: "Heap over time", X: timeAxis, Y: heapAxis, Series: []chart.Series{live},
	}}}
}

func withoutEmptySeries(series []chart.Series) []chart.Series {
	return slices.DeleteFunc(series, func(s chart.Series) bool {
		return !slices.ContainsFunc(s.Points, func(p chart.Point) bool { return p.Y > 0 })
	})
}

// mergeCycles merges neighbouring cycles until a chart can hold them, and keeps the highest of each figure.
func mergeCycles(cycles []diagnose.Cycle) (merged []diagnose.Cycle) {
	for group := range slices.Chunk(cycles, len(cycles)/chartPoints+1) {
		peak := group[0]
		for _, c := range group {
			peak.PauseMs, peak.MarkMs = max(peak.PauseMs, c.PauseMs), max(peak.MarkMs, c.MarkMs)
			peak.HeapBefore = max(peak.HeapBefore, c.HeapBefore)
			peak.HeapLive = max(peak.HeapLive, c.HeapLive)
			peak.HeapGoal = max(peak.HeapGoal, c.HeapGoal)
		}
		merged = append(merged, peak)
	}
	return merged
}
