package diagnose

import (
	"cmp"
	"math"

	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
)

// minCPU is the least CPU time, in seconds, whose shares mean anything: 15 samples at the profiler's 100 Hz.
const minCPU = 0.15

// usage is how much CPU and memory the service used. A figure that the evidence does not give is zero.
type usage struct {
	known bool // whether there is any reading of CPU time
	cores float64
	procs int
	// busy is the part of GOMAXPROCS that was taken. On a crowded machine it is more than cores / procs.
	busy float64
	// These are the shares of the CPU time used that went to the collector, to its assists, and to the allocator.
	gcShare, assistShare, mallocShare float64
	allocRate                         float64 // bytes a second
	// rawCallShare is the share of the CPU time in raw system calls, or 0 if that is negligible. A trace does not record them,
	// and shows a goroutine that waits in one as running.
	rawCallShare float64
}

var (
	collectorFunctions = []string{"runtime.gcBgMarkWorker", "runtime.gcAssistAlloc", "runtime.bgsweep", "runtime.bgscavenge",
		"runtime.gcStart", "runtime.gcMarkDone", "runtime.(*sweepLocked).sweep", "runtime.wbBufFlush", "runtime.gcDrain"}
	allocatorFunctions = []string{"runtime.mallocgc", "runtime.growslice"}
)

func (a *analysis) readUsage() (u usage) {
	if t := a.trace; t != nil {
		working := (t.Running + t.InSyscall).Seconds()
		u.known = true
		u.procs = t.Procs
		u.cores = working / t.Duration.Seconds()
		u.busy = ratio(u.cores, float64(t.Procs))
		u.cores = min(u.cores, cmp.Or(float64(t.Procs), u.cores)) // a long system call gives up its processor
		if working >= minCPU && (a.CPU == nil || a.cpu.total() >= minCPU/3) {
			u.gcShare, u.assistShare = t.Collecting.Seconds()/working, t.Assisting.Seconds()/working
		}
	}
	if a.Host != nil {
		u.procs = cmp.Or(u.procs, a.Host.CPUs)
	}
	if a.GC != nil {
		u.procs = cmp.Or(u.procs, a.GC.Last.Procs)
	}
	u.rawCallShare = a.rawShare()
	if u.rawCallShare > 0 {
		u.busy = 0
		if h := a.Host; h != nil {
			u.busy = ratio((h.UserTime + h.SystemTime + h.RunQueueWait).Seconds(), h.Window.Duration.Seconds()*float64(u.procs))
		}
	}
	if h := a.Host; h != nil && !u.known && h.Window.Duration > 0 {
		u.known = true
		u.cores = (h.UserTime + h.SystemTime).Seconds() / h.Window.Duration.Seconds()
		u.busy = ratio(u.cores, float64(u.procs))
	}
	if a.CPU != nil && a.CPU.Window.Duration > 0 {
		u.known = true
		u.cores = a.cpu.total() / a.CPU.Window.Duration.Seconds()
		u.busy = max(u.busy, u.cores/cmp.Or(float64(u.procs), math.Floor(u.cores)+1))
	}
	if total := a.cpu.total(); total >= minCPU {
		gc := a.cpu.under(collectorFunctions...)
		u.gcShare, u.assistShare = gc.total()/total, a.cpu.shareUnder("runtime.gcAssistAlloc")
		u.mallocShare = (a.cpu.under(allocatorFunctions...).total() - gc.under(allocatorFunctions...).total()) / total
	}
	u.busy, u.allocRate = min(1, u.busy), a.allocRate()
	return u
}

// rawShare returns the share of CPU time in raw system calls, if they take most of the time in the kernel. Otherwise it
// returns 0, since the standard library makes a few for every connection.
func (a *analysis) rawShare() float64 {
	kernel := a.cpu.inKernel()
	raw := filter(kernel, func(s sample) bool { return s.stack.InRawCall() }).total()
	if raw <= kernel.total()/2 || raw < a.cpu.total()/20 {
		return 0
	}
	return ratio(raw, a.cpu.total())
}

