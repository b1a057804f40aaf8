package conn

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/wire/h2"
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
)

// An h2Window is the credit that a stream gives its sender.
type h2Window struct {
	credit  int // what the sender may still send
	size    int // what the credit is renewed to
	loan    int
	moved   int // counts up to h2ProvenBytes
	renewed loop.Time
}

func newH2Window(size int, now loop.Time) h2Window {
	return h2Window{credit: size, size: size, renewed: now}
}

func (w *h2Window) low() bool { return w.credit <= w.size/2 }

// renew resizes a low window, and returns the credit to announce.
func (w *h2Window) renew(shared *h2Shared, now loop.Time) int {
	lent := &shared.lent
	w.moved = min(w.moved+w.size-w.credit, h2ProvenBytes)
	want := w.size / 2
	if now.Sub(w.renewed) < h2Brisk {
		want = min(2*w.size, h2MaxWindow)
	}
	*lent -= w.loan
	spare := h2WindowBudget - *lent
	if w.moved < h2ProvenBytes {
		spare -= h2WindowBudget / 2
	}
	w.loan = max(0, min(want-h2MinWindow, spare/4))
	*lent += w.loan
	w.size, w.renewed = h2MinWindow+w.loan, now
	if shared.open < h2Crowd { // idle streams keep their loans, and may hold the whole budget for hours
		w.size = max(w.size, min(want, h2.DefaultWindow))
	}
	increment := max(0, w.size-w.credit)
	w.credit += increment
	return increment
}
