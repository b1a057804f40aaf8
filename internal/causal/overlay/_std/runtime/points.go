// The markers of package causal, and a benchmark's runs, are counted in the shared memory.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

// causalSpan is causal.Span.
type causalSpan struct {
	point uintptr
	began int64
}

//go:linkname causalProgressHook fullbore_causal.progress
var causalProgressHook = causalProgress

//go:linkname causalBeginHook fullbore_causal.begin
var causalBeginHook = causalBegin

//go:linkname causalEndHook fullbore_causal.end
var causalEndHook = causalEnd

var causalPointsLock mutex

// causalFindPoint returns nil if there is no room for another point.
func causalFindPoint(kind uint64, name string) *causalPoint {
	if causalShared == nil {
		return nil
	}
	name = name[:min(len(name), len(causalPoint{}.name))]
	for i := range causalShared.points {
		point := &causalShared.points[i]
		if atomic.Load64(&point.named) == 0 {
			lock(&causalPointsLock)
			if point.named == 0 {
				point.kind, point.length = kind, uint64(copy(point.name[:], name))
				atomic.Store64(&point.named, 1)
			}
			unlock(&causalPointsLock)
		}
		if point.kind == kind && unsafe.String(&point.name[0], point.length) == name {
			return point
		}
	}
	return nil
}

// causalThreadTime reads the calling thread's own clock.
//
//go:nosplit
func causalThreadTime() int64 {
	causalSyncPoint()
	now := nanotime1()
	if t := &getg().m.causal; t.sampled {
		return now - t.delay
	}
	return now - causalDelay()
}

func causalProgress(name string) {
	if point := causalFindPoint(causalThroughput, name); point != nil {
		atomic.Storeint64(&point.time, causalThreadTime())
		atomic.Xadd64(&point.count, 1)
	}
}

func causalBegin(name string) causalSpan {
	point := causalFindPoint(causalLatency, name)
	if point == nil {
		return causalSpan{}
	}
	return causalSpan{uintptr(unsafe.Pointer(point)), causalThreadTime()}
}

func causalEnd(span causalSpan) {
	point := (*causalPoint)(unsafe.Pointer(span.point))
	atomic.Xaddint64(&point.time, causalThreadTime()-span.began)
	atomic.Xadd64(&point.count, 1)
}

//go:linkname causalRequestedIterations testing.causalRequestedIterations
func causalRequestedIterations() (iterations int64) {
	return atomic.Loadint64(&causalShared.iterations)
}

//go:linkname causalReportIterations testing.causalReportIterations
func causalReportIterations(name string, iterations, ns int64) {
	if point := causalFindPoint(causalIterations, name); point != nil {
		atomic.Xaddint64(&point.time, ns)
		atomic.Xadd64(&point.count, iterations)
	}
	atomic.Storeint64(&causalShared.iterations, 0)
}
