package report

import (
	"math"
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/chart"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const chartPoints = 128

var (
	timeAxis = chart.Axis{Title: "time since the start", Scale: chart.Seconds, Format: func(seconds float64) string {
		return figure.Duration(time.Duration(seconds * float64(time.Second)))
	}}
	rateAxis    = chart.Axis{Title: "per second", Format: perSecond, Tick: figure.Short}
	latencyAxis = chart.Axis{Title: "latency", Scale: chart.LogIfWide, Format: figure.Milliseconds}
)

// spansOf cuts a run into at most limit spans, and fewer if they would hold too few requests for a steady rate.
func spansOf(run *result.Run, limit int) []result.Span {
	const minSpans = 10
	// In a closed loop the responses come in waves, one latency apart, which shorter spans would show as bursts.
	if wave := run.Histogram.Quantile(0.5); run.Settings.Rate == 0 && wave > 0 {
		limit = min(limit, max(int(run.Duration()/wave), minSpans))
	}
	return run.Spans(int(min(max(run.Requests/20, minSpans), uint64(limit))))
}

// measure reads one figure of a span, and reports whether the span has it.
type measure func(*result.Span) (float64, bool)

func rateOf(s *result.Span) (float64, bool)     { return s.Rate(), true }
func failuresOf(s *result.Span) (float64, bool) { return float64(s.Failed) / s.Length.Seconds(), true }

func quantileOf(q float64) measure {
	return func(s *result.Span) (float64, bool) {
		return s.Histogram.Quantile(q).Seconds() * 1000, s.Histogram.Count() > 0
	}
}

func overTime(spans []result.Span, of measure) (points []chart.Point) {
	gap := false
	for i := range spans {
		value, present := of(&spans[i])
		if present {
			points = append(points, chart.Point{X: (spans[i].Start + spans[i].Length/2).Seconds(), Y: value, AfterGap: gap})
		}
		gap = !present
	}
	return points
}

func rateChart(run *result.Run, spans []result.Span) chart.Lines {
	series := []chart.Series{{Name: "requests", Colour: chart.Blue, Filled: true, Points: overTime(spans, rateOf)}}
	if run.Failed > 0 {
		series = append(series, chart.Series{Name: "failed", Colour: chart.Red, Filled: true, Points: overTime(spans, failuresOf)})
	}
	if run.Settings.Rate > 0 && run.Settings.RampSeconds == 0 {
		asked := overTime(spans, func(*result.Span) (float64, bool) { return run.Settings.Rate, true })
		series = append(series, chart.Series{Name: "asked", Colour: chart.Grey, Dashed: true, Points: asked})
	}
	return chart.Lines{Label: "Rate over time", X: timeAxis, Y: rateAxis, Until: run.DurationSeconds, Series: series}
}

func latencyChart(run *result.Run, spans []result.Span) chart.Lines {
	return chart.Lines{Label: "Latency over time", X: timeAxis, Y: latencyAxis, Until: run.DurationSeconds, Series: []chart.Series{
		{Name: "max", Colour: chart.Grey, Dashed: true, Points: overTime(spans, quantileOf(1))},
		{Name: "p99", Colour: chart.Amber, Points: overTime(spans, quantileOf(0.99))},
		{Name: "p50", Colour: chart.Blue, Points: overTime(spans, quantileOf(0.5))},
	}}
}

// percentileChart gives each further nine (90%, 99%, 99.9%) the same width, which spreads out the tail.
func percentileChart(series ...chart.Series) chart.Lines {
	axis := chart.Axis{Title: "percentile", Ticks: []float64{0}, Format: func(nines float64) string {
		percent := 100 * (1 - math.Pow(10, -nines))
		return "p" + strconv.FormatFloat(percent, 'f', max(int(math.Ceil(nines))-2, 0), 64)
	}}
	var maxNines float64
	for _, s := range series {
		maxNines = max(maxNines, float64(len(s.Points)-1)/pointsPerNine)
	}
	step := max(math.Ceil(maxNines/5.3), 1) // more labels would touch in a narrow window
	for nines := step; nines <= maxNines; nines += step {
		axis.Ticks = append(axis.Ticks, nines)
	}
	return chart.Lines{Label: "Latency by percentile", X: axis, Y: latencyAxis, Series: series}
}

const pointsPerNine = 20

// percentileCurve runs from the fastest sample to the slowest.
func percentileCurve(h *stats.Histogram) (points []chart.Point) {
	for i := 0.0; h.Count() > 0; i++ {
		beyond := math.Pow(10, -i/pointsPerNine)
		points = append(points, chart.Point{X: i / pointsPerNine, Y: h.Quantile(1-beyond).Seconds() * 1000})
		if beyond*float64(h.Count()) < 1 {
			break
		}
	}
	return points
}
