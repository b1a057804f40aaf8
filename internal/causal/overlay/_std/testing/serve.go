package testing

import (
	"time"
	_ "unsafe" // for go:linkname
)

//go:linkname causalRequestedIterations
func causalRequestedIterations() (iterations int64)

//go:linkname causalReportIterations
func causalReportIterations(name string, iterations, ns int64)

// causalLaunch replaces launch. It runs the benchmark whenever the profiler asks, until it fails.
func (b *B) causalLaunch() {
	defer func() { b.signal <- true }()
	for !b.Failed() {
		n := causalRequestedIterations()
		if n == 0 {
			time.Sleep(time.Millisecond)
			continue
		}
		b.benchTime = durationOrCountFlag{n: int(n)}
		b.runN(int(n))
		if !b.Failed() {
			causalReportIterations(b.name, n, int64(b.duration))
		}
	}
}
