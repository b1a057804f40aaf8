// Package loop runs sockets and timers on one goroutine for each core.
//
// A connection, its buffers and its timers belong to one Loop and are touched only on it; other
// goroutines reach it through Post. Each turn waits for events, reads what is ready, runs mail and
// timers, and then writes every socket that gathered output, once.
package loop

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
)

// A Loop serves its share of a process's connections.
type Loop struct {
	// Buffers lends memory for the length of a wait.
	Buffers Pool

	driver    Driver
	scheduler Scheduler // nil outside a simulation
	index     int
	hold      Hold
	log       *slog.Logger
	now       Time
	stopped   bool

	readLimit int
	meter     meter
	recovery  recovery

	slots     []slot
	freeSlots []int32
	accepted  atomic.Int32 // read by the loop that shares out new connections

	ready, dirty, batch []*Conn
	timers              timerHeap
	mailbox             mailbox
	beside              int // goroutines that are working for this loop just now

	plaintext, ciphertext []byte // a read lands in these, unless it is ahead of its turn
	arena, ahead          []byte // for those that are, and the part that is yet to be served
	handshakes            handshakeQueue
	pipes                 pipePool
}

// A slot leads from an event to its source. Its generation outdates the events of former tenants.
type slot struct {
	tenant     tenant
	generation int32
}

type tenant interface {
	onEvent(ready Readiness)
	evict()
}

func newLoop(driver Driver, index int, options Options) *Loop {
	scheduler, _ := driver.(Scheduler)
	return &Loop{
		driver: driver, scheduler: scheduler, index: index, hold: options.Hold, log: options.Log,
		readLimit: readSize, now: driver.Now(), slots: make([]slot, 1), mailbox: mailbox{closed: make(chan struct{})},
		plaintext: make([]byte, largeReadSize+maxCarry), ciphertext: make([]byte, readSize+maxCarry),
		arena: make([]byte, arenaSize),
	}
}

// Index is the loop's place in its Group.
func (l *Loop) Index() int { return l.index }

// Now is the time at which this turn began.
func (l *Loop) Now() Time { return l.now }

// Precise reads the clock afresh.
func (l *Loop) Precise() Time { return l.driver.Now() }

// Sockets counts the open connections and listeners.
func (l *Loop) Sockets() int { return len(l.slots) - 1 - len(l.freeSlots) }

// Turn waits, no later than limit, for something to do, and does it. Group.Start calls it over and
// over; a simulation calls it by hand.
func (l *Loop) Turn(limit Time) {
	deadline := min(limit, l.timers.next())
	if len(l.ready) > 0 || len(l.dirty) > 0 {
		deadline = 0
	}
	hold := l.hold
	if l.beside > 0 {
		hold = Shared
	}
	events := l.driver.Wait(deadline, hold)
	previous := l.now
	l.now = l.driver.Now()
	if l.now.Sub(previous) >= minStall {
		l.noteLongGap(previous, deadline, len(events))
	} else {
		l.recovery.unpolled = len(events) >= maxEvents
	}
	for _, e := range events {
		if s := &l.slots[e.Token.Slot]; s.generation == e.Token.Generation && s.tenant != nil {
			s.tenant.onEvent(e.Ready)
		}
	}
	l.serveReady() // before the timers, so that bytes which waited count as progress
	l.readMail()
	l.fireTimers()
	l.each(&l.ready, (*Conn).serve) // what was resumed meanwhile
	l.each(&l.dirty, (*Conn).flush)
}

// each empties a list. Connections that join it meanwhile wait for the next pass, so none can hog the loop.
func (l *Loop) each(list *[]*Conn, step func(*Conn)) {
	if len(*list) == 0 {
		return
	}
	l.batch, *list = *list, l.batch[:0]
	for next := 0; next < len(l.batch); {
		next = l.stepThrough(next, step)
	}
	clear(l.batch)
}

// stepThrough goes through the batch until its end or a panic, and returns where to go on.
func (l *Loop) stepThrough(from int, step func(*Conn)) (next int) {
	defer func() {
		if r := recover(); r != nil {
			l.contain(l.batch[next], r)
			next++
		}
	}()
	for next = from; next < len(l.batch); next++ {
		step(l.batch[next])
	}
	return next
}

// protect takes one step with a connection outside a batch.
func (l *Loop) protect(c *Conn, step func(*Conn)) {
	defer func() {
		if r := recover(); r != nil {
			l.contain(c, r)
		}
	}()
	step(c)
}

// contain confines a panic to the connection that was being served.
func (l *Loop) contain(c *Conn, recovered any) {
	err := fmt.Errorf("%w: %v", ErrPanic, recovered)
	l.logPanic(err)
	l.call(func() { c.fail(err) })
}

// call runs f, which belongs to no connection, and outlives its panic.
func (l *Loop) call(f func()) {
	defer func() {
		if r := recover(); r != nil {
			l.logPanic(fmt.Errorf("%w: %v", ErrPanic, r))
		}
	}()
	f()
}

func (l *Loop) logPanic(err error) {
	l.log.Error("recovered from a bug; please report it", "error", err, "stack", string(debug.Stack()))
}

func (l *Loop) run() {
	for !l.stopped {
		l.Turn(Never)
	}
	l.shutDown()
}

func (l *Loop) shutDown() {
	l.closeMailbox()
	for i := 0; i < len(l.slots); i++ {
		if t := l.slots[i].tenant; t != nil {
			l.call(t.evict)
		}
	}
	for _, o := range l.meter.orphans {
		l.closeOrphan(o, false)
	}
	l.pipes.close()
	l.driver.Close()
	close(l.mailbox.closed)
}

func (l *Loop) watch(source Source, t tenant) (int32, error) {
	var i int32
	if n := len(l.freeSlots); n > 0 {
		i, l.freeSlots = l.freeSlots[n-1], l.freeSlots[:n-1]
	} else {
		i, l.slots = int32(len(l.slots)), append(l.slots, slot{})
	}
	l.slots[i].tenant = t
	if err := l.driver.Watch(source, Token{i, l.slots[i].generation}); err != nil {
		l.vacate(i)
		return 0, err
	}
	l.meterInput(0) // even a socket that stays silent takes memory
	l.checkBudgetIfDue()
	return i, nil
}

func (l *Loop) vacate(i int32) {
	l.slots[i] = slot{generation: l.slots[i].generation + 1}
	l.freeSlots = append(l.freeSlots, i)
}
