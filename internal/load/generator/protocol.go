// Package generator decides when each request of a load run is sent, and records what became of it.
// A Protocol builds the requests and sends them.
package generator

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// A Protocol makes the clients of a run.
type Protocol interface {
	// Attach is called once for each loop of a run. It returns a function that makes that loop's clients.
	Attach(l *loop.Loop) func(*Lane) Client
}

// A LoopBound is a Protocol that does all its work on the loops, which then seldom need to yield.
type LoopBound interface{ LoopBound() }

// A Client carries the requests of one Lane. It is called, and calls back, only on the lane's loop.
// It may call back from within any of its methods, and Send may come from within Call.Finish.
type Client interface {
	// Connect prepares for the first request, and answers once with Lane.Connected.
	Connect()
	// Send makes one request, connecting again if it must, and answers once with Call.Finish.
	Send(call *Call)
	// Cancel drops a request that has not finished. No Finish may follow.
	Cancel(call *Call)
}

// An Ender is a Client that must be told when no further Send will come.
type Ender interface{ End() }

// A Retirer is a Client that closes its connections gracefully. Those of other clients are reset when the run ends.
type Retirer interface {
	// Retire comes once no call is in flight, and none will follow.
	Retire()
}

// An Outcome is what became of a request.
type Outcome struct {
	// Status names the response, such as "200" or "OK". It is empty if no whole response came.
	Status string
	Failed bool
	// Cause and Err explain a failure that Status does not.
	Cause string
	Err   error
	// Unsent marks a failure that never reached the server. A closed loop then pauses, so as not to spin.
	Unsent bool
}

// A ConnectError is why a client could not connect.
type ConnectError struct {
	// Cause is a key of a run's errors.
	Cause string
	// Err says what happened, where, and what to try.
	Err error
}

func (e *ConnectError) Error() string { return e.Err.Error() }
func (e *ConnectError) Unwrap() error { return e.Err }

// A Call is one request in flight. It is reused after Finish or Cancel.
type Call struct {
	// Number counts requests from 0. No two have the same, on any loop or shard.
	Number uint64
	// Slot is a small index that no other call in flight on this loop has, for a client's own table.
	Slot int

	lane          *Lane // nil while unused
	planned, sent loop.Time
	paused        time.Duration
	delay         time.Duration // the Observer's, when it was sent
	timer         loop.Timer
}

// Finish records the call's outcome.
func (c *Call) Finish(outcome Outcome) { c.FinishAt(outcome, c.lane.worker.loop.ReadClock()) }

// FinishAt is Finish with a fresh reading of the clock, which the responses of one read can share.
func (c *Call) FinishAt(outcome Outcome, now loop.Time) { c.lane.worker.finish(c, &outcome, now) }

func (c *Call) expire() {
	c.lane.client.Cancel(c)
	c.Finish(c.lane.worker.run.timedOut)
}

// A Lane is one of a run's connections, or virtual users. It outlives any one socket.
type Lane struct {
	// Index is the lane's place among those of this process.
	Index int
	// Streams is the most calls that it is asked to carry at once.
	Streams int

	worker        *worker
	client        Client
	active, limit int
	backoff       loop.Timer
	next          *Lane
	queued        bool
}

// Connected answers Client.Connect, with nil for success.
func (l *Lane) Connected(failure *ConnectError) { l.worker.run.connected <- failure }

// Allow says how many calls the server takes at once on this lane.
func (l *Lane) Allow(streams int) {
	streams = max(1, min(streams, l.Streams))
	if streams == l.limit {
		return
	}
	w := l.worker
	l.limit = streams
	w.counters.minStreams = min(w.counters.minStreams, streams)
	l.wake()
}

// Transfer counts bytes on the lane's sockets.
func (l *Lane) Transfer(sent, received int) {
	w := l.worker
	if w.loop.Now() >= w.start {
		w.recorder.Transfer(sent, received)
	}
}

// Halt ends the run as Ctrl-C does, when going on can show nothing. The reason becomes a warning.
func (l *Lane) Halt(reason string) {
	select {
	case l.worker.run.halted <- reason:
	default:
	}
}

// Warn adds a warning to the run, once however often it is given.
func (l *Lane) Warn(text string) { l.worker.counters.warnings[text] = true }

func (l *Lane) hasRoom() bool { return l.active < l.limit && !l.backoff.Pending() }

func (l *Lane) wake() {
	now := l.worker.loop.ReadClock()
	l.worker.queueIfFree(l, now)
	l.worker.pump(now)
}

// A laneQueue is a FIFO queue of the lanes that have room for a call.
type laneQueue struct{ first, last *Lane }

func (q *laneQueue) push(l *Lane) {
	l.queued = true
	if q.first == nil {
		q.first = l
	} else {
		q.last.next = l
	}
	q.last = l
}

func (q *laneQueue) pop() *Lane {
	l := q.first
	q.first = l.next
	l.next = nil
	l.queued = false
	return l
}

// ready reports whether the first lane has room, after dropping those that lost theirs while they waited.
func (q *laneQueue) ready() bool {
	for q.first != nil && !q.first.hasRoom() {
		q.pop()
	}
	return q.first != nil
}
