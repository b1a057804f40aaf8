// The program's system calls are timed, since no sample falls in the kernel. Each is also a sync point.

package runtime

import (
	"internal/runtime/atomic"
	_ "unsafe" // for go:linkname
)

//go:nosplit
func causalEnterCall() {
	if getg().m.causal.sampled {
		systemstack(causalEnterCallNow)
	}
}

func causalEnterCallNow() {
	t := &getg().m.causal
	t.updating = true
	t.segments++
	t.endSegment()
	t.catchUp(false)
	t.lap()
	t.callBegan, t.site = t.lastLap, 0
	t.updating = false
}

//go:nosplit
func causalExitCall() {
	if getg().m.causal.sampled {
		systemstack(causalExitCallNow)
	}
}

func causalExitCallNow() {
	gp := getg().m.curg
	t := &gp.m.causal
	if t.callBegan == 0 { // one of the runtime's own waits, which is idle time
		t.delay = max(t.delay, causalDelay())
		return
	}
	t.updating = true
	spent := t.lap()
	var frames [causalMaxFrames]uintptr
	frames[0] = gp.syscallpc - 1
	n := 1 + causalCallers(gp, gp.syscallbp, frames[1:])
	// The innermost frames are the same for every read or write.
	t.endCall(gp, spent, frames[:n], frames[min(n, causalSiteFrames):n])
}

// causalRawCall makes and times a raw system call, of which the scheduler is not told. It returns made == false, and
// leaves the call to its caller, if the call is already being timed or is in the child of a fork. There the thread is
// locked, and its counters are the parent's.
//
//go:linkname causalRawCall syscall.causalRawCall
//go:nosplit
func causalRawCall(number, a, b, c, d, e, f uintptr) (r1, r2, errno uintptr, made bool) {
	gp := getg()
	t := &gp.m.causal
	if !t.sampled {
		return
	}
	if number == causalSysEpollWait || number == causalSysEpollPwait || number == causalSysEpollPwait2 {
		atomic.Xadd64(&causalShared.ownPolls, 1)
	}
	if t.callBegan != 0 || gp != gp.m.curg || gp.m.locks != 0 {
		return
	}
	systemstack(causalEnterCallNow)
	r1, r2, errno = causalsys.Syscall6(number, a, b, c, d, e, f)
	t.frame = getfp()
	systemstack(causalExitRawCall)
	return r1, r2, errno, true
}

func causalExitRawCall() {
	gp := getg().m.curg
	t := &gp.m.causal
	t.updating = true
	spent := t.lap()
	var frames [causalMaxFrames]uintptr
	n := causalCallers(gp, t.frame, frames[:])
	t.endCall(gp, spent, frames[:n], frames[:n])
}

// endCall accounts for the CPU time of a call, and ends the update. The frames of site name the segment that follows.
func (t *causalThread) endCall(gp *g, spent int64, frames, site []uintptr) {
	t.callTime += spent
	if t.callTime >= causalShared.period {
		causalRecord(t.callTime, frames)
		t.callTime = 0
	}
	if inTarget := spent * causalFraction(frames) / causalFractionOne; inTarget > 0 {
		atomic.Xaddint64(&causalShared.inTarget, inTarget)
		t.credit(inTarget)
	}
	// The disk or the other process was not delayed during the wait, so the thread pauses now instead.
	if !gp.causal.polled && t.lastLap-t.callBegan-spent > causalOversleep {
		t.catchUp(true)
	}
	t.callBegan, gp.causal = 0, causalGoroutine{site: causalSiteOf(site)}
	t.beginSegment(gp)
	t.updating = false
}
