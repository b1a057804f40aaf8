// Package overlay builds a Go program with a runtime that can make any of its code seem faster, and runs
// experiments on it. Whenever the target runs, all else is held back, and the program's clock leaves out the held time.
//
// The order of calls is Build, Binary.Start, Program.Profile, any number of Program.Run, Program.Stop, Binary.Close.
// Errors name the cause and the way out, and those that are the caller's fault are marked with exit.BadInput.
package overlay

import (
	"context"
	"errors"
	"io"
	"time"
)

// A Source says what to build.
type Source struct {
	// Package is one main package, as "go build" takes it, or with Benchmark any package that has tests.
	Package string
	// Benchmark selects a benchmark as "go test -bench" does. The first that matches is run for as long as is
	// needed, and is a Point of kind Iterations.
	Benchmark string
	// Dir is where go runs, or empty for the working directory.
	Dir string
}

// A Binary is a built program and its symbols.
type Binary struct {
	// GoVersion is that of the toolchain, such as "go1.26.1".
	GoVersion string
}

// Build checks that this system can run experiments, and builds the program. The first build with a
// toolchain compiles the standard library anew, which takes up to a minute.
func Build(ctx context.Context, source Source) (*Binary, error) { return nil, errors.ErrUnsupported }

// Close lets go of the binary.
func (b *Binary) Close() {}

// A Target is a function or one of its lines, with all that it calls, wherever it was inlined.
type Target struct {
	// Function is the full name, such as "net/http.(*conn).serve".
	Function string
	File     string
	// Line is the line itself, or where the function is declared.
	Line   int
	IsLine bool
}

// Resolve finds a function by its name, with or without the folders of its import path, or a line given as
// file.go:12 with as much of the path as makes it unique. The error for an unknown name suggests a near one.
func (b *Binary) Resolve(name string) (Target, error) { return Target{}, errors.ErrUnsupported }

// Options say how to run a Binary.
type Options struct {
	Args []string
	// Output receives the program's stdout and stderr. It may be nil. An ExitError has the last lines anyway.
	Output io.Writer
	// Outside, if set, returns the running totals of progress that is counted outside the program, such as the
	// replies to a load and the sum of their latencies. It is called at both ends of an experiment, and should be up to date
	// within a millisecond. The runtime itself holds back a closed loop's requests, so such a load needs no more.
	Outside func() Tally
	// Paced says that clients send on a schedule that follows Program.Delay, and not in answer to replies.
	Paced bool
}

// A Program is a running Binary. Delay, Done and Stop may be called from any goroutine, and the rest from one at a time.
type Program struct{}

// Start runs the program in a process group of its own, and returns once its runtime is being sampled.
func (b *Binary) Start(ctx context.Context, options Options) (*Program, error) {
	return nil, errors.ErrUnsupported
}

// Stop ends the program and its process group, and waits for that. It may be called again.
func (p *Program) Stop() {}

// Done is closed when the program has ended. Err then says how.
func (p *Program) Done() <-chan struct{} { return nil }

// Err is an *ExitError once the program has ended, and nil before.
func (p *Program) Err() error { return nil }

// Delay is how far the program's clock has fallen behind the real one. It never shrinks, and costs one load from memory.
func (p *Program) Delay() time.Duration { return 0 }

// An ExitError says that the program ended while it was needed.
type ExitError struct {
	// Status is such as "exit status 1".
	Status string
	After  time.Duration
	// Output is the end of what the program wrote.
	Output string
}

func (e *ExitError) Error() string { return e.Status }

// A Profile is where the CPU time went, while nothing was made faster.
type Profile struct {
	Measurement
	// CPU is the time that all samples stand for.
	CPU time.Duration
	// Shares has each function and line that was seen, the largest Total first.
	Shares []Share
	// Stacks are the samples, for telling which targets are the same work under two names.
	Stacks []Stack
}

// A Share is a target's part of a profile. All are fractions of the whole program's.
type Share struct {
	Target
	// Total is the CPU time in the target and all that it calls, and Self that in its own code.
	Total, Self float64
	// Allocated is the bytes allocated under the target.
	Allocated float64
	// Allocating is the part of Total that was spent in the allocator and the collector.
	Allocating float64
	// Standard says that the target is in the standard library, and Own that it is in the main module.
	Standard, Own bool
}

// A Stack is the lines that were being run, the innermost first, and their fraction of the CPU time.
type Stack struct {
	Lines []Target
	Share float64
}

// Profile samples the program for a while. Its errors are those of Run.
func (p *Program) Profile(ctx context.Context, d time.Duration) (*Profile, error) {
	return nil, errors.ErrUnsupported
}

// An Experiment makes one target faster for a while. With no Speedup it is a baseline, and needs no Target.
type Experiment struct {
	Target Target
	// Speedup is the part of its time that the target saves, from 0 to 1.
	Speedup float64
	// Settle passes under the speed-up before measuring starts, and Duration after. Both are real time.
	Settle, Duration time.Duration
}

// A Kind is a way to mark progress.
type Kind int

// The kinds of Point.
const (
	Throughput Kind = iota // causal.Progress
	Latency                // causal.Begin and Span.End
	Iterations             // a benchmark
)

// A Point is a marker in the program.
type Point struct {
	Name string
	Kind Kind
}

// A Tally is units of progress and the time they took. Time/Count is what a speed-up should lower: the time from one
// unit to the next, the mean latency, or a benchmark's time for an iteration.
type Tally struct {
	Count uint64
	Time  time.Duration
}

// A Measurement is the outcome of an experiment. Its times are on the program's clock.
type Measurement struct {
	// Elapsed is the time measured, and Delay what was left out of it. Together they are the real time.
	Elapsed, Delay time.Duration
	// Points has the markers that were passed.
	Points map[Point]Tally
	// Outside is the growth of Options.Outside. Elapsed/Outside.Count is the time from one unit to the next.
	Outside Tally
	// InTarget is the CPU time that was seen in the target.
	InTarget time.Duration
	// OtherLoad is the fraction of the processors' time that went neither to the program nor to this process. The kernel
	// counts it in hundredths of a second, so only its mean over some seconds tells. Above 0.1 it spoils predictions.
	OtherLoad float64
}

// Run makes one experiment. It fails with an *ExitError if the program ends, and with ctx's error if that does.
func (p *Program) Run(ctx context.Context, e Experiment) (Measurement, error) {
	return Measurement{}, errors.ErrUnsupported
}