func (a *analysis) allocRate() float64 {
	if a.hasHeapDelta() && a.Allocs.Window.Duration > 0 {
		return a.allocated.total() / a.Allocs.Window.Duration.Seconds()
	}
	if a.GC != nil {
		return ratio(a.GC.AllocatedMB*mebibyte, a.GC.Seconds)
	}
	return 0
}

// usesEnoughCPU reports whether the service used enough CPU for shares of that time to be worth reporting.
func (a *analysis) usesEnoughCPU() bool {
	return a.usage.cores >= 0.08 || a.usage.busy >= 0.25 && (a.CPU == nil || a.cpu.total() >= minCPU/3)
}

// isSaturated reports whether goroutines were short of processors. Removing a wait would then gain nothing.
func (a *analysis) isSaturated() bool { return a.usage.busy >= 0.8 }

func (a *analysis) summary() Usage {
	u := Usage{
		Seconds: a.Window.Duration.Seconds(), Cores: a.usage.cores, Procs: a.usage.procs, GCShare: fraction(a.usage.gcShare),
		AllocBytesPerSecond: math.Round(a.usage.allocRate), LiveHeapBytes: a.heap.live, Goroutines: int(toSamples(a.lastSnapshot()).total()),
	}
	u.LiveHeapBytesRange = a.heap.liveRange
	if total := a.cpu.total(); total >= minCPU {
		gc := a.cpuRange(a.usage.gcShare * total).dividedBy(total)
		u.GCShareRange = Range{fraction(gc[0]), fraction(gc[1])}
	}
	if a.hasHeapDelta() {
		bytes, _ := heapRanges(a.Allocs, a.allocated)
		u.AllocBytesPerSecondRange = bytes.dividedBy(a.Allocs.Window.Duration.Seconds())
	}
	if a.CPU != nil {
		u.Seconds = cmp.Or(u.Seconds, a.CPU.Window.Duration.Seconds())
	}
	if a.trace != nil {
		u.Seconds = cmp.Or(u.Seconds, a.trace.Duration.Seconds())
	}
	return u
}

func (a *analysis) perRequest() *PerRequest {
	if a.Load == nil || a.Load.Requests == 0 {
		return nil
	}
	p := &PerRequest{Rate: a.Load.Rate, RateRange: a.rateRange(), Paced: a.Load.Settings.Rate > 0}
	if a.CPU != nil {
		requests := a.CPU.Window.Requests
		p.CPUMicroseconds = ratio(a.cpu.total()*1e6, requests)
		p.CPURange = a.cpuRange(a.cpu.total()).dividedBy(requests / 1e6)
	}
	if a.hasHeapDelta() {
		requests := a.Allocs.Window.Requests
		bytes, objects := heapRanges(a.Allocs, a.allocated)
		p.AllocBytes, p.AllocBytesRange = ratio(a.allocated.total(), requests), bytes.dividedBy(requests)
		p.Allocs, p.AllocsRange = ratio(a.allocated.count(), requests), objects.dividedBy(requests)
	}
	if a.trace != nil && a.usage.rawCallShare == 0 {
		calls, requests := sum(a.syscalls(), func(s *tracedigest.Syscall) int { return s.Count }), a.Trace.Window.Requests
		p.Syscalls, p.SyscallsRange = ratio(calls, requests), countRange(calls, 1).dividedBy(requests)
	}
	return p
}

// syscalls returns the trace's system calls, without those that deliver the trace itself.
func (a *analysis) syscalls() []*tracedigest.Syscall {
	if a.trace == nil {
		return nil
	}
	return filter(a.trace.Syscalls, func(s *tracedigest.Syscall) bool { return !s.Stack.Profiling() })
}

// callsUnder counts the trace's system calls under any of some functions.
func (a *analysis) callsUnder(prefixes ...string) float64 {
	calls := filter(a.syscalls(), func(s *tracedigest.Syscall) bool { return s.Stack.Has(prefixes...) })
	return sum(calls, func(s *tracedigest.Syscall) int { return s.Count })
}

func (a *analysis) perTraceSecond(n float64) float64 { return n / a.trace.Duration.Seconds() }
