package diagnoseview

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/evidence"
	"github.com/fullbore-go/fullbore/internal/flame"
	"github.com/fullbore-go/fullbore/internal/page"
)

// The titles of the flame graphs.
const (
	cpuGraph        = "CPU"
	allocationGraph = "Allocation"
	heapGraph       = "Live heap"
	lockGraph       = "Locks"
	blockGraph      = "Blocking"
	goroutineGraph  = "Goroutines"
)

func (r *Report) flameGraphs() (graphs flame.Tabs) {
	add := func(p *evidence.Profile, sampleType string, graph flame.Graph) {
		if p == nil {
			return
		}
		if p.Cumulative {
			graph.Note += " It counts from the start of the process."
		}
		if fill(&graph, p.Profile, sampleType); !graph.Empty() {
			graphs = append(graphs, &graph)
		}
	}
	e := r.Evidence
	add(e.CPU, "cpu", flame.Graph{Title: cpuGraph, Unit: flame.Nanoseconds, Note: "Width is CPU time."})
	add(e.Allocs, "alloc_space", flame.Graph{Title: allocationGraph, Unit: flame.Bytes, Note: "Width is bytes allocated."})
	add(latest(e.Heaps), "inuse_space", flame.Graph{Title: heapGraph, Unit: flame.Bytes, Note: "Width is bytes still in use at the end."})
	add(e.Mutex, "delay", flame.Graph{Title: lockGraph, Unit: flame.Nanoseconds, Note: "Width is the time that others waited for a lock held here."})
	add(e.Block, "delay", flame.Graph{Title: blockGraph, Unit: flame.Nanoseconds, Note: "Width is time spent waiting, added up over goroutines."})
	add(latest(e.Goroutines), "goroutine", flame.Graph{Title: goroutineGraph, Unit: flame.Count, Note: "Width is the number of goroutines at the end."})
	return graphs
}

func latest(snapshots []*evidence.Profile) *evidence.Profile {
	if len(snapshots) == 0 {
		return nil
	}
	return &evidence.Profile{Profile: snapshots[len(snapshots)-1].Profile}
}

func fill(graph *flame.Graph, p *profile.Profile, sampleType string) {
	column := slices.IndexFunc(p.SampleType, func(t *profile.ValueType) bool { return strings.HasPrefix(t.Type, sampleType) })
	if column < 0 {
		return
	}
	var stack []flame.Frame
	for _, sample := range p.Sample {
		stack = stack[:0]
		for _, location := range slices.Backward(sample.Location) {
			if len(location.Line) == 0 {
				stack = append(stack, flame.Frame{Name: "0x" + strconv.FormatUint(location.Address, 16)})
			}
			for _, line := range slices.Backward(location.Line) {
				stack = append(stack, flame.Frame{Name: line.Function.Name})
			}
		}
		graph.Add(stack, sample.Value[column])
	}
}

// graphOf returns the title of the graph that best shows a finding's function, if one has it.
func graphOf(f diagnose.Finding, graphs flame.Tabs) string {
	titles := map[diagnose.Kind][]string{
		diagnose.Allocation: {allocationGraph}, diagnose.GC: {heapGraph}, diagnose.HeapGrowth: {heapGraph},
		diagnose.LockContention: {blockGraph, lockGraph, goroutineGraph}, diagnose.Blocked: {blockGraph, goroutineGraph},
		diagnose.GoroutineLeak: {goroutineGraph},
	}[f.Kind]
	for _, title := range append(titles, cpuGraph) {
		if slices.ContainsFunc(graphs, func(g *flame.Graph) bool { return g.Title == title && g.Has(f.Function) }) {
			return title
		}
	}
	return ""
}

func flameCards(graphs flame.Tabs) []page.Card {
	if len(graphs) == 0 {
		return nil
	}
	return []page.Card{{Title: "Flame graphs", Note: "each function stands above those that it calls", Wide: true, Content: graphs}}
}
