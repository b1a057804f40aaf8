package loop

import "time"

// A Timer calls a function on its loop. Moving it later and stopping it only store a number: the heap
// is put right when the old time comes, so a timeout that every request restarts costs nothing.
type Timer struct {
	loop   *Loop
	fire   func()
	conn   *Conn // set in place of fire in a connection's own timer
	due    Time
	filed  Time // a copy of the heap's, which is seldom in the cache
	setAt  Time
	place  int32 // in the heap, from 1
	active bool

	punctual  bool
	deferrals uint8
}

// Init ties the timer to a loop and a function. It must not be copied afterwards.
func (t *Timer) Init(l *Loop, fire func()) { t.loop, t.fire = l, fire }

// Punctual says that the timer paces work and judges nobody. Any other is a timeout, which after a
// stall of the process waits until the loop has read what came meanwhile.
func (t *Timer) Punctual() { t.punctual = true }

// Set makes the timer fire once, d after the start of this turn.
func (t *Timer) Set(d time.Duration) { t.SetAt(t.loop.now.Add(d)) }

// SetAt makes the timer fire once, in the first turn that begins at or after due.
func (t *Timer) SetAt(due Time) {
	t.due, t.active = due, true
	t.setAt, t.deferrals = t.loop.now, 0
	h := &t.loop.timers
	if t.place == 0 {
		*h = append(*h, timerEntry{due, t})
		h.up(len(*h) - 1)
	} else if due < t.filed {
		(*h)[t.place-1].filed = due
		h.up(int(t.place - 1))
	}
}

// Pending reports whether the timer is going to fire.
func (t *Timer) Pending() bool { return t.active }

// Stop keeps the timer from firing. Its owner stays in memory until the time that it was set for.
func (t *Timer) Stop() { t.active = false }

// Release stops the timer of an owner that is being dropped.
func (t *Timer) Release() {
	t.active = false
	if t.place != 0 {
		t.loop.timers.remove(int(t.place - 1))
	}
}

func (l *Loop) fireTimers() {
	// The count bounds a timer that sets itself for the present.
	for n := len(l.timers); n > 0 && l.timers.next() <= l.now; n-- {
		t := l.timers[0].timer
		switch {
		case !t.active:
			t.Release()
		case t.due > l.now || l.deferTimeout(t):
			l.timers[0].filed = t.due
			l.timers.down(0)
		case t.conn != nil:
			t.Release()
			l.protect(t.conn, (*Conn).expire)
		default:
			t.Release()
			l.call(t.fire)
		}
	}
}

// A timerHeap is ordered by the time under which each timer was filed, which is never after its due time.
type timerHeap []timerEntry

type timerEntry struct {
	filed Time
	timer *Timer
}

func (h timerHeap) next() Time {
	if len(h) == 0 {
		return Never
	}
	return h[0].filed
}

func (h timerHeap) put(i int, e timerEntry) {
	h[i] = e
	e.timer.place, e.timer.filed = int32(i+1), e.filed
}

func (h timerHeap) up(i int) {
	e := h[i]
	for ; i > 0 && e.filed < h[(i-1)/2].filed; i = (i - 1) / 2 {
		h.put(i, h[(i-1)/2])
	}
	h.put(i, e)
}

func (h timerHeap) down(i int) {
	e := h[i]
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].filed < h[child].filed {
			child++
		}
		if e.filed <= h[child].filed {
			break
		}
		h.put(i, h[child])
	}
	h.put(i, e)
}

func (h *timerHeap) remove(i int) {
	last := len(*h) - 1
	(*h)[i].timer.place = 0
	(*h)[i], (*h)[last] = (*h)[last], timerEntry{}
	*h = (*h)[:last]
	if i < last {
		h.down(i)
		h.up(i)
	}
}
