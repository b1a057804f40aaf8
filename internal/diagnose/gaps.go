package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/diagnose/gctrace"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// gaps lists what the evidence could neither show nor rule out. found is all that the rules found, symptoms too.
func (a *analysis) gaps(found []*candidate) []Gap {
	gaps := []Gap{}
	add := func(missing, fix string, kinds ...Kind) {
		kinds = filter(kinds, func(kind Kind) bool {
			return !slices.ContainsFunc(found, func(c *candidate) bool { return c.is(kind) }) && !covers(gaps, kind)
		})
		if len(kinds) > 0 {
			gaps = append(gaps, Gap{Kinds: kinds, Missing: missing, Fix: fix})
		}
	}
	a.gapsInCPU(add)
	a.gapsInMemory(add)
	a.gapsInWaiting(add)
	if a.lostEvidence() {
		gaps = append(gaps, Gap{Kinds: []Kind{}, Missing: "some of the evidence was lost or is in doubt", Fix: "see the notes"})
	}
	return gaps
}

// A gapSink takes what is missing, how to get it, and the kinds that cannot be judged without it.
type gapSink func(missing, fix string, kinds ...Kind)

func covers(gaps []Gap, kind Kind) bool {
	return slices.ContainsFunc(gaps, func(g Gap) bool { return slices.Contains(g.Kinds, kind) })
}

// Judged reports whether the evidence could have shown a finding of a kind.
func (d *Diagnosis) Judged(kind Kind) bool { return !covers(d.NotJudged, kind) }

// howToGet names the page of net/http/pprof, unless a live run has asked for it already.
func (a *analysis) howToGet(what, page string) string {
	if a.Live {
		return "see the notes for why the service gave none"
	}
	return fmt.Sprintf("give %s (/debug/pprof/%s)", what, page)
}

func (a *analysis) gapsInCPU(add gapSink) {
	kinds := []Kind{CPU, StackGrowth}
	if a.Allocs == nil || a.usage.known && a.trace == nil {
		kinds = append(kinds, Allocation)
	}
	if a.trace == nil {
		kinds = append(kinds, ConnectionChurn, SmallIO)
	}
	if a.trace == nil && a.GC == nil {
		kinds = append(kinds, GC)
	}
	busy := !a.usage.known || a.saturated() || a.usage.cores >= 0.25
	switch {
	case a.CPU == nil && len(a.cpu) == 0:
		add("there is no CPU profile", a.howToGet("one", "profile"), kinds...)
	case busy && a.cpu.total() < minCPU:
		add(fmt.Sprintf("the CPU profile has only %s samples", figure.Number(a.cpu.count())), "profile for longer, under load", kinds...)
	case busy && !slices.ContainsFunc(a.cpu, hasFiles):
		add("the CPU profile names no files, so the program's own code is unknown", "give a profile as the program wrote it", kinds...)
	case !a.usage.known:
		add("the CPU profile does not say how long it took", "give a profile as the program wrote it", Allocation, GC, StackGrowth, SmallIO, ConnectionChurn)
	}
	if a.usage.raw > 0 {
		add("the service makes raw system calls, which no trace has", "count them with strace -c -f -p PID", SmallIO, ConnectionChurn)
	}
	// Goroutines that hold a processor and get no CPU time are stopped from outside.
	deprived := a.trace != nil && a.CPU != nil && a.usage.busy >= 0.5 && a.perTraceSecond(a.trace.Running.Seconds()) >= 2*a.usage.cores
	if a.Host == nil && deprived && a.usage.raw == 0 {
		add("the service gets less CPU time than it asks for, as under a quota or on a crowded machine", "run on its machine, with --pid", CPUThrottled)
	}
}

func hasFiles(s sample) bool {
	return slices.ContainsFunc(s.stack, func(f callstack.Frame) bool { return f.File != "" })
}

func (a *analysis) gapsInMemory(add gapSink) {
	growth := a.grown.total()
	switch {
	case a.comparesHeaps() && growth >= max(2*leastGroupGrowth, 0.1*a.heap.kept.total()):
		add(fmt.Sprintf("the live heap rose by %s, which may be only garbage or a pool that fills", figure.Bytes(growth)), "watch it for longer", HeapGrowth)
	case !a.comparesHeaps() && a.roseInLog():
		add("the live heap is still rising where the log ends", "give a longer log", HeapGrowth)
	case a.comparesHeaps() || len(a.latestCycles()) >= leastCycles:
	case a.Allocs != nil:
		add("one heap profile shows no trend", a.howToGet("a second, taken later", "heap?gc=1"), HeapGrowth)
	default:
		add("there are no heap profiles", a.howToGet("two, taken some time apart", "heap?gc=1"), HeapGrowth)
	}
}

// roseInLog compares the least live heap in the last quarter of the log's cycles with that in the quarter before.
func (a *analysis) roseInLog() bool {
	const leastMB = 4
	points := a.latestCycles()
	n := len(points)
	if n < leastCycles {
		return false
	}
	floor := func(points []gctrace.Point) float64 {
		return slices.MinFunc(points, func(x, y gctrace.Point) int { return cmp.Compare(x.MinLiveMB, y.MinLiveMB) }).MinLiveMB
	}
	earlier, later := floor(points[n/2:3*n/4]), floor(points[3*n/4:])
	return later-earlier >= max(leastMB, 0.1*earlier)
}

func (a *analysis) gapsInWaiting(add gapSink) {
	if a.trace != nil {
		return
	}
	kinds := []Kind{Blocked}
	if len(a.crowds) == 0 && len(delays(a.Mutex)) == 0 && len(delays(a.Block)) == 0 {
		kinds = append(kinds, LockContention)
	}
	if len(a.crowds) < 2 {
		kinds = append(kinds, GoroutineLeak)
	}
	add("there is no execution trace", a.howToGet("one", "trace?seconds=1"), kinds...)
}

func (a *analysis) lostEvidence() bool {
	return a.Partial || a.traceDamaged || a.trace != nil && a.trace.Incomplete ||
		a.Load != nil && a.Load.Requests > 0 && a.Load.FailedShare() >= 0.01 ||
		slices.ContainsFunc(a.Notes, func(n evidence.Note) bool { return n.Lost }) ||
		slices.ContainsFunc(a.Dumps, func(d *evidence.Dump) bool { return d.Truncated })
}

func verdictOf(d *Diagnosis) Verdict {
	switch {
	case len(d.Findings) > 0:
		return HasFindings
	case len(d.NotJudged) > 0 || d.Limit == LimitIdle || d.Limit == LimitUnknown:
		return Inconclusive
	}
	return Clear
}
