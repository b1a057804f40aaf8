package chart

import "html/template"

// Intervals is a chart of estimates with their intervals, one in each row, around a line at no change: zero,
// or 1 on the scale Ratio.
type Intervals struct {
	// Label describes the chart to a screen reader.
	Label string
	X     Axis
	Rows  []Interval
	// BandName says in the legend what Low and High are, such as "95% interval".
	BandName string
}

// Interval is an estimate that lies between Low and High.
type Interval struct {
	Name             string
	Colour           Colour
	Value, Low, High float64
}

type intervalPlot struct {
	Intervals
	Log    bool
	XTicks []tick
	Zero   float64
	Rows   []intervalRow
}

type intervalRow struct {
	Interval
	Y float64
}

// HTML draws the chart.
func (c Intervals) HTML() (template.HTML, error) {
	if len(c.Rows) == 0 {
		return render("empty", plot{})
	}
	var values []float64
	for _, row := range c.Rows {
		values = append(values, row.Low, row.High)
	}
	x := c.X.fit(values, true)
	var unchanged float64
	if c.X.Scale == Ratio {
		unchanged = 1
	}
	p := intervalPlot{Intervals: c, Log: x.log, XTicks: x.ticks, Zero: x.position(unchanged)}
	for i, row := range c.Rows {
		row.Value = x.position(row.Value)
		row.Low = x.position(row.Low)
		row.High = x.position(row.High)
		p.Rows = append(p.Rows, intervalRow{row, 100 * (float64(i) + 0.5) / float64(len(c.Rows))})
	}
	return render("intervals", p)
}
