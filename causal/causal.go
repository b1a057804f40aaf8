// Package causal marks what a program is for, so that "fullbore causal" can tell which code limits it.
//
// Call [Progress] where a unit of work is finished, to learn what would raise throughput. Put [Begin] and
// [Span.End] around something that is waited for, to learn what would lower its latency.
//
// The markers can stay in production code. Unless the program was built by "fullbore causal", each is one
// comparison and allocates nothing. All are safe for concurrent use.
//
// A name should be a constant. The profiler keeps the first 64 names, and tells them apart by their first 96 bytes.
package causal

import _ "unsafe" // for go:linkname

// The profiler's build of the runtime defines these same symbols, and fills them in. Programs outlive the
// profiler's releases, so their names and types cannot change.

//go:linkname progress fullbore_causal.progress
var progress func(name string)

//go:linkname begin fullbore_causal.begin
var begin func(name string) Span

//go:linkname end fullbore_causal.end
var end func(Span)

// Progress marks that one unit of the named work is finished.
func Progress(name string) {
	if progress != nil {
		progress(name)
	}
}

// A Span is a latency being measured. It may be copied, and may end on another goroutine than it began on.
// One that never ends is not counted, and the zero Span does nothing.
type Span struct {
	point uintptr
	_     int64 // when it began, which only the runtime reads
}

// Begin starts a span of the named latency.
func Begin(name string) (span Span) {
	if begin != nil {
		span = begin(name)
	}
	return
}

// End finishes the span. Call it once.
func (s Span) End() {
	if s.point != 0 {
		end(s)
	}
}
