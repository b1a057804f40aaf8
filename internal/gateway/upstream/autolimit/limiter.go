// Package autolimit finds the concurrency at which a backend starts to queue, and keeps requests in flight near it.
//
// Latency alone cannot tell a queue from a backend that has become slow, so nothing is refused on suspicion.
// watch.go notices that latency has risen. trial.go then lowers the concurrency for a moment, by holding requests
// back, and sees whether latency follows. Only if it does are requests refused, under a limit that track.go adjusts.
// runaway.go skips the trial for a backlog that grows too fast to be anything else.
//
// Nothing here reads a clock, so the same events always give the same limits.
package autolimit

import (
	"container/list"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// TickInterval is how often Tick must be called while a request waits.
const TickInterval = 250 * time.Millisecond

// A request stops counting after one to two generations, so that long polls and silent streams cannot fill the limit.
// A generation lasts minGeneration, or generationLatencies times the recent latency if that is longer.
const (
	minGeneration       = 5 * time.Second
	generationLatencies = 8
)

// A Verdict is the answer to a request.
type Verdict uint8

// The verdicts.
const (
	Admitted Verdict = iota
	Refused
	// Held means that the request must Wait.
	Held
)

// An Outcome is how an admitted request ended.
type Outcome uint8

// The outcomes.
const (
	// Answered is a response's headers.
	Answered Outcome = iota
	// Abandoned is a timeout, or a client that left. The backend may still be working on the request.
	Abandoned
	// Untimed is an end whose time says nothing about a queue, such as a refused connection.
	Untimed
)

// A Ticket is an admitted request's place. The zero Ticket is none.
type Ticket struct {
	issued     loop.Time
	position   int32 // the requests in flight when it was issued, with itself
	generation uint32
}

// Valid reports whether the ticket holds a place.
func (t Ticket) Valid() bool { return t.position > 0 }

// Restart times the request from now.
func (t *Ticket) Restart(now loop.Time) { t.issued = now }

// A Waiter is a request that is held back during a trial.
type Waiter struct {
	// Wake is called once, from any goroutine and with the Limiter locked. The Ticket is not Valid for a refusal.
	Wake  func(Ticket)
	entry *list.Element
}

// A Limiter admits the requests of one upstream, for all loops.
type Limiter struct {
	mu         sync.Mutex
	controller controller
	waiters    list.List

	generation      uint32
	generationBegan loop.Time
	young, old      int // the requests in flight from this generation and the one before
}

// New makes a Limiter. midstream says that the backend has been serving without it. It may then be overloaded
// already, so its first latencies are not taken for those of an idle one.
func New(midstream bool) *Limiter {
	l := new(Limiter)
	l.controller.watch.hasBaseline = midstream
	return l
}

// Limit is how many requests are admitted at once, or 0 while none would be refused.
func (l *Limiter) Limit(now loop.Time) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	if l.controller.state != limiting {
		return 0
	}
	return l.controller.track.limit
}

// Enter judges a new request. The Ticket is Valid if it is Admitted.
func (l *Limiter) Enter(now loop.Time) (Ticket, Verdict) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	l.controller.trial.arrived++
	switch {
	case l.hasRoom():
		return l.issue(now), Admitted
	case l.controller.state == inTrial:
		return Ticket{}, Held
	}
	l.controller.noteRefusal(now)
	return Ticket{}, Refused
}

// Wait queues a request that was Held.
func (l *Limiter) Wait(w *Waiter, now loop.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.entry = l.waiters.PushBack(w)
	l.advance(now)
}

// Cancel takes a Waiter out of the queue, unless it has been woken.
func (l *Limiter) Cancel(w *Waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters.Remove(w.entry)
}

// Tick ends a trial that gets no responses.
func (l *Limiter) Tick(now loop.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
}

// Leave gives a place back.
func (l *Limiter) Leave(t Ticket, outcome Outcome, now loop.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.generation - t.generation {
	case 0:
		l.young--
	case 1:
		l.old--
	}
	l.controller.observe(sample{latency: now.Sub(t.issued), position: int(t.position), outcome: outcome}, l.inFlight(), now)
	l.advance(now)
}

func (l *Limiter) inFlight() int { return l.young + l.old }

func (l *Limiter) hasRoom() bool {
	return l.controller.state == watching || l.inFlight() < l.controller.limit
}

func (l *Limiter) issue(now loop.Time) Ticket {
	l.young++
	return Ticket{issued: now, position: int32(l.inFlight()), generation: l.generation}
}

// advance applies the passing of time, and wakes the waiters whose verdict is known.
func (l *Limiter) advance(now loop.Time) {
	if now.Sub(l.generationBegan) > max(minGeneration, generationLatencies*l.controller.recentLatency) {
		l.generation++
		l.generationBegan = now
		l.old = l.young
		l.young = 0
	}
	l.controller.tick(now)
	for l.waiters.Len() > 0 {
		var ticket Ticket
		switch {
		case l.controller.state == limiting: // even if there is room, since its client may be about to give up
			l.controller.noteRefusal(now)
		case l.hasRoom():
			ticket = l.issue(now)
		default:
			return
		}
		l.waiters.Remove(l.waiters.Front()).(*Waiter).Wake(ticket)
	}
}
