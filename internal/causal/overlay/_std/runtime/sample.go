// Time in user code is sampled by a perf event. That may not look into the kernel for an ordinary user, so
// calls.go times system calls instead. Allocation is sampled wherever a span of memory is handed out.

package runtime

import (
	"internal/goarch"
	"internal/runtime/atomic"
	"unsafe"
)

const (
	causalEventEnable  = 0x2400
	causalEventDisable = 0x2401

	causalMaxFrames = 256
)

// causalEventAttr is the first version of struct perf_event_attr.
type causalEventAttr struct {
	kind, size     uint32
	config, period uint64
	_, _           uint64
	flags          uint64
	_, _           uint64
}

func (t *causalThread) startSampling() {
	const (
		software, taskClock             = 1, 1
		excludeKernel, excludeHyper     = 1 << 5, 1 << 6
		anyCPU, noGroup, closeOnExec    = ^uintptr(0), ^uintptr(0), 8
		setFlags, setSignal, setOwnerEx = 4, 10, 15
		async                           = 0x2000
	)
	attr := causalEventAttr{kind: software, config: taskClock, period: uint64(causalShared.period), flags: excludeKernel | excludeHyper}
	attr.size = uint32(unsafe.Sizeof(attr))
	t.sampled, t.event = true, -1
	fd, _, errno := causalsys.Syscall6(causalSysPerfEventOpen, uintptr(unsafe.Pointer(&attr)), 0, anyCPU, noGroup, closeOnExec, 0)
	if errno != 0 {
		atomic.Store64(&causalShared.errno, uint64(errno))
		return
	}
	t.event = int32(fd)
	owner := [2]uint32{0, gettid()} // F_OWNER_TID
	causalSyscall(causalSysFcntl, fd, setOwnerEx, uintptr(unsafe.Pointer(&owner)), 0)
	causalSyscall(causalSysFcntl, fd, setSignal, _SIGPROF, 0)
	causalSyscall(causalSysFcntl, fd, setFlags, async, 0)
}

//go:nosplit
func causalThreadExit() {
	if t := &getg().m.causal; t.sampled {
		event := t.event
		*t = causalThread{}
		closefd(event)
	}
}

func (t *causalThread) ioctlEvent(request uintptr) {
	causalSyscall(causalSysIoctl, uintptr(t.event), request, 0, 0)
}

// causalSignal takes a sample, if the signal is the perf event's. The program's own CPU profile goes on working.
//
//go:nowritebarrierrec
func causalSignal(sig uint32, info *siginfo, ctxt unsafe.Pointer, gp *g) bool {
	const pollIn = 1
	c := sigctxt{info, ctxt}
	if sig != _SIGPROF || c.sigcode() != pollIn {
		return false
	}
	mp := getg().m
	t := &mp.causal
	if !t.sampled || t.updating {
		return true
	}
	var u unwinder
	switch {
	case mp.ncgo > 0 && mp.curg != nil && mp.curg.syscallpc != 0 && mp.curg.syscallsp != 0:
		u.initAt(mp.curg.syscallpc, mp.curg.syscallsp, 0, mp.curg, unwindSilentErrors)
	case mp.vdsoSP != 0:
		u.initAt(mp.vdsoPC, mp.vdsoSP, 0, gp, unwindSilentErrors|unwindJumpStack)
	default:
		u.initAt(c.sigpc(), c.sigsp(), c.siglr(), gp, unwindSilentErrors|unwindTrap|unwindJumpStack)
	}
	var frames [causalMaxFrames]uintptr
	n := 0
	for ; u.valid() && n < len(frames); u.next() {
		frames[n] = u.symPC()
		n++
	}
	spent := causalShared.period
	if t.callBegan != 0 {
		spent = t.lap() // this is C code, whose time the end of the call would count again
	}
	causalRecord(spent, frames[:n])
	t.findCore()
	t.pauseDue() // for its side effect: it brings t.delay up to date before the sample is credited
	inSegment := t.site != 0 || t.tooManySegments
	t.sample(spent, causalFraction(frames[:n]))
	if t.pauseDue() >= causalShortPause {
		t.catchUp(false)
	}
	if t.callBegan != 0 {
		t.lap()
		t.callBegan = t.lastLap
	} else if inSegment {
		t.beginSegment(mp.curg)
	}
	return true
}

func causalMark(pc uintptr) uint8 {
	page := causalShared
	if offset := uint64(pc) - page.text; offset < page.textSize {
		return *(*uint8)(add(unsafe.Pointer(page), unsafe.Sizeof(*page)+uintptr(offset)))
	}
	return 0
}

// causalFraction is how much of a stack's time is the target's. The collector works for whoever allocates, wherever it runs.
func causalFraction(frames []uintptr) int64 {
	for _, pc := range frames {
		switch mark := causalMark(pc); {
		case mark&causalInTarget != 0:
			return causalFractionOne
		case mark&causalInCollector != 0:
			own, all := atomic.Loadint64(&causalShared.allocatedInTarget), atomic.Loadint64(&causalShared.allocated)
			return min(own*causalFractionOne/max(all, 1), causalFractionOne)
		}
	}
	return 0
}

func causalRecord(spent int64, frames []uintptr) {
	page := causalShared
	if atomic.Load64(&page.recording) == 0 {
		return
	}
	size := int64(len(frames) + 2)
	end := atomic.Xaddint64(&page.recorded, size)
	if end > int64(len(page.records)) {
		return
	}
	record := page.records[end-size : end]
	record[1] = uint64(spent)
	for i, pc := range frames {
		record[2+i] = uint64(pc)
	}
	atomic.Store64(&record[0], uint64(size))
}

// causalCallers follows frame pointers for as long as they lead up the goroutine's stack.
func causalCallers(gp *g, fp uintptr, frames []uintptr) (n int) {
	for low := gp.stack.lo; fp >= low && fp+2*goarch.PtrSize <= gp.stack.hi && n < len(frames); n++ {
		frames[n] = *(*uintptr)(unsafe.Pointer(fp + goarch.PtrSize)) - 1
		low, fp = fp+1, *(*uintptr)(unsafe.Pointer(fp))
	}
	return n
}

func causalThreadCPU() int64 {
	const threadClock = 3
	var ts timespec
	causalSyscall(causalSysClockGettime, threadClock, uintptr(unsafe.Pointer(&ts)), 0, 0)
	return ts.tv_sec*1e9 + ts.tv_nsec
}

// causalAllocate counts bytes against the calling stack. It must not make that stack grow.
//
//go:nosplit
//go:noinline
func causalAllocate(bytes uintptr) {
	gp := getg()
	if !gp.m.causal.sampled || gp != gp.m.curg {
		return
	}
	fp := getfp()
	systemstack(func() {
		page := causalShared
		var frames [causalMaxFrames]uintptr
		n := causalCallers(gp, fp, frames[:])
		atomic.Xaddint64(&page.allocated, int64(bytes))
		if causalFraction(frames[:n]) == causalFractionOne {
			atomic.Xaddint64(&page.allocatedInTarget, int64(bytes))
		}
	})
}

// causalRefilled counts the free part of a span that is about to be used up.
//
//go:nosplit
func causalRefilled(s *mspan) { causalAllocate(uintptr(s.nelems-s.allocCount) * s.elemsize) }
