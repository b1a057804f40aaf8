package diagnose

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// A goroutineGroup is the goroutines that share a stack in one snapshot. Only a dump gives state, creator and ids.
type goroutineGroup struct {
	sample
	state   string
	creator callstack.Frame
	ids     []int64
	// longWaiters is how many have waited a minute or more.
	longWaiters int
	// leaked is how many the runtime has proved can never wake.
	leaked int
}

// prepare converts the evidence into the forms that the rules use.
func prepare(e *evidence.Evidence, trace *tracedigest.Digest, traceProblem string) *analysis {
	a := &analysis{
		Evidence:     e,
		trace:        trace,
		traceDamaged: traceProblem != "",
		cpu:          samplesOf(e.CPU, "cpu", "samples", 1e-9),
		allocated:    samplesOf(e.Allocs, "alloc_space", "alloc_objects", 1),
		snapshots:    snapshotsOf(e),
	}
	if e.CPU == nil && trace != nil {
		a.cpu = cpuSamplesIn(trace)
	}
	if a.hasHeapDelta() {
		a.heapDelta = samplesOf(e.Allocs, "inuse_space", "inuse_objects", 1)
	}
	for _, n := range e.Notes {
		text := strings.TrimSuffix(n.Text, ".")
		if n.Fix != "" {
			text += "; " + n.Fix
		}
		a.note("%s: %s", n.About, text)
	}
	if traceProblem != "" {
		a.note("%s", traceProblem)
	}
	a.waits = a.gatherWaits()
	if trace == nil {
		a.profiled = a.readProfiledWaits()
	}
	for _, m := range []sampleSet{a.cpu, a.allocated, a.heapDelta, toSamples(a.lastSnapshot()), toSamples(a.waits), a.profiled.atLocks, a.profiled.elsewhere} {
		for _, s := range m {
			a.program.Learn(s.stack)
		}
	}
	a.heap = a.readHeap()
	a.usage = a.readUsage()
	return a
}

// cpuSamplesIn returns the samples that a trace has when another profiler holds the CPU profile.
func cpuSamplesIn(trace *tracedigest.Digest) (m sampleSet) {
	for _, s := range trace.Samples {
		if !s.Stack.Profiling() {
			m = append(m, sample{s.Stack, float64(s.Count) * evidence.CPUPeriod.Seconds(), float64(s.Count)})
		}
	}
	return m
}

// hasHeapDelta reports whether Allocs is the difference between two heap profiles.
func (a *analysis) hasHeapDelta() bool { return a.Allocs != nil && !a.Allocs.Cumulative }

// readTrace parses an execution trace. If only its start is intact, it returns both a digest and a problem.
func readTrace(t *evidence.Trace) (digest *tracedigest.Digest, problem string) {
	if t == nil {
		return nil, ""
	}
	if t.Digest != nil { // any damage is in the evidence's notes
		return t.Digest, ""
	}
	digest, err := tracedigest.Read(bytes.NewReader(t.Data))
	if err != nil {
		problem = fmt.Sprintf("%s: %v.", cmp.Or(t.Source, "execution trace"), err)
	}
	if err != nil && digest != nil {
		problem += fmt.Sprintf(" Its first %s were read.", figure.Duration(digest.Duration))
	}
	return digest, problem
}

// snapshotsOf returns the goroutine snapshots, oldest first. It prefers dumps, which say more than goroutine profiles do.
func snapshotsOf(e *evidence.Evidence) (snapshots [][]goroutineGroup) {
	if len(e.Dumps) < min(2, len(e.Goroutines)) {
		for _, p := range evenlySpaced(e.Goroutines) {
			var groups []goroutineGroup
			for _, s := range goroutinesOf(p) {
				groups = append(groups, goroutineGroup{sample: s})
			}
			snapshots = append(snapshots, groups)
		}
		return snapshots
	}
	for _, dump := range e.Dumps {
		var groups []goroutineGroup
		for _, g := range dump.Groups {
			n := float64(len(g.IDs))
			c := goroutineGroup{sample{g.Stack, n, n}, g.State, g.CreatedBy, g.IDs, g.LongWaiters, g.Leaked}
			if !c.stack.Profiling() && !c.creator.In("runtime/pprof.", "runtime/trace.") {
				groups = append(groups, c)
			}
		}
		snapshots = append(snapshots, groups)
	}
	return snapshots
}

// evenlySpaced picks a few evenly spaced profiles, including the first and the last, to bound the memory that they take.
func evenlySpaced(series []*evidence.Profile) (picked []*evidence.Profile) {
	const maxSnapshots = 5
	if len(series) <= maxSnapshots {
		return series
	}
	for i := range maxSnapshots {
		picked = append(picked, series[i*(len(series)-1)/(maxSnapshots-1)])
	}
	return picked
}

func goroutinesOf(p *evidence.Profile) sampleSet {
	if len(p.SampleType) == 0 {
		return nil
	}
	return samplesOf(p, p.SampleType[0].Type, p.SampleType[0].Type, 1)
}

func (a *analysis) lastSnapshot() []goroutineGroup {
	if len(a.snapshots) == 0 {
		return nil
	}
	return a.snapshots[len(a.snapshots)-1]
}
