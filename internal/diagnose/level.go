package diagnose

import (
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
)

// A Level is the absolute cost of a finding's function, such as CPU seconds a request. Two runs are compared by it,
// because a share also changes when something else is fixed. The zero value means unknown.
type Level struct {
	Range Range  `json:"range"`
	Unit  string `json:"unit"` // "CPU seconds a request"
}

// LevelOf measures the function of another run's finding in this run, whether or not it is a finding here. A diagnosis
// that was read from JSON has only the levels of its own findings.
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
	// Callees count too, so that moving work into a helper does not look like a fix.
	under := func(m sampleSet) sampleSet {
		return filter(m, func(s sample) bool {
			return slices.ContainsFunc(s.stack, func(f callstack.Frame) bool { return f.Function == function })
		})
	}
	cpu := func(m sampleSet) Level {
		if a.CPU == nil {
			return Level{}
		}
		return levelIn(a.CPU.Window, a.cpuRange(m.total()), "CPU seconds")
	}
	switch {
	case kind == GC:
		return cpu(a.cpu.under(collectorFunctions...))
	case kind == StackGrowth:
		return cpu(a.copyingStacks())
	case kind == CPUThrottled && a.Host != nil && a.Host.Quota != nil:
		return Level{countRange(float64(a.Host.Quota.Throttled), 1).dividedBy(float64(a.Host.Quota.Periods)), "of periods"}
	case function == "":
		return Level{}
	case kind == CPU:
		return cpu(under(a.cpu))
	case kind == SmallIO:
		return cpu(filter(under(a.cpu), func(s sample) bool { return a.isUnbuffered(s.stack) || s.stack.InRawCall() }))
	case kind == Allocation && a.hasHeapDelta():
		bytes, _ := heapRanges(a.Allocs, filter(a.allocated, func(s sample) bool { return a.blamedLine(s.stack).Function == function }))
		return levelIn(a.Allocs.Window, bytes, "bytes")
	case kind == HeapGrowth && a.hasHeapDelta():
		return levelIn(a.Allocs.Window, countRange(max(0, under(a.heapDelta).total()), heapSampleBytes), "bytes kept")
	case kind == ConnectionChurn && a.trace != nil && a.usage.rawCallShare == 0:
		return levelIn(a.traceWindow(), countRange(under(a.dials()).total(), 1), "dials")
	case (kind == Blocked || kind == LockContention) && a.trace != nil:
		waits := filter(a.waits, func(w wait) bool { return (w.kind == onLock) == (kind == LockContention) })
		seconds := under(toSamples(waits)).total() * a.trace.Duration.Seconds()
		// A trace misses no wait, but queues vary much from one second to the next.
		const spread, minSeconds = 1.5, 0.001
		return levelIn(a.traceWindow(), Range{seconds / spread, max(minSeconds, seconds*spread)}, "seconds of waiting")
	}
	return Level{}
}

func (a *analysis) traceWindow() evidence.Window {
	return evidence.Window{Duration: a.trace.Duration, Requests: a.Trace.Window.Requests}
}

// levelIn divides a total by the window's requests if there was a load, and otherwise by its seconds.
func levelIn(window evidence.Window, total Range, unit string) Level {
	switch {
	case window.Requests > 0:
		return Level{total.dividedBy(window.Requests), unit + " a request"}
	case window.Duration > 0:
		return Level{total.dividedBy(window.Duration.Seconds()), unit + " a second"}
	}
	return Level{}
}
