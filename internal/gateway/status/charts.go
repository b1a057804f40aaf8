package status

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/chart"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

var agoAxis = chart.Axis{Title: "time", Scale: chart.Seconds, Format: func(seconds float64) string {
	if ago := time.Duration(math.Round(-seconds)) * time.Second; ago > 0 {
		return "−" + figure.Duration(ago)
	}
	return "now"
}}

// overTime is a curve that ends at 0, the present.
func (v *view) overTime(of func(span) (float64, bool)) (points []chart.Point) {
	var reached time.Time
	for _, s := range v.spans {
		if y, present := of(s); present {
			points = append(points, chart.Point{X: s.to.Sub(v.last.at).Seconds(), Y: y, AfterGap: !s.from.Equal(reached)})
			reached = s.to
		}
	}
	return points
}

func (v *view) lines(label string, y chart.Axis, series ...chart.Series) chart.Lines {
	return chart.Lines{Label: label, X: agoAxis, Y: y, Until: -time.Minute.Seconds(), Series: series}
}

func (v *view) rateChart() chart.Lines {
	requests := v.overTime(func(s span) (float64, bool) { return s.rate(s.Requests), true })
	failures := v.overTime(func(s span) (float64, bool) { return s.rate(s.Failures), true })
	return v.lines("Rate over time", chart.Axis{Title: "requests a second", Format: writeRate, Tick: figure.Short},
		chart.Series{Name: "requests", Colour: chart.Blue, Filled: true, Points: requests},
		chart.Series{Name: "failed", Colour: chart.Red, Filled: true, Points: failures})
}

func (v *view) latencyChart() chart.Lines {
	curve := func(q float64) []chart.Point {
		return v.overTime(func(s span) (float64, bool) { return milliseconds(s.Traffic, q) })
	}
	return v.lines("Latency over time", chart.Axis{Title: "latency", Scale: chart.LogIfWide, Format: figure.Milliseconds},
		chart.Series{Name: "p99", Colour: chart.Amber, Points: curve(0.99)},
		chart.Series{Name: "p50", Colour: chart.Blue, Points: curve(0.5)})
}
