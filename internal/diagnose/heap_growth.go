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
	samplingStep = 512 << 10
	leastGrowth  = 3 * samplingStep
	// leastGroupGrowth is for many lines together, which include the runtime's own.
	leastGroupGrowth = 2 * leastGrowth
	// leastCycles is how many points of a GC log show a trend.
	leastCycles = 8
)

// heapGrowth finds the lines whose live bytes grow.
func (a *analysis) heapGrowth() []*candidate {
	if !a.comparesHeaps() {
		return append(a.heapGrowthInLog(), a.heapInOneProfile()...)
	}
	found := a.heapGrowthInProfiles()
	if found == nil && !a.Live { // a log may cover far more time than two profiles do
		return a.heapGrowthInLog()
	}
	return found
}

func (a *analysis) heapGrowthInProfiles() (found []*candidate) {
	total := a.grown.total()
	var others []*site[sample]
	for _, s := range sitesOf(&a.program, a.grown) {
		// Growth that is much more than the total only took the place of something else.
		stands := s.amount >= leastGrowth && s.amount >= 0.1*total && s.amount <= 2*total
		if stands && s.changeable() && !s.stack.Has("sync.(*Pool).Get") {
			if g := a.growthWhere(passing(s.File, s.Line), s.amount); a.retains(g) {
				found = append(found, a.growthAt(s, g, "from "+s.String()))
				continue
			}
		}
		others = append(others, s)
	}
	// What a program keeps is often allocated by a library before the program sees it, or by many lines.
	standard := filter(others, func(s *site[sample]) bool { return !s.changeable() })
	for _, group := range [][]*site[sample]{standard, others} {
		if c := a.spreadGrowth(group, total); c != nil {
			return append(found, c)
		}
	}
	return found
}

