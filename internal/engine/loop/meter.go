package loop

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/memory"
)

const (
	// bytesPerInputByte is about the most memory that one byte of input can cause to be allocated, as in a
	// header block of many tiny fields. readCost stands for what any read can, such as a request's state.
	bytesPerInputByte = 256
	readCost          = 256
	// minAllowance is the input between two checks of a budget that has no headroom.
	minAllowance = 16 << 10

	// fillRate is the fastest that peers can fill the kernel's buffers, in bytes a nanosecond.
	fillRate = 8
	// A sweep measures all sockets. It comes sooner when little headroom is left, and takes at most a tenth of the time.
	minSweepGap, maxSweepGap = 10 * time.Millisecond, 250 * time.Millisecond
	idleSweepGap             = time.Second
	gapPerSweepCost          = 10
	// Its cost is estimated, since a clock would also count the time that other processes took.
	visitCost, measureCost = 50 * time.Nanosecond, time.Microsecond

	// tightFor keeps socket buffers small for a while after they last had to be.
	tightFor = 10 * time.Second
)

// A meter ties a loop to a memory budget. The loop checks the budget after so much input as could
// use up its headroom, so a process with memory to spare seldom does.
type meter struct {
	budget    *memory.Budget // nil on a loop without one
	loops     int64          // that share it
	headroom  int64          // the loop's share, as last seen
	allowance int64          // input until the next check
	exhausted bool           // nothing is read
	tightEnd  Time           // socket buffers are kept small until then

	queued    int64 // in the kernel, for the loop's sockets and pipes
	overhead  int64 // what those sockets take even when empty
	kernel    int64 // the sum of both, as last reported to the budget
	orphans   []*orphan
	sweeper   Timer
	sweptAt   Time
	sweepCost time.Duration
}

// UseBudget makes the loops keep to a budget. Near its limit they close client connections.
func (g *Group) UseBudget(budget *memory.Budget) {
	g.Each(func(l *Loop) { l.useBudget(budget, len(g.Loops)) })
	budget.Watch(consumer{g})
}

func (l *Loop) useBudget(budget *memory.Budget, loops int) {
	l.meter = meter{budget: budget, loops: int64(loops), headroom: budget.Headroom() / int64(loops)}
	l.meter.sweeper.Init(l, l.sweep)
	l.meter.sweeper.NotATimeout()
}

// Admit reports whether there is memory for a new request. The caller refuses one for which there is not.
func (l *Loop) Admit() bool {
	budget := l.meter.budget
	if budget == nil {
		return true
	}
	if l.meter.headroom == 0 { // one read can hold many requests
		budget.Check()
	}
	return budget.Admit()
}

// Headroom is how much memory may still go on what is merely useful, such as an encoder or a large window.
func (l *Loop) Headroom() int64 {
	if l.meter.budget == nil {
		return math.MaxInt64
	}
	return l.meter.budget.Headroom()
}

// HeadroomShare is the Headroom of one loop, for what every loop keeps of its own.
func (l *Loop) HeadroomShare() int64 { return l.Headroom() / max(l.meter.loops, 1) }

// readAheadLimit is how much input a turn may read before it has seen what any of it costs.
func (l *Loop) readAheadLimit() int {
	m := &l.meter
	switch {
	case m.budget == nil:
		return arenaSize
	case m.headroom == 0, m.exhausted:
		return 0
	default:
		return int(min(arenaSize, readSize+m.allowance))
	}
}

// meterInput counts a read, or a new socket, against the allowance.
func (l *Loop) meterInput(n int) { l.meter.allowance -= int64(n + readCost) }

// checkBudgetIfDue is called once input has been handled. Right after the read, a check would not yet
// see the memory that the input costs.
func (l *Loop) checkBudgetIfDue() {
	if l.meter.allowance < 0 {
		l.checkBudget()
	}
}

func (l *Loop) checkBudget() {
	m := &l.meter
	m.allowance = math.MaxInt64
	if m.budget == nil {
		return
	}
	m.budget.Check()
	l.followBudget()
	m.allowance -= int64(len(l.ahead)) // read, but not yet handled
	l.sweepSoon()
}

// followBudget acts on the budget's latest figures.
func (l *Loop) followBudget() {
	m := &l.meter
	m.headroom = m.budget.Headroom() / m.loops
	l.readLimit = readSize
	if m.headroom == 0 {
		l.readLimit = smallReadSize
	}
	m.allowance = min(m.allowance, max(m.headroom/bytesPerInputByte, minAllowance))
	if m.budget.Tight() {
		m.tightEnd = l.now.Add(tightFor)
	}
	wasExhausted := m.exhausted
	m.exhausted = m.budget.Level() == memory.Exhausted
	if wasExhausted && !m.exhausted {
		for c := range l.conns {
			if c.phase == open || c.phase == handshaking {
				c.markReady()
			}
		}
	}
}

func (l *Loop) tight() bool { return l.now < l.meter.tightEnd }

// mustWaitForMemory reports whether c is left unread for now. followBudget makes it ready again.
func (c *Conn) mustWaitForMemory() bool {
	return c.loop.meter.exhausted && c.err == nil && (c.phase == open || c.phase == handshaking)
}

func (l *Loop) conns(yield func(*Conn) bool) {
	for i := 0; i < len(l.slots); i++ {
		if c, ok := l.slots[i].owner.(*Conn); ok && !yield(c) {
			return
		}
	}
}

// sweepSoon has the sockets measured before their peers could have filled the headroom.
func (l *Loop) sweepSoon() {
	m := &l.meter
	gap := min(max(time.Duration(m.budget.Headroom()/fillRate), minSweepGap), maxSweepGap)
	due := m.sweptAt.Add(max(gap, gapPerSweepCost*m.sweepCost))
	if !m.sweeper.Pending() || due < m.sweeper.due {
		m.sweeper.SetAt(due)
	}
}

// sweep brings the kernel's figure up to date, and notes which connections have made progress.
func (l *Loop) sweep() {
	m := &l.meter
	before := m.kernel
	m.sweptAt = l.now
	m.sweepCost = 0
	for c := range l.conns {
		if c.mayHoldKernelMemory() {
			c.measure()
			m.sweepCost += measureCost
		}
		m.sweepCost += visitCost
		c.noteProgress()
	}
	l.sweepOrphans()
	m.overhead = int64(l.Sockets()+len(m.orphans)) * socketCost
	l.reportKernelMemory()
	m.budget.Check()
	l.followBudget()

	m.sweeper.Set(max(idleSweepGap, gapPerSweepCost*gapPerSweepCost*m.sweepCost))
	if m.kernel > before+probeEvery || m.exhausted || len(m.orphans) > 0 {
		l.sweepSoon()
	}
}

// reportKernelMemory tells the budget how the kernel's memory for this loop has changed.
func (l *Loop) reportKernelMemory() {
	m := &l.meter
	if total := m.queued + m.overhead; total != m.kernel {
		m.budget.AddKernel(total - m.kernel)
		m.kernel = total
	}
}
