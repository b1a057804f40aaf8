package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/figure"
)

// leastGrowth is five samples of a heap profile, which takes one for each 512 KiB.
const leastGrowth = 2.5 * mebibyte

// heapGrowth finds the lines whose live bytes grow.
func (a *analysis) heapGrowth() (found []*candidate) {
	if a.Allocs == nil || a.Allocs.Cumulative {
		return a.heapGrowthInLog()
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
		c.Cost = 0.5 + 0.1*min(1, c.Share) // as with a leak of goroutines, the price is paid later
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
	kept := ratio(s.amount, a.allocated.through(s.File, s.Line))
	floating := max(0.05, 1.5*ratio(a.heap.longestMark.Seconds(), a.Allocs.Window.Duration.Seconds()))
	if s.stack.Has("sync.(*Pool).Get") {
		return false
	}
	var held []float64
	for _, p := range a.Heaps {
		held = append(held, measureOf(p, "inuse_space", "inuse_objects", 1).through(s.File, s.Line))
	}
	rises, steady := 0, slices.IsSorted(held)
	for i := 1; i < len(held); i++ {
		if held[i]-held[i-1] > 0.05*s.amount {
			rises++
		}
	}
	return kept >= min(floating, 0.5) || steady && rises >= 3 && s.amount >= 4*leastGrowth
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
