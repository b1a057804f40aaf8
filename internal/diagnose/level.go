package diagnose

import (
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
)

// A Level is how much a finding's function takes of what its kind is about. Unlike a share it does not move when
// something else is fixed, so it is what two runs are compared by. The zero value is none.
type Level struct {
	Range Range  `json:"range"`
	Unit  string `json:"unit"` // "CPU seconds a request"
}

// LevelOf measures a finding of another run in this one, where it need not be a finding. A diagnosis that was read
// from JSON knows only the levels of its own.
func (d *Diagnosis) LevelOf(f Finding) Level {
	if d.analysis != nil {
		return d.analysis.level(f.Kind, f.Function)
	}
	for _, own := range d.Findings {
		if own.Kind == f.Kind && (own.Function == f.Function || f.Kind.IsOfProcess()) {
			return own.Level
		}
	}
	return Level{}
}

// IsOfProcess reports whether findings of the kind are about the whole process, and name only its heaviest line.
func (k Kind) IsOfProcess() bool { return k == GC || k == CPUThrottled }

func (a *analysis) level(kind Kind, function string) Level {
	// Work that moved into a helper is still under the function.
	under := func(m measure) measure {
		return filter(m, func(s sample) bool {
			return slices.ContainsFunc(s.stack, func(f callstack.Frame) bool { return f.Function == function })
		})
	}
	cpu := func(m measure) Level {
		if a.CPU == nil {
			return Level{}
		}
		return levelIn(a.CPU.Window, a.cpuRange(m.total()), "CPU seconds")
	}
	switch {
	case kind == GC:
		return cpu(a.cpu.under(collecting...))
	case kind == StackGrowth:
		return cpu(a.copyingStacks())
	case kind == CPUThrottled && a.Host != nil && a.Host.Quota != nil:
		return Level{countRange(float64(a.Host.Quota.Throttled), 1).over(float64(a.Host.Quota.Periods)), "of periods"}
	case function == "":
		return Level{}
	case kind == CPU:
		return cpu(under(a.cpu))
	case kind == SmallIO:
		return cpu(filter(under(a.cpu), func(s sample) bool { return a.unbuffered(s.stack) || s.stack.InRawCall() }))
	case kind == Allocation && a.comparesHeaps():
		bytes, _ := heapRanges(a.Allocs, filter(a.allocated, func(s sample) bool { return a.blame(s.stack).Function == function }))
		return levelIn(a.Allocs.Window, bytes, "bytes")
	case kind == HeapGrowth && a.comparesHeaps():
		return levelIn(a.Allocs.Window, countRange(max(0, under(a.grown).total()), samplingStep), "bytes kept")
	case kind == ConnectionChurn && a.trace != nil && a.usage.raw == 0:
		return levelIn(a.traceWindow(), countRange(under(a.dials()).total(), 1), "dials")
	case (kind == Blocked || kind == LockContention) && a.trace != nil:
		waits := filter(a.waits, func(w wait) bool { return (w.kind == onLock) == (kind == LockContention) })
		seconds := under(weigh(waits)).total() * a.trace.Duration.Seconds()
		// A trace misses no wait, but queues vary much from one second to the next.
		const spread, least = 1.5, 0.001
		return levelIn(a.traceWindow(), Range{seconds / spread, max(least, seconds*spread)}, "seconds of waiting")
	}
	return Level{}
}

func (a *analysis) traceWindow() evidence.Window {
	return evidence.Window{Duration: a.trace.Duration, Requests: a.Trace.Window.Requests}
}

func levelIn(window evidence.Window, total Range, unit string) Level {
	switch {
	case window.Requests > 0:
		return Level{total.over(window.Requests), unit + " a request"}
	case window.Duration > 0:
		return Level{total.over(window.Duration.Seconds()), unit + " a second"}
	}
	return Level{}
}
