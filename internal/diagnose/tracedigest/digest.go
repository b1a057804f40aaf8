// Package tracedigest reduces a Go execution trace into totals for each stack: where goroutines wait and who wakes
// them, where they start, which system calls they make, and what the collector did.
package tracedigest

import (
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/exp/trace"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
)

// A Digest grows with the number of different stacks, up to a bound, and not with the length of the trace.
type Digest struct {
	Duration time.Duration
	Procs    int
	// These are sums over goroutines, in wall time: a thread that the kernel has preempted counts as running.
	Running, Runnable, InSyscall time.Duration
	// Collecting is the part of Running that went to the collector's workers, but for idle ones, and to assists.
	Collecting, Assisting time.Duration
	Created, Exited       int

	Waits    []*Wait
	Syscalls []*Syscall
	Spawns   []*Spawn
	Assists  []*Assist
	// Samples are those of a CPU profile that somebody was taking meanwhile.
	Samples []*Sample
	// Incomplete says that the trace has more different stacks than are kept.
	Incomplete bool
	// Cycles are the first collections that the trace holds whole.
	Cycles []Cycle
}

// A Place is a stack, and the go statements that led to its goroutine.
type Place struct {
	Stack callstack.Stack
	// Origin is the stack of the go statement, then that of its goroutine's go statement, and so on for a few
	// generations. It is empty for a goroutine that is older than the trace.
	Origin callstack.Stack
}

// A Wait is all the blocking at one place.
type Wait struct {
	Place
	// Reason is the runtime's word. It is empty for a wait that is older than the trace.
	Reason string
	Time   time.Duration
	// Began and Ended count within the trace. Open is how many goroutines still wait at its end.
	Began, Ended, Open int
	// Finished counts the ended waits after which the goroutine left its request handler, or exited.
	Finished int
	// Of the ended waits: ByPeer were ended by a goroutine that runs the same function, as with a lock or a
	// semaphore; ByReceiver by a receive from a channel; and ByRuntime by a timer or the network.
	ByPeer, ByReceiver, ByRuntime int
	// Waker is the stack that ended most of them, if one did.
	Waker callstack.Stack

	entry string
	// candidateWaker and votes are the state of the majority vote that picks Waker.
	candidateWaker *stack
	votes          int
}

// A Syscall is all the system calls from one place.
type Syscall struct {
	Place
	Count int
	Time  time.Duration
	// Repeats are reads straight after a read, or writes straight after a write, with no wait between.
	Repeats int
	// AfterWait counts those that were their goroutine's first since it waited.
	AfterWait int
}

// A Spawn is one go statement.
type Spawn struct {
	Place
	// Entry is the function that it starts.
	Entry string
	Count int
	// Alive counts those that outlived the trace, by the quarter of it in which they started.
	Alive [4]int
}

// An Assist is the marking that the collector made one allocating stack do.
type Assist struct {
	Stack callstack.Stack
	Time  time.Duration
}

// A Sample counts the times that the CPU profiler found one stack running.
type Sample struct {
	Stack callstack.Stack
	Count int
}

// A Cycle is one collection. Sizes are bytes.
type Cycle struct {
	At, Mark, Pause  time.Duration
	Peak, Live, Goal float64
	// NextGoal is the goal that follows from Live, where Goal followed from the cycle before. It is zero if the trace
	// ended first.
	NextGoal float64
}

// Read digests a trace. With an error it still returns what came before the fault, or nil if nothing did.
func Read(r io.Reader) (digest *Digest, err error) {
	b := newBuilder()
	defer func() {
		// The parser trusts the tables of a trace, and panics at some damage to them.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the trace is damaged: %v", cause)
		}
		digest = b.finish()
	}()
	events, err := trace.NewReader(r)
	if err != nil {
		return nil, fmt.Errorf("the trace cannot be read, and may be from a newer Go than this build knows: %w", err)
	}
	for {
		event, err := events.ReadEvent()
		if errors.Is(err, io.EOF) && b.now > b.start {
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("the trace is cut short or damaged: %w", err)
		}
		b.add(&event)
	}
}
