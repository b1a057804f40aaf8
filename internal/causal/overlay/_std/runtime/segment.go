// A sample alone would credit a whole period at one moment. If goroutines synchronise more often than that, such jumps
// add waiting that a real speed-up would not. So a goroutine's work is cut into segments, from one sync point to the
// next. A sync point is an operation that another goroutine could observe.
//
// The samples show, for each starting site, what fraction of a segment is in the target. That fraction is credited while
// the segment runs, and a sample adds only the difference from it. The sum is right however wrong the fraction is.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

const (
	// causalMaxSegments is how many segments are tracked in a sampling period. It keeps their overhead near 1%.
	causalMaxSegments = 100
	// causalSiteFrames is how many frames identify a site.
	causalSiteFrames = 6
)

// causalLeader publishes the growing delay of the thread that last began a segment in the target. Other threads extrapolate
// the global delay from it. It is a seqlock.
var causalLeader struct {
	_ [64]byte
	// version is odd during a change. Nobody waits for that, since its writer may be the interrupted thread.
	version            uint32
	thread             uintptr
	core               uint32
	delay, since, rate int64
	_                  [64]byte
}

// causalDelay returns the global delay: the most that any thread's clock is behind the real one at this moment.
//
//go:nosplit
func causalDelay() int64 {
	lead, delay := &causalLeader, atomic.Loadint64(&causalShared.delay)
	version, rate := atomic.Load(&lead.version), atomic.Loadint64(&lead.rate)
	if rate == 0 || version%2 != 0 {
		return delay
	}
	growing := atomic.Loadint64(&lead.delay) + min(nanotime1()-atomic.Loadint64(&lead.since), causalShared.period)*rate/causalFractionOne
	if atomic.Load(&lead.version) != version {
		return delay
	}
	return max(delay, growing)
}

// publishRate publishes that the thread's delay now grows at rate, a fraction of causalFractionOne. A rate of 0 withdraws that.
func (t *causalThread) publishRate(rate int64) {
	lead := &causalLeader
	if version := atomic.Load(&lead.version); version%2 == 0 && atomic.Cas(&lead.version, version, version+1) {
		lead.thread = uintptr(unsafe.Pointer(t))
		lead.core = t.core
		lead.delay = t.delay
		lead.since = t.lastLap
		lead.rate = rate
		atomic.Store(&lead.version, version+2)
	}
}

// lap returns the thread's CPU time since the last call. Reading CPU time is a system call, so over a short time the real
// time is used instead.
func (t *causalThread) lap() int64 {
	now := nanotime1()
	spent := now - t.lastLap
	if now-t.lagTaken > causalShortWait {
		lag := now - causalThreadCPU()
		spent -= max(lag-t.cpuLag, 0)
		t.cpuLag, t.lagTaken = lag, now
		t.findCore()
	}
	t.lastLap = now
	return max(spent, 0)
}

// endSegment credits the part of the segment that has not been credited yet.
func (t *causalThread) endSegment() {
	if t.expected == 0 {
		return
	}
	t.credit(t.lap() * t.expected / causalFractionOne)
	t.expected = 0
	if causalLeader.thread == uintptr(unsafe.Pointer(t)) {
		t.publishRate(0)
	}
}

// beginSegment starts a segment of a goroutine's work. gp may be nil.
func (t *causalThread) beginSegment(gp *g) {
	t.site = 0
	if gp == nil || t.tooManySegments || t.callBegan != 0 {
		return
	}
	t.site = uint32(causalHash(uint64(gp.causal.site), uint64(gp.startpc))>>32) | 1
	site := t.siteCounts()
	if fraction := site.inTarget / max(site.samples, 1); fraction >= causalFractionOne/2 {
		t.expected = min(fraction, causalFractionOne)
		t.lap()
		if rate := t.expected * atomic.Loadint64(&causalShared.speedup) / causalFractionOne; rate > 0 && t.overcredited < causalShortPause {
			t.publishRate(rate)
		}
	}
}

func (t *causalThread) siteCounts() *causalSite {
	return &causalShared.sites[t.site/2%uint32(len(causalShared.sites))]
}

// sample ends the segment, and corrects its credit by what fraction of the time was found to be the target's.
func (t *causalThread) sample(spent, fraction int64) {
	atomic.Xaddint64(&causalShared.inTarget, spent*fraction/causalFractionOne)
	if t.site != 0 {
		site := t.siteCounts()
		atomic.Xaddint64(&site.samples, 1)
		atomic.Xaddint64(&site.inTarget, fraction)
	}
	t.overcredited += spent * t.expected / causalFractionOne
	t.overcredited -= spent * fraction / causalFractionOne
	t.endSegment()
	t.credit(0)
	t.tooManySegments, t.segments = t.segments > 2*causalMaxSegments, t.segments/2
}

func causalSiteOf(frames []uintptr) (site uint32) {
	for _, pc := range frames[:min(len(frames), causalSiteFrames)] {
		site = site*31 + uint32(pc)
	}
	return site
}

// causalSyncPoint is a sync point. It is called before any operation that another goroutine could observe.
//
//go:nosplit
func causalSyncPoint() {
	t := &getg().m.causal
	if !t.sampled {
		return
	}
	t.segments++
	if !t.tooManySegments || atomic.Loadint64(&causalShared.delay)-t.delay >= causalMinPause {
		t.frame = getfp()
		systemstack(causalSyncPointNow)
	}
}

func causalSyncPointNow() {
	gp, t := getg().m.curg, &getg().m.causal
	if t.updating {
		return
	}
	t.updating = true
	t.endSegment()
	t.catchUp(false)
	if gp != nil {
		// On the system stack there are no frames, and the goroutine is still where it last was.
		var frames [causalSiteFrames]uintptr
		if n := causalCallers(gp, t.frame, frames[:]); n > 0 {
			gp.causal.site = causalSiteOf(frames[:n])
		}
	}
	t.beginSegment(gp)
	t.updating = false
}

//go:linkname causalSyncPointForSync sync.causalSyncPoint
func causalSyncPointForSync() { causalSyncPoint() }

// causalSchedule is called when a thread leaves a goroutine.
func causalSchedule() {
	t := &getg().m.causal
	t.updating = true
	t.endSegment()
	t.site, t.updating = 0, false
}

// causalWakeThread replaces futexwakeup. It keeps the kernel's work out of the segment, as no sample can correct for it.
//
//go:nosplit
func causalWakeThread(address *uint32, count uint32) {
	if causalShared == nil {
		futexwakeup(address, count)
		return
	}
	causalAtomicMax(&causalDelayAtWake, causalDelay())
	began := nanotime1()
	futexwakeup(address, count)
	if t := &getg().m.causal; t.expected != 0 {
		t.lastLap += nanotime1() - began
	}
}
