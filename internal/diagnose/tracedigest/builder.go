package tracedigest

import (
	"strings"
	"time"

	"golang.org/x/exp/trace"
)

const maxCycles = 4096

// A builder builds a Digest from a trace's events, one at a time.
type builder struct {
	digest     Digest
	start, now trace.Time
	stacks     stackTable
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

func newBuilder() *builder {
	return &builder{
		stacks:     stackTable{current: map[trace.Stack]*stack{}, byPCs: map[string]*stack{}},
		goroutines: map[trace.GoID]*goroutine{},
	}
}

func (b *builder) add(e *trace.Event) {
	if e.Kind() == trace.EventSync {
		clear(b.stacks.current) // each key holds its generation's tables in memory
		return
	}
	b.now = e.Time()
	if b.start == 0 {
		b.start = b.now
	}
	switch e.Kind() {
	case trace.EventStateTransition:
		if change := e.StateTransition(); change.Resource.Kind == trace.ResourceGoroutine {
			b.transition(e, change)
		}
	case trace.EventStackSample:
		key := placeKey{stack: b.stacks.intern(e.Stack())}
		if sample := b.samples.at(key, func(p Place) *Sample { return &Sample{Stack: p.Stack} }); sample != nil {
			sample.Count++
		}
	case trace.EventMetric:
		b.metric(e.Metric())
	case trace.EventLabel:
		if g, label := b.goroutines[e.Goroutine()], e.Label().Label; g != nil {
			g.marking = strings.HasPrefix(label, "GC (") && label != idleWorkerLabel
		}
	case trace.EventRangeBegin:
		b.beginRange(e)
	case trace.EventRangeEnd:
		b.endRange(e)
	}
}

func (b *builder) metric(m trace.Metric) {
	switch m.Name {
	case "/sched/gomaxprocs:threads":
		b.digest.Procs = int(m.Value.Uint64())
	case "/gc/heap/goal:bytes":
		b.goal = float64(m.Value.Uint64())
		if n := len(b.digest.Cycles); n > 0 && b.digest.Cycles[n-1].NextGoal == 0 {
			b.digest.Cycles[n-1].NextGoal = b.goal
		}
	case "/memory/classes/heap/objects:bytes":
		b.heap = float64(m.Value.Uint64())
		if b.cycle != nil {
			b.cycle.Peak = max(b.cycle.Peak, b.heap)
		}
	}
}

// These strings come from the runtime and its trace reader. A test checks that they still exist there.
const (
	idleWorkerLabel = "GC (idle)"
	preemptedReason = "preempted"
	assistReason    = "GC mark assist wait for work"

	markRange   = "GC concurrent mark phase"
	assistRange = "GC mark assist"
	pauseRange  = "stop-the-world (GC"
)

func (b *builder) beginRange(e *trace.Event) {
	name := e.Range().Name
	switch {
	case name == markRange:
		b.cycle = &Cycle{At: b.now.Sub(b.start), Peak: b.heap}
	case strings.HasPrefix(name, pauseRange):
		b.stoppedAt = b.now
	case name == assistRange:
		if g := b.goroutines[e.Goroutine()]; g != nil {
			b.account(g)
			g.assist = b.assists.at(placeKey{stack: b.stacks.intern(e.Stack())}, func(p Place) *Assist { return &Assist{Stack: p.Stack} })
		}
	}
}

func (b *builder) endRange(e *trace.Event) {
	name := e.Range().Name
	switch {
	case name == markRange && b.cycle != nil:
		// By now the runtime has reset its count of the heap to what was marked, but has not set the next goal.
		b.cycle.Mark = b.now.Sub(b.start) - b.cycle.At
		b.cycle.Live = b.heap
		b.cycle.Goal = b.goal
		if len(b.digest.Cycles) < maxCycles {
			b.digest.Cycles = append(b.digest.Cycles, *b.cycle)
		}
		b.cycle = nil
	case strings.HasPrefix(name, pauseRange) && b.stoppedAt != 0:
		b.addPause(b.now.Sub(b.stoppedAt))
		b.stoppedAt = 0
	case name == assistRange:
		if g := b.goroutines[e.Goroutine()]; g != nil {
			b.account(g)
			g.assist = nil
		}
	}
}

// addPause gives a stop of the world to its cycle. The second one outlasts the mark phase.
func (b *builder) addPause(pause time.Duration) {
	if b.cycle != nil {
		b.cycle.Pause += pause
	} else if n := len(b.digest.Cycles); n > 0 && n < maxCycles {
		b.digest.Cycles[n-1].Pause += pause
	}
}

func (b *builder) finish() *Digest {
	d := &b.digest
	d.Duration = b.now.Sub(b.start)
	if d.Duration <= 0 {
		return nil
	}
	for _, g := range b.goroutines {
		b.finishGoroutine(g)
	}
	for _, g := range b.goroutines {
		g.attributeFirstWait()
	}
	d.Waits = b.waits.all
	d.Syscalls = b.syscalls.all
	d.Spawns = b.spawns.all
	d.Assists = b.assists.all
	d.Samples = b.samples.all
	d.Incomplete = b.stacks.full || b.waits.full || b.syscalls.full || b.spawns.full
	return d
}
