package stats

import (
	"math"

	"gonum.org/v1/gonum/stat"
)

// FewestPairs is the least number of pairs that gives an interval.
const FewestPairs = 4

// A Cost is what some units of work took in all.
type Cost struct{ Total, Units float64 }

// Plus adds two costs.
func (c Cost) Plus(other Cost) Cost { return Cost{c.Total + other.Total, c.Units + other.Units} }

// Each is the cost of one unit.
func (c Cost) Each() float64 { return c.Total / c.Units }

// A Pair is two costs that were measured close together in time.
type Pair struct{ First, Second Cost }

// RatioOfTotals returns the second side's cost of a unit over the first's, and half the width of its 95% interval.
// Totals, unlike a mean of ratios, give a rare slow stretch its true weight. The interval is the jackknife's, which
// leaves out a pair at a time, so whatever hits both sides of a pair cancels.
func RatioOfTotals(pairs []Pair) (ratio, margin float64, ok bool) {
	if len(pairs) < FewestPairs {
		return 0, 0, false
	}
	var all Pair
	for _, p := range pairs {
		all = Pair{all.First.Plus(p.First), all.Second.Plus(p.Second)}
	}
	without := func(all, one Cost) float64 { return (all.Total - one.Total) / (all.Units - one.Units) }
	ratios := make([]float64, len(pairs))
	for i, p := range pairs {
		ratios[i] = without(all.Second, p.Second) / without(all.First, p.First)
	}
	n := float64(len(pairs))
	variance := stat.Variance(ratios, nil)
	ratio = all.Second.Each() / all.First.Each()
	margin = studentT(n-1) * (n - 1) * math.Sqrt(variance/n)
	return ratio, margin, ratio+margin < math.MaxFloat64
}
