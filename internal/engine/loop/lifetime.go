package loop

// A Lifetime tells the uses of a reusable object apart. It carries the one rule for re-entrancy on a loop:
//
// A call to another object may call back, end this object's current use, and even begin its next. So code
// updates its own state before such a call. If it has more to do afterwards, it takes a Watch before the
// call, and continues only if that is still Alive.
type Lifetime struct{ generation uint32 }

// A Watch is on one use of an object.
type Watch struct {
	lifetime   *Lifetime
	generation uint32
}

// Watch returns a Watch on the current use.
func (l *Lifetime) Watch() Watch { return Watch{l, l.generation} }

// End ends the current use, and begins the next.
func (l *Lifetime) End() { l.generation++ }

// Alive reports whether the watched use has not ended.
func (w Watch) Alive() bool { return w.lifetime.generation == w.generation }
