// Package wiretest holds what every codec must pass: its events are the same however its input is cut.
package wiretest

import (
	"slices"
	"testing"
)

// A Step reads from the start of p, as a connection's handler does, and notes what it finds in log.
// It returns how much it used; the rest is offered again, at once if it used any, and otherwise when
// more has come. An error ends the input, and is the last event.
type Step func(p []byte, log *Log) (used int, err error)

// A Log collects events as text.
type Log struct {
	events []string
	data   []byte
}

// Event notes one event.
func (l *Log) Event(text string) {
	l.flush()
	l.events = append(l.events, text)
}

// Data notes a piece of a body. Neighbours are joined, since their edges do depend on the cuts.
func (l *Log) Data(p []byte) { l.data = append(l.data, p...) }

func (l *Log) flush() {
	if len(l.data) > 0 {
		l.events, l.data = append(l.events, "data "+string(l.data)), nil
	}
}

// Events feeds pieces to a step, and returns what it found. Each call of step gets memory that is
// spoiled afterwards, so a codec that keeps a pointer into its input is found out.
func Events(step Step, pieces ...[]byte) []string {
	var log Log
	var held []byte
	for _, piece := range pieces {
		held = append(held, piece...)
		for len(held) > 0 {
			lent := slices.Clip(slices.Clone(held))
			used, err := step(lent, &log)
			if err != nil {
				log.Event("error " + err.Error())
				return log.events
			}
			clear(lent)
			if used == 0 {
				break
			}
			held = held[used:]
		}
	}
	log.flush()
	return log.events
}

// maxCuts keeps the work on a long input in proportion to its length.
const maxCuts = 256

// Split feeds input to new steps: whole, cut in two at each place, and in small pieces. It fails the
// test unless all find the same events, and returns those. A long input is cut at evenly spaced places.
func Split(t testing.TB, input []byte, newStep func() Step) []string {
	t.Helper()
	whole := Events(newStep(), input)
	stride := 1 + len(input)/maxCuts
	for at := stride; at < len(input); at += stride {
		if got := Events(newStep(), input[:at], input[at:]); !slices.Equal(got, whole) {
			t.Fatalf("%.300q cut at %d gives\n%.300q, and whole\n%.300q", input, at, got, whole)
		}
	}
	for _, size := range []int{stride, stride + 2} {
		if got := Events(newStep(), slices.Collect(slices.Chunk(input, size))...); !slices.Equal(got, whole) {
			t.Fatalf("%.300q in pieces of %d gives\n%.300q, and whole\n%.300q", input, size, got, whole)
		}
	}
	return whole
}
