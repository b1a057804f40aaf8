// Each thread has a clock of its own: the real one, less the thread's delay. Time that the target saves adds to the
// delay of the thread that ran it. Every other thread then owes as much, and pays by standing still, at the latest
// before it does anything that another could see. So the threads' clocks agree wherever it matters.
//
// Much of this runs in a signal handler or without a P: it cannot allocate, store a pointer to the heap, or grow a stack.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

const (
	// causalLeastDebt is not worth paying yet. causalSmallDebt is not worth stopping the samples for, which takes a good part of that.
	causalLeastDebt, causalSmallDebt = 2_000, 50_000
	// causalShortWait is the longest time that a thread is taken not to have left its processor.
	causalShortWait = 30_000
	// causalOversleep is how late the kernel may wake a thread. So much of a wait is spent spinning.
	causalOversleep = 120_000
)

// causalShared is nil in a program that the profiler did not start.
var causalShared *causalPage

// causalGoroutine is a field of g.
type causalGoroutine struct {
	// site stands for the place where it last might have met another.
	site uint32
	// polled says that its next system call is on a descriptor that never blocks.
	polled bool
}

// causalThread is a field of m.
type causalThread struct {
	// sampled is set from the first goroutine that the thread runs. Until then it neither owes nor pays.
	sampled bool
	// updating keeps the thread's own signal handler out.
	updating         bool
	event            int32
	core             uint32
	delay, idleSince int64
	// callBegan is the real time at which the system call began, if the thread is in one.
	callBegan int64
	// lapped is the real time of the last lap. cpuLag is the real time less the thread's CPU time, as it was at lagTaken.
	lapped, cpuLag, lagTaken int64

	// site is where the stretch began, and expected the fraction of it that is credited as it runs.
	site     uint32
	expected int64
	// overdrawn is CPU time that was credited and proved not to be the target's. Later credit makes up for it.
	overdrawn int64
	// stretches is about twice their number in a period. If that is crowded, they are not followed.
	stretches uint32
	crowded   bool
	// frame is the argument of causalMeetNow and causalExitRawCall.
	frame uintptr

	// callTime is CPU time in system calls that is too little yet for a record.
	callTime int64
}

func init() {
	var head [3]uint64 // magic, text, textSize
	n, _ := causalCall(causalSysPread, causalPageFD, uintptr(unsafe.Pointer(&head)), unsafe.Sizeof(head), 0)
	if n != unsafe.Sizeof(head) || head[0] != causalMagic {
		return
	}
	const mapShared = 1
	memory, errno := mmap(nil, unsafe.Sizeof(causalPage{})+uintptr(head[2]), _PROT_READ|_PROT_WRITE, mapShared, causalPageFD, 0)
	if errno != 0 {
		throw("cannot map the profiler's memory")
	}
	closefd(causalPageFD)
	causalShared = (*causalPage)(memory)
	systemstack(func() { causalExecute(nil) })
	atomic.Store64(&causalShared.started, 1)
}

// causalRaise makes *word at least value, and returns what it then is.
//
//go:nosplit
func causalRaise(word *int64, value int64) int64 {
	for {
		old := atomic.Loadint64(word)
		if old >= value {
			return old
		}
		if atomic.Casint64(word, old, value) {
			return value
		}
	}
}

// save credits the thread for CPU time in the target.
func (t *causalThread) save(spent int64) {
	spent, t.overdrawn = max(spent-t.overdrawn, 0), max(t.overdrawn-spent, 0)
	if saved := spent * atomic.Loadint64(&causalShared.speedup) / causalWhole; saved > 0 {
		core := &causalCores[t.core].delay
		t.delay = max(t.delay, atomic.Loadint64(core)) + saved
		causalRaise(core, t.delay)
		causalRaise(&causalShared.delay, t.delay)
	}
}

// causalCores has the delay of each processor. Threads that take turns on one are held back together, so only one of them pays.
var causalCores [1024]struct {
	delay int64
	_     [56]byte
}

func (t *causalThread) findCore() {
	causalCall(causalSysGetcpu, uintptr(unsafe.Pointer(&t.core)), 0, 0, 0)
	t.core %= uint32(len(causalCores))
}

