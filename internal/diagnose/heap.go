package diagnose

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
)

const mebibyte = 1 << 20

// heap describes the heap and the collector's pacing. Sizes are bytes. A figure that the evidence does not give is zero.
type heap struct {
	live, goal float64
	// liveRange is set if live is an estimate from samples.
	liveRange   Range
	cycleRate   float64 // collections a second
	longestMark time.Duration
	// liveSamples is the live heap by where it was allocated.
	liveSamples sampleSet
}

// headroom is how far the heap may grow, as a multiple of the live heap. It is 1 under GOGC=100, or less near GOMEMLIMIT.
func (h heap) headroom() float64 { return ratio(h.goal-h.live, h.live) }

func (a *analysis) readHeap() (h heap) {
	if n := len(a.Heaps); n > 0 {
		h.liveSamples = samplesOf(a.Heaps[n-1], "inuse_space", "inuse_objects", 1)
		h.live = h.liveSamples.total()
		h.liveRange, _ = heapRanges(a.Heaps[n-1], h.liveSamples)
	}
	// Each source below is more exact than the one before it.
	if n := len(a.MemStats); n > 0 {
		first, last := a.MemStats[0], a.MemStats[n-1]
		h.cycleRate = ratio(float64(last.NumGC)-float64(first.NumGC), last.At.Sub(first.At).Seconds())
		// The first goal and the first profile come from the same forced collection.
		if h.live > 0 {
			then := totalWhere(a.Heaps[0], "inuse_space", anyStack)
			h.goal = h.live * max(ratio(float64(first.NextGC), then), float64(last.NextGC)/h.live)
		}
	}
	if log := a.GC; log != nil && log.Cycles > 0 {
		h.live, h.goal = log.Last.LiveMB*mebibyte, a.loggedGoal()
		h.liveRange = Range{}
		h.cycleRate = cmp.Or(h.cycleRate, ratio(float64(log.Cycles-log.Restarts-1), log.Seconds))
		h.longestMark = time.Duration(log.MaxMarkMS * float64(time.Millisecond))
	}
	if a.trace != nil && len(a.trace.Cycles) > 0 {
		cycles := slices.Clone(a.trace.Cycles)
		h.cycleRate = cmp.Or(h.cycleRate, a.perTraceSecond(float64(len(cycles))))
		h.longestMark = slices.MaxFunc(cycles, func(x, y tracedigest.Cycle) int { return cmp.Compare(x.Mark, y.Mark) }).Mark
		slices.SortFunc(cycles, func(x, y tracedigest.Cycle) int { return cmp.Compare(x.Live, y.Live) })
		if median := cycles[len(cycles)/2]; median.NextGoal > 0 {
			h.live, h.goal = median.Live, median.NextGoal
			h.liveRange = Range{}
		}
	}
	return h
}

// loggedGoal estimates the goal that follows from the last live size. The goal on a gctrace line was set by the cycle
// before, so it matches that line's live size only while the heap is steady.
func (a *analysis) loggedGoal() float64 {
	last, points := a.GC.Last, a.GC.Timeline
	if n := len(points); n > 1 && !points[n-1].Restart && points[n-2].MaxLiveMB > 0 {
		return last.LiveMB * mebibyte * points[n-1].MaxGoalMB / points[n-2].MaxLiveMB
	}
	return last.GoalMB * mebibyte
}

// gogc returns GOGC from the process's environment if that fits the headroom, and otherwise the value that would fit.
func (a *analysis) gogc() int {
	estimate := int(100*a.heap.headroom() + 0.5)
	if a.Host != nil {
		if set, err := strconv.Atoi(a.Host.Env["GOGC"]); err == nil && set <= 2*estimate && estimate <= 2*set {
			return set // the program has not overridden it
		}
	}
	return estimate
}

func (a *analysis) gcLog() *GCLog {
	if a.GC == nil {
		return nil
	}
	return &GCLog{Cycles: int(a.GC.Cycles), CPUPercent: a.GC.Last.CPUPercent, MaxPauseMs: a.GC.MaxPauseMS, MaxMarkMs: a.GC.MaxMarkMS}
}

func (a *analysis) timeline() (cycles []Cycle) {
	switch {
	case a.GC != nil:
		for _, p := range a.GC.Timeline {
			cycles = append(cycles, Cycle{p.Seconds, p.MaxPauseMS, p.MaxMarkMS, p.MaxHeapMB * mebibyte, p.MaxLiveMB * mebibyte, p.MaxGoalMB * mebibyte})
		}
	case a.trace != nil:
		for _, c := range a.trace.Cycles {
			cycles = append(cycles, Cycle{c.At.Seconds(), c.Pause.Seconds() * 1000, c.Mark.Seconds() * 1000, c.Peak, c.Live, c.Goal})
		}
	}
	return cycles
}
