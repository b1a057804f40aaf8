package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// allocation finds the lines whose garbage costs CPU. Each is charged its part, by bytes, of the time in the
// allocator and the collector.
func (a *analysis) allocation() (found []*candidate) {
	m, garbageCost := a.allocated, a.usage.gcShare+a.usage.mallocShare
	switch {
	case m.total() == 0:
		return a.allocationInCPU()
	case a.usage.known && a.isNegligible(garbageCost):
		if !a.allocatesHeavily() {
			return nil
		}
		garbageCost = 0.1 // too few samples to measure it: enough for a line with 70% of the bytes
	case !a.usage.known && m.total() < max(16*mebibyte, 3*a.heap.liveSamples.total()):
		return nil // most of it is still in use, so it is no garbage
	case !a.usage.known:
		garbageCost = 0.3 // unmeasured: enough for the lines with a quarter of the bytes
	}
	sites := sitesOf(&a.program, filter(m, a.isAvoidable))
	sites = filter(sites, (*site[sample]).outsideStdlib)
	for _, s := range sites {
		share := s.amount / m.total()
		// If garbage is costly and no line stands out, the largest line is still the place to start.
		garbageIsCostly := a.usage.known && garbageCost >= 0.25
		placeToStart := garbageIsCostly && found == nil && share >= 0.1
		if share*garbageCost < 0.07 && !placeToStart {
			break
		}
		c := &candidate{Finding: s.finding(Allocation), samples: m}
		c.Share = share
		c.ShareOf = "allocated bytes"
		c.Cost = share * garbageCost
		c.Evidence, c.Advice = a.describeAllocation(s), allocationAdvice(s)
		if !a.usage.known {
			c.markTentative("What that costs is unknown, and may be little. A CPU profile would settle it.")
		}
		c.explains = explainsCPUOf(s.Frame)
		found = append(found, c)
	}
	for _, s := range sites[len(found):min(len(sites), len(found)+3)] {
		if share := s.amount / m.total(); found != nil && share >= 0.03 {
			found[0].addRelated("also allocates", s.Frame, share)
		}
	}
	return found
}

// isNegligible reports whether a share of the CPU time is too small, or rests on too few samples, to report.
func (a *analysis) isNegligible(share float64) bool {
	fewSamples := a.cpu != nil && share*a.cpu.total() < 0.08
	return !a.usesEnoughCPU() || share < 0.1 || fewSamples
}

// allocatesHeavily reports whether a service allocates a lot for the CPU that it uses, although its CPU profile has too few
// samples to show the cost. More load would show it.
func (a *analysis) allocatesHeavily() bool {
	return a.CPU != nil && a.cpu.total() < 0.8 && a.usage.allocRate >= max(8, 128*a.usage.cores)*mebibyte
}

// isAvoidable reports whether the program could avoid an allocation. The small objects that net/http allocates for every
// request are not avoidable.
func (a *analysis) isAvoidable(s sample) bool {
	i, _ := a.program.Blame(s.stack)
	return i <= 0 || !s.stack[i-1].In("net/http.", "net/textproto.") || ratio(s.amount, s.count) >= 8<<10
}

// allocationInCPU works from a CPU profile alone: the time in the allocator shows who calls it.
func (a *analysis) allocationInCPU() []*candidate {
	m := filter(a.cpu.under(allocatorFunctions...), func(s sample) bool { return a.isAvoidable(s) })
	s, garbageCost := a.topSite(m), a.usage.gcShare+a.usage.mallocShare
	share := ratio(s.amount, a.cpu.under(allocatorFunctions...).total())
	if a.Allocs != nil || !a.usesEnoughCPU() || share*garbageCost < 0.1 {
		return nil
	}
	c := &candidate{Finding: s.finding(Allocation), samples: m, explains: explainsCPUOf(s.Frame)}
	c.Share = share
	c.ShareOf = "the time in the allocator"
	c.Cost = share * garbageCost
	c.Evidence = fmt.Sprintf("%s causes %s of the time in the allocator. %s", s, figure.Percent(share), a.describeGarbageCost())
	c.Advice = allocationAdvice(s)
	return []*candidate{c}
}

