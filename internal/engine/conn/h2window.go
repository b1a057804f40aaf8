package conn

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
)

const (
	// h2ConnWindow is renewed whatever becomes of the bytes: the streams' own windows bound memory,
	// so no stream can hold up another.
	h2ConnWindow = 1 << 30

	// Once a stream has used up half of its first window, all of the next above h2MinWindow is on
	// loan from its loop.
	h2MinWindow    = 16 << 10
	h2MaxWindow    = 4 << 20
	h2WindowBudget = 32 << 20
	// h2ProvenBytes is more than a reader that is not reading usually lets through. Half of the budget
	// is kept for streams that have moved so much, so that thousands of stuck ones cannot starve them.
	h2ProvenBytes = 256 << 10
	// h2Crowd is the number of streams on a loop from which a new connection to a server starts its
	// streams at h2MinWindow, and a busy stream may fall below the protocol's default window. It bounds
	// what clients that never give credit can make us queue.
	h2Crowd = 2048
	// A window doubles if half of it was used within h2Brisk, and otherwise halves.
	h2Brisk = time.Second
	// A stream is idle once its next renewal is h2IdlePaces times as late as its last, and h2MinIdle.
	h2IdlePaces = 4
	h2MinIdle   = 40 * time.Millisecond
)

// An h2Window is the credit that a stream gives its sender.
type h2Window struct {
	credit  int // what the sender may still send
	size    int // what the credit is renewed to
	loan    int
	moved   int // counts up to h2ProvenBytes
	renewed loop.Time
	idleAt  loop.Time
	place   int  // among the borrowers, while it has a loan
	paused  bool // its bytes wait for their reader
}

func newH2Window(size int, now loop.Time) h2Window {
	return h2Window{credit: size, size: size, renewed: now}
}

func (w *h2Window) low() bool { return w.credit <= w.size/2 }

// renew resizes a low window, and returns the credit to announce. Loans shrink with the headroom in
// the memory budget.
func (w *h2Window) renew(shared *h2Shared, now loop.Time, headroom int64) int {
	w.moved = min(w.moved+w.size-w.credit, h2ProvenBytes)
	want := w.size / 2
	pace := now.Sub(w.renewed)
	if pace < h2Brisk {
		want = min(2*w.size, h2MaxWindow)
	}
	w.idleAt = now.Add(max(h2MinIdle, h2IdlePaces*min(pace, h2Brisk)))
	shared.writeOffIdle(now)
	spare := h2WindowBudget - shared.lent + w.loan
	if w.moved < h2ProvenBytes {
		spare -= h2WindowBudget / 2
	}
	shared.lend(w, max(0, min(want-h2MinWindow, spare/4, int(min(headroom/16, h2MaxWindow)))))
	w.size, w.renewed = h2MinWindow+w.loan, now
	if shared.open < h2Crowd { // stuck streams keep their loans, and may hold the whole budget for long
		w.size = max(w.size, min(want, h2.DefaultWindow))
	}
	increment := max(0, w.size-w.credit)
	w.credit += increment
	return increment
}

// pause stops renewals. The credit that is out may now become queued bytes, so a loan that was
// written off counts again.
func (w *h2Window) pause(shared *h2Shared) {
	if w.loan == 0 && w.size > h2.DefaultWindow {
		shared.lend(w, w.size-h2MinWindow)
	}
	w.paused = true
}

// h2Loans is how a loop's h2WindowBudget is spent.
type h2Loans struct {
	lent      int
	borrowers []*h2Window
	nextAudit loop.Time
}

// lend sets a window's loan.
func (l *h2Loans) lend(w *h2Window, loan int) {
	switch {
	case w.loan == 0 && loan > 0:
		w.place = len(l.borrowers)
		l.borrowers = append(l.borrowers, w)
	case w.loan > 0 && loan == 0:
		last := len(l.borrowers) - 1
		l.borrowers[last].place = w.place
		l.borrowers[w.place] = l.borrowers[last]
		l.borrowers = slices.Delete(l.borrowers, last, last+1)
	}
	l.lent += loan - w.loan
	w.loan = loan
}

// writeOffIdle frees the loans of idle streams once the budget is short. Their credit cannot be taken
// back, but it holds no memory, and they may keep it for hours.
func (l *h2Loans) writeOffIdle(now loop.Time) {
	if l.lent < h2WindowBudget/4 || now < l.nextAudit {
		return
	}
	l.nextAudit = now.Add(h2MinIdle / 2)
	for _, w := range slices.Backward(l.borrowers) {
		if !w.paused && w.idleAt <= now {
			l.lend(w, 0)
		}
	}
}
