package stats

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Verdict says what a ratio's interval shows.
type Verdict string

// The verdicts. Unclear means that noise could explain the difference.
const (
	Better  Verdict = "better"
	Worse   Verdict = "worse"
	Unclear Verdict = "unclear"
)

// Ratio is a second measurement over a first, with its 95% interval.
type Ratio struct {
	Ratio   float64 `json:"ratio"`
	Low     float64 `json:"low"`
	High    float64 `json:"high"`
	Verdict Verdict `json:"verdict"`
}

// Bounded reports whether there was enough data for an interval.
func (r Ratio) Bounded() bool { return r.Low > 0 }

// Metric describes what is being compared.
type Metric struct {
	HigherIsBetter bool
	// Drift is the relative standard deviation between two runs that each look perfectly steady.
	Drift float64
}

// Series is a positive figure that was measured over a stretch of time.
type Series struct {
	Overall float64
	// Cut returns the figure in at most so many consecutive parts of the stretch, with zero for a part that has
	// none. It returns fewer, or nothing, where the data is too thin.
	Cut func(parts int) []float64
}

const (
	fineParts  = 40
	minBatches = 4
	maxBatches = 10
	// From maxDegreesOfFreedom degrees of freedom on, Student's t is the normal distribution to four digits.
	maxDegreesOfFreedom = 1e4
)

// The half-widths of the normal distribution's 95% and 99% intervals.
var (
	normal95 = distuv.UnitNormal.Quantile(0.975)
	normal99 = distuv.UnitNormal.Quantile(0.995)
)

// Drift estimates how far a machine's speed moves from one run to the next, from how far a figure moved within the
// runs. No run can show that directly, so the estimate is kept between 1% and 3%.
func Drift(runs ...Series) float64 {
	const minDrift, maxDrift = 0.01, 0.03
	drift := minDrift
	for _, run := range runs {
		fine := logarithms(run.Cut(fineParts))
		if len(fine) < minBatches {
			return maxDrift
		}
		drift = max(drift, stat.StdDev(fine, nil))
	}
	return min(drift, maxDrift)
}

// CompareRuns compares two runs that were made at different times.
func (m Metric) CompareRuns(first, second Series) Ratio {
	a, b := first.uncertainty(), second.uncertainty()
	if a.batches < minBatches || b.batches < minBatches {
		return Unbounded(first.Overall, second.Overall)
	}
	variance := a.variance + b.variance + 2*m.Drift*m.Drift
	// Welch and Satterthwaite. The drift is given, not estimated, so it costs no degrees of freedom.
	degreesOfFreedom := variance * variance / (a.variance*a.variance/(a.batches-1) + b.variance*b.variance/(b.batches-1))
	margin := studentT(degreesOfFreedom) * math.Sqrt(variance)
	return m.Between(second.Overall/first.Overall, margin, margin)
}

// ComparePairs compares two series whose parts were measured in turns, so that slow drift hits both alike.
func (m Metric) ComparePairs(first, second Series) Ratio {
	a, b := first.Cut(maxBatches), second.Cut(maxBatches)
	var differences []float64
	for i := range min(len(a), len(b)) {
		if a[i] > 0 && b[i] > 0 {
			differences = append(differences, math.Log(b[i]/a[i]))
		}
	}
	if len(differences) < minBatches {
		return Unbounded(first.Overall, second.Overall)
	}
	ratio := second.Overall / first.Overall
	// Parts that all agree may still share an error of measurement.
	variance := batchVariance(differences, math.Log(ratio)) + relativeError*relativeError
	margin := studentT(float64(len(differences)-1)) * math.Sqrt(variance)
	return m.Between(ratio, margin, margin)
}

// Between judges a ratio whose logarithm may be lower by below, and higher by above.
func (m Metric) Between(ratio, below, above float64) Ratio {
	r := Ratio{ratio, ratio * math.Exp(-below), ratio * math.Exp(above), Unclear}
	switch {
	case !(r.Low > 0 && r.High < math.MaxFloat64):
		return Unbounded(1, ratio)
	case r.Low <= 1 && 1 <= r.High:
	case ratio > 1 == m.HigherIsBetter:
		r.Verdict = Better
	default:
		r.Verdict = Worse
	}
	return r
}

// Unbounded has the widest interval that JSON can hold, and a ratio of zero where there is none.
func Unbounded(first, second float64) Ratio {
	r := Ratio{High: math.MaxFloat64, Verdict: Unclear}
	if ratio := second / first; ratio < math.MaxFloat64 {
		r.Ratio = ratio
	}
	return r
}

// uncertainty is the variance of a series' logarithm from run to run, and the number of batches behind it.
type uncertainty struct{ variance, batches float64 }

// uncertainty uses batch means, with batches long enough to be nearly independent of their neighbours.
func (s Series) uncertainty() uncertainty {
	fine := logarithms(s.Cut(fineParts))
	if len(fine) < minBatches {
		return uncertainty{}
	}
	correlation := autocorrelation(fine)
	independent := float64(len(fine)) * (1 - correlation) / (1 + correlation)
	batches := logarithms(s.Cut(min(max(int(independent/2), minBatches+1), maxBatches)))
	if len(batches) < minBatches {
		return uncertainty{}
	}
	// What wanders slowly within a run wanders on between runs, and does not average out. The correlation is the
	// share of the spread that is of this kind.
	variance := batchVariance(batches, math.Log(s.Overall)) + correlation*stat.Variance(batches, nil)
	return uncertainty{variance, float64(len(batches))}
}

// batchVariance is the variance of the batches' mean, plus the square of its distance from the overall figure. That
// distance is large when one stall, which may never come again, decides a percentile of the whole run.
func batchVariance(batches []float64, overall float64) float64 {
	mean, variance := stat.MeanVariance(batches, nil)
	return variance/float64(len(batches)) + (overall-mean)*(overall-mean)
}

func logarithms(values []float64) []float64 {
	var logs []float64
	for _, value := range values {
		if value > 0 {
			logs = append(logs, math.Log(value))
		}
	}
	return logs
}

// autocorrelation estimates how much a value resembles the one before it, from 0 to 1.
func autocorrelation(values []float64) float64 {
	mean, variance := stat.MeanVariance(values, nil)
	if variance == 0 {
		return 0
	}
	var sum float64
	for i, value := range values[1:] {
		sum += (value - mean) * (values[i] - mean)
	}
	n := float64(len(values))
	r := sum / (variance * (n - 1))
	// The plain estimate is too low by about (1+4r)/n.
	return min(max(r+(1+4*r)/n, 0), 1)
}

// studentT returns the 97.5th percentile of Student's t, which bounds a 95% interval.
func studentT(degreesOfFreedom float64) float64 {
	if !(degreesOfFreedom < maxDegreesOfFreedom) { // also NaN, which data with no variance gives
		return normal95
	}
	return distuv.StudentsT{Sigma: 1, Nu: degreesOfFreedom}.Quantile(0.975)
}
