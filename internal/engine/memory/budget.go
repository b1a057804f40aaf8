// Package memory keeps a process within a budget. It measures what the Go runtime has taken from the
// system, adds what the kernel holds for the process, and near the limit has consumers give some up.
//
// Nothing reserves memory, so no allocation can be forgotten. Whoever takes in work calls Check now
// and then, and acts on the Level.
package memory

import (
	"log/slog"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

// A Level says how near the process is to its limit.
type Level int32

const (
	// Ample asks for nothing.
	Ample Level = iota
	// Short means that buffers should stay small, and that stalled work is being shed.
	Short
	// Full means that new requests should be refused too.
	Full
	// Exhausted means that nothing should be read, until enough work has been shed.
	Exhausted
)

// The levels begin at these percentages of the limit. The rest is for what is not measured, such as
// the program's code, and for what arrives before shedding takes effect.
const (
	shortPercent     = 65
	fullPercent      = 75
	exhaustedPercent = 82
)

// maxKernel is the most socket memory that ever counts as ample, since the kernel has a limit for the whole machine.
const maxKernel = 256 << 20

// Options configure a Budget.
type Options struct {
	// Dedicated says that the consumers are all that the process does, so the collector may be tuned for them.
	Dedicated bool
	Log       *slog.Logger
	// Heap returns the bytes that the runtime holds. Only tests set it.
	Heap func() int64
}

// A Budget is the memory that a process may use. Any goroutine may call its methods.
type Budget struct {
	options Options

	limit         atomic.Int64
	heap          atomic.Int64 // what the Go runtime holds
	kernel        atomic.Int64 // what sockets and pipes hold
	mapped        atomic.Int64 // what is mapped outside the Go heap
	collected     atomic.Int64 // the heap after the last forced collection
	level         atomic.Int32
	ceiling       atomic.Int32  // the highest Level to report; it is lowered while shedding would not help
	refused, shed atomic.Uint64 // see Stats
	cache         atomic.Pointer[Cache]

	mu         sync.Mutex // for the fields below
	system     int64      // the limit of the cgroup or the machine
	configured int64      // from SetLimit
	samples    [2]metrics.Sample
	// ownsGCLimit says that the runtime's memory limit follows the budget, as nobody else had set one.
	ownsGCLimit bool

	wake, stop chan struct{} // for the goroutine of Watch
	watching   sync.WaitGroup
}

// New makes a Budget of the system's limit. It needs Close.
func New(options Options) *Budget {
	b := &Budget{options: options, wake: make(chan struct{}, 1), stop: make(chan struct{})}
	b.samples[0].Name = "/memory/classes/total:bytes"
	b.samples[1].Name = "/memory/classes/heap/released:bytes"
	b.ownsGCLimit = options.Dedicated && debug.SetMemoryLimit(-1) == math.MaxInt64
	b.ceiling.Store(int32(Exhausted))
	b.readLimit()
	return b
}

// SetLimit lowers the budget from the system's limit. Zero undoes that. It reads no file, so a reload can
// call it while it swaps.
func (b *Budget) SetLimit(bytes int64) {
	b.mu.Lock()
	b.configured = bytes
	b.updateLimit()
	b.mu.Unlock()
	b.Check()
}

// readLimit follows the system's limit, which changes when a container is resized.
func (b *Budget) readLimit() {
	system := systemLimit()
	b.mu.Lock()
	b.system = system
	b.updateLimit()
	b.mu.Unlock()
	b.Check()
}

// updateLimit is called with mu held.
func (b *Budget) updateLimit() {
	limit := b.system
	if b.configured > 0 {
		limit = min(limit, b.configured)
	}
	b.limit.Store(limit)
	if b.ownsGCLimit {
		debug.SetMemoryLimit(b.percent(exhaustedPercent) - min(b.mapped.Load(), b.percent(targetPercent)))
	}
}

func (b *Budget) percent(n int64) int64 { return b.limit.Load() / 100 * n }

func (b *Budget) used() int64 { return b.heap.Load() + b.kernel.Load() + b.mapped.Load() }

// Level is as of the last Check or AddKernel.
func (b *Budget) Level() Level { return Level(b.level.Load()) }

// Headroom is how much more can be used before memory is Short. Until then it is at least a 32nd of the
// limit, which traffic may always use.
func (b *Budget) Headroom() int64 {
	if b.Level() >= Short {
		return 0
	}
	return max(b.percent(shortPercent)-b.used(), b.limit.Load()/minorShareDivisor)
}

// Tight reports whether the kernel's buffers should be kept small.
func (b *Budget) Tight() bool {
	return b.Level() >= Short || b.kernel.Load() >= min(b.limit.Load()/8, maxKernel)
}

// Admit reports whether there is memory for a new request, and counts a refusal.
func (b *Budget) Admit() bool {
	if b.Level() < Full {
		return true
	}
	b.refused.Add(1)
	return false
}

// AddKernel notes a change in what the kernel holds for the process's sockets and pipes.
func (b *Budget) AddKernel(bytes int64) {
	b.kernel.Add(bytes)
	b.publish()
}

// Check measures the runtime's memory, which takes a few microseconds.
func (b *Budget) Check() {
	b.mu.Lock()
	b.heap.Store(b.readHeap())
	b.mu.Unlock()
	b.publish()
}

func (b *Budget) readHeap() int64 {
	if b.options.Heap != nil {
		return b.options.Heap()
	}
	metrics.Read(b.samples[:])
	return int64(b.samples[0].Value.Uint64() - b.samples[1].Value.Uint64())
}

// measured is the Level before the ceiling is applied.
func (b *Budget) measured() Level {
	used := b.used()
	switch {
	case used >= b.percent(exhaustedPercent):
		return Exhausted
	case used >= b.percent(fullPercent):
		return Full
	case used >= b.percent(shortPercent):
		return Short
	}
	return Ample
}

func (b *Budget) grewSinceCollection() bool {
	return b.heap.Load() >= b.collected.Load()+b.limit.Load()/minorShareDivisor
}

// publish updates the Level, and wakes the shedding goroutine if memory is short.
func (b *Budget) publish() {
	measured := b.measured()
	level := min(int32(measured), b.ceiling.Load())
	if measured == Exhausted && b.options.Dedicated && b.grewSinceCollection() { // the ceiling is out of date
		level = int32(Exhausted)
	}
	if b.level.Load() != level { // every request reads it, so it is seldom written
		b.level.Store(level)
	}
	if measured > Ample {
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
}

// Stats are a Budget's figures.
type Stats struct {
	Limit, Used int64
	// Refused counts the requests that Admit turned away, and Shed the connections and streams that were cut.
	Refused, Shed uint64
}

// Stats measures afresh.
func (b *Budget) Stats() Stats {
	b.Check()
	return Stats{Limit: b.limit.Load(), Used: b.used(), Refused: b.refused.Load(), Shed: b.shed.Load()}
}

// Close ends the Watch, and gives the collector back its own settings.
func (b *Budget) Close() {
	close(b.stop)
	b.watching.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ownsGCLimit {
		b.ownsGCLimit = false
		debug.SetMemoryLimit(math.MaxInt64)
	}
}
