package loop

// A Lifetime tells the uses of a reusable object apart. It carries the one rule for re-entrancy on a loop:
//
// A call to another party may come back, end this object's present use, and even begin its next. So code
// brings its own state up to date before such a call, and if it has more to do afterwards, it takes a
// Watch before the call and goes on only while that is Alive.
type Lifetime struct{ generation uint32 }

// A Watch is on one use of an object.
type Watch struct {
	lifetime   *Lifetime
	generation uint32
}

// Watch watches the present use.
func (l *Lifetime) Watch() Watch { return Watch{l, l.generation} }

// End ends the present use, and begins the next.
func (l *Lifetime) End() { l.generation++ }

// Alive reports whether the use that is watched goes on.
func (w Watch) Alive() bool { return w.lifetime.generation == w.generation }