// rest counts idle time against the debt, up to the given delay. It is never saved up against a later debt.
func (t *causalThread) rest(upTo int64) {
	if t.idleSince != 0 {
		now := nanotime1()
		t.delay = max(t.delay, min(t.delay+now-t.idleSince, upTo))
		t.idleSince = now
	}
}

// pay stands still until nothing is owed. A thread that holds a processor spins: if it slept, it would lend
// the processor to others, and wake late. One that was blocked has no part in what its processor has paid meanwhile.
func (t *causalThread) pay(wasBlocked bool) {
	if t.debt() < causalLeastDebt {
		return
	}
	t.lap()
	began := t.lapped
	if causalLead.rate != 0 && causalLead.core == t.core {
		t.lead(0) // that thread has lost the processor to this one
	}
	core := &causalCores[t.core].delay
	if !wasBlocked {
		t.delay = max(t.delay, min(atomic.Loadint64(core), causalDelay()))
	}
	long := causalDelay()-t.delay >= causalSmallDebt
	if long {
		t.control(causalEventDisable) // so that samples stay evenly spread over the time spent working
	}
	var owed int64
	for debt := causalDelay() - t.delay; ; debt = causalDelay() - t.delay {
		owed = max(owed, debt)
		left := debt - (nanotime1() - began)
		if left <= 0 {
			break
		}
		if wasBlocked && left > 2*causalOversleep {
			usleep(uint32(min(left-causalOversleep, 1e8) / 1000))
		}
	}
	if long {
		t.control(causalEventEnable)
	}
	// CPU time beyond the debt is paid in advance. Time lost to another process is not, since the baseline loses it too.
	t.delay += max(t.lap(), owed)
	if !wasBlocked {
		causalRaise(core, min(t.delay, causalDelay()))
	}
	if t.idleSince != 0 {
		t.idleSince = t.lapped
	}
}

func (t *causalThread) debt() int64 {
	delay := causalDelay()
	t.rest(delay)
	t.delay = max(t.delay, atomic.Loadint64(&causalShared.floor))
	return delay - t.delay
}

// causalIdle is called when a thread has found nothing to run.
//
//go:nosplit
func causalIdle() {
	if t := &getg().m.causal; t.sampled && t.idleSince == 0 {
		t.idleSince = nanotime1()
	}
}

// causalDelayAtWake is the delay when a parked thread was last asked to run.
var causalDelayAtWake int64

// causalPark stands for notesleep where a thread parks. The time it takes to wake is not idle, since work waits for it.
//
//go:nosplit
func causalPark(n *note) {
	causalIdle()
	notesleep(n)
	if t := &getg().m.causal; t.sampled {
		t.updating = true
		t.rest(atomic.Loadint64(&causalDelayAtWake))
		t.updating = false
	}
}

// causalExecute is called when a thread is about to run a goroutine.
func causalExecute(gp *g) {
	if causalShared == nil {
		return
	}
	t := &getg().m.causal
	t.updating = true
	if !t.sampled {
		t.delay = causalDelay()
		t.startSampling()
	}
	t.endStretch()
	if t.idleSince != 0 {
		t.rest(causalDelay())
		t.idleSince = 0
	}
	t.stretches++
	t.beginStretch(gp)
	t.updating = false
}

// causalLatest is the latest time that the program has been told.
var causalLatest struct {
	_    [64]byte
	time int64
	_    [64]byte
}

// causalNanotime is the program's clock. Where a saving would turn it back, it stands still.
//
//go:nosplit
func causalNanotime() int64 {
	if causalShared == nil {
		return nanotime1()
	}
	now := nanotime1()
	return causalRaise(&causalLatest.time, now-causalDelay())
}

// causalNow moves only the monotonic reading. Dates stay true, since other machines compare them with their own.
func causalNow() (sec int64, nsec int32, mono int64) {
	sec, nsec, mono = time_now()
	if causalShared != nil {
		mono = causalRaise(&causalLatest.time, mono-causalDelay())
	}
	return sec, nsec, mono
}

// causalSleep shortens a sleep by as much as the program's clock is ahead for standing still.
func causalSleep(ns int64) int64 {
	if causalShared == nil || ns <= 0 {
		return ns
	}
	causalMeet()
	ahead := atomic.Loadint64(&causalLatest.time) - (nanotime1() - causalDelay())
	return max(ns-max(ahead, 0), 1)
}
