// Package loop runs sockets and timers on one goroutine for each core.
//
// A connection, its buffers and its timers belong to one Loop and are touched only on it. Other
// goroutines reach it through Post. One iteration of a loop is a turn; Loop.Turn shows its steps.
//
// Where to look:
//   - loop.go, group.go, listener.go: a loop, the loops of a process, and accepting
//   - conn.go, read.go, write.go, close.go: a connection; tls.go, handshake.go, splice.go and sendfile.go add to it
//   - timer.go, tasks.go, recover.go: timers, work from other goroutines, and panics
//   - driver.go: what a loop needs from the system; epoll_linux.go and portable.go provide it
//   - meter.go, usage.go, shed.go: keeping to a memory budget
//   - stall.go: timeouts after the process was paused
package loop

import (
	"log/slog"
	"sync/atomic"
)

// A Loop serves its share of a process's connections, on one goroutine.
type Loop struct {
	// Buffers lends memory to connections, for as long as bytes wait in them.
	Buffers Pool

	driver    Driver
	scheduler Scheduler // nil outside a simulation
	index     int
	hold      Hold
	log       *slog.Logger
	now       Time // when this turn began
	stopped   bool

	// The table of sockets.
	slots     []slot
	freeSlots []int32
	accepted  atomic.Int32 // open inbound connections; the accepting loop reads it

	// The work of a turn.
	ready       []*Conn // to be served
	dirty       []*Conn // to be flushed
	batch       []*Conn // the list that is being worked through
	timers      timerHeap
	taskQueue   taskQueue
	offLoopJobs int // goroutines that are working for this loop just now

	// Read buffers, which all connections share.
	readLimit  int    // the most that is read at once
	plaintext  []byte // what a handler is given
	ciphertext []byte // TLS records, and input that is thrown away
	arena      []byte // what readAhead reads into
	ahead      []byte // the part of arena that has not been served yet

	meter         meter
	stallRecovery stallRecovery
	handshakes    handshakeQueue
	pipes         pipePool
	// sentWaiters are those of AwaitSent. A field of Conn would cost each idle connection memory.
	sentWaiters map[*Conn]func()
}

// A slot leads from an Event to its socket's owner. The generation changes each time the slot is
// freed, so an event for an earlier owner is ignored.
type slot struct {
	owner      slotOwner // nil while the slot is free
	generation int32
}

// A slotOwner is a Conn or a Listener.
type slotOwner interface {
	onEvent(ready Readiness)
	// forceClose closes the socket.
	forceClose()
}

func newLoop(driver Driver, index int, options Options) *Loop {
	scheduler, _ := driver.(Scheduler)
	return &Loop{
		driver:     driver,
		scheduler:  scheduler,
		index:      index,
		hold:       options.Hold,
		log:        options.Log,
		now:        driver.Now(),
		slots:      make([]slot, 1), // slot 0 is the driver's own
		taskQueue:  taskQueue{closed: make(chan struct{})},
		readLimit:  readSize,
		plaintext:  make([]byte, largeReadSize+maxCarry),
		ciphertext: make([]byte, readSize+maxCarry),
		arena:      make([]byte, arenaSize),
	}
}

// Index is the loop's place in its Group.
func (l *Loop) Index() int { return l.index }

// Now is the time at which this turn began.
func (l *Loop) Now() Time { return l.now }

// ReadClock reads the clock afresh.
func (l *Loop) ReadClock() Time { return l.driver.Now() }

// Sockets counts the open connections and listeners.
func (l *Loop) Sockets() int { return len(l.slots) - 1 - len(l.freeSlots) }

// Turn waits, no later than limit, for something to do, and does it. Group.Start calls it over and
// over; a simulation calls it by hand.
func (l *Loop) Turn(limit Time) {
	// Wait for events, unless work is left over from the last turn.
	deadline := min(limit, l.timers.next())
	if len(l.ready) > 0 || len(l.dirty) > 0 {
		deadline = 0
	}
	hold := l.hold
	if l.offLoopJobs > 0 {
		hold = Shared // they need a processor
	}
	events := l.driver.Wait(deadline, hold)

	// Read the clock, and notice if the process was stalled.
	previous := l.now
	l.now = l.driver.Now()
	if l.now.Sub(previous) >= minStall {
		l.noteLongGap(previous, deadline, len(events))
	} else {
		l.stallRecovery.unpolled = len(events) >= maxEvents
	}

	// Put the connections that have events on the ready and dirty lists.
	for _, e := range events {
		s := &l.slots[e.Token.Slot]
		if s.generation == e.Token.Generation && s.owner != nil {
			s.owner.onEvent(e.Ready)
		}
	}

	// Read before the timers fire, so that bytes which were waiting count as progress.
	l.serveReady()
	l.runTasks()
	l.fireTimers()
	l.drainList(&l.ready, (*Conn).serve) // what was resumed meanwhile

	// Write each socket that has gathered output, once.
	l.drainList(&l.dirty, (*Conn).flush)
}

// drainList empties a list, and calls step for each connection that was on it. Those that are added
// meanwhile wait for the next call, so none can hog the loop.
func (l *Loop) drainList(list *[]*Conn, step func(*Conn)) {
	if len(*list) == 0 {
		return
	}
	l.batch, *list = *list, l.batch[:0]
	for next := 0; next < len(l.batch); {
		next = l.runBatch(next, step)
	}
	clear(l.batch)
}

// runBatch calls step until the batch ends or a call panics, and returns the index to continue at.
// One deferred recover thus serves the whole batch.
func (l *Loop) runBatch(from int, step func(*Conn)) (next int) {
	defer func() {
		if r := recover(); r != nil {
			l.failOnPanic(l.batch[next], r)
			next++
		}
	}()
	for next = from; next < len(l.batch); next++ {
		step(l.batch[next])
	}
	return next
}

func (l *Loop) run() {
	for !l.stopped {
		l.Turn(Never)
	}
	l.shutDown()
}

func (l *Loop) shutDown() {
	l.closeTaskQueue()
	for i := 0; i < len(l.slots); i++ {
		if t := l.slots[i].owner; t != nil {
			l.callRecovering(t.forceClose)
		}
	}
	for _, o := range l.meter.orphans {
		l.closeOrphan(o, false)
	}
	l.pipes.close()
	l.driver.Close()
	close(l.taskQueue.closed)
}

// register gives a source a slot, and asks the driver for its events.
func (l *Loop) register(source Source, owner slotOwner) (int32, error) {
	var i int32
	if n := len(l.freeSlots); n > 0 {
		i = l.freeSlots[n-1]
		l.freeSlots = l.freeSlots[:n-1]
	} else {
		i = int32(len(l.slots))
		l.slots = append(l.slots, slot{})
	}
	l.slots[i].owner = owner
	if err := l.driver.Watch(source, Token{i, l.slots[i].generation}); err != nil {
		l.freeSlot(i)
		return 0, err
	}
	l.meterInput(0) // even a socket that stays silent takes memory
	l.checkBudgetIfDue()
	return i, nil
}

func (l *Loop) freeSlot(i int32) {
	l.slots[i] = slot{generation: l.slots[i].generation + 1}
	l.freeSlots = append(l.freeSlots, i)
}
