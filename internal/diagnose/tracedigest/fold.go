package tracedigest

import (
	"strings"
	"time"

	"golang.org/x/exp/trace"
)

const maxCycles = 4096

// A folder is the state between two events.
type folder struct {
	digest     Digest
	start, now trace.Time
	stacks     stacks
	goroutines map[trace.GoID]*goroutine

	waits    table[Wait]
	syscalls table[Syscall]
	spawns   table[Spawn]
	assists  table[Assist]
	samples  table[Sample]

	heap, goal float64
	cycle      *Cycle // the one under way
	stoppedAt  trace.Time
}

func newFolder() *folder {
	return &folder{
		stacks:     stacks{current: map[trace.Stack]*stack{}, byPCs: map[string]*stack{}},
		goroutines: map[trace.GoID]*goroutine{},
	}
}

func (f *folder) add(e *trace.Event) {
	if e.Kind() == trace.EventSync {
		clear(f.stacks.current) // each key holds its generation's tables in memory
		return
	}
	f.now = e.Time()
	if f.start == 0 {
		f.start = f.now
	}
	switch e.Kind() {
	case trace.EventStateTransition:
		if change := e.StateTransition(); change.Resource.Kind == trace.ResourceGoroutine {
			f.transition(e, change)
		}
	case trace.EventStackSample:
		key := placeKey{stack: f.stacks.intern(e.Stack())}
		if sample := f.samples.at(key, func(p Place) *Sample { return &Sample{Stack: p.Stack} }); sample != nil {
			sample.Count++
		}
	case trace.EventMetric:
		f.metric(e.Metric())
	case trace.EventLabel:
		if g, label := f.goroutines[e.Goroutine()], e.Label().Label; g != nil {
			g.marking = strings.HasPrefix(label, "GC (") && label != idleWorkerLabel
		}
	case trace.EventRangeBegin:
		f.beginRange(e)
	case trace.EventRangeEnd:
		f.endRange(e)
	}
}

func (f *folder) metric(m trace.Metric) {
	switch m.Name {
	case "/sched/gomaxprocs:threads":
		f.digest.Procs = int(m.Value.Uint64())
	case "/gc/heap/goal:bytes":
		f.goal = float64(m.Value.Uint64())
		if n := len(f.digest.Cycles); n > 0 && f.digest.Cycles[n-1].NextGoal == 0 {
			f.digest.Cycles[n-1].NextGoal = f.goal
		}
	case "/memory/classes/heap/objects:bytes":
		f.heap = float64(m.Value.Uint64())
		if f.cycle != nil {
			f.cycle.Peak = max(f.cycle.Peak, f.heap)
		}
	}
}

// The words of the runtime and of its trace reader, beside those of metrics.
const (
	idleWorkerLabel = "GC (idle)"
	preemptedReason = "preempted"
	assistReason    = "GC mark assist wait for work"

	markRange   = "GC concurrent mark phase"
	assistRange = "GC mark assist"
	pauseRange  = "stop-the-world (GC"
)

func (f *folder) beginRange(e *trace.Event) {
	switch name := e.Range().Name; {
	case name == markRange:
		f.cycle = &Cycle{At: f.now.Sub(f.start), Peak: f.heap}
	case strings.HasPrefix(name, pauseRange):
		f.stoppedAt = f.now
	case name == assistRange:
		if g := f.goroutines[e.Goroutine()]; g != nil {
			f.account(g)
			g.assist = f.assists.at(placeKey{stack: f.stacks.intern(e.Stack())}, func(p Place) *Assist { return &Assist{Stack: p.Stack} })
		}
	}
}

func (f *folder) endRange(e *trace.Event) {
	switch name := e.Range().Name; {
	case name == markRange && f.cycle != nil:
		// By now the runtime has reset its count of the heap to what was marked, but has not set the next goal.
		f.cycle.Mark = f.now.Sub(f.start) - f.cycle.At
		f.cycle.Live = f.heap
		f.cycle.Goal = f.goal
		if len(f.digest.Cycles) < maxCycles {
			f.digest.Cycles = append(f.digest.Cycles, *f.cycle)
		}
		f.cycle = nil
	case strings.HasPrefix(name, pauseRange) && f.stoppedAt != 0:
		f.addPause(f.now.Sub(f.stoppedAt))
		f.stoppedAt = 0
	case name == assistRange:
		if g := f.goroutines[e.Goroutine()]; g != nil {
			f.account(g)
			g.assist = nil
		}
	}
}

// addPause gives a stop of the world to its cycle. The second one outlasts the mark phase.
func (f *folder) addPause(pause time.Duration) {
	if f.cycle != nil {
		f.cycle.Pause += pause
	} else if n := len(f.digest.Cycles); n > 0 && n < maxCycles {
		f.digest.Cycles[n-1].Pause += pause
	}
}

func (f *folder) finish() *Digest {
	d := &f.digest
	d.Duration = f.now.Sub(f.start)
	if d.Duration <= 0 {
		return nil
	}
	for _, g := range f.goroutines {
		f.outlive(g)
	}
	for _, g := range f.goroutines {
		g.placeFirstWait()
	}
	d.Waits = f.waits.all
	d.Syscalls = f.syscalls.all
	d.Spawns = f.spawns.all
	d.Assists = f.assists.all
	d.Samples = f.samples.all
	d.Incomplete = f.stacks.full || f.waits.full || f.syscalls.full || f.spawns.full
	return d
}
