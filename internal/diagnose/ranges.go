package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// A Range is a 99% confidence interval: its lower bound, then its upper. The zero value means unknown.
type Range [2]float64

// Known reports whether there is a range.
func (r Range) Known() bool { return r[1] > 0 }

// Below reports whether r is clearly lower than other. The ranges cover sampling noise, and a margin on top covers the
// machine's drift between two runs.
func (r Range) Below(other Range) bool {
	const drift = 1.15
	return r.Known() && other.Known() && r[1]*drift < other[0]
}

// IsWide reports whether a figure is too uncertain to be shown without its range.
func (r Range) IsWide() bool { return r[1] > 1.4*r[0] }

// describeBytes formats estimate/per, or the range divided by per if the range is wide.
func describeBytes(estimate float64, r Range, per float64) string {
	if r.IsWide() {
		return figure.Bytes(r[0]/per) + " to " + figure.Bytes(r[1]/per)
	}
	return figure.Bytes(estimate / per)
}

func (r Range) dividedBy(whole float64) Range { return Range{ratio(r[0], whole), ratio(r[1], whole)} }

// deviations is how many standard deviations hold 99%.
const deviations = 2.58

// sampledRange is Wilson's score interval for a Poisson count, in which each event has a weight. A heavy event may
// have been missed altogether, so the upper end goes by maxWeight.
func sampledRange(total, variance, maxWeight float64) Range {
	wilsonTerms := func(weight float64) (shift, radius float64) {
		shift = deviations * deviations * weight / 2
		return shift, math.Sqrt(deviations*deviations*variance + shift*shift)
	}
	lowShift, lowRadius := wilsonTerms(ratio(variance, total))
	highShift, highRadius := wilsonTerms(maxWeight)
	return Range{max(0, total+lowShift-lowRadius), total + highShift + highRadius}
}

// countRange returns the range of a total in which each sample stands for step.
func countRange(total, step float64) Range { return sampledRange(total, total*step, step) }

// cpuRange returns the range of some seconds of a.cpu. The profiler's timer is correlated with the kernel's tick and with
// paced work, so its samples come in clusters and vary more than independent ones would.
func (a *analysis) cpuRange(seconds float64) Range {
	const clusterSize = 2
	return countRange(seconds, clusterSize*cmp.Or(ratio(a.cpu.total(), a.cpu.count()), evidence.CPUPeriod.Seconds()))
}

// describeFewSamples returns a sentence with the range of a CPU share that rests on few samples, and otherwise "".
func (a *analysis) describeFewSamples(c *candidate) string {
	const enough = 100
	total, samples := a.cpu.total(), a.cpu.count()
	if c.ShareOf != "CPU time" || total < minCPU || c.Share*samples >= enough {
		return ""
	}
	// Wilson's interval for a proportion.
	z2 := deviations * deviations / samples
	middle, radius := (c.Share+z2/2)/(1+z2), math.Sqrt(z2*c.Share*(1-c.Share)+z2*z2/4)/(1+z2)
	return fmt.Sprintf(" The profile has only %s samples, so the share may be %s to %s.",
		figure.Number(samples), figure.Percent(fraction(middle-radius)), figure.Percent(fraction(middle+radius)))
}

// heapRanges bounds the bytes and the objects of a part of a heap profile. The runtime samples an object with
// probability 1-exp(-size/step), and scales what it counted by the inverse.
func heapRanges(p *evidence.Profile, m sampleSet) (bytes, objects Range) {
	const smallestObject = 16 // smaller ones are packed into blocks of this size, or are rare
	step := cmp.Or(float64(p.Period), heapSampleBytes)
	var bytesVariance, objectsVariance float64
	for _, s := range m {
		if size := ratio(s.amount, s.count); size > 0 {
			odds := 1 / math.Expm1(size/step) // of being missed
			bytesVariance += s.amount * size * odds
			objectsVariance += s.count * odds
		}
	}
	return sampledRange(m.total(), bytesVariance, step), sampledRange(m.count(), objectsVariance, step/smallestObject)
}

// rateRange runs from the load's slowest second to its fastest. It skips the first and last intervals, which are partial.
func (a *analysis) rateRange() Range {
	rates := []float64{a.Load.Rate}
	timeline := a.Load.Timeline
	if n := len(timeline.Intervals); n > 2 && timeline.IntervalSeconds > 0 {
		perSecond := max(1, int(math.Round(1/timeline.IntervalSeconds)))
		for second := range slices.Chunk(timeline.Intervals[1:n-1], perSecond) {
			var requests uint64
			for _, interval := range second {
				requests += interval.Requests
			}
			rates = append(rates, float64(requests)/(float64(len(second))*timeline.IntervalSeconds))
		}
	}
	return Range{slices.Min(rates), slices.Max(rates)}
}
