package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// An ioCall is the reads or the writes from one stack. Its amount is their number.
type ioCall struct{ *tracedigest.Syscall }

func (c ioCall) asSample() sample { return sample{c.Stack, float64(c.Count), float64(c.Count)} }

// smallIO finds reads and writes that a buffer would merge. A trace does not have their sizes, so the main sign is their
// order: one after another with no wait between, and no buffer on the stack.
func (a *analysis) smallIO() []*candidate {
	m := filter(a.cpu, func(s sample) bool { return a.isUnbuffered(s.stack) })
	share := ratio(m.total(), a.cpu.total())
	if !a.usesEnoughCPU() || a.bytesPerCall() > 2048 {
		return nil
	}
	if a.trace == nil {
		return a.smallIOInCPU(m, share)
	}
	calls := a.mergeableCalls()
	sites, n := sitesOf(&a.program, calls), toSamples(calls).total()
	if a.cpu.total() < minCPU {
		share = ratio(sum(calls, func(c ioCall) float64 { return c.Time.Seconds() }), (a.trace.Running + a.trace.InSyscall).Seconds())
	}
	if share < 0.15 || a.perTraceSecond(n) < 1000 {
		return nil
	}
	// Of the lines, the one with most time is the one to show: a write costs several reads.
	s := slices.MaxFunc(sites, func(x, y *site[ioCall]) int { return int(timeIn(x) - timeIn(y)) })
	c := a.smallIOAt(s.finding(SmallIO), share)
	c.samples = toSamples(calls)
	c.Evidence = fmt.Sprintf("Unbuffered reads and writes take %s of the CPU time, in %s system calls a second",
		figure.Percent(share), figure.Number(a.perTraceSecond(n)))
	if requests := a.Trace.Window.Requests; requests > 0 {
		c.Evidence += fmt.Sprintf(", or %s a request", figure.Number(n/requests))
	}
	c.Evidence += fmt.Sprintf(". %s makes %s of them.", s, figure.Percent(s.amount/n))
	if size := a.bytesPerCall(); size > 0 {
		c.Evidence += fmt.Sprintf(" The process's reads and writes carry %s on average.", figure.Bytes(size))
	} else {
		c.markTentative("Their sizes are unknown, and a buffer gains little over 2 KiB each. --pid would settle it.")
	}
	for _, other := range sites[:min(len(sites), 4)] {
		role := "also writes"
		if other.stack.Reads() {
			role = "also reads"
		}
		c.addRelated(role, other.Frame, ratio(m.totalAtLine(other.File, other.Line), a.cpu.total()))
	}
	return []*candidate{c}
}

// bytesPerCall returns the mean size of the process's reads and writes, or 0 without the host's counters.
func (a *analysis) bytesPerCall() float64 {
	if a.Host == nil {
		return 0
	}
	return ratio(float64(a.Host.IOBytes), float64(a.Host.IOCalls))
}

func timeIn(s *site[ioCall]) float64 {
	return sum(s.items, func(c ioCall) int { return int(c.Time.Microseconds()) })
}

// isUnbuffered reports whether a read or a write goes to the kernel in just the pieces that the program asked for.
func (a *analysis) isUnbuffered(stack callstack.Stack) bool {
	i, author := a.program.Blame(stack)
	if author < callstack.Dependency || !stack.Reads() && !stack.Writes() {
		return false
	}
	// A flush that the program asks for is its own small write, where one from a full buffer is not. The frames
	// below the line count too, since a connection is often wrapped.
	return !stack.Has("bufio.(*Reader).", "bufio.(*Scanner).", "bufio.(*Writer).Write", "bufio.(*Writer).ReadFrom", "io.copyBuffer", "io.ReadAll",
		"bytes.(*Buffer).ReadFrom", "os.ReadFile", "os.WriteFile", "crypto/tls.(*Conn).readFromUntil", "encoding/json.(*Decoder).refill",
		"net/http.(*response).finishRequest", "net/http.(*persistConn).", "net/http.(*connReader).", "net.(*Buffers).WriteTo") &&
		!stack[:i].Has("net/http.(*body).", "internal/poll.(*FD).ReadFrom", "internal/poll.(*FD).ReadMsg", "internal/poll.(*FD).WriteTo", "internal/poll.(*FD).WriteMsg")
}

// mergeableCalls returns the calls that a buffer would merge, judging the goroutines of each entry function together. One
// that reads a message, answers it and waits has nothing to merge: it makes three calls a wait, and repeats none.
func (a *analysis) mergeableCalls() (mergeable []ioCall) {
	byEntry := map[string][]ioCall{}
	var entries []string
	for _, call := range a.syscalls() {
		entry := call.Stack.Entry()
		if byEntry[entry] == nil {
			entries = append(entries, entry)
		}
		byEntry[entry] = append(byEntry[entry], ioCall{call})
	}
	servers := a.connectionServers()
	var serving []ioCall
	for _, entry := range entries {
		unbufferedCalls := filter(byEntry[entry], func(c ioCall) bool { return a.isUnbuffered(c.Stack) })
		n, repeats := toSamples(unbufferedCalls).total(), sum(unbufferedCalls, func(c ioCall) int { return c.Repeats })
		waits := sum(byEntry[entry], func(c ioCall) int { return c.AfterWait })
		if n > 0 && (repeats >= 0.15*n || readsTooLittle(unbufferedCalls, ratio(n, max(1, waits)))) {
			mergeable = append(mergeable, unbufferedCalls...)
			if slices.Contains(servers, entry) {
				serving = append(serving, unbufferedCalls...)
			}
		}
	}
	if toSamples(serving).total() >= 0.2*toSamples(mergeable).total() {
		return serving // and not the clients that a process runs against itself
	}
	return mergeable
}

// readsTooLittle reports whether reads take less than has arrived, judging by the number of calls between two waits. The
// threshold is lower for reads of an exact size, since other reads may be frequent only because the peer is fast.
func readsTooLittle(calls []ioCall, perWait float64) bool {
	reads := filter(toSamples(calls), func(s sample) bool { return s.stack.Reads() })
	return len(reads) > 0 && perWait >= 16 || len(reads.under("io.ReadAtLeast", "io.ReadFull")) > 0 && perWait >= 5
}

func (a *analysis) smallIOInCPU(m sampleSet, share float64) []*candidate {
	m = filter(m, func(s sample) bool { return !s.stack.Has("bufio.") })
	if m.total() < max(minCPU, 0.4*a.cpu.total()) {
		return nil
	}
	s := a.topSite(m)
	c := a.smallIOAt(s.finding(SmallIO), share)
	c.samples = a.cpu
	c.Evidence = fmt.Sprintf("Unbuffered reads and writes take %s of the CPU time, most of it at %s. An execution trace would count them, and settle it.", figure.Percent(share), s)
	c.markTentative("Without one, one read and one write for each message look the same.")
	return []*candidate{c}
}

func (a *analysis) smallIOAt(f Finding, share float64) *candidate {
	f.Share = share
	f.ShareOf = "CPU time"
	f.Cost = share
	f.Advice = "Buffer both directions: read through a bufio.Reader, write through a bufio.Writer, and flush only when the input runs dry (Buffered() == 0)."
	if f.Stack.Has("bufio.(*Writer).Flush") {
		f.Advice = "The buffer is flushed after every small write. Flush only when the input runs dry, or when the reply is complete."
	}
	return &candidate{Finding: f, explains: func(other *candidate) bool {
		return other.is(CPU) || other.is(Blocked, LockContention) && a.usage.busy >= 0.4
	}}
}
