package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/gctrace"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	// A heap profile takes one sample for so many bytes, unless the program says otherwise.
	heapSampleBytes = 512 << 10
	minHeapGrowth   = 3 * heapSampleBytes
	// minGroupGrowth is for many lines together, which include the runtime's own.
	minGroupGrowth = 2 * minHeapGrowth
	// minTrendCycles is how many points a GC log needs to show a trend.
	minTrendCycles = 8
)

// heapGrowth finds the lines whose live bytes grow.
func (a *analysis) heapGrowth() []*candidate {
	if !a.hasHeapDelta() {
		return append(a.heapGrowthInLog(), a.heapInOneProfile()...)
	}
	found := a.heapGrowthInProfiles()
	if found == nil && !a.Live { // a log may cover far more time than two profiles do
		return a.heapGrowthInLog()
	}
	return found
}

func (a *analysis) heapGrowthInProfiles() (found []*candidate) {
	total := a.heapDelta.total()
	var others []*site[sample]
	for _, s := range sitesOf(&a.program, a.heapDelta) {
		// Growth that is much more than the total only took the place of something else.
		significant := s.amount >= minHeapGrowth && s.amount >= 0.1*total && s.amount <= 2*total
		if significant && s.outsideStdlib() && !s.stack.Has("sync.(*Pool).Get") {
			if g := a.growthWhere(passesThrough(s.File, s.Line), s.amount); a.isRetained(g) {
				found = append(found, a.growthAt(s, g, "from "+s.String()))
				continue
			}
		}
		others = append(others, s)
	}
	// What a program keeps is often allocated by a library before the program sees it, or by many lines.
	standard := filter(others, func(s *site[sample]) bool { return !s.outsideStdlib() })
	for _, group := range [][]*site[sample]{standard, others} {
		if c := a.spreadGrowth(group, total); c != nil {
			return append(found, c)
		}
	}
	return found
}

// spreadGrowth judges several sites as one, and reports the largest of them.
func (a *analysis) spreadGrowth(sites []*site[sample], total float64) *candidate {
	sites = filter(sites, func(s *site[sample]) bool { return !s.stack.Has("sync.(*Pool).Get") })
	amount := sum(sites, func(s *site[sample]) float64 { return s.amount })
	if amount < minGroupGrowth || amount < 0.3*total || amount > 2*total {
		return nil
	}
	lines := map[callstack.Frame]bool{}
	for _, s := range sites {
		lines[lineOf(s.Frame)] = true
	}
	g := a.growthWhere(func(stack callstack.Stack) bool {
		i, _ := a.program.Blame(stack)
		return i >= 0 && lines[lineOf(stack[i])]
	}, amount)
	if !a.isRetained(g) {
		return nil
	}
	top := sites[0]
	source := fmt.Sprintf("from %s, led by %s,", figure.Plural(len(sites), "line"), top)
	if !slices.ContainsFunc(sites, (*site[sample]).outsideStdlib) {
		source = fmt.Sprintf("that the standard library allocated, led by %s,", top)
	}
	c := a.growthAt(top, g, source)
	for _, s := range sites[1:min(len(sites), 4)] {
		if s.amount >= 0.05*amount {
			c.addRelated("also grows", s.Frame, s.amount/total)
		}
	}
	if top.stack.Has("net/http.(*conn).readRequest", "net/http.(*conn).serve", "net/http.(*http2serverConn).", "net/http/internal/http2.(*serverConn).") && !top.outsideStdlib() {
		c.Advice = "net/http allocates this for each request or connection. Look for a handler that stores the *http.Request, its Header, URL " +
			"or Context, and copy out only what it needs. " + growthAdvice
	}
	return c
}

// A growth is what the heap profiles say of some stacks, in bytes.
type growth struct {
	amount, allocated float64
	// liveBytes has the live bytes of each profile.
	liveBytes []float64
}

func (a *analysis) growthWhere(keep func(callstack.Stack) bool, amount float64) growth {
	g := growth{amount: amount, allocated: totalWhere(a.Allocs, "alloc_space", keep)}
	for _, p := range a.Heaps {
		g.liveBytes = append(g.liveBytes, totalWhere(p, "inuse_space", keep))
	}
	return g
}

