package stats

import (
	"math"

	"gonum.org/v1/gonum/stat"
)

// A Share is how many of some trials had an outcome.
type Share struct{ Part, Whole uint64 }

// Value returns the share from 0 to 1.
func (s Share) Value() float64 { return float64(s.Part) / float64(max(s.Whole, 1)) }

// ChanceMargin is how far apart chance alone may put two shares of independent trials, in 99 of 100 cases.
func ChanceMargin(a, b Share) float64 {
	pooled := Share{a.Part + b.Part, a.Whole + b.Whole}.Value()
	return normal99 * math.Sqrt(pooled*(1-pooled)*(1/float64(max(a.Whole, 1))+1/float64(max(b.Whole, 1))))
}

// BatchMargin is half the width of the 95% interval of a share that was counted in consecutive batches. It is wide
// when the outcomes come in bursts, and never narrower than for independent trials.
func BatchMargin(batches []Share) float64 {
	var all Share
	var values []float64
	for _, batch := range batches {
		all = Share{all.Part + batch.Part, all.Whole + batch.Whole}
		if batch.Whole > 0 {
			values = append(values, batch.Value())
		}
	}
	independent := normal95 * math.Sqrt(all.Value()*(1-all.Value())/float64(max(all.Whole, 1)))
	if len(values) < minBatches {
		return independent
	}
	n := float64(len(values))
	variance := stat.Variance(values, nil)
	return max(independent, studentT(n-1)*math.Sqrt(variance/n))
}
