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

// A crowd is the goroutines at one stack in one snapshot. Only a dump gives state, creator and ids.
type crowd struct {
	sample
	state   string
	creator callstack.Frame
	ids     []int64
	// old is how many have waited a minute or more.
	old int
	// leaked is how many the runtime has proved can never wake.
	leaked int
}

func prepare(e *evidence.Evidence, trace *tracedigest.Digest, traceProblem string) *analysis {
	a := &analysis{
		Evidence:     e,
		trace:        trace,
		traceDamaged: traceProblem != "",
		cpu:          measureOf(e.CPU, "cpu", "samples", 1e-9),
		allocated:    measureOf(e.Allocs, "alloc_space", "alloc_objects", 1),
		crowds:       crowdsOf(e),
	}
	if e.CPU == nil && trace != nil {
		a.cpu = cpuIn(trace)
	}
	if a.comparesHeaps() {
		a.grown = measureOf(e.Allocs, "inuse_space", "inuse_objects", 1)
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
		a.stalls = a.readStalls()
	}
	for _, m := range []measure{a.cpu, a.allocated, a.grown, weigh(a.lastCrowds()), weigh(a.waits), a.stalls.atLocks, a.stalls.elsewhere} {
		for _, s := range m {
			a.program.Learn(s.stack)
		}
	}
	a.heap = a.readHeap()
	a.usage = a.readUsage()
	return a
}

// cpuIn returns the samples that a trace has when another profiler holds the CPU profile.
func cpuIn(trace *tracedigest.Digest) (m measure) {
	for _, s := range trace.Samples {
		if !s.Stack.Profiling() {
			m = append(m, sample{s.Stack, float64(s.Count) * evidence.CPUPeriod.Seconds(), float64(s.Count)})
		}
	}
	return m
}

// comparesHeaps reports whether Allocs is what happened between two heap profiles.
func (a *analysis) comparesHeaps() bool { return a.Allocs != nil && !a.Allocs.Cumulative }

// readTrace may return both a digest and a problem, for a trace that is sound in part.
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

// crowdsOf prefers dumps, which say more than goroutine profiles do.
func crowdsOf(e *evidence.Evidence) (snapshots [][]crowd) {
	if len(e.Dumps) < min(2, len(e.Goroutines)) {
		for _, p := range spaced(e.Goroutines) {
			var crowds []crowd
			for _, s := range goroutinesOf(p) {
				crowds = append(crowds, crowd{sample: s})
			}
			snapshots = append(snapshots, crowds)
		}
		return snapshots
	}
	for _, dump := range e.Dumps {
		var crowds []crowd
		for _, g := range dump.Groups {
			n := float64(len(g.IDs))
			c := crowd{sample{g.Stack, n, n}, g.State, g.CreatedBy, g.IDs, g.LongWaiters, g.Leaked}
			if !c.stack.Profiling() && !c.creator.In("runtime/pprof.", "runtime/trace.") {
				crowds = append(crowds, c)
			}
		}
		snapshots = append(snapshots, crowds)
	}
	return snapshots
}

// spaced picks snapshots evenly, from the first to the last, since each becomes a measure.
func spaced(series []*evidence.Profile) (picked []*evidence.Profile) {
	const maxSnapshots = 5
	if len(series) <= maxSnapshots {
		return series
	}
	for i := range maxSnapshots {
		picked = append(picked, series[i*(len(series)-1)/(maxSnapshots-1)])
	}
	return picked
}

func goroutinesOf(p *evidence.Profile) measure {
	if len(p.SampleType) == 0 {
		return nil
	}
	return measureOf(p, p.SampleType[0].Type, p.SampleType[0].Type, 1)
}

func (a *analysis) lastCrowds() []crowd {
	if len(a.crowds) == 0 {
		return nil
	}
	return a.crowds[len(a.crowds)-1]
}
