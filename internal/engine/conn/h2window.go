package conn

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
)

const (
	// h2ConnWindow is renewed whether or not the bytes are read: the streams' own windows bound memory,
	// so no stream can hold up another.
	h2ConnWindow = 1 << 30

	// From a stream's first renewal on, the part of its window above h2MinWindow is a loan from
	// h2WindowBudget, which the streams of a loop share.
	h2MinWindow    = 16 << 10
	h2MaxWindow    = 4 << 20
	h2WindowBudget = 32 << 20
	// h2ProvenBytes is more than a reader that is not reading usually lets through. Half of the budget
	// is kept for streams that have moved so much, so that thousands of stuck ones cannot starve them.
	h2ProvenBytes = 256 << 10
	// h2ManyStreams is the number of streams on a loop from which a new connection to a server starts its
	// streams at h2MinWindow, and a busy stream may fall below the protocol's default window. It bounds
	// what clients that never give credit can make us queue.
	h2ManyStreams = 2048
	// A window doubles if half of it was used within h2FastRenewal, and otherwise halves.
	h2FastRenewal = time.Second
	// A stream is idle once it has gone without a renewal for h2IdleIntervals times its last interval, and
	// for at least h2MinIdle.
	h2IdleIntervals = 4
	h2MinIdle       = 40 * time.Millisecond
)

// An h2Window is the credit that a stream gives its sender.
type h2Window struct {
	credit  int // what the sender may still send
	size    int // what the credit is renewed to
	loan    int // the part of size that counts against h2WindowBudget
	moved   int // counts up to h2ProvenBytes
	renewed loop.Time
	idleAt  loop.Time
	index   int  // in h2Loans.borrowers, while it has a loan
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
	interval := now.Sub(w.renewed)
	if interval < h2FastRenewal {
		want = min(2*w.size, h2MaxWindow)
	}
	w.idleAt = now.Add(max(h2MinIdle, h2IdleIntervals*min(interval, h2FastRenewal)))
	shared.reclaimIdleLoans(now)
	spare := h2WindowBudget - shared.lent + w.loan
	if w.moved < h2ProvenBytes {
		spare -= h2WindowBudget / 2
	}
	affordable := min(spare/4, int(min(headroom/16, h2MaxWindow)))
	shared.lend(w, max(0, min(want-h2MinWindow, affordable)))
	w.size = h2MinWindow + w.loan
	w.renewed = now
	if shared.open < h2ManyStreams { // stuck streams keep their loans, and may hold the whole budget for long
		w.size = max(w.size, min(want, h2.DefaultWindow))
	}
	increment := max(0, w.size-w.credit)
	w.credit += increment
	return increment
}

// pause stops renewals. The credit that is out may now become queued bytes, so a loan that was
// reclaimed counts again.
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
	nextScan  loop.Time
}

// lend sets a window's loan.
func (l *h2Loans) lend(w *h2Window, loan int) {
	switch {
	case w.loan == 0 && loan > 0:
		w.index = len(l.borrowers)
		l.borrowers = append(l.borrowers, w)
	case w.loan > 0 && loan == 0:
		last := len(l.borrowers) - 1
		l.borrowers[last].index = w.index
		l.borrowers[w.index] = l.borrowers[last]
		l.borrowers = slices.Delete(l.borrowers, last, last+1)
	}
	l.lent += loan - w.loan
	w.loan = loan
}

// reclaimIdleLoans frees the loans of idle streams once the budget is short. Their credit cannot be taken
// back, but it holds no memory, and they may keep it for hours.
func (l *h2Loans) reclaimIdleLoans(now loop.Time) {
	if l.lent < h2WindowBudget/4 || now < l.nextScan {
		return
	}
	l.nextScan = now.Add(h2MinIdle / 2)
	for _, w := range slices.Backward(l.borrowers) {
		if !w.paused && w.idleAt <= now {
			l.lend(w, 0)
		}
	}
}
