package loop

import (
	"slices"
	"time"
)

const (
	// socketCost is what Linux charges for an empty TCP socket with its file, inode and epoll entry.
	socketCost = 4 << 10
	// probeEvery is the least traffic after which a connection asks the kernel what that holds for it.
	probeEvery = 128 << 10
	// minBacklog is the least memory that counts as a backlog, and minProgress the least traffic that
	// counts as progress with one.
	minBacklog  = 8 << 10
	minProgress = 4 << 10

	// A closed socket with this much output is kept as an orphan, for at most this long.
	minOrphan  = 64 << 10
	orphanTime = 2 * time.Minute
)

// A meteredSocket has buffers in the kernel, for which a cgroup is charged.
type meteredSocket interface {
	Socket
	// buffered returns the memory in the two queues.
	buffered() (input, output int)
	// limitOutput and limitInput keep a queue small, or let it grow again.
	limitOutput(on bool)
	limitInput(on bool)
}

// usage is what a sweep remembers of a connection. Its counts of traffic wrap round.
type usage struct {
	since    Time   // of its last progress, or zero before the first sweep
	progress uint32 // its traffic by then
	input    int32  // in the kernel's receive buffer
	output   int32  // in its send buffer

	inputLimited, outputLimited bool
}

func (c *Conn) traffic() uint32 { return uint32(c.sent + c.received) }

// Held counts the memory that waits in c's buffers and, as last measured, in the kernel's.
func (c *Conn) Held() int {
	n := cap(c.in.buf) + cap(c.out.buf) + int(c.usage.input) + int(c.usage.output)
	if c.secure != nil {
		n += cap(c.secure.partial.buf) + cap(c.secure.encrypted.buf)
	}
	return n
}

// mayHoldKernelMemory is false for an idle connection, which saves a system call.
func (c *Conn) mayHoldKernelMemory() bool {
	u := &c.usage
	return c.readable || c.traffic() != c.measuredAt || u.input > 0 || u.output > 0
}

// meterTraffic is called after each write, and after each read that leaves more to read.
func (c *Conn) meterTraffic() {
	if c.traffic()-c.measuredAt >= probeEvery {
		c.probe()
	}
}

func (c *Conn) probe() {
	l := c.loop
	if l.meter.budget == nil {
		c.measuredAt = c.traffic()
		return
	}
	if l.canSkipProbe(c.traffic() - c.measuredAt) {
		return
	}
	c.measure()
	l.reportKernelMemory()
	l.followBudget()
	l.sweepSoon()
}

// canSkipProbe reports whether the headroom would hardly notice if every socket had this much
// unmeasured traffic. So a few large transfers in a process with memory to spare make few system calls.
func (l *Loop) canSkipProbe(unmeasured uint32) bool {
	const headroomDivisor, maxUnmeasured = 32, 64 << 20
	allowed := min(l.meter.headroom/headroomDivisor, maxUnmeasured/l.meter.loops)
	return !l.tight() && int64(unmeasured)*int64(l.Sockets()) < allowed
}

// measure asks the kernel what it holds for c, and keeps that small while memory is tight.
func (c *Conn) measure() {
	u, tight := &c.usage, c.loop.tight()
	c.measuredAt = c.traffic()
	socket, ok := c.socket.(meteredSocket)
	if !ok || c.phase == closed {
		return
	}
	input, output := socket.buffered()
	if c.pipe != nil {
		output += c.pipe.filled
	}
	c.setBuffered(input, output)
	limit := tight && (u.outputLimited || output >= minBacklog)
	if limit != u.outputLimited {
		u.outputLimited = limit
		socket.limitOutput(limit)
	}
	// A small window would slow a distant peer whose bytes are read as they come.
	limit = tight && (u.inputLimited || c.paused || input >= minBacklog)
	if limit != u.inputLimited {
		u.inputLimited = limit
		socket.limitInput(limit)
	}
}

func (c *Conn) setBuffered(input, output int) {
	u := &c.usage
	c.loop.meter.queued += int64(input+output) - int64(u.input) - int64(u.output)
	u.input, u.output = int32(input), int32(output)
}

// noteProgress counts output only once the peer has taken it, and ignores a trickle beside a backlog.
func (c *Conn) noteProgress() {
	u := &c.usage
	progress := c.traffic() - uint32(u.output)
	moved := int32(progress - u.progress)
	switch {
	case u.since == 0, moved >= minProgress, moved != 0 && c.Held() < minBacklog:
		u.since, u.progress = c.loop.now, progress
	case moved < 0: // the kernel's figure includes its overhead
		u.progress = progress
	}
}

// An orphan is the socket of a closed connection whose peer has yet to take much output. Closing it
// would free nothing, and the loop could then neither measure nor shed that memory.
type orphan struct {
	socket   meteredSocket
	output   int
	closedAt Time
	since    Time // of its last progress
}

// closeSocket closes c's socket or keeps it as an orphan, and stops counting it as c's.
func (c *Conn) closeSocket(reset bool) {
	l := c.loop
	c.setBuffered(0, 0)
	kept := false
	if !reset && c.sent >= minOrphan && l.meter.budget != nil {
		kept = l.adoptOrphan(c.socket)
	}
	if !kept {
		c.socket.Close(reset)
	}
}

// adoptOrphan keeps a socket as an orphan if it has enough output, and reports whether it did.
func (l *Loop) adoptOrphan(s Socket) bool {
	socket, ok := s.(meteredSocket)
	if !ok {
		return false
	}
	_, output := socket.buffered()
	if output < minOrphan {
		return false
	}
	socket.CloseWrite()
	l.meter.orphans = append(l.meter.orphans, &orphan{socket, output, l.now, l.now})
	l.meter.queued += int64(output)
	l.reportKernelMemory()
	l.sweepSoon()
	return true
}

func (l *Loop) sweepOrphans() {
	m := &l.meter
	m.orphans = slices.DeleteFunc(m.orphans, func(o *orphan) bool {
		if o.socket != nil {
			l.measureOrphan(o)
		}
		return o.socket == nil
	})
}

func (l *Loop) measureOrphan(o *orphan) {
	input, output := o.socket.buffered()
	if output < o.output {
		o.since = l.now
	}
	l.meter.queued += int64(output - o.output)
	o.output = output
	// Closing on unread input sends a reset, as it would have without the wait.
	if output == 0 || input > 0 || l.now.Sub(o.closedAt) >= orphanTime {
		l.closeOrphan(o, false)
	}
}

func (l *Loop) closeOrphan(o *orphan, reset bool) {
	if o.socket != nil {
		o.socket.Close(reset)
		l.meter.queued -= int64(o.output)
		o.socket, o.output = nil, 0
	}
}
