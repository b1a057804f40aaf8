package overlay

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"
)

// samplePeriod is the CPU time of a thread from one sample to the next.
const samplePeriod = 500 * time.Microsecond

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
type Program struct {
	binary  *Binary
	outside func() Tally
	process *os.Process
	done    chan struct{}
	exit    *ExitError // set before done is closed

	// page and marks are shared with the program. They stay mapped for as long as the Program can be reached.
	page  *causalPage
	marks []byte
	// marked is the target whose code is marked.
	marked Target
	// iterationNanos is about how many nanoseconds one iteration of the benchmark takes.
	iterationNanos float64
}

// Start runs the program in a process group of its own, and returns once its runtime is being sampled.
func (b *Binary) Start(ctx context.Context, options Options) (*Program, error) {
	p := &Program{binary: b, outside: options.Outside, done: make(chan struct{})}
	memory, err := p.share(options.Paced)
	if err != nil {
		return nil, fmt.Errorf("cannot share memory with the program: %w", err)
	}
	defer memory.Close()
	cmd := b.command(options.Args)
	cmd.ExtraFiles = []*os.File{memory} // causalPageFD
	started := make(chan error)
	go p.supervise(cmd, options.Output, started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot start the program: %w", err)
	}
	if err := p.await(ctx, func() bool { return atomic.LoadUint64(&p.page.started) != 0 }); err != nil {
		p.Stop()
		return nil, p.explainBenchmark(err)
	}
	return p, nil
}

func (p *Program) share(paced bool) (*os.File, error) {
	const pageSize = unsafe.Sizeof(causalPage{})
	code := p.binary.symbols
	file, memory, err := sharedMemory(int(pageSize) + int(code.textSize))
	if err != nil {
		return nil, err
	}
	runtime.AddCleanup(p, unmap, memory)
	p.page, p.marks = (*causalPage)(unsafe.Pointer(&memory[0])), memory[pageSize:]
	p.page.magic = causalMagic
	p.page.text = code.text
	p.page.textSize = code.textSize
	p.page.period = int64(max(samplePeriod, minSamplePeriod()))
	if paced {
		p.page.paced = 1
	}
	for _, name := range collectorFunctions() {
		p.toggleMark(Target{Function: name}, causalInCollector)
	}
	return file, nil
}

// collectorFunctions lists the functions under which the garbage collector works.
func collectorFunctions() []string {
	return []string{"runtime.gcBgMarkWorker", "runtime.gcAssistAlloc", "runtime.gcStart", "runtime.bgsweep", "runtime.bgscavenge"}
}

// toggleMark toggles a mark on every byte of a target's code.
func (p *Program) toggleMark(target Target, mark byte) {
	code := p.binary.symbols
	for _, r := range code.ranges(target) {
		for pc := max(r[0], code.text); pc < min(r[1], code.text+code.textSize); pc++ {
			p.marks[pc-code.text] ^= mark
		}
	}
}

func (b *Binary) command(args []string) *exec.Cmd {
	cmd := exec.Command(b.path)
	if b.benchmark != "" {
		cmd.Dir = b.pkg.Dir
		cmd.Args = append(cmd.Args, "-test.run=^$", "-test.bench="+b.benchmark, "-test.benchtime=1x")
	}
	cmd.Args = append(cmd.Args, args...)
	isolate(cmd)
	return cmd
}

func (p *Program) supervise(cmd *exec.Cmd, output io.Writer, started chan<- error) {
	// The kernel kills the program when the thread that started it ends, so that must last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	last := &tail{copyTo: output}
	cmd.Stdout, cmd.Stderr = last, last
	cmd.WaitDelay = 100 * time.Millisecond // for a child that left the group and keeps the pipe open
	began := time.Now()
	err := cmd.Start()
	p.process = cmd.Process
	if err != nil {
		started <- err
		return
	}
	children := watchGroup(cmd.Process)
	started <- nil
	awaitEnd(cmd.Process)
	after := time.Since(began)
	_ = killGroup(cmd.Process) // before Wait, while its PID cannot be reused
	children.stop()
	_ = cmd.Wait() // ProcessState has the outcome
	p.exit = &ExitError{Status: cmd.ProcessState.String(), After: after, Output: last.String()}
	close(p.done)
}

// Stop ends the program and its process group, and waits for that. It may be called again.
func (p *Program) Stop() {
	_ = p.process.Kill() // which fails only if it has ended
	<-p.done
}

// Done is closed when the program has ended. Err then says how.
func (p *Program) Done() <-chan struct{} { return p.done }

// Err is an *ExitError once the program has ended, and nil before.
func (p *Program) Err() error {
	select {
	case <-p.done:
		return p.exit
	default:
		return nil
	}
}

// Delay is how far the program's clock has fallen behind the real one. It never shrinks, and costs one load from memory.
func (p *Program) Delay() time.Duration {
	delay := atomic.LoadInt64(&p.page.delay)
	runtime.KeepAlive(p)
	return time.Duration(delay)
}

// sleep waits for d. It fails if the program has ended or could not be sampled.
func (p *Program) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.done:
		return p.exit
	case <-time.After(d):
	}
	if errno := atomic.LoadUint64(&p.page.errno); errno != 0 {
		return samplingError(errno)
	}
	return p.Err()
}

func (p *Program) await(ctx context.Context, isDone func() bool) error {
	for {
		if err := p.sleep(ctx, 5*time.Millisecond); err != nil || isDone() {
			return err
		}
	}
}

// An ExitError says that the program ended while it was needed.
type ExitError struct {
	// Status is such as "exit status 1".
	Status string
	After  time.Duration
	// Output is the end of what the program wrote.
	Output string
}

func (e *ExitError) Error() string {
	text := fmt.Sprintf("the program ended after %s (%s), and must run until the experiments are over", e.After.Round(time.Millisecond), e.Status)
	if e.Output != "" {
		text += "; its last words:\n" + e.Output
	}
	return text
}

// A tail keeps the end of what is written to it.
type tail struct {
	copyTo io.Writer
	text   []byte
}

func (t *tail) Write(text []byte) (int, error) {
	const kept = 4 << 10
	t.text = append(t.text, text...)
	if len(t.text) > 2*kept {
		t.text = append(t.text[:0], t.text[len(t.text)-kept:]...)
	}
	if t.copyTo != nil {
		_, _ = t.copyTo.Write(text) // the program must not die of a closed terminal
	}
	return len(text), nil
}

func (t *tail) String() string {
	const kept = 20
	lines := strings.Split(string(bytes.TrimSpace(t.text)), "\n")
	return strings.Join(lines[max(0, len(lines)-kept):], "\n")
}
