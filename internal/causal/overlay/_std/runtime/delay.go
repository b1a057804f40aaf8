// Each thread has a virtual clock: the real one, less the thread's delay. The time that the target would save is added
// to the delay of the thread that ran it; this is called crediting the thread. The largest delay is the global delay.
// Every other thread must catch up with it by pausing, at the latest before it does anything that another thread could
// observe. So the virtual clocks agree wherever it matters.
//
// Much of this runs in a signal handler or without a P: it cannot allocate, store a pointer to the heap, or grow a stack.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

const (
	// A pause shorter than causalMinPause is put off. One shorter than causalShortPause is made with sampling left on,
	// since turning it off would take much of that time. All times here are nanoseconds.
	causalMinPause, causalShortPause = 2_000, 50_000
	// Over a time shorter than causalShortWait, a thread is assumed to have stayed on its processor.
	causalShortWait = 30_000
	// causalOversleep is how late the kernel may wake a thread. So much of a wait is spent spinning.
	causalOversleep = 120_000
)

// causalShared is nil in a program that the profiler did not start.
var causalShared *causalPage

// causalGoroutine is a field of g.
type causalGoroutine struct {
	// site is a hash of the stack at its last sync point.
	site uint32
	// polled says that its next system call is on a descriptor that never blocks.
	polled bool
}

// causalThread is a field of m.
type causalThread struct {
	// sampled is set from the first goroutine that the thread runs. Until then it is never paused.
	sampled bool
	// updating keeps the thread's own signal handler out.
	updating         bool
	event            int32
	core             uint32
	delay, idleSince int64
	// callBegan is the real time at which the system call began, if the thread is in one.
	callBegan int64
	// lastLap is the real time of the last call of lap.
	lastLap int64
	// cpuLag is the real time less the thread's CPU time, as it was at the real time lagTaken.
	cpuLag, lagTaken int64

	// site identifies where the current segment began. expected is the fraction of it that is credited as it runs.
	site     uint32
	expected int64
	// overcredited is CPU time that was credited and proved not to be the target's. Later credit makes up for it.
	overcredited int64
	// segments is about twice the number of segments in a sampling period. If there are too many, tooManySegments is set, and
	// segments are not tracked.
	segments        uint32
	tooManySegments bool
	// frame is the argument of causalSyncPointNow and causalExitRawCall.
	frame uintptr

	// callTime adds up CPU time in system calls until it is enough for a record.
	callTime int64
}

func init() {
	var head [3]uint64 // magic, text, textSize
	n, _ := causalSyscall(causalSysPread, causalPageFD, uintptr(unsafe.Pointer(&head)), unsafe.Sizeof(head), 0)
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

// causalAtomicMax makes *word at least value, and returns what it then is.
//
//go:nosplit
func causalAtomicMax(word *int64, value int64) int64 {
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

// credit credits the thread for CPU time in the target.
func (t *causalThread) credit(spent int64) {
	spent, t.overcredited = max(spent-t.overcredited, 0), max(t.overcredited-spent, 0)
	if saved := spent * atomic.Loadint64(&causalShared.speedup) / causalFractionOne; saved > 0 {
		core := &causalCores[t.core].delay
		t.delay = max(t.delay, atomic.Loadint64(core)) + saved
		causalAtomicMax(core, t.delay)
		causalAtomicMax(&causalShared.delay, t.delay)
	}
}

// causalCores has the delay of each processor. A pause holds back all threads that share a processor, so only one of them
// has to make it.
var causalCores [1024]struct {
	delay int64
	_     [56]byte
}

func (t *causalThread) findCore() {
	causalSyscall(causalSysGetcpu, uintptr(unsafe.Pointer(&t.core)), 0, 0, 0)
	t.core %= uint32(len(causalCores))
}

// countIdleTime counts the thread's idle time as a pause, until its delay reaches upTo. Idle time is never saved for later.
func (t *causalThread) countIdleTime(upTo int64) {
	if t.idleSince != 0 {
		now := nanotime1()
		t.delay = max(t.delay, min(t.delay+now-t.idleSince, upTo))
		t.idleSince = now
	}
}

// catchUp pauses the thread until it has caught up with the global delay. A thread that holds a processor spins: if it slept,
// it would lend the processor to others, and wake late. A thread that was blocked gets no credit for the pauses that its
// processor made meanwhile.
func (t *causalThread) catchUp(wasBlocked bool) {
	if t.pauseDue() < causalMinPause {
		return
	}
	t.lap()
	began := t.lastLap
	if causalLeader.rate != 0 && causalLeader.core == t.core {
		t.publishRate(0) // that thread has lost the processor to this one
	}
	core := &causalCores[t.core].delay
	if !wasBlocked {
		t.delay = max(t.delay, min(atomic.Loadint64(core), causalDelay()))
	}
	long := causalDelay()-t.delay >= causalShortPause
	if long {
		t.ioctlEvent(causalEventDisable) // so that samples stay evenly spread over the time spent working
	}
	var longestPause int64
	for due := causalDelay() - t.delay; ; due = causalDelay() - t.delay {
		longestPause = max(longestPause, due)
		left := due - (nanotime1() - began)
		if left <= 0 {
			break
		}
		if wasBlocked && left > 2*causalOversleep {
			usleep(uint32(min(left-causalOversleep, 1e8) / 1000))
		}
	}
	if long {
		t.ioctlEvent(causalEventEnable)
	}
	// CPU time beyond the pause counts towards the next one. Time lost to another process does not, since the baseline
	// loses it too.
	t.delay += max(t.lap(), longestPause)
	if !wasBlocked {
		causalAtomicMax(core, min(t.delay, causalDelay()))
	}
	if t.idleSince != 0 {
		t.idleSince = t.lastLap
	}
}

// pauseDue returns how long the thread must pause to catch up with the global delay.
func (t *causalThread) pauseDue() int64 {
	delay := causalDelay()
	t.countIdleTime(delay)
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

// causalPark replaces notesleep where a thread parks. The time it takes to wake is not idle, since work waits for it.
//
//go:nosplit
func causalPark(n *note) {
	causalIdle()
	notesleep(n)
	if t := &getg().m.causal; t.sampled {
		t.updating = true
		t.countIdleTime(atomic.Loadint64(&causalDelayAtWake))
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
	t.endSegment()
	if t.idleSince != 0 {
		t.countIdleTime(causalDelay())
		t.idleSince = 0
	}
	t.segments++
	t.beginSegment(gp)
	t.updating = false
}

// causalLatest is the latest time that the program has been told.
var causalLatest struct {
	_    [64]byte
	time int64
	_    [64]byte
}

// causalNanotime is the program's virtual clock. It stands still where a growing delay would turn it back.
//
//go:nosplit
func causalNanotime() int64 {
	if causalShared == nil {
		return nanotime1()
	}
	now := nanotime1()
	return causalAtomicMax(&causalLatest.time, now-causalDelay())
}

// causalNow moves only the monotonic reading. Dates stay true, since other machines compare them with their own.
func causalNow() (sec int64, nsec int32, mono int64) {
	sec, nsec, mono = time_now()
	if causalShared != nil {
		mono = causalAtomicMax(&causalLatest.time, mono-causalDelay())
	}
	return sec, nsec, mono
}

// causalSleep shortens a sleep by the time that causalNanotime is ahead because it stood still.
func causalSleep(ns int64) int64 {
	if causalShared == nil || ns <= 0 {
		return ns
	}
	causalSyncPoint()
	ahead := atomic.Loadint64(&causalLatest.time) - (nanotime1() - causalDelay())
	return max(ns-max(ahead, 0), 1)
}
