package evidence

import (
	"cmp"
	"fmt"

	"github.com/fullbore-go/fullbore/internal/diagnose/gctrace"
)

// Note adds a note.
func (e *Evidence) Note(about, text, fix string) {
	e.Notes = append(e.Notes, Note{About: about, Text: text, Fix: fix})
}

// NoteLoss adds a note on evidence that could not be had or read.
func (e *Evidence) NoteLoss(about, text, fix string) {
	e.Notes = append(e.Notes, Note{About: about, Text: text, Fix: fix, Lost: true})
}

// Empty reports whether there is nothing to analyse.
func (e *Evidence) Empty() bool {
	hasProfile := cmp.Or(e.CPU, e.Allocs, e.Mutex, e.Block) != nil || len(e.Goroutines) > 0 || len(e.Dumps) > 0
	hasOther := e.Trace != nil || e.GC != nil || e.Host != nil
	return !hasProfile && !hasOther
}

// SetProfiles adds up the CPU profiles, and takes the change over each of the other series, which are in order.
func (e *Evidence) SetProfiles(cpu, heaps, mutex, block []*Profile) {
	fold := func(k kind, how func([]*Profile) (*Profile, error), series []*Profile) *Profile {
		p, err := how(series)
		if err != nil {
			e.NoteLoss(string(k)+" profiles", err.Error(), "")
		}
		return p
	}
	e.CPU, e.Allocs = fold(cpuKind, merge, cpu), fold(heapKind, difference, heaps)
	e.Mutex, e.Block = fold(mutexKind, difference, mutex), fold(blockKind, difference, block)
	e.Heaps = heaps
	if e.Allocs != nil && e.Allocs.Profile == heaps[len(heaps)-1].Profile {
		e.Heaps = heaps[len(heaps)-1:] // the others show no trend
	}
}

// SetGC takes a gctrace's summary, which may be nil.
func (e *Evidence) SetGC(log *gctrace.Summary) {
	e.GC = log
	if log == nil {
		return
	}
	if log.ToolCycles > 0 {
		e.Note("gctrace", fmt.Sprintf("%d cycles of the go command, the compiler and the linker were left out", log.ToolCycles), "")
	}
	if log.Restarts > 0 {
		e.Note("gctrace", fmt.Sprintf("the log holds the cycles of %d processes, and the totals cover them all", log.Restarts+1), "")
	}
}

// Fill copies from other the parts that e lacks. Where both have a part, e keeps its own and gets a note.
func (e *Evidence) Fill(other *Evidence) {
	e.Notes = append(e.Notes, other.Notes...)
	take := func(part string, offered, lacking bool) bool {
		if offered && !lacking {
			e.Note(other.Target, "the run has its own "+part+", so the one in the files is left out", "")
		}
		return offered && lacking
	}
	if take("gctrace", other.GC != nil, e.GC == nil) {
		e.GC = other.GC
	}
	if take("CPU profile", other.CPU != nil, e.CPU == nil) {
		e.CPU = other.CPU
	}
	if take("heap profile", other.Allocs != nil, e.Allocs == nil) {
		e.Heaps = other.Heaps
		e.Allocs = other.Allocs
		e.MemStats = other.MemStats
	}
	if take("mutex profile", other.Mutex != nil, e.Mutex == nil) {
		e.Mutex = other.Mutex
	}
	if take("block profile", other.Block != nil, e.Block == nil) {
		e.Block = other.Block
	}
	if take("goroutine profile", other.Goroutines != nil, e.Goroutines == nil) {
		e.Goroutines, e.Dumps = other.Goroutines, other.Dumps
	}
	if take("execution trace", other.Trace != nil, e.Trace == nil) {
		e.Trace = other.Trace
	}
}
