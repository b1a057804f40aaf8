// Package baseline says what changed from an earlier diagnosis to a later one.
package baseline

import (
	"cmp"
	"slices"

	"github.com/fullbore-go/fullbore/internal/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose"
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
)

// A Finding is one that either diagnosis has, at its latest line. Before and After are its costs.
type Finding struct {
	Trend Trend         `json:"trend"`
	Kind  diagnose.Kind `json:"kind"`
	callstack.Frame
	Before float64 `json:"cost_before"`
	After  float64 `json:"cost_after"`
}

// Compare returns what changed since before, which was read from file.
func Compare(file string, before, after *diagnose.Diagnosis) *Change {
	return &Change{File: file, Findings: match(before.Findings, after.Findings), Limit: before.Limit, Figures: FiguresOf(before)}
}

// match pairs findings by kind and function, since an edit moves lines. Several in one function count as one.
func match(before, after []diagnose.Finding) []Finding {
	type key struct {
		kind     diagnose.Kind
		function string
	}
	all, places := []Finding{}, map[key]int{}
	entry := func(f diagnose.Finding, trend Trend) *Finding {
		at, known := places[key{f.Kind, f.Function}]
		if !known {
			at, all = len(all), append(all, Finding{Trend: trend, Kind: f.Kind, Frame: f.Frame})
			places[key{f.Kind, f.Function}] = at
		}
		return &all[at]
	}
	for _, f := range after {
		entry(f, New).After += f.Cost
	}
	for _, f := range before {
		found := entry(f, Gone)
		if found.Before += f.Cost; found.Trend != Gone {
			found.Trend = trendOf(found.Before, found.After)
		}
	}
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Compare(max(b.Before, b.After), max(a.Before, a.After)) })
	return all
}

// trendOf leaves room for the noise of sampling: a few seconds of profile hold only some hundreds of samples.
func trendOf(before, after float64) Trend {
	const factor, points = 1.25, 0.03
	switch {
	case after > before*factor && after > before+points:
		return Grown
	case before > after*factor && before > after+points:
		return Shrunk
	}
	return Same
}
