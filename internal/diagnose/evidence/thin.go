package evidence

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/google/pprof/profile"
)

// Column returns the index of a sample type, or -1. p may be nil.
func (p *Profile) Column(sampleType string) int {
	if p == nil || p.Profile == nil {
		return -1
	}
	return slices.IndexFunc(p.SampleType, func(t *profile.ValueType) bool { return t.Type == sampleType })
}

// Frames counts the frames of the samples that have a value in a column.
func (p *Profile) Frames(column int) (n int) {
	for _, s := range p.Sample {
		if s.Value[column] != 0 {
			n += depth(s)
		}
	}
	return n
}

func depth(s *profile.Sample) (frames int) {
	for _, location := range s.Location {
		frames += len(location.Line)
	}
	return max(1, frames)
}

// Thinned downsamples a profile to about maxFrames frames. It yields the samples that have a value in a column, each with
// the factor to multiply its values by. A profile that fits is yielded whole, with the factor 1. Otherwise large samples
// stay as they are, and a selection of the small ones stands for the rest.
func (p *Profile) Thinned(column, maxFrames int) iter.Seq2[*profile.Sample, float64] {
	return func(yield func(*profile.Sample, float64) bool) {
		samples, threshold := p.Sample, 0.0
		if p.Frames(column) > maxFrames {
			threshold = thresholdFor(samples, column, maxFrames)
			// Light samples then stand for their neighbours, which keeps the total of each innermost line nearly exact.
			samples = slices.Clone(samples)
			slices.SortStableFunc(samples, byInnermostFrames)
		}
		// Gains and losses are thinned apart, so that they do not cancel.
		carried := map[bool]float64{false: threshold / 2, true: threshold / 2}
		for _, s := range samples {
			if s.Value[column] == 0 {
				continue
			}
			weight, factor := math.Abs(float64(s.Value[column])), 1.0
			if weight < threshold {
				isGain := s.Value[column] > 0
				carried[isGain] += weight
				if carried[isGain] < threshold {
					continue
				}
				carried[isGain] -= threshold
				factor = threshold / weight
			}
			if !yield(s, factor) {
				return
			}
		}
	}
}

// thresholdFor finds the weight below which samples must be thinned. One of half that weight is kept half the time.
func thresholdFor(samples []*profile.Sample, column, maxFrames int) float64 {
	weights, depths := make([]float64, len(samples)), make([]float64, len(samples))
	for i, s := range samples {
		weights[i], depths[i] = math.Abs(float64(s.Value[column])), float64(depth(s))
	}
	for threshold := 1.0; ; threshold *= 1.25 {
		kept := 0.0
		for i, weight := range weights {
			kept += depths[i] * min(1, weight/threshold)
		}
		if kept <= float64(maxFrames) {
			return threshold
		}
	}
}

func byInnermostFrames(x, y *profile.Sample) int {
	return slices.CompareFunc(x.Location, y.Location, func(a, b *profile.Location) int { return cmp.Compare(a.ID, b.ID) })
}
