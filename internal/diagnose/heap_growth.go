package diagnose

import (
	"fmt"
	"math"
	"slices"

	"github.com/fullbore-go/fullbore/internal/figure"
)

const (
	// A heap profile takes one sample for so many bytes, unless the program says otherwise.
	samplingStep = 512 << 10
	leastGrowth  = 3 * samplingStep
)

// heapGrowth finds the lines whose live bytes grow.
func (a *analysis) heapGrowth() (found []*candidate) {
	if a.Allocs == nil || a.Allocs.Cumulative {
		return append(a.heapGrowthInLog(), a.heapInOneProfile()...)
	}
	total := a.grown.total()
	for _, s := range sitesOf(&a.program, a.grown) {
		if s.amount < leastGrowth || s.amount < 0.1*total || total < s.amount/2 {
			break // or it only took the place of something else
		}
		if !s.changeable() || !a.retains(s) {
			continue
		}
		c := &candidate{Finding: s.finding(HeapGrowth), measure: a.grown}
		c.Share, c.ShareOf = s.amount/total, "the growth of the live heap"
		c.Cost = 0.55 + 0.05*min(1, c.Share) // as with a leak of goroutines, the price is paid later
		c.Evidence = fmt.Sprintf("The live bytes from %s grew by %s", s, figure.Bytes(s.amount))
		if window := a.Allocs.Window; window.Duration > 0 {
			c.Evidence += fmt.Sprintf(" in %s, which is %s an hour", figure.Duration(window.Duration), figure.Bytes(s.amount/window.Duration.Hours()))
		}
		if requests := a.Allocs.Window.Requests; requests > 0 {
			c.Evidence += fmt.Sprintf(" or %s a request", figure.Bytes(s.amount/requests))
		}
		c.Evidence += fmt.Sprintf(". The line now holds %s.", figure.Bytes(a.heap.kept.through(s.File, s.Line)))
		c.Advice = growthAdvice
		// What is kept was first allocated, and is marked in every cycle.
		c.explains = func(other *candidate) bool {
			return other.is(Allocation, CPU) && other.Frame == c.Frame || other.is(GC) && !a.cramped()
		}
		found = append(found, c)
	}
	return found
}

const growthAdvice = "Something keeps every value. Bound the map, slice or cache that holds them: delete entries when their work is done, " +
	"or evict by size or age. If it is a cache that is still filling, run again later."

// retains tells growth from the garbage that happens to be live at a snapshot: what requests in flight hold, and
// all that was allocated while the collector marked.
func (a *analysis) retains(s *site[sample]) bool {
	allocated := a.allocated.through(s.File, s.Line)
	floating := max(0.05, 1.5*ratio(a.heap.longestMark.Seconds(), a.Allocs.Window.Duration.Seconds()))
	if a.heap.longestMark == 0 && a.usage.gc >= 0.2 && a.cramped() {
		floating = 0.5 // the trace was too short to hold a whole cycle
	}
	var held []float64
	for _, p := range a.Heaps {
		held = append(held, measureOf(p, "inuse_space", "inuse_objects", 1).through(s.File, s.Line))
	}
	if len(held) > 0 {
		// Values that replace others are sampled afresh, so a steady total wavers. Three deviations are asked for.
		replaced := min(held[0], max(0, allocated-s.amount))
		// New connections and filling pools make one step up from nothing, at the start.
		oneStep := len(held) > 3 && held[0] < s.amount/4 && held[1]-held[0] > 0.9*s.amount
		if s.amount < 3*math.Sqrt(samplingStep*replaced) || oneStep || s.stack.Has("sync.(*Pool).Get") {
			return false
		}
	}
	rises, steady := 0, slices.IsSorted(held)
	for i := 1; i < len(held); i++ {
		if held[i]-held[i-1] > 0.05*s.amount {
			rises++
		}
	}
	if s.amount < 2*leastGrowth {
		floating = 0.5
	}
	return ratio(s.amount, allocated) >= min(floating, 0.5) || steady && rises >= 3 && s.amount >= 6*leastGrowth
}

// heapInOneProfile names a line that holds most of a large heap and has freed little. It may be a full cache.
func (a *analysis) heapInOneProfile() []*candidate {
	s := a.heaviest(a.heap.kept)
	share := ratio(s.amount, a.heap.kept.total())
	if a.Live || s.amount < 16*mebibyte || share < 0.5 || s.amount < 0.5*a.allocated.through(s.File, s.Line) {
		return nil
	}
	c := &candidate{Finding: s.finding(HeapGrowth), measure: a.heap.kept}
	c.Share, c.ShareOf, c.Cost, c.Advice = share, "the live heap", 0.05, growthAdvice
	c.Evidence = fmt.Sprintf("%s holds %s, which is most of all that it has ever allocated. One profile cannot show whether that still grows.", s, figure.Bytes(s.amount))
	return []*candidate{c}
}

// heapGrowthInLog looks at the least live heap in each quarter of the latest process's life. A start-up rises and
// then levels off.
func (a *analysis) heapGrowthInLog() []*candidate {
	if a.GC == nil {
		return nil
	}
	points := a.GC.Timeline
	for i, p := range a.GC.Timeline {
		if p.Restart {
			points = a.GC.Timeline[i+1:]
		}
	}
	if len(points) < 8 {
		return nil
	}
	begin, span := points[0].Seconds, points[len(points)-1].Seconds-points[0].Seconds
	var floors [4]float64
	for _, p := range slices.Backward(points) {
		if i := min(3, max(0, int(4*ratio(p.Seconds-begin, span)))); floors[i] == 0 || p.MinLiveMB < floors[i] {
			floors[i] = p.MinLiveMB
		}
	}
	growth := floors[3] - floors[1]
	if floors[1] == 0 || growth < max(16, 0.2*floors[1]) || min(floors[2]-floors[1], floors[3]-floors[2]) < growth/5 {
		return nil
	}
	return []*candidate{{Finding: Finding{
		Kind: HeapGrowth, Share: growth / floors[3], ShareOf: "the live heap", Cost: 0.5,
		Evidence: fmt.Sprintf("The live heap rose steadily from %s to %s over %s.",
			figure.Bytes(points[0].MinLiveMB*mebibyte), figure.Bytes(a.GC.Last.LiveMB*mebibyte), figure.Milliseconds(1000*span)),
		Advice: growthAdvice + " Two heap profiles, taken some time apart, will name the line.",
	}}}
}
