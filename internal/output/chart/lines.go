package chart

import (
	"html/template"
	"maps"
	"slices"
	"strings"
)

// Lines is a chart of curves over a shared horizontal axis.
type Lines struct {
	// Label describes the chart to a screen reader.
	Label  string
	X, Y   Axis
	Series []Series
	Marks  []Mark
	// Until extends the horizontal axis to a value that no point reaches.
	Until float64
}

// Series is one curve. Its points are finite, and in order of X.
type Series struct {
	Name   string
	Colour Colour
	Points []Point
	// Filled shades the area below the curve.
	Filled bool
	Dashed bool
	// BandName says in the legend what the points' Low and High are, such as "95% interval".
	BandName string
}

// Point is a value on a curve.
type Point struct {
	X, Y float64
	// Low and High, if they differ, are an interval around Y, drawn as a band.
	Low, High float64
	// AfterGap leaves the point unconnected to the one before.
	AfterGap bool
}

// Mark is a labelled vertical line.
type Mark struct {
	X    float64
	Text string
}

// plot is a Lines in percent of the drawing area, from its top left.
type plot struct {
	Label          string
	XTitle, YTitle string
	Log            bool
	XTicks, YTicks []tick
	Marks          []tick
	Curves         []curve
	Columns        []column
}

type curve struct {
	Series
	Line, Area, Band string
	Dots             []dot
}

type dot struct {
	X, Y       float64
	Colour     Colour
	Name, Text string
}

// column is the strip that shows the values at one X while the pointer is in it.
type column struct {
	At, Left, Width float64
	Text            string
	Dots            []dot
}

// HTML draws the chart.
func (c Lines) HTML() (template.HTML, error) {
	xs := []float64{c.Until}
	var ys []float64
	for _, series := range c.Series {
		for _, point := range series.Points {
			xs = append(xs, point.X)
			ys = append(ys, point.Y)
			if point.Low != point.High {
				ys = append(ys, point.Low, point.High)
			}
		}
	}
	if len(ys) == 0 {
		return render("empty", plot{})
	}
	x, y := c.X.fit(xs, false), c.Y.fit(ys, true)
	p := plot{Label: c.Label, XTitle: c.X.Title, YTitle: c.Y.Title, Log: y.log, XTicks: x.ticks, Columns: c.columns(x, y)}
	for _, t := range y.ticks {
		p.YTicks = append(p.YTicks, tick{100 - t.At, t.Text})
	}
	for _, mark := range c.Marks {
		p.Marks = append(p.Marks, tick{x.position(mark.X), mark.Text})
	}
	for _, series := range c.Series {
		p.Curves = append(p.Curves, series.draw(x, y))
	}
	return render("lines", p)
}

func (s Series) draw(x, y fittedAxis) curve {
	const fewPoints = 16
	drawn := curve{Series: s}
	pair := func(at, value float64) string {
		return coordinate(x.position(at)) + "," + coordinate(100-y.position(value))
	}
	for _, points := range s.segments() {
		var line, low, high []string
		for _, p := range points {
			line = append(line, pair(p.X, p.Y))
			if p.Low != p.High {
				low = append(low, pair(p.X, p.Low))
				high = append(high, pair(p.X, p.High))
			}
			if len(points) == 1 || len(s.Points) <= fewPoints && !s.Dashed {
				drawn.Dots = append(drawn.Dots, dot{X: x.position(p.X), Y: 100 - y.position(p.Y)})
			}
		}
		path := "M" + strings.Join(line, " ")
		drawn.Line += path
		if s.Filled {
			floor := max(y.low, 0)
			drawn.Area += path + " " + pair(points[len(points)-1].X, floor) + " " + pair(points[0].X, floor) + "Z"
		}
		slices.Reverse(low)
		if len(low) > 0 {
			drawn.Band += "M" + strings.Join(append(high, low...), " ") + "Z"
		}
	}
	return drawn
}

// segments splits the points at their gaps.
func (s Series) segments() (segments [][]Point) {
	start := 0
	for i := range s.Points {
		if i+1 == len(s.Points) || s.Points[i+1].AfterGap {
			segments = append(segments, s.Points[start:i+1])
			start = i + 1
		}
	}
	return segments
}

func (c Lines) columns(x, y fittedAxis) []column {
	dots := map[float64][]dot{}
	for _, s := range c.Series {
		for _, p := range s.Points {
			dots[p.X] = append(dots[p.X], dot{x.position(p.X), 100 - y.position(p.Y), s.Colour, s.Name, c.Y.Format(p.Y)})
		}
	}
	xs := slices.Sorted(maps.Keys(dots))
	columns := make([]column, len(xs))
	left := 0.0
	for i, at := range xs {
		right := 100.0
		if i+1 < len(xs) {
			right = x.position((at + xs[i+1]) / 2)
		}
		columns[i] = column{x.position(at), left, right - left, c.X.Format(at), dots[at]}
		left = right
	}
	return columns
}
