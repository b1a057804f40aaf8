package diagnoseview

import (
	"iter"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/diagnose/flame"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// The titles of the flame graphs.
const (
	cpuGraph        = "CPU"
	allocationGraph = "Allocation"
	heapGraph       = "Live heap"
	lockGraph       = "Locks"
	blockGraph      = "Blocking"
	waitGraph       = "Waiting"
	syscallGraph    = "System calls"
	goroutineGraph  = "Goroutines"
)

func (r *Report) flameGraphs() (graphs flame.Tabs) {
	add := func(title string, unit flame.Unit, width string, stacks weightedStacks) {
		graph := &flame.Graph{Title: title, Unit: unit, Note: "Width is " + width + "."}
		for stack, value := range stacks {
			if !stack.Profiling() {
				graph.Add(r.frames(stack), value)
			}
		}
		if !graph.Empty() {
			graphs = append(graphs, graph)
		}
	}
	e := r.Evidence
	add(cpuGraph, flame.Nanoseconds, "CPU time", profileStacks(e.CPU, "cpu"))
	if e.CPU == nil && r.Trace != nil {
		add(cpuGraph, flame.Nanoseconds, "CPU time during the trace", r.sampled)
	}
	add(allocationGraph, flame.Bytes, "bytes allocated"+period(e.Allocs), profileStacks(e.Allocs, "alloc_space"))
	add(heapGraph, flame.Bytes, "bytes in use at the end", profileStacks(latest(e.Heaps), "inuse_space"))
	add(lockGraph, flame.Nanoseconds, "how long others waited for a lock held here"+period(e.Mutex), profileStacks(e.Mutex, "delay"))
	add(blockGraph, flame.Nanoseconds, "time blocked, added up over goroutines"+period(e.Block), profileStacks(e.Block, "delay"))
	if r.Trace != nil {
		add(waitGraph, flame.Nanoseconds, "time spent waiting during the trace, added up over goroutines, idle ones too", r.waits)
	}
	if r.Trace != nil && !r.RawCalls {
		add(syscallGraph, flame.Count, "the number of system calls during the trace", r.syscalls)
	}
	if len(e.Goroutines) > 0 {
		add(goroutineGraph, flame.Count, "the number of goroutines at the end", profileStacks(latest(e.Goroutines), "goroutine"))
	} else if len(e.Dumps) > 0 {
		add(goroutineGraph, flame.Count, "the number of goroutines in the last dump", r.dumped)
	}
	return graphs
}

func (r *Report) frames(stack callstack.Stack) []flame.Frame {
	frames := make([]flame.Frame, 0, len(stack))
	for _, f := range slices.Backward(stack) {
		frame := flame.Frame{Name: f.Function}
		switch r.Program.Author(f) {
		case callstack.Own:
			frame.Origin = flame.Own
		case callstack.Runtime:
			frame.Origin = flame.Runtime
		}
		frames = append(frames, frame)
	}
	return frames
}

func period(p *evidence.Profile) string {
	if p != nil && p.Cumulative {
		return ", since the process started"
	}
	return ""
}

func latest(snapshots []*evidence.Profile) *evidence.Profile {
	if len(snapshots) == 0 {
		return nil
	}
	return snapshots[len(snapshots)-1]
}

// weightedStacks yields stacks, each with its value.
type weightedStacks = iter.Seq2[callstack.Stack, int64]

// maxFrames bounds the memory of one graph. It draws far fewer.
const maxFrames = 1 << 18

// profileStacks reuses the memory of the stack that it yields.
func profileStacks(p *evidence.Profile, sampleType string) weightedStacks {
	return func(yield func(callstack.Stack, int64) bool) {
		i := p.Column(sampleType)
		if i < 0 {
			return
		}
		var stack callstack.Stack
		for sample, factor := range p.Thinned(i, maxFrames) {
			stack = callstack.Append(stack[:0], sample)
			if !yield(stack, int64(float64(sample.Value[i])*factor)) {
				return
			}
		}
	}
}

// sampled is the CPU profile that another profiler took during the trace.
func (r *Report) sampled(yield func(callstack.Stack, int64) bool) {
	for _, sample := range r.Trace.Samples {
		if !yield(sample.Stack, int64(sample.Count)*int64(evidence.CPUPeriod)) {
			return
		}
	}
}

// waits leaves out the runtime's own goroutines, which sleep nearly all the time.
func (r *Report) waits(yield func(callstack.Stack, int64) bool) {
	for _, wait := range r.Trace.Waits {
		if _, author := r.Program.Blame(wait.Stack); author != callstack.Runtime && !yield(wait.Stack, int64(wait.Time)) {
			return
		}
	}
}

func (r *Report) syscalls(yield func(callstack.Stack, int64) bool) {
	for _, call := range r.Trace.Syscalls {
		if !yield(call.Stack, int64(call.Count)) {
			return
		}
	}
}

func (r *Report) dumped(yield func(callstack.Stack, int64) bool) {
	for _, group := range r.Evidence.Dumps[len(r.Evidence.Dumps)-1].Groups {
		if !yield(group.Stack, int64(len(group.IDs))) {
			return
		}
	}
}

// graphOf returns the title of the graph that best shows a finding's function, if one has it.
func graphOf(f diagnose.Finding, graphs flame.Tabs) string {
	titles := map[diagnose.Kind][]string{
		diagnose.Allocation: {allocationGraph}, diagnose.GC: {heapGraph}, diagnose.HeapGrowth: {heapGraph},
		diagnose.LockContention: {waitGraph, blockGraph, lockGraph, goroutineGraph}, diagnose.Blocked: {waitGraph, blockGraph, goroutineGraph},
		diagnose.GoroutineLeak: {goroutineGraph},
	}[f.Kind]
	for _, title := range append(titles, cpuGraph) {
		if slices.ContainsFunc(graphs, func(g *flame.Graph) bool { return g.Title == title && g.Has(f.Function) }) {
			return title
		}
	}
	return ""
}

func (r *Report) flameCards(graphs flame.Tabs) []page.Card {
	if len(graphs) == 0 {
		return nil
	}
	// Where CPU is not the limit, its graph says little. The page then opens on that of the first finding.
	if len(r.Findings) > 0 && r.Limit != diagnose.LimitCPU && r.Limit != diagnose.LimitGC {
		title := graphOf(r.Findings[0], graphs)
		if i := slices.IndexFunc(graphs, func(g *flame.Graph) bool { return g.Title == title }); i > 0 {
			graphs = slices.Concat(graphs[i:i+1], graphs[:i], graphs[i+1:])
		}
	}
	return []page.Card{{Title: "Flame graphs", Note: "callers above callees, less the work of being profiled", Wide: true, Content: graphs}}
}
