package testing

import (
	"time"
	_ "unsafe" // for go:linkname
)

//go:linkname causalAsked
func causalAsked() (iterations int64)

//go:linkname causalRan
func causalRan(name string, iterations, ns int64)

// causalLaunch stands for launch. It runs the benchmark whenever the profiler asks, until it fails.
func (b *B) causalLaunch() {
	defer func() { b.signal <- true }()
	for !b.Failed() {
		n := causalAsked()
		if n == 0 {
			time.Sleep(time.Millisecond)
			continue
		}
		b.benchTime = durationOrCountFlag{n: int(n)}
		b.runN(int(n))
		if !b.Failed() {
			causalRan(b.name, n, int64(b.duration))
		}
	}
}
