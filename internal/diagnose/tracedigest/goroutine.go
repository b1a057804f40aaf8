package tracedigest

import (
	"time"

	"golang.org/x/exp/trace"
)

type goroutine struct {
	state       trace.GoState
	born, since trace.Time
	origin      origin
	spawn       *Spawn
	entry       string

	// What it is doing now.
	wait    *Wait
	syscall *Syscall
	assist  *Assist
	marking bool

	lastCall   direction
	justWaited bool
	// unfinished counts its waits since it was last seen outside a handler.
	unfinished map[*Wait]int
	// firstWait is the length of a wait that was under way when the trace began, and that a peer ended. The trace
	// gives such a wait no stack.
	firstWait  time.Duration
	firstWaker *stack
}

func (f *folder) transition(e *trace.Event, change trace.StateTransition) {
	id := change.Resource.Goroutine()
	from, to := change.Goroutine()
	g := f.goroutines[id]
	if g == nil {
		g = &goroutine{state: to, born: f.now, since: f.now}
		if from == trace.GoUndetermined && to == trace.GoWaiting {
			g.since = f.start
		}
		f.goroutines[id] = g
	}
	at := f.stacks.intern(change.Stack)
	switch {
	case from == trace.GoNotExist:
		f.create(g, e, at)
	case to == trace.GoWaiting && from != trace.GoRunning:
		if g.wait == nil { // a report of its state, which has a stack if the goroutine slept through a generation
			g.wait = f.waitAt(g, at)
		}
		return
	case from == trace.GoWaiting:
		f.wake(g, e)
	}
	f.account(g)
	g.state, g.wait = to, nil
	if at != nil && from == trace.GoRunning {
		g.entry = at.entry
		if !at.inHandler {
			g.finishRequest()
		}
	}
	switch {
	case to == trace.GoWaiting:
		f.block(g, at, change.Reason)
	case to == trace.GoSyscall && from == trace.GoRunning:
		f.call(g, at)
	case to == trace.GoNotExist:
		g.finishRequest()
		f.digest.Exited++
		delete(f.goroutines, id)
	}
}

// account charges the time since the goroutine's last event to what it was doing.
func (f *folder) account(g *goroutine) {
	d, spent := &f.digest, f.now.Sub(g.since)
	g.since = f.now
	switch g.state {
	case trace.GoRunning:
		d.Running += spent
		if g.assist != nil {
			g.assist.Time += spent
			d.Assisting += spent
		}
		if g.assist != nil || g.marking {
			d.Collecting += spent
		}
	case trace.GoRunnable:
		d.Runnable += spent
	case trace.GoSyscall:
		if g.syscall != nil { // or else it has been there since before the trace, waiting for a signal or the like
			g.syscall.Time += spent
			d.InSyscall += spent
		}
	case trace.GoWaiting:
		if g.wait != nil {
			g.wait.Time += spent
		}
	}
}

func (f *folder) create(g *goroutine, e *trace.Event, start *stack) {
	f.digest.Created++
	key := placeKey{stack: f.stacks.intern(e.Stack())}
	if parent := f.goroutines[e.Goroutine()]; parent != nil {
		key.origin = parent.origin
	}
	g.origin = key.origin.child(key.stack)
	g.spawn = f.spawns.at(key, func(p Place) *Spawn { return &Spawn{Place: p} })
	if g.spawn != nil {
		g.spawn.Count++
		if start != nil {
			g.spawn.Entry = start.frames[0].Function
		}
	}
}

func (f *folder) waitAt(g *goroutine, at *stack) *Wait {
	return f.waits.at(placeKey{at, g.origin}, func(p Place) *Wait { return &Wait{Place: p, entry: at.entry} })
}

func (f *folder) block(g *goroutine, at *stack, reason string) {
	if reason == preemptedReason || reason == assistReason {
		return // the runtime's doing, at whatever line the goroutine had reached
	}
	g.lastCall, g.justWaited = neither, true
	g.wait = f.waitAt(g, at)
	if g.wait != nil {
		g.wait.Began++
		g.wait.Reason = reason
	}
}

func (f *folder) wake(g *goroutine, e *trace.Event) {
	waker, w := f.stacks.intern(e.Stack()), g.wait
	if w == nil {
		if g.since == f.start {
			g.firstWait, g.firstWaker = f.now.Sub(f.start), waker
		}
		return
	}
	w.end(waker)
	if g.unfinished == nil {
		g.unfinished = map[*Wait]int{}
	}
	g.unfinished[w]++
}

func (w *Wait) end(waker *stack) {
	w.Ended++
	if waker == nil {
		w.ByRuntime++
		return
	}
	if waker.entry == w.entry {
		w.ByPeer++
	}
	if waker.receives {
		w.ByReceiver++
	}
	// Boyer and Moore's vote finds a majority without a count for each candidate.
	switch {
	case w.lead == 0:
		w.leader = waker
		w.lead = 1
		w.Waker = waker.frames
	case w.leader == waker:
		w.lead++
	default:
		w.lead--
	}
}

func (f *folder) call(g *goroutine, at *stack) {
	g.syscall = f.syscalls.at(placeKey{at, g.origin}, func(p Place) *Syscall { return &Syscall{Place: p} })
	if g.syscall == nil {
		return
	}
	g.syscall.Count++
	if at.direction != neither && at.direction == g.lastCall {
		g.syscall.Repeats++
	}
	if g.justWaited {
		g.syscall.AfterWait++
	}
	g.lastCall, g.justWaited = at.direction, false
}

func (g *goroutine) finishRequest() {
	for w, n := range g.unfinished {
		w.Finished += n
	}
	clear(g.unfinished)
}

func (f *folder) outlive(g *goroutine) {
	f.account(g)
	if g.wait != nil {
		g.wait.Open++
	}
	if g.spawn != nil {
		g.spawn.Alive[min(3, max(0, 4*g.born.Sub(f.start)/f.digest.Duration))]++
	}
}

// placeFirstWait deals with a queue that takes longer than the trace. No wait in it is seen from start to end, so
// it would look as if nobody ever left. A goroutine that a peer let go, and that now stands in such a queue,
// is taken to have come round to the same one.
func (g *goroutine) placeFirstWait() {
	if w := g.wait; w != nil && g.firstWaker != nil && g.firstWaker.entry == w.entry && w.Ended < w.Began && 2*w.Open > w.Began {
		w.Time += g.firstWait
		w.Finished++
		w.end(g.firstWaker)
	}
}
