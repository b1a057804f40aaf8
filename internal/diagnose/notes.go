package diagnose

import (
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// noteHost adds notes on what slows the service from outside: its clients, the kernel and the hypervisor.
func (a *analysis) noteHost() {
	if a.trace != nil {
		accepted, served := a.callsUnder("net/http.(*conn).close"), a.requestsServed()
		if a.perTraceSecond(accepted) >= 100 && accepted >= served/2 {
			a.note("Clients open %s connections a second, about one for each request. Have them keep connections alive.", figure.Number(a.perTraceSecond(accepted)))
		}
	}
	h := a.Host
	if h == nil || h.Window.Duration <= 0 {
		return
	}
	used := (h.UserTime + h.SystemTime).Seconds()
	if h.ListenOverflows > 0 {
		a.note("%s connections in the service's network namespace met a full accept queue. Accept faster, or raise net.core.somaxconn.", figure.Count(h.ListenOverflows))
	}
	throttled := h.Quota != nil && h.Quota.Throttled > 0
	if a.usesEnoughCPU() && h.RunQueueWait.Seconds() > used/2 && !throttled {
		a.note("The machine is crowded: the service's threads ran for %s and waited %s for a core, and were preempted %s times a second.",
			figure.Milliseconds(1000*used), figure.Duration(h.RunQueueWait), figure.Number(float64(h.InvoluntarySwitches)/h.Window.Duration.Seconds()))
	}
	if share := ratio(h.SoftIRQTime.Seconds(), h.MachineTime.Seconds()); share >= 0.25 {
		a.note("The kernel spends %s of the machine's time in softirqs, which is mostly packets. Fewer and larger writes lower it.", figure.Percent(share))
	}
	if share := ratio(h.StealTime.Seconds(), h.MachineTime.Seconds()); share >= 0.1 {
		a.note("The hypervisor gave %s of the machine's time to other guests.", figure.Percent(share))
	}
}

// noteEvidence adds notes on how to read the figures.
func (a *analysis) noteEvidence() {
	if a.GC != nil && a.GC.Cycles > 0 {
		a.note("%s", a.describePauses())
	}
	if a.usage.rawCallShare > 0 && a.trace != nil {
		a.note("System calls are not counted: raw ones (syscall.RawSyscall) take %s of the CPU time, and a trace has none of those. "+
			"strace -c -f -p PID counts them.", figure.Percent(a.usage.rawCallShare))
	}
	if a.CPU == nil && len(a.cpu) > 0 {
		a.note("The shares of CPU time come from the %s samples that another profiler took during the trace.", figure.Number(a.cpu.count()))
	}
	if a.trace != nil && a.trace.Incomplete {
		a.note("The trace has more different stacks than are kept, so some waits and system calls are left out. Take a shorter one.")
	}
	if isThinned(a.CPU, "cpu") || isThinned(a.Allocs, "alloc_space") || isThinned(a.Block, "delay") || isThinned(a.Mutex, "delay") {
		a.note("A profile has more than %s stack frames. Its heavy stacks count exactly, and a sample of the light ones stands for the rest.", figure.Count(maxFrames))
	}
	if a.Live && a.Host == nil {
		a.note("A CPU quota is seen only with --pid.")
	}
	if !a.Live && a.Allocs != nil && a.Allocs.Cumulative {
		a.note("One heap profile counts from the start of the process. Give two, taken some time apart, to see what is allocated now.")
	}
}

func isThinned(p *evidence.Profile, sampleType string) bool {
	column := p.Column(sampleType)
	return column >= 0 && p.Frames(column) > maxFrames
}
