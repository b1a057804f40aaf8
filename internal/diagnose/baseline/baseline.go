// Package baseline says what changed from an earlier diagnosis to a later one.
package baseline

import (
	"cmp"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
)

// A Change is the difference between two diagnoses.
type Change struct {
	// File is where the earlier one was read from.
	File     string    `json:"file"`
	Findings []Finding `json:"findings"`
	// The rest is as the earlier one had it.
	Limit diagnose.Limit `json:"limit"`
	Figures
}

// Figures are the parts of a diagnosis that compare as numbers.
type Figures struct {
	Usage      diagnose.Usage       `json:"usage"`
	PerRequest *diagnose.PerRequest `json:"per_request,omitempty"`
	GC         *diagnose.GCLog      `json:"gc,omitempty"`
}

// FiguresOf returns those of a diagnosis.
func FiguresOf(d *diagnose.Diagnosis) Figures { return Figures{d.Usage, d.PerRequest, d.GC} }

// A Trend is what became of a finding.
type Trend string

// The trends.
const (
	Gone   Trend = "gone"
	New    Trend = "new"
	Grown  Trend = "grown"
	Shrunk Trend = "shrunk"
	Same   Trend = "same"
	// Unclear is for a finding that only one run has, where noise or missing evidence could explain that.
	Unclear Trend = "unclear"
)

// A Finding is one that either diagnosis has, at its latest line. Before and After are its costs.
type Finding struct {
	Trend Trend         `json:"trend"`
	Kind  diagnose.Kind `json:"kind"`
	callstack.Frame
	Before float64 `json:"cost_before"`
	After  float64 `json:"cost_after"`
	// These are about how much CPU it costs a request, in microseconds. They are set if both runs had a load and the
	// finding costs CPU.
	CPUBefore float64 `json:"cpu_us_before,omitempty"`
	CPUAfter  float64 `json:"cpu_us_after,omitempty"`
}

// Compare returns what changed since before, which was read from file.
func Compare(file string, before, after *diagnose.Diagnosis) *Change {
	return &Change{File: file, Findings: match(before, after), Limit: before.Limit, Figures: FiguresOf(before)}
}

// match pairs findings by kind and function, since an edit moves lines. Several in one function count as one.
func match(before, after *diagnose.Diagnosis) []Finding {
	type key struct {
		kind     diagnose.Kind
		function string
	}
	all, places := []Finding{}, map[key]int{}
	entry := func(f diagnose.Finding, trend Trend) *Finding {
		k := key{f.Kind, f.Function}
		if f.Kind.IsOfProcess() {
			k.function = ""
		}
		at, known := places[k]
		if !known {
			at = len(all)
			all = append(all, Finding{Trend: trend, Kind: f.Kind, Frame: f.Frame})
			places[k] = at
		}
		return &all[at]
	}
	hasCPUCost := cpuOf(before) > 0 && cpuOf(after) > 0
	for _, f := range after.Findings {
		found := entry(f, New)
		found.After += f.Cost
		if hasCPUCost {
			found.CPUAfter += cpuShare(f) * cpuOf(after)
		}
	}
	for _, f := range before.Findings {
		found := entry(f, Gone)
		found.Before += f.Cost
		if hasCPUCost {
			found.CPUBefore += cpuShare(f) * cpuOf(before)
		}
		if found.Trend == New {
			found.Trend = Same
		}
	}
	for i := range all {
		all[i].Trend = all[i].provenTrend(before, after)
	}
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Compare(max(b.Before, b.After), max(a.Before, a.After)) })
	return all
}

func cpuOf(d *diagnose.Diagnosis) float64 {
	if d.PerRequest == nil {
		return 0
	}
	return d.PerRequest.CPUMicroseconds
}

func cpuShare(f diagnose.Finding) float64 {
	switch f.Kind {
	case diagnose.Allocation:
		return f.Cost // its share is of bytes
	case diagnose.CPU, diagnose.SmallIO, diagnose.StackGrowth:
		return f.Share
	}
	return 0
}

// provenTrend checks a provisional trend against the evidence. f.Trend is New or Gone if only one run has the finding,
// and Same if both do.
func (f *Finding) provenTrend(before, after *diagnose.Diagnosis) Trend {
	rose, fell := f.movement(before, after)
	// One function may be measured where its kind as a whole cannot be judged.
	measured := after.Judged(f.Kind) || after.LevelOf(diagnose.Finding{Kind: f.Kind, Frame: f.Frame}).Unit != ""
	switch {
	case f.Trend == New && !before.Judged(f.Kind):
		return Unclear
	case f.Trend == New:
		return New
	case f.Trend == Gone && fell && measured && after.Limit != diagnose.LimitIdle:
		return Gone
	case f.Trend == Gone:
		return Unclear
	case rose:
		return Grown
	case fell:
		return Shrunk
	}
	return Same
}

// movement reports whether the finding's cost moved by more than noise.
func (f *Finding) movement(before, after *diagnose.Diagnosis) (rose, fell bool) {
	subject := diagnose.Finding{Kind: f.Kind, Frame: f.Frame}
	was, is := before.LevelOf(subject), after.LevelOf(subject)
	if was.Unit != "" && was.Unit == is.Unit {
		return was.Range.Below(is.Range), is.Range.Below(was.Range)
	}
	// Without levels the noise is unknown, so only a large change of a large cost counts.
	const factor, minCost = 2, 0.2
	from, to := f.Before, f.After
	if f.CPUBefore > 0 {
		from, to = f.CPUBefore, f.CPUAfter
	}
	return to > from*factor && f.After >= minCost, from > to*factor && f.Before >= minCost
}
