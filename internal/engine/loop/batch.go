package loop

const (
	// few is the most ready connections that are served one by one. Holding their output to the end of the
	// turn would make them travel on as a convoy, which adds about 5% to latency in bench's p99.
	few = 16
	// arenaSize bounds what is read ahead in a turn.
	arenaSize = 3 * readSize
)

// Unshared says whether c carries one exchange at a time, so that waiting would add nothing to its output.
// A loop with little to do then writes that at once.
func (c *Conn) Unshared(on bool) { c.unshared = on }

// serveReady serves a few connections for the least delay, and many for the least work.
func (l *Loop) serveReady() {
	if len(l.ready) <= few {
		l.each(&l.ready, (*Conn).serveAndPassOn)
		return
	}
	l.readAhead()
	l.each(&l.ready, (*Conn).serve)
}

// serveAndPassOn leaves to the end of the turn what follows a write, and any connection that has yet
// to be read: if its peer has hung up, its output must still count as never sent.
func (c *Conn) serveAndPassOn() {
	l, before := c.loop, len(c.loop.dirty)
	c.serve()
	for _, to := range l.dirty[before:] {
		if to.unshared && to.phase == open && !to.isReady {
			to.send()
		}
	}
}

// readAhead makes the plain reads of a turn in a row, so that the kernel's code and the handlers' do
// not keep driving each other out of the processor's caches. That saves bench's load-h1 4%.
func (l *Loop) readAhead() {
	used, limit := 0, l.readAheadLimit()
	for _, c := range l.ready {
		if used+readSize > limit {
			break
		}
		if c.phase == open && c.readable && !c.paused && !c.gotEOF && c.in.Len() == 0 && c.secure == nil && c.splicer == nil && !c.large {
			n := c.readSocket(l.arena[used : used+readSize])
			c.ahead, used = int32(n), used+n
		}
	}
	l.ahead = l.arena[:used]
}

// takeAhead returns what was read ahead for c. Connections are served in the order of the reads.
func (c *Conn) takeAhead() []byte {
	l, n := c.loop, c.ahead
	if n == 0 {
		return nil
	}
	p := l.ahead[:n:n]
	l.ahead, c.ahead = l.ahead[n:], 0
	return p
}