// spreadGrowth judges some sites as one, and names the heaviest.
func (a *analysis) spreadGrowth(sites []*site[sample], total float64) *candidate {
	sites = filter(sites, func(s *site[sample]) bool { return !s.stack.Has("sync.(*Pool).Get") })
	amount := sum(sites, func(s *site[sample]) float64 { return s.amount })
	if amount < leastGroupGrowth || amount < 0.3*total || amount > 2*total {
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
	if !a.retains(g) {
		return nil
	}
	top := sites[0]
	source := fmt.Sprintf("from %s, led by %s,", figure.Plural(len(sites), "line"), top)
	if !slices.ContainsFunc(sites, (*site[sample]).changeable) {
		source = fmt.Sprintf("that the standard library allocated, led by %s,", top)
	}
	c := a.growthAt(top, g, source)
	for _, s := range sites[1:min(len(sites), 4)] {
		if s.amount >= 0.05*amount {
			c.relate("also grows", s.Frame, s.amount/total)
		}
	}
	if top.stack.Has("net/http.(*conn).readRequest", "net/http.(*conn).serve", "net/http.(*http2serverConn).", "net/http/internal/http2.(*serverConn).") && !top.changeable() {
		c.Advice = "net/http allocates this for each request or connection. Look for a handler that stores the *http.Request, its Header, URL " +
			"or Context, and copy out only what it needs. " + growthAdvice
	}
	return c
}

// A growth is what the heap profiles say of some stacks, in bytes.
type growth struct {
	amount, allocated float64
	// held has the live bytes of each profile.
	held []float64
}

func (a *analysis) growthWhere(keep func(callstack.Stack) bool, amount float64) growth {
	g := growth{amount: amount, allocated: totalWhere(a.Allocs, "alloc_space", keep)}
	for _, p := range a.Heaps {
		g.held = append(g.held, totalWhere(p, "inuse_space", keep))
	}
	return g
}

func (a *analysis) growthAt(s *site[sample], g growth, source string) *candidate {
	c := &candidate{Finding: s.finding(HeapGrowth), measure: a.grown}
	c.Share, c.ShareOf = g.amount/a.grown.total(), "the growth of the live heap"
	c.Cost = 0.55 + 0.05*min(1, c.Share) // as with a leak of goroutines, the price is paid later
	window, bytes := a.Allocs.Window, countRange(g.amount, cmp.Or(float64(a.Allocs.Period), samplingStep))
	c.Evidence = fmt.Sprintf("The live bytes %s grew by %s", source, figure.Bytes(g.amount))
	if window.Duration > 0 {
		c.Evidence += " in " + figure.Duration(window.Duration)
	}
	if window.Requests > 0 {
		c.Evidence += fmt.Sprintf(", or %s a request", describeBytes(g.amount, bytes, window.Requests))
	}
	c.Evidence += "."
	if n := len(g.held); n > 1 {
		c.Evidence += fmt.Sprintf(" They now come to %s.", figure.Bytes(g.held[n-1]))
		if n > 3 && g.held[n-1]-g.held[n/2] < 0.05*g.amount {
			c.Evidence += " They did not grow in the second half of that time."
		}
	}
	c.doubt(mayBeACache)
	c.Advice = growthAdvice
	// What is kept was first allocated, and is marked in every cycle.
	c.explains = func(other *candidate) bool {
		return other.is(Allocation, CPU) && other.Frame == c.Frame || other.is(GC) && !a.cramped()
	}
	return c
}

const (
	mayBeACache = "That may be a leak, or a bounded cache that is still filling. To settle it, diagnose again later or for longer: " +
		"a cache levels off, and a leak keeps growing."
	growthAdvice = "If it keeps growing, bound the map, slice or cache that holds the values: delete entries when their work is done, or evict by size or age."
)

// retains tells growth from the garbage that happens to be live at a snapshot: what requests in flight hold, and
// all that was allocated while the collector marked.
func (a *analysis) retains(g growth) bool {
	floating := max(0.05, 1.5*ratio(a.heap.longestMark.Seconds(), a.Allocs.Window.Duration.Seconds()))
	if a.heap.longestMark == 0 && a.usage.gc >= 0.2 && a.cramped() {
		floating = 0.5 // the trace was too short to hold a whole cycle
	}
	held := g.held
	if len(held) > 0 {
		// Values that replace others are sampled afresh, so a steady total wavers. Three deviations are asked for.
		replaced := min(held[0], max(0, g.allocated-g.amount))
		// New connections and filling pools make one step up from nothing, at the start.
		oneStep := len(held) > 3 && held[0] < g.amount/4 && held[1]-held[0] > 0.9*g.amount
		if g.amount < 3*math.Sqrt(samplingStep*replaced) || oneStep {
			return false
		}
	}
	rises, steady := 0, slices.IsSorted(held)
	for i := 1; i < len(held); i++ {
		if held[i]-held[i-1] > 0.05*g.amount {
			rises++
		}
	}
	if g.amount < 2*leastGrowth {
		floating = 0.5
	}
	return ratio(g.amount, g.allocated) >= min(floating, 0.5) || steady && rises >= 3 && g.amount >= 6*leastGrowth
}

// heapInOneProfile names a line that holds most of a large heap and has freed little. It may be a full cache.
func (a *analysis) heapInOneProfile() []*candidate {
	s := a.heaviest(a.heap.kept)
	share := ratio(s.amount, a.heap.kept.total())
	if a.Live || s.amount < 16*mebibyte || share < 0.5 || s.amount < 0.5*a.allocated.through(s.File, s.Line) {
		return nil
	}
	c := &candidate{Finding: s.finding(HeapGrowth), measure: a.heap.kept}
	c.Share = share
	c.ShareOf = "the live heap"
	c.Cost = 0.05
	c.Advice = growthAdvice
	c.Evidence = fmt.Sprintf("%s holds %s, which is most of all that it has ever allocated.", s, figure.Bytes(s.amount))
	c.doubt("One profile cannot show whether that still grows, and it may be a full cache. A second, taken later, would settle it.")
	return []*candidate{c}
}

// heapGrowthInLog looks at the least live heap in each quarter of the latest process's life. A start-up rises and
// then levels off.
func (a *analysis) heapGrowthInLog() []*candidate {
	points := a.latestCycles()
	if len(points) < leastCycles {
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
	c.doubt(mayBeACache)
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
