package experiment

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Report is the outcome of a causal profile, as --json prints it.
type Report struct {
	Format    int    `json:"format"`
	Program   string `json:"program"`
	GoVersion string `json:"go_version"`
	// Targets are ranked, the most rewarding first.
	Targets         []Target `json:"targets"`
	Measure         Measure  `json:"measure"`
	DurationSeconds float64  `json:"duration_seconds"`
	Experiments     int      `json:"experiments"`
	// Partial says that the run ended before its time was up.
	Partial  bool     `json:"partial"`
	Warnings []string `json:"warnings"`
}

// A Measure is what the gains are gains in, and how it stood with nothing made faster.
type Measure struct {
	Name string `json:"name"`
	// Kind is Throughput or Latency.
	Kind string `json:"kind"`
	// Milliseconds is the time for a unit of progress, or the mean latency.
	Milliseconds float64 `json:"baseline_ms"`
	Rate         float64 `json:"rate"`
	// Others are the program's other markers.
	Others []string `json:"others"`
}

// The kinds of Measure.
const (
	Throughput = "throughput"
	Latency    = "latency"
)

// A Target is a function or a line, and what making it faster would gain.
type Target struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
	// Kind is Function or Line.
	Kind    string  `json:"kind"`
	Share   float64 `json:"cpu_share"`
	Verdict Verdict `json:"verdict"`
	// Underestimated marks a target that allocates, part of whose cost falls on the collector.
	Underestimated bool `json:"underestimated"`
	// Points rise in Speedup. They are empty, or hold at least 0.25 and Headline.
	Points []Point `json:"points"`
}

// The kinds of Target.
const (
	Function = "function"
	Line     = "line"
)

// A Point is the share by which the measure falls if a target saves a share of its time, with its 95% interval.
type Point struct {
	Speedup float64 `json:"speedup"`
	Gain    float64 `json:"gain"`
	Low     float64 `json:"low"`
	High    float64 `json:"high"`
	Rounds  int     `json:"rounds"`
}

// Headline is the speed-up by which targets are judged and ranked.
const Headline = 0.5

// At returns the point for a speed-up, if it was measured.
func (t Target) At(speedup float64) (Point, bool) {
	i := slices.IndexFunc(t.Points, func(p Point) bool { return p.Speedup == speedup })
	if i < 0 {
		return Point{}, false
	}
	return t.Points[i], true
}

// A Verdict says what the interval at Headline shows.
type Verdict string

// The verdicts. The last two come with no points.
const (
	Helps      Verdict = "helps"
	Little     Verdict = "little"
	Hurts      Verdict = "hurts"
	Unclear    Verdict = "unclear"
	NeverRan   Verdict = "never_ran"
	Unmeasured Verdict = "unmeasured"
)

func judge(p Point) Verdict {
	// Among many targets, some interval will just clear zero by chance.
	const negligible, small = 0.01, 0.05
	switch {
	case p.Low > negligible:
		return Helps
	case p.High < -negligible:
		return Hurts
	case p.High < small:
		return Little
	}
	return Unclear
}

// rank puts the gains that are sure first, so that noise cannot lift a target to the top.
func rank(targets []Target) {
	tier := func(t Target) int {
		switch {
		case t.Verdict == Helps:
			return 0
		case len(t.Points) > 0:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(targets, func(a, b Target) int {
		first, _ := a.At(Headline)
		second, _ := b.At(Headline)
		return cmp.Or(cmp.Compare(tier(a), tier(b)), cmp.Compare(second.Gain, first.Gain))
	})
}

// Name is the target as --func takes it, without the folders.
func (t Target) Name() string {
	if t.Kind == Line {
		return fmt.Sprintf("%s:%d", path.Base(t.File), t.Line)
	}
	if folder, _ := path.Split(packageOf(t.Function)); strings.Contains(folder, ".") { // the standard library's are short
		return t.Function[len(folder):]
	}
	return t.Function
}
