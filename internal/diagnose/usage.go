package diagnose

import (
	"cmp"
	"math"

	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
)

// minCPU is the least CPU time, in seconds, whose shares mean anything: 15 samples at the profiler's 100 Hz.
const minCPU = 0.15

// usage is how hard the service worked. What the evidence does not give is zero.
type usage struct {
	known bool // whether there is any reading of CPU time
	cores float64
	procs int
	// busy is the part of GOMAXPROCS that was taken. On a crowded machine it is more than cores / procs.
	busy float64
	// These are parts of the CPU time used.
	gc, assist, malloc float64
	allocRate          float64 // bytes a second
	// raw is the part of the CPU time in raw system calls, if they are too many to overlook. A trace has none of them,
	// and shows a goroutine that waits in one as running.
	raw float64
}

var (
	collecting = []string{"runtime.gcBgMarkWorker", "runtime.gcAssistAlloc", "runtime.bgsweep", "runtime.bgscavenge",
		"runtime.gcStart", "runtime.gcMarkDone", "runtime.(*sweepLocked).sweep", "runtime.wbBufFlush", "runtime.gcDrain"}
	allocating = []string{"runtime.mallocgc", "runtime.growslice"}
)

func (a *analysis) readUsage() (u usage) {
	if t := a.trace; t != nil {
		working := (t.Running + t.InSyscall).Seconds()
		u.known, u.procs, u.cores = true, t.Procs, working/t.Duration.Seconds()
		u.busy = ratio(u.cores, float64(t.Procs))
		u.cores = min(u.cores, cmp.Or(float64(t.Procs), u.cores)) // a long system call gives up its processor
		if working >= minCPU && (a.CPU == nil || a.cpu.total() >= minCPU/3) {
			u.gc, u.assist = t.Collecting.Seconds()/working, t.Assisting.Seconds()/working
		}
	}
	if a.Host != nil {
		u.procs = cmp.Or(u.procs, a.Host.CPUs)
	}
	if a.GC != nil {
		u.procs = cmp.Or(u.procs, a.GC.Last.Procs)
	}
	u.raw = a.rawShare()
	if u.raw > 0 {
		u.busy = 0
		if h := a.Host; h != nil {
			u.busy = ratio((h.UserTime + h.SystemTime + h.RunQueueWait).Seconds(), h.Window.Duration.Seconds()*float64(u.procs))
		}
	}
	if h := a.Host; h != nil && !u.known && h.Window.Duration > 0 {
		u.known, u.cores = true, (h.UserTime+h.SystemTime).Seconds()/h.Window.Duration.Seconds()
		u.busy = ratio(u.cores, float64(u.procs))
	}
	if a.CPU != nil && a.CPU.Window.Duration > 0 {
		u.known, u.cores = true, a.cpu.total()/a.CPU.Window.Duration.Seconds()
		u.busy = max(u.busy, u.cores/cmp.Or(float64(u.procs), math.Floor(u.cores)+1))
	}
	if total := a.cpu.total(); total >= minCPU {
		gc := a.cpu.under(collecting...)
		u.gc, u.assist = gc.total()/total, a.cpu.shareUnder("runtime.gcAssistAlloc")
		u.malloc = (a.cpu.under(allocating...).total() - gc.under(allocating...).total()) / total
	}
	u.busy, u.allocRate = min(1, u.busy), a.allocRate()
	return u
}

// rawShare is 0 unless raw calls have most of the time in the kernel. The standard library makes a few for each connection.
func (a *analysis) rawShare() float64 {
	kernel := a.cpu.inKernel()
	raw := filter(kernel, func(s sample) bool { return s.stack.InRawCall() }).total()
	if raw <= kernel.total()/2 || raw < a.cpu.total()/20 {
		return 0
	}
	return ratio(raw, a.cpu.total())
}

func (a *analysis) allocRate() float64 {
	if a.comparesHeaps() && a.Allocs.Window.Duration > 0 {
		return a.allocated.total() / a.Allocs.Window.Duration.Seconds()
	}
	if a.GC != nil {
		return ratio(a.GC.AllocatedMB*mebibyte, a.GC.Seconds)
	}
	return 0
}

// working reports whether the service used enough CPU for its shares to be worth anyone's time.
func (a *analysis) working() bool {
	return a.usage.cores >= 0.08 || a.usage.busy >= 0.25 && (a.CPU == nil || a.cpu.total() >= minCPU/3)
}

// saturated reports whether goroutines were short of processors. Then their other waits cost nothing.
func (a *analysis) saturated() bool { return a.usage.busy >= 0.8 }

func (a *analysis) summary() Usage {
	u := Usage{
		Seconds: a.Window.Duration.Seconds(), Cores: a.usage.cores, Procs: a.usage.procs, GCShare: fraction(a.usage.gc),
		AllocBytesPerSecond: math.Round(a.usage.allocRate), LiveHeapBytes: a.heap.live, Goroutines: int(weigh(a.lastCrowds()).total()),
	}
	u.LiveHeapBytesRange = a.heap.liveRange
	if total := a.cpu.total(); total >= minCPU {
		gc := a.cpuRange(a.usage.gc * total).over(total)
		u.GCShareRange = Range{fraction(gc[0]), fraction(gc[1])}
	}
	if a.comparesHeaps() {
		bytes, _ := heapRanges(a.Allocs, a.allocated)
		u.AllocBytesPerSecondRange = bytes.over(a.Allocs.Window.Duration.Seconds())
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
		p.CPURange = a.cpuRange(a.cpu.total()).over(requests / 1e6)
	}
	if a.comparesHeaps() {
		requests := a.Allocs.Window.Requests
		bytes, objects := heapRanges(a.Allocs, a.allocated)
		p.AllocBytes, p.AllocBytesRange = ratio(a.allocated.total(), requests), bytes.over(requests)
		p.Allocs, p.AllocsRange = ratio(a.allocated.count(), requests), objects.over(requests)
	}
	if a.trace != nil && a.usage.raw == 0 {
		calls, requests := sum(a.syscalls(), func(s *tracedigest.Syscall) int { return s.Count }), a.Trace.Window.Requests
		p.Syscalls, p.SyscallsRange = ratio(calls, requests), countRange(calls, 1).over(requests)
	}
	return p
}

// syscalls leaves out those that deliver the trace itself.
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
