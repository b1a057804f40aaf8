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

// A addGap records what is missing, how to get it, and the kinds that cannot be judged without it.
type addGap func(missing, fix string, kinds ...Kind)

func covers(gaps []Gap, kind Kind) bool {
	return slices.ContainsFunc(gaps, func(g Gap) bool { return slices.Contains(g.Kinds, kind) })
}

// Judged reports whether the evidence could have shown a finding of a kind.
func (d *Diagnosis) Judged(kind Kind) bool { return !covers(d.NotJudged, kind) }

// howToGet returns advice that names the net/http/pprof page to fetch, unless a live run has already tried that page.
func (a *analysis) howToGet(what, page string) string {
	if a.Live {
		return "see the notes for why the service gave none"
	}
	return fmt.Sprintf("give %s (/debug/pprof/%s)", what, page)
}

func (a *analysis) gapsInCPU(add addGap) {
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
	busy := !a.usage.known || a.isSaturated() || a.usage.cores >= 0.25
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
	if a.usage.rawCallShare > 0 {
		add("the service makes raw system calls, which no trace has", "count them with strace -c -f -p PID", SmallIO, ConnectionChurn)
	}
	if a.Host == nil && a.usage.rawCallShare == 0 && a.isStarvedOfCPU() {
		add("the service gets less CPU time than it asks for, as under a quota or on a crowded machine", "run on its machine, with --pid", CPUThrottled)
	}
}

// isStarvedOfCPU reports whether goroutines hold processors for much longer than the CPU time that they get. Something
// outside the process is then stopping them.
func (a *analysis) isStarvedOfCPU() bool {
	if a.trace == nil || a.CPU == nil {
		return false
	}
	return a.usage.busy >= 0.5 && a.perTraceSecond(a.trace.Running.Seconds()) >= 2*a.usage.cores
}

func hasFiles(s sample) bool {
	return slices.ContainsFunc(s.stack, func(f callstack.Frame) bool { return f.File != "" })
}

func (a *analysis) gapsInMemory(add addGap) {
	growth := a.heapDelta.total()
	switch {
	case a.hasHeapDelta() && growth >= max(2*minGroupGrowth, 0.1*a.heap.liveSamples.total()):
		add(fmt.Sprintf("the live heap rose by %s, which may be only garbage or a pool that fills", figure.Bytes(growth)), "watch it for longer", HeapGrowth)
	case !a.hasHeapDelta() && a.heapRisesInLog():
		add("the live heap is still rising where the log ends", "give a longer log", HeapGrowth)
	case a.hasHeapDelta() || len(a.latestCycles()) >= minTrendCycles:
	case a.Allocs != nil:
		add("one heap profile shows no trend", a.howToGet("a second, taken later", "heap?gc=1"), HeapGrowth)
	default:
		add("there are no heap profiles", a.howToGet("two, taken some time apart", "heap?gc=1"), HeapGrowth)
	}
}

// heapRisesInLog compares the least live heap in the last quarter of the log's cycles with that in the quarter before.
func (a *analysis) heapRisesInLog() bool {
	const minGrowthMB = 4
	points := a.latestCycles()
	n := len(points)
	if n < minTrendCycles {
		return false
	}
	floor := func(points []gctrace.Point) float64 {
		return slices.MinFunc(points, func(x, y gctrace.Point) int { return cmp.Compare(x.MinLiveMB, y.MinLiveMB) }).MinLiveMB
	}
	earlier, later := floor(points[n/2:3*n/4]), floor(points[3*n/4:])
	return later-earlier >= max(minGrowthMB, 0.1*earlier)
}

func (a *analysis) gapsInWaiting(add addGap) {
	if a.trace != nil {
		return
	}
	kinds := []Kind{Blocked}
	if len(a.snapshots) == 0 && len(delays(a.Mutex)) == 0 && len(delays(a.Block)) == 0 {
		kinds = append(kinds, LockContention)
	}
	if len(a.snapshots) < 2 {
		kinds = append(kinds, GoroutineLeak)
	}
	add("there is no execution trace", a.howToGet("one", "trace?seconds=1"), kinds...)
}

func (a *analysis) lostEvidence() bool {
	traceIncomplete := a.traceDamaged || a.trace != nil && a.trace.Incomplete
	loadFailed := a.Load != nil && a.Load.Requests > 0 && a.Load.FailedShare() >= 0.01
	lossNoted := slices.ContainsFunc(a.Notes, func(n evidence.Note) bool { return n.Lost })
	dumpTruncated := slices.ContainsFunc(a.Dumps, func(d *evidence.Dump) bool { return d.Truncated })
	lostInput := traceIncomplete || lossNoted || dumpTruncated
	return a.Partial || loadFailed || lostInput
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
