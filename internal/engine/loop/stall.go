package loop

import "time"

// A process can lose the processor for any length of time: to a stop signal, a frozen cgroup or
// virtual machine, or a CPU quota. What its peers sent meanwhile came in time, so it is read before any
// timeout fires.
const (
	// minStall is the least delay that counts as a stall.
	minStall = 10 * time.Millisecond
	// minStalledTurn is the least length of a turn that counts as a stall within it.
	minStalledTurn = 5 * minStall
	// maxGrace bounds the time that timeouts then wait for the goroutines which stalled too: a handler,
	// a handshake, or the portable driver's readers.
	maxGrace = 250 * time.Millisecond
	// For catchUpTime after a stall, unread input defers a timeout by deferStep.
	catchUpTime = 2 * time.Second
	deferStep   = 50 * time.Millisecond
	// maxDeferrals makes a timeout fire even on a loop that never catches up.
	maxDeferrals = 8
	// maxEvents is the most that one wait returns. More may then be waiting.
	maxEvents = 256
)

// A stallRecovery is what a loop remembers of its last stall.
type stallRecovery struct {
	graceEnd   Time // no timeout fires before this
	catchUpEnd Time // until this, unread input defers timeouts
	// unpolled says that input may have come which the turn's events do not show.
	unpolled bool
}

// noteLongGap starts a turn that begins minStall or more after the previous one. The loop was either
// idle or stalled. It was stalled if it woke well after its deadline.
func (l *Loop) noteLongGap(previous, deadline Time, events int) {
	r := &l.stallRecovery
	r.unpolled = !r.unpolled || events >= maxEvents // poll once more, but not for ever
	if late := l.now.Sub(max(previous, deadline)); late >= minStall {
		r.graceEnd = max(r.graceEnd, l.now.Add(min(late, maxGrace)))
		r.catchUpEnd = l.now.Add(catchUpTime)
	}
	if took := l.driver.WaitBegan().Sub(previous); took >= minStalledTurn {
		l.extendTimeouts(previous, took)
	}
}

// extendTimeouts adds the length of a stalled turn to the timeouts that were set in it. They count from
// the turn's start, though their requests may have been sent only at its end.
func (l *Loop) extendTimeouts(turnBegan Time, by time.Duration) {
	for _, entry := range l.timers {
		if t := entry.timer; t.setAt == turnBegan && !t.notATimeout {
			t.due = t.due.Add(by)
		}
	}
}

// deferTimeout moves a timer that is due to a later turn if input may still answer it.
func (l *Loop) deferTimeout(t *Timer) {
	r := &l.stallRecovery
	switch {
	case t.notATimeout || t.deferrals == maxDeferrals:
		return
	case l.now < r.graceEnd:
		t.due = r.graceEnd
	case l.meter.exhausted, l.now < r.catchUpEnd && (r.unpolled || len(l.ready) > 0):
		t.due = l.now.Add(deferStep)
	case r.unpolled:
		t.due = l.now + 1
	default:
		return
	}
	t.deferrals++
}
