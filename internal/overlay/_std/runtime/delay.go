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
	// causalLeastDebt is about what a payment costs. Less is left owing.
	causalLeastDebt = 4_000
	// causalOversleep is how late the kernel may wake a thread. So much of a wait is spent spinning.
	causalOversleep = 120_000
)

// causalShared is nil in a program that the profiler did not start.
var causalShared *causalPage

// causalThread is a field of m.
type causalThread struct {
	// sampled is set from the first goroutine that the thread runs. Until then it neither owes nor pays.
	sampled bool
	// updating keeps the thread's own signal handler out.
	updating  bool
	event     int32
	delay     int64
	idleSince int64
	// callBegan is the real time at which the system call began, and cpuLag that less the thread's CPU time,
	// as it was at lagTaken.
	callBegan, cpuLag, lagTaken int64
	// These are weights that are too small yet for a record.
	callTime, allocated int64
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
	systemstack(causalExecute)
	atomic.Store64(&causalShared.started, 1)
}

//go:nosplit
func causalDelay() int64 { return atomic.Loadint64(&causalShared.delay) }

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

// save credits the thread with a fraction of some CPU time that it spent.
func (t *causalThread) save(spent, fraction int64) {
	page := causalShared
	spent = spent * fraction / causalWhole
	if spent <= 0 {
		return
	}
	atomic.Xaddint64(&page.inTarget, spent)
	if saved := spent * atomic.Loadint64(&page.speedup) / causalWhole; saved > 0 {
		core := causalCore()
		t.delay = max(t.delay, atomic.Loadint64(core)) + saved
		causalRaise(core, t.delay)
		causalRaise(&page.delay, t.delay)
	}
}

// causalCores has the delay of each processor. Threads that take turns on one are held back together, so only one of them pays.
var causalCores [1024]struct {
	delay int64
	_     [56]byte
}

func causalCore() *int64 {
	var cpu uint32
	causalCall(causalSysGetcpu, uintptr(unsafe.Pointer(&cpu)), 0, 0, 0)
	return &causalCores[cpu%uint32(len(causalCores))].delay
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
	t.rest(causalDelay())
	t.delay = max(t.delay, atomic.Loadint64(&causalShared.floor))
	if causalDelay()-t.delay < causalLeastDebt {
		return
	}
	began := nanotime1()
	if !wasBlocked {
		if t.delay = max(t.delay, atomic.Loadint64(causalCore())); causalDelay()-t.delay < causalLeastDebt {
			return
		}
	}
	t.control(causalEventDisable) // so that samples stay evenly spread over the time spent working
	for {
		debt := causalDelay() - t.delay - (nanotime1() - began)
		if debt < causalLeastDebt/2 {
			break
		}
		if wasBlocked && debt > 2*causalOversleep {
			usleep(uint32(min(debt-causalOversleep, 1e8) / 1000))
		}
	}
	t.control(causalEventEnable)
	now := nanotime1()
	// Time lost to another process is no payment, since the baseline loses it too.
	t.delay = min(t.delay+now-began, causalDelay()+causalLeastDebt)
	if !wasBlocked {
		causalRaise(causalCore(), min(t.delay, causalDelay()))
	}
	if t.idleSince != 0 {
		t.idleSince = now
	}
}

// causalPay comes before whatever another goroutine could see.
//
//go:nosplit
func causalPay() {
	if t := &getg().m.causal; t.sampled && causalDelay()-t.delay >= causalLeastDebt {
		systemstack(causalPayNow)
	}
}

func causalPayNow() {
	if t := &getg().m.causal; !t.updating {
		t.updating = true
		t.pay(false)
		t.updating = false
	}
}

//go:linkname causalPayForSync sync.causalPay
func causalPayForSync() { causalPay() }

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

//go:nosplit
func causalWake() {
	if causalShared != nil {
		causalRaise(&causalDelayAtWake, causalDelay())
	}
}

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
func causalExecute() {
	t := &getg().m.causal
	switch {
	case t.idleSince != 0:
		t.updating = true
		t.rest(causalDelay())
		t.idleSince, t.updating = 0, false
	case !t.sampled && causalShared != nil:
		t.delay = causalDelay()
		t.startSampling()
	}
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
	causalPay()
	ahead := atomic.Loadint64(&causalLatest.time) - (nanotime1() - causalDelay())
	return max(ns-max(ahead, 0), 1)
}