func (a *analysis) describeAllocation(s *site[sample]) string {
	bytes, _ := heapRanges(a.Allocs, s.items)
	text := fmt.Sprintf("%s allocates %s", s, describeBytes(s.amount, bytes, 1))
	window := a.Allocs.Window
	switch {
	case a.Allocs.Cumulative:
		text += " since the process started"
	case window.Requests > 0:
		text = fmt.Sprintf("%s allocates %s a request", s, describeBytes(s.amount, bytes, window.Requests))
	case window.Duration > 0:
		text = fmt.Sprintf("%s allocates %s a second", s, describeBytes(s.amount, bytes, window.Duration.Seconds()))
	}
	if callee := s.callee(); callee.Function != "" && a.program.Author(callee) != callstack.Runtime {
		text += " in " + callee.Name()
	}
	text += fmt.Sprintf(", which is %s of all bytes allocated; the largest part is in objects of %s.",
		figure.Percent(s.amount/a.allocated.total()), figure.Bytes(ratio(s.items[0].amount, s.items[0].count)))
	if a.usage.known {
		text += " " + a.describeGarbageCost()
	}
	return text
}

func (a *analysis) describeGarbageCost() string {
	text := "The collector takes " + figure.Percent(a.usage.gcShare) + " of the CPU time"
	if a.heap.cycleRate > 0 {
		text += ", in " + figure.Number(a.heap.cycleRate) + " cycles a second"
	}
	if a.usage.mallocShare > 0 {
		text += ", and the allocator " + figure.Percent(a.usage.mallocShare)
	}
	return text + "."
}

// allocationRemedies go by the library function that allocates. The first that is on the stack applies.
var allocationRemedies = []struct {
	functions []string
	advice    string
}{
	{[]string{"compress/flate.NewWriter", "compress/flate.NewReader"}, "A compressor is large. Keep them in a sync.Pool, and call Reset for each use."},
	{[]string{"regexp.Compile", "regexp.MustCompile", "regexp.Match", "text/template.(*Template).Parse"}, "It is compiled on every call. Compile it once, and keep it."},
	{[]string{"io.ReadAll", "os.ReadFile"}, "It reads everything into a new slice. Stream the data, or read into a bytes.Buffer from a sync.Pool."},
	{[]string{"bufio.NewReader", "bufio.NewWriter"}, "Keep the bufio readers and writers in a sync.Pool, and call Reset for each use."},
	{[]string{"bytes.(*Buffer).grow", "strings.(*Builder)."}, "The buffer grows from nothing each time. Call Grow with the expected size, or reuse a bytes.Buffer from a sync.Pool."},
	{[]string{"net/http/httputil.(*ReverseProxy).copyBuffer"}, "Set the ReverseProxy's BufferPool: without one it makes a 32 KiB buffer for every reply."},
	{[]string{"io.copyBuffer"}, "io.Copy makes a 32 KiB buffer on every call, unless one side has WriteTo or ReadFrom. Use io.CopyBuffer with a buffer from a sync.Pool."},
	{[]string{"encoding/json."}, "Decode into a struct that is reused, not into maps, and encode straight to the writer. Cache the encoding of what does not change."},
	{[]string{"fmt.", "runtime.concatstring"}, "Each call builds a new string. Append to one reused []byte, with strconv.Append… or fmt.Appendf."},
	{[]string{"runtime.growslice"}, "The slice grows step by step. Make it with its final capacity, or keep it and reuse it with s[:0]."},
	{[]string{"runtime.mapassign", "internal/runtime/maps."}, "The map grows step by step. Make it with its final size, or keep it and reuse it with clear."},
}

func allocationAdvice(s *site[sample]) string {
	above := s.stack[:slices.Index(s.stack, s.Frame)]
	for _, remedy := range allocationRemedies {
		if above.Has(remedy.functions...) {
			return remedy.advice
		}
	}
	// A heap profile hides the runtime's frames, but has a sample for each size.
	if len(filter(s.items, func(other sample) bool { return slices.Equal(other.stack, s.stack) })) >= 6 {
		return "The line allocates in many sizes, as a slice or a map does that grows step by step. Make it with its final size, or keep it and reuse it."
	}
	return "Reuse the memory: take it from a sync.Pool or keep it between calls, and make it no larger than it needs to be. " +
		"A value of fixed size that does not escape costs nothing."
}
