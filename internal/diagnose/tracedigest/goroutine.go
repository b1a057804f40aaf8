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

func (b *builder) transition(e *trace.Event, change trace.StateTransition) {
	id := change.Resource.Goroutine()
	from, to := change.Goroutine()
	g := b.goroutines[id]
	if g == nil {
		g = &goroutine{state: to, born: b.now, since: b.now}
		if from == trace.GoUndetermined && to == trace.GoWaiting {
			g.since = b.start
		}
		b.goroutines[id] = g
	}
	at := b.stacks.intern(change.Stack)
	switch {
	case from == trace.GoNotExist:
		b.create(g, e, at)
	case to == trace.GoWaiting && from != trace.GoRunning:
		if g.wait == nil { // a report of its state, which has a stack if the goroutine slept through a generation
			g.wait = b.waitAt(g, at)
		}
		return
	case from == trace.GoWaiting:
		b.wake(g, e)
	}
	b.account(g)
	g.state, g.wait = to, nil
	if at != nil && from == trace.GoRunning {
		g.entry = at.entry
		if !at.inHandler {
			g.finishRequest()
		}
	}
	switch {
	case to == trace.GoWaiting:
		b.block(g, at, change.Reason)
	case to == trace.GoSyscall && from == trace.GoRunning:
		b.call(g, at)
	case to == trace.GoNotExist:
		g.finishRequest()
		b.digest.Exited++
		delete(b.goroutines, id)
	}
}

// account charges the time since the goroutine's last event to what it was doing.
func (b *builder) account(g *goroutine) {
	d, spent := &b.digest, b.now.Sub(g.since)
	g.since = b.now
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

func (b *builder) create(g *goroutine, e *trace.Event, start *stack) {
	b.digest.Created++
	key := placeKey{stack: b.stacks.intern(e.Stack())}
	if parent := b.goroutines[e.Goroutine()]; parent != nil {
		key.origin = parent.origin
	}
	g.origin = key.origin.child(key.stack)
	g.spawn = b.spawns.at(key, func(p Place) *Spawn { return &Spawn{Place: p} })
	if g.spawn != nil {
		g.spawn.Count++
		if start != nil {
			g.spawn.Entry = start.frames[0].Function
		}
	}
}

func (b *builder) waitAt(g *goroutine, at *stack) *Wait {
	return b.waits.at(placeKey{at, g.origin}, func(p Place) *Wait { return &Wait{Place: p, entry: at.entry} })
}

func (b *builder) block(g *goroutine, at *stack, reason string) {
	if reason == preemptedReason || reason == assistReason {
		return // the runtime's doing, at whatever line the goroutine had reached
	}
	g.lastCall, g.justWaited = neither, true
	g.wait = b.waitAt(g, at)
	if g.wait != nil {
		g.wait.Began++
		g.wait.Reason = reason
	}
}

func (b *builder) wake(g *goroutine, e *trace.Event) {
	waker, w := b.stacks.intern(e.Stack()), g.wait
	if w == nil {
		if g.since == b.start {
			g.firstWait, g.firstWaker = b.now.Sub(b.start), waker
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
	case w.votes == 0:
		w.candidateWaker = waker
		w.votes = 1
		w.Waker = waker.frames
	case w.candidateWaker == waker:
		w.votes++
	default:
		w.votes--
	}
}

func (b *builder) call(g *goroutine, at *stack) {
	g.syscall = b.syscalls.at(placeKey{at, g.origin}, func(p Place) *Syscall { return &Syscall{Place: p} })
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

// finishGoroutine accounts for a goroutine that is still alive when the trace ends.
func (b *builder) finishGoroutine(g *goroutine) {
	b.account(g)
	if g.wait != nil {
		g.wait.Open++
	}
	if g.spawn != nil {
		g.spawn.Alive[min(3, max(0, 4*g.born.Sub(b.start)/b.digest.Duration))]++
	}
}

// attributeFirstWait handles a queue whose waits are longer than the trace. None of them is seen from start to end, so the
// queue would look like a leak. If a peer woke a goroutine from a wait that began before the trace, and the goroutine now
// waits in such a queue, its first wait is counted for that queue.
func (g *goroutine) attributeFirstWait() {
	w := g.wait
	if w == nil || g.firstWaker == nil {
		return
	}
	wokenByPeer := g.firstWaker.entry == w.entry
	outlastsTrace := w.Ended < w.Began && 2*w.Open > w.Began
	if wokenByPeer && outlastsTrace {
		w.Time += g.firstWait
		w.Finished++
		w.end(g.firstWaker)
	}
}
