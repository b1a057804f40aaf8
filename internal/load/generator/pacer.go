package generator

import (
	"math"
	"time"
)

// A pacer is a fixed rate's schedule, as a pure function of the count. The rate rises evenly from
// zero for the length of the ramp.
type pacer struct {
	rate float64 // in a second
	ramp time.Duration
}

// at is when request n, counted from 0, is due.
func (p pacer) at(n uint64) time.Duration {
	const maxOffset = float64(math.MaxInt64 / 4) // leaves room to add a clock reading
	ramp := float64(p.ramp)
	due := float64(n) * float64(time.Second) / p.rate
	if due < ramp/2 {
		due = math.Sqrt(2 * ramp * due)
	} else {
		due += ramp / 2
	}
	return time.Duration(min(math.Round(due), maxOffset))
}

// before counts the requests that are due before t. It is a binary search over at, so the two round alike.
func (p pacer) before(t time.Duration) uint64 {
	low, high := uint64(0), uint64(1)<<62
	for low < high {
		middle := low + (high-low)/2
		if p.at(middle) < t {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}
