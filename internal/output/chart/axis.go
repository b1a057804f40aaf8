package chart

import (
	"math"
	"slices"
)

// Scale is how an axis spreads its values.
type Scale int

// The scales.
const (
	// Linear includes zero.
	Linear Scale = iota
	// Seconds is linear, with ticks at round times.
	Seconds
	// LogIfWide is logarithmic if the values are positive and span more than a factor of 30, and otherwise linear.
	LogIfWide
	// Ratio is for positive factors, and includes 1. It is linear near 1, and logarithmic once a value is under a
	// third or over three, so that it never reaches below zero.
	Ratio
)

// Axis says how to place and write values.
type Axis struct {
	// Title names what the axis measures.
	Title string
	Scale Scale
	// Format writes a value, with its unit.
	Format func(float64) string
	// Tick writes a tick, where that should be shorter than Format.
	Tick func(float64) string
	// Ticks are the values to mark, for a linear axis that should not choose them itself.
	Ticks []float64
	// Reach are values that the axis spans besides those shown, so that several charts can share a scale.
	Reach []float64
}

// fittedAxis is an axis fitted to data.
type fittedAxis struct {
	low, high float64
	log       bool
	ticks     []tick
}

type tick struct {
	At   float64
	Text string
}

// position returns where a value lies, from 0 to 100.
func (r fittedAxis) position(value float64) float64 {
	if r.log {
		return 100 * math.Log(value/r.low) / math.Log(r.high/r.low)
	}
	return 100 * (value - r.low) / (r.high - r.low)
}

// fit spans the values, and if padded reaches on to the next tick.
func (a Axis) fit(values []float64, padded bool) fittedAxis {
	values = slices.Concat(values, a.Reach)
	r := fittedAxis{low: slices.Min(values), high: slices.Max(values)}
	marks := a.Ticks
	switch {
	case a.Scale == Ratio:
		const narrowest = 0.01
		r.low, r.high = min(r.low, 1-narrowest), max(r.high, 1+narrowest)
		r.log = r.low < 1.0/3 || r.high > 3
	case a.Scale == LogIfWide && r.low > 0 && r.high > 30*r.low:
		r.log = true
	default:
		r.low, r.high = min(r.low, 0), max(r.high, 0)
		if r.high == r.low {
			r.high = 1
		}
	}
	if r.log {
		marks = r.logTicks()
	}
	if marks == nil {
		marks = r.linearTicks(a.step((r.high-r.low)/5), padded)
	}
	write := a.Tick
	if write == nil {
		write = a.Format
	}
	for _, value := range marks {
		r.ticks = append(r.ticks, tick{r.position(value), write(value)})
	}
	return r
}

// step returns the first round step that is at least rough.
func (a Axis) step(rough float64) float64 {
	if a.Scale == Seconds && rough > 10 {
		for _, step := range []float64{15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400} {
			if step >= rough {
				return step
			}
		}
	}
	power := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= rough*0.98 { // a run of 10.01 s keeps the ticks of one of 10 s
			return factor * power
		}
	}
	return 10 * power
}

func (r *fittedAxis) linearTicks(step float64, padded bool) (marks []float64) {
	first, last := math.Ceil(r.low/step), math.Floor(r.high/step+1e-9)
	if padded {
		first, last = math.Floor(r.low/step), math.Ceil(r.high/step)
		r.low, r.high = first*step, last*step
	}
	for i := first; i <= last; i++ {
		marks = append(marks, i*step)
	}
	return marks
}

func (r *fittedAxis) logTicks() (marks []float64) {
	first, last := math.Floor(math.Log10(r.low)), math.Ceil(math.Log10(r.high))
	r.low, r.high = math.Pow(10, first), math.Pow(10, last)
	for power := first; power <= last; power += math.Ceil((last - first) / 6) {
		marks = append(marks, math.Pow(10, power))
	}
	return marks
}
