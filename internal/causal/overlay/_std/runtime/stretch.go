// A sample alone would credit a whole period at one moment. Where goroutines meet more often than that, such jumps
// add waiting that a real speed-up would not. So a goroutine's work is cut into stretches, from one point where it may
// meet another to the next, and the samples teach how much of a stretch that begins at each place is in the target.
// That fraction is credited as the stretch runs, and a sample adds only what it finds above or below it. The
// sum is right however wrong the fraction is.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

const (
	// causalMostStretches in a period keeps the cost of following them near a hundredth.
	causalMostStretches = 100
	// causalSiteFrames tell places apart.
	causalSiteFrames = 6
)

// causalLead lets others see the credit of the latest thread to begin a stretch in the target, as it grows.
var causalLead struct {
	_ [64]byte
	// version is odd during a change. Nobody waits for that, since its writer may be the interrupted thread.
	version            uint32
	thread             uintptr
	core               uint32
	delay, since, rate int64
	_                  [64]byte
}

// causalDelay is the most that any thread's clock is behind the real one at this moment.
//
//go:nosplit
func causalDelay() int64 {
	lead, delay := &causalLead, atomic.Loadint64(&causalShared.delay)
	version, rate := atomic.Load(&lead.version), atomic.Loadint64(&lead.rate)
	if rate == 0 || version%2 != 0 {
		return delay
	}
	growing := atomic.Loadint64(&lead.delay) + min(nanotime1()-atomic.Loadint64(&lead.since), causalShared.period)*rate/causalWhole
	if atomic.Load(&lead.version) != version {
		return delay
	}
	return max(delay, growing)
}

func (t *causalThread) lead(rate int64) {
	lead := &causalLead
	if version := atomic.Load(&lead.version); version%2 == 0 && atomic.Cas(&lead.version, version, version+1) {
		lead.thread = uintptr(unsafe.Pointer(t))
		lead.core = t.core
		lead.delay = t.delay
		lead.since = t.lapped
		lead.rate = rate
		atomic.Store(&lead.version, version+2)
	}
}

// lap returns the thread's CPU time since the last lap. Reading that is a system call, so a short time is taken as it is.
func (t *causalThread) lap() int64 {
	now := nanotime1()
	spent := now - t.lapped
	if now-t.lagTaken > causalShortWait {
		lag := now - causalThreadCPU()
		spent -= max(lag-t.cpuLag, 0)
		t.cpuLag, t.lagTaken = lag, now
		t.findCore()
	}
	t.lapped = now
	return max(spent, 0)
}

// endStretch credits what has not been yet.
func (t *causalThread) endStretch() {
	if t.expected == 0 {
		return
	}
	t.save(t.lap() * t.expected / causalWhole)
	t.expected = 0
	if causalLead.thread == uintptr(unsafe.Pointer(t)) {
		t.lead(0)
	}
}

// beginStretch goes on with a goroutine's work, if there is one.
func (t *causalThread) beginStretch(gp *g) {
	t.site = 0
	if gp == nil || t.crowded || t.callBegan != 0 {
		return
	}
	t.site = uint32(causalName(uint64(gp.causal.site), uint64(gp.startpc))>>32) | 1
	site := t.siteCounts()
	if fraction := site.inTarget / max(site.samples, 1); fraction >= causalWhole/2 {
		t.expected = min(fraction, causalWhole)
		t.lap()
		if rate := t.expected * atomic.Loadint64(&causalShared.speedup) / causalWhole; rate > 0 && t.overdrawn < causalSmallDebt {
			t.lead(rate)
		}
	}
}

func (t *causalThread) siteCounts() *causalSite {
	return &causalShared.sites[t.site/2%uint32(len(causalShared.sites))]
}

// sample ends the stretch, and corrects its credit by what fraction of the time was found to be the target's.
func (t *causalThread) sample(spent, fraction int64) {
	atomic.Xaddint64(&causalShared.inTarget, spent*fraction/causalWhole)
	if t.site != 0 {
		site := t.siteCounts()
		atomic.Xaddint64(&site.samples, 1)
		atomic.Xaddint64(&site.inTarget, fraction)
	}
	t.overdrawn += spent * t.expected / causalWhole
	t.overdrawn -= spent * fraction / causalWhole
	t.endStretch()
	t.save(0)
	t.crowded, t.stretches = t.stretches > 2*causalMostStretches, t.stretches/2
}

func causalSiteOf(frames []uintptr) (site uint32) {
	for _, pc := range frames[:min(len(frames), causalSiteFrames)] {
		site = site*31 + uint32(pc)
	}
	return site
}

// causalMeet comes before whatever another goroutine could see.
//
//go:nosplit
func causalMeet() {
	t := &getg().m.causal
	if !t.sampled {
		return
	}
	t.stretches++
	if !t.crowded || atomic.Loadint64(&causalShared.delay)-t.delay >= causalLeastDebt {
		t.frame = getfp()
		systemstack(causalMeetNow)
	}
}

func causalMeetNow() {
	gp, t := getg().m.curg, &getg().m.causal
	if t.updating {
		return
	}
	t.updating = true
	t.endStretch()
	t.pay(false)
	if gp != nil {
		// On the system stack there are no frames, and the goroutine is still where it last was.
		var frames [causalSiteFrames]uintptr
		if n := causalCallers(gp, t.frame, frames[:]); n > 0 {
			gp.causal.site = causalSiteOf(frames[:n])
		}
	}
	t.beginStretch(gp)
	t.updating = false
}

//go:linkname causalMeetForSync sync.causalMeet
func causalMeetForSync() { causalMeet() }

// causalSchedule is called when a thread leaves a goroutine.
func causalSchedule() {
	t := &getg().m.causal
	t.updating = true
	t.endStretch()
	t.site, t.updating = 0, false
}

// causalWakeThread stands for futexwakeup. It keeps the kernel's work out of the stretch, as no sample can correct for it.
//
//go:nosplit
func causalWakeThread(address *uint32, count uint32) {
	if causalShared == nil {
		futexwakeup(address, count)
		return
	}
	causalRaise(&causalDelayAtWake, causalDelay())
	began := nanotime1()
	futexwakeup(address, count)
	if t := &getg().m.causal; t.expected != 0 {
		t.lapped += nanotime1() - began
	}
}
