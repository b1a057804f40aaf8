package loop

import "time"

// A Timer calls a function on its loop. Moving it later and stopping it only store a number: the heap
// is corrected when the old time comes, so a timeout that every request restarts costs nothing.
type Timer struct {
	loop         *Loop
	fire         func()
	conn         *Conn // set in place of fire in a connection's own timer
	due          Time
	heapKey      Time  // a copy of its heap entry's, since that is seldom in the cache
	setAt        Time  // the start of the turn in which it was set
	heapPosition int32 // its index in the heap plus one, or 0
	active       bool

	notATimeout bool  // see NotATimeout
	deferrals   uint8 // how often a stall has put it off
}

// Init ties the timer to a loop and a function. It must not be copied afterwards.
func (t *Timer) Init(l *Loop, fire func()) { t.loop, t.fire = l, fire }

// NotATimeout says that the timer only schedules work. Any other timer is a timeout: after a stall of
// the process, it waits until the loop has read what arrived meanwhile.
func (t *Timer) NotATimeout() { t.notATimeout = true }

// Set makes the timer fire once, d after the start of this turn.
func (t *Timer) Set(d time.Duration) { t.SetAt(t.loop.now.Add(d)) }

// SetAt makes the timer fire once, in the first turn that begins at or after due.
func (t *Timer) SetAt(due Time) {
	t.due = due
	t.active = true
	t.setAt = t.loop.now
	t.deferrals = 0
	h := &t.loop.timers
	if t.heapPosition == 0 {
		*h = append(*h, timerEntry{due, t})
		h.up(len(*h) - 1)
	} else if due < t.heapKey {
		(*h)[t.heapPosition-1].heapKey = due
		h.up(int(t.heapPosition - 1))
	}
}

// Pending reports whether the timer is going to fire.
func (t *Timer) Pending() bool { return t.active }

// Stop keeps the timer from firing. Its owner stays in memory until the time that it was set for.
func (t *Timer) Stop() { t.active = false }

// Release stops the timer of an owner that is being dropped.
func (t *Timer) Release() {
	t.active = false
	if t.heapPosition != 0 {
		t.loop.timers.remove(int(t.heapPosition - 1))
	}
}

func (l *Loop) fireTimers() {
	// The count bounds a timer that sets itself for the present.
	for n := len(l.timers); n > 0 && l.timers.next() <= l.now; n-- {
		t := l.timers[0].timer
		if t.active && t.due <= l.now {
			l.deferTimeout(t)
		}
		switch {
		case !t.active:
			t.Release()
		case t.due > l.now: // it was moved later
			l.timers[0].heapKey = t.due
			l.timers.down(0)
		case t.conn != nil:
			t.Release()
			l.stepRecovering(t.conn, (*Conn).expire)
		default:
			t.Release()
			l.callRecovering(t.fire)
		}
	}
}

// A timerHeap is a binary min-heap. A timer's key is never after its due time, but may be before it.
type timerHeap []timerEntry

type timerEntry struct {
	heapKey Time
	timer   *Timer
}

func (h timerHeap) next() Time {
	if len(h) == 0 {
		return Never
	}
	return h[0].heapKey
}

func (h timerHeap) put(i int, e timerEntry) {
	h[i] = e
	e.timer.heapPosition = int32(i + 1)
	e.timer.heapKey = e.heapKey
}

func (h timerHeap) up(i int) {
	e := h[i]
	for ; i > 0 && e.heapKey < h[(i-1)/2].heapKey; i = (i - 1) / 2 {
		h.put(i, h[(i-1)/2])
	}
	h.put(i, e)
}

func (h timerHeap) down(i int) {
	e := h[i]
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].heapKey < h[child].heapKey {
			child++
		}
		if e.heapKey <= h[child].heapKey {
			break
		}
		h.put(i, h[child])
	}
	h.put(i, e)
}

func (h *timerHeap) remove(i int) {
	last := len(*h) - 1
	(*h)[i].timer.heapPosition = 0
	(*h)[i] = (*h)[last]
	(*h)[last] = timerEntry{}
	*h = (*h)[:last]
	if i < last {
		h.down(i)
		h.up(i)
	}
}