func (a *analysis) growthAt(s *site[sample], g growth, source string) *candidate {
	c := &candidate{Finding: s.finding(HeapGrowth), samples: a.heapDelta}
	c.Share, c.ShareOf = g.amount/a.heapDelta.total(), "the growth of the live heap"
	c.Cost = 0.55 + 0.05*min(1, c.Share) // as with a leak of goroutines, the price is paid later
	window, bytes := a.Allocs.Window, countRange(g.amount, cmp.Or(float64(a.Allocs.Period), heapSampleBytes))
	c.Evidence = fmt.Sprintf("The live bytes %s grew by %s", source, figure.Bytes(g.amount))
	if window.Duration > 0 {
		c.Evidence += " in " + figure.Duration(window.Duration)
	}
	if window.Requests > 0 {
		c.Evidence += fmt.Sprintf(", or %s a request", describeBytes(g.amount, bytes, window.Requests))
	}
	c.Evidence += "."
	if n := len(g.liveBytes); n > 1 {
		c.Evidence += fmt.Sprintf(" They now come to %s.", figure.Bytes(g.liveBytes[n-1]))
		if n > 3 && g.liveBytes[n-1]-g.liveBytes[n/2] < 0.05*g.amount {
			c.Evidence += " They did not grow in the second half of that time."
		}
	}
	c.markTentative(cacheCaveat)
	c.Advice = growthAdvice
	// What is kept was first allocated, and is marked in every cycle.
	c.explains = func(other *candidate) bool {
		return other.is(Allocation, CPU) && other.Frame == c.Frame || other.is(GC) && !a.lacksHeadroom()
	}
	return c
}

const (
	cacheCaveat = "That may be a leak, or a bounded cache that is still filling. To settle it, diagnose again later or for longer: " +
		"a cache levels off, and a leak keeps growing."
	growthAdvice = "If it keeps growing, bound the map, slice or cache that holds the values: delete entries when their work is done, or evict by size or age."
)

// isRetained reports whether growth is memory that is really kept. A snapshot also counts floating garbage: what requests
// in flight hold, and all that was allocated while the collector marked.
func (a *analysis) isRetained(g growth) bool {
	floating := max(0.05, 1.5*ratio(a.heap.longestMark.Seconds(), a.Allocs.Window.Duration.Seconds()))
	if a.heap.longestMark == 0 && a.usage.gcShare >= 0.2 && a.lacksHeadroom() {
		floating = 0.5 // the trace was too short to hold a whole cycle
	}
	liveBytes := g.liveBytes
	if len(liveBytes) > 0 {
		// Values that replace others are sampled anew, so even a steady total varies. Growth must exceed three standard deviations.
		replaced := min(liveBytes[0], max(0, g.allocated-g.amount))
		// New connections and filling pools make one step up from nothing, at the start.
		oneStep := len(liveBytes) > 3 && liveBytes[0] < g.amount/4 && liveBytes[1]-liveBytes[0] > 0.9*g.amount
		if g.amount < 3*math.Sqrt(heapSampleBytes*replaced) || oneStep {
			return false
		}
	}
	rises, steady := 0, slices.IsSorted(liveBytes)
	for i := 1; i < len(liveBytes); i++ {
		if liveBytes[i]-liveBytes[i-1] > 0.05*g.amount {
			rises++
		}
	}
	if g.amount < 2*minHeapGrowth {
		floating = 0.5
	}
	return ratio(g.amount, g.allocated) >= min(floating, 0.5) || steady && rises >= 3 && g.amount >= 6*minHeapGrowth
}

// heapInOneProfile names a line that holds most of a large heap and has freed little. It may be a full cache.
func (a *analysis) heapInOneProfile() []*candidate {
	s := a.topSite(a.heap.liveSamples)
	share := ratio(s.amount, a.heap.liveSamples.total())
	if a.Live || s.amount < 16*mebibyte || share < 0.5 || s.amount < 0.5*a.allocated.totalAtLine(s.File, s.Line) {
		return nil
	}
	c := &candidate{Finding: s.finding(HeapGrowth), samples: a.heap.liveSamples}
	c.Share = share
	c.ShareOf = "the live heap"
	c.Cost = 0.05
	c.Advice = growthAdvice
	c.Evidence = fmt.Sprintf("%s holds %s, which is most of all that it has ever allocated.", s, figure.Bytes(s.amount))
	c.markTentative("One profile cannot show whether that still grows, and it may be a full cache. A second, taken later, would settle it.")
	return []*candidate{c}
}

// heapGrowthInLog compares the smallest live heap in each quarter of the latest process's life. It ignores the first
// quarter, since the heap also rises at start-up.
func (a *analysis) heapGrowthInLog() []*candidate {
	points := a.latestCycles()
	if len(points) < minTrendCycles {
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
	c := &candidate{Finding: Finding{
		Kind: HeapGrowth, Share: growth / floors[3], ShareOf: "the live heap", Cost: 0.5,
		Evidence: fmt.Sprintf("The live heap rose steadily from %s to %s over %s.",
			figure.Bytes(points[0].MinLiveMB*mebibyte), figure.Bytes(a.GC.Last.LiveMB*mebibyte), figure.Milliseconds(1000*span)),
		Advice: growthAdvice + " Two heap profiles, taken some time apart, will name the line.",
	}}
	c.markTentative(cacheCaveat)
	return []*candidate{c}
}

// latestCycles are those of the last process in the GC log.
func (a *analysis) latestCycles() []gctrace.Point {
	if a.GC == nil {
		return nil
	}
	points := a.GC.Timeline
	for i, p := range a.GC.Timeline {
		if p.Restart {
			points = a.GC.Timeline[i+1:]
		}
	}
	return points
}
