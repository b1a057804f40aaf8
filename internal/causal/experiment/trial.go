package experiment

import (
	"cmp"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// secondSpeedups take turns as the second speed-up of a round; Headline is in every round. A report needs the first of them.
var secondSpeedups = []float64{0.25, 1, 0.75}

// fullRounds is how many rounds it takes for every speed-up to have an interval.
const fullRounds = 3 * stats.FewestPairs

// A trial gathers the rounds of one target.
type trial struct {
	overlay.Share
	// pairs has, for each speed-up, a baseline and an experiment from each round.
	pairs    map[float64][]stats.Pair
	inTarget time.Duration
	headline Point
	// lastSecondSpeedup is the second speed-up of the last round.
	lastSecondSpeedup float64
}

func newTrial(share overlay.Share) *trial {
	return &trial{Share: share, pairs: map[float64][]stats.Pair{}}
}

func (t *trial) rounds() int { return len(t.pairs[Headline]) }

// nextSecondSpeedup completes one speed-up before it begins another, so that a run cut short has something to show.
func (t *trial) nextSecondSpeedup() float64 {
	if i := t.rounds() / stats.FewestPairs; i < len(secondSpeedups) {
		return secondSpeedups[i]
	}
	return secondSpeedups[t.rounds()%len(secondSpeedups)]
}

func (t *trial) record(costs map[float64]stats.Cost) {
	t.lastSecondSpeedup = t.nextSecondSpeedup()
	for speedup, cost := range costs {
		if speedup > 0 {
			t.pairs[speedup] = append(t.pairs[speedup], stats.Pair{First: costs[0], Second: cost})
		}
	}
	t.headline, _ = t.estimate(Headline)
}

// dropLastRound takes back the last round.
func (t *trial) dropLastRound() {
	for _, speedup := range []float64{Headline, t.lastSecondSpeedup} {
		t.pairs[speedup] = t.pairs[speedup][:len(t.pairs[speedup])-1]
	}
	t.headline, _ = t.estimate(Headline)
}

func (t *trial) estimate(speedup float64) (Point, bool) {
	ratio, margin, ok := stats.RatioOfTotals(t.pairs[speedup])
	if !ok {
		return Point{}, false
	}
	gain := min(1-ratio, 1)
	return Point{speedup, gain, gain - margin, min(gain+margin, 1), len(t.pairs[speedup])}, true
}

func (t *trial) target() Target {
	// allocating is the part of its time in the allocator from which the collector's work for a target matters.
	const allocating = 0.25
	target := Target{
		Function: t.Function, File: t.File, Line: t.Line, Kind: Function, Share: t.Total, Verdict: Unmeasured, Points: []Point{},
		Underestimated: t.Allocating > allocating,
	}
	if t.IsLine {
		target.Kind = Line
	}
	if _, ok := t.estimate(secondSpeedups[0]); !ok || t.headline.Rounds == 0 {
		return target
	}
	if t.inTarget == 0 {
		target.Verdict = NeverRan
		return target
	}
	target.Verdict = judge(t.headline)
	for _, speedup := range slices.Sorted(slices.Values(append([]float64{Headline}, secondSpeedups...))) {
		if p, ok := t.estimate(speedup); ok {
			target.Points = append(target.Points, p)
		}
	}
	return target
}

// nextTrial returns the trial for the next round. First every trial gets fullRounds. After that a round goes where it
// narrows an interval most, favouring a target that is undecided or might be the best.
func nextTrial(trials []*trial) *trial {
	if fewest := slices.MinFunc(trials, func(a, b *trial) int { return a.rounds() - b.rounds() }); fewest.rounds() < fullRounds {
		return fewest
	}
	best := slices.MaxFunc(trials, func(a, b *trial) int { return cmp.Compare(a.headline.Low, b.headline.Low) }).headline
	need := func(t *trial) float64 {
		// A few rounds may agree by chance, and must not shut a target out for good.
		const minWidth = 0.01
		p := t.headline
		width := (p.High - p.Low + minWidth) / float64(t.rounds())
		switch {
		case t.inTarget == 0:
			return width / 4
		case p.High >= best.Low || judge(p) == Unclear:
			return 3 * width
		}
		return width
	}
	return slices.MaxFunc(trials, func(a, b *trial) int { return cmp.Compare(need(a), need(b)) })
}
