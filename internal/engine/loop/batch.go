package loop

const (
	// maxUnbatched is the most ready connections whose output is written at once. Holding it to the end of
	// the turn would bunch their requests together, which adds about 5% to latency in bench's p99.
	maxUnbatched = 16
	// arenaSize bounds what is read ahead in a turn.
	arenaSize = 3 * readSize
)

// SetFlushEarly says whether c carries one exchange at a time, so that waiting would add nothing to its output.
// A loop with little to do then writes that at once.
func (c *Conn) SetFlushEarly(on bool) { c.flushEarly = on }

// serveReady serves the ready list. It aims for low latency while the list is short, and for the least
// CPU once it is long.
func (l *Loop) serveReady() {
	if len(l.ready) <= maxUnbatched {
		l.drainList(&l.ready, (*Conn).serveAndWrite)
		return
	}
	l.readAhead()
	l.drainList(&l.ready, (*Conn).serve)
}

// serveAndWrite serves c, and at once writes the output that this gave to unshared connections. It skips
// one that has yet to be read: if its peer has hung up, its output must still count as never sent. The
// rest of flush waits for the end of the turn.
func (c *Conn) serveAndWrite() {
	l := c.loop
	before := len(l.dirty)
	c.serve()
	for _, to := range l.dirty[before:] {
		if to.flushEarly && to.phase == open && !to.isReady {
			to.send()
		}
	}
}

// readAhead does the plain reads of a turn one after another, so that the kernel's code and the handlers' do
// not keep driving each other out of the processor's caches. That saves bench's load-h1 4%.
func (l *Loop) readAhead() {
	used, limit := 0, l.readAheadLimit()
	for _, c := range l.ready {
		if used+readSize > limit {
			break
		}
		if c.wantsInput() && c.readsPlainly() {
			n := c.readSocket(l.arena[used : used+readSize])
			c.ahead = int32(n)
			used += n
		}
	}
	l.ahead = l.arena[:used]
}

func (c *Conn) wantsInput() bool { return c.phase == open && c.readable && !c.paused && !c.gotEOF }

// readsPlainly reports whether the next read is of the usual size, and goes to the handler as it is.
func (c *Conn) readsPlainly() bool {
	return c.in.Len() == 0 && c.secure == nil && c.splicer == nil && !c.largeReads
}

// takeAhead returns what was read ahead for c. Connections are served in the order of the reads.
func (c *Conn) takeAhead() []byte {
	l, n := c.loop, c.ahead
	if n == 0 {
		return nil
	}
	p := l.ahead[:n:n]
	l.ahead = l.ahead[n:]
	c.ahead = 0
	return p
}
