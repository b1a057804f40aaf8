package diagnose

import (
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// A waitKind is what a goroutine waits for, in words that follow "wait for".
type waitKind string

const (
	notWaiting  waitKind = ""
	onLock      waitKind = "a lock"
	onSQLPool   waitKind = "a connection from the database/sql pool"
	onHTTPPool  waitKind = "a connection from the http.Transport"
	onBackend   waitKind = "a backend's reply"
	onSemaphore waitKind = "a semaphore"
	onSend      waitKind = "room in a channel"
	onReceive   waitKind = "a value from a channel"
	onSelect    waitKind = "a select"
	onCond      waitKind = "a sync.Cond"
	onWaitGroup waitKind = "a sync.WaitGroup"
	onSleep     waitKind = "a time.Sleep"
	onNetwork   waitKind = "the network"
)

// waitKinds is tried in order, from the most specific function to the least. A dump omits the runtime's frames, so the
// goroutine's state is matched as well.
var waitKinds = []struct {
	kind      waitKind
	state     string
	functions []string
}{
	{notWaiting, "GC ", []string{"runtime.gc", "runtime.GC", "runtime.mallocgc", "runtime.stopTheWorld", "sync.(*Pool)."}},
	{onLock, "", []string{"sync.(*Mutex).Lock", "sync.(*RWMutex).Lock", "sync.(*RWMutex).RLock", "internal/sync.(*Mutex).Lock", "internal/poll.(*fdMutex).rwlock"}},
	// The pool's own goroutines wait for work, and the next name is a prefix of theirs.
	{onSelect, "", []string{"database/sql.(*DB).connectionOpener", "database/sql.(*DB).connectionCleaner"}},
	{onSQLPool, "", []string{"database/sql.(*DB).conn"}},
	{onHTTPPool, "", []string{"net/http.(*Transport).getConn"}},
	{onBackend, "", []string{"net/http.(*Transport).roundTrip", "google.golang.org/grpc.(*ClientConn).Invoke", "net/rpc.(*Client).Call",
		"golang.org/x/net/http2.(*Transport).RoundTrip", "net/http/internal/http2.(*Transport).RoundTrip",
		"database/sql.(*DB).", "database/sql.(*Tx).", "database/sql.(*Stmt).", "database/sql.(*Conn)."}},
	{onSemaphore, "", []string{"golang.org/x/sync/semaphore.(*Weighted).Acquire"}},
	{onCond, "", []string{"sync.(*Cond).Wait"}},
	{onWaitGroup, "", []string{"sync.(*WaitGroup).Wait"}},
	{onSleep, "", []string{"time.Sleep"}},
	{onSend, "chan send", []string{"runtime.chansend"}},
	{onReceive, "chan receive", []string{"runtime.chanrecv"}},
	{onSelect, "select", []string{"runtime.selectgo", "runtime.block"}},
	{onNetwork, "IO wait", []string{"internal/poll."}},
}

func waitKindOf(stack callstack.Stack, state string) waitKind {
	if strings.HasPrefix(state, "runn") || state == "syscall" {
		return notWaiting
	}
	for _, k := range waitKinds {
		if stack.Has(k.functions...) || k.state != "" && strings.HasPrefix(state, k.state) {
			if k.kind == onSQLPool && !inPoolItself(stack) {
				return onBackend // the pool has room, and the driver is connecting
			}
			return k.kind
		}
	}
	return notWaiting
}

func inPoolItself(stack callstack.Stack) bool {
	i := slices.IndexFunc(stack, func(f callstack.Frame) bool { return !f.In("runtime.") })
	return stack[i].In("database/sql.")
}

// A wait is the blocking at one stack. Its amount is the mean number of goroutines that wait there. Its count is how many
// start to wait each second, if known. By Little's law, amount/count is the mean wait.
type wait struct {
	sample
	kind waitKind
	// traced has the trace's counts for this stack. Without a trace they are zero.
	traced *tracedigest.Wait
}

// gatherWaits reads the waits from the trace. Without one it estimates them from the goroutine snapshots.
func (a *analysis) gatherWaits() (waits []wait) {
	add := func(s sample, state string, traced *tracedigest.Wait) {
		if kind := waitKindOf(s.stack, state); kind != notWaiting && !s.stack.Profiling() {
			waits = append(waits, wait{s, kind, traced})
		}
	}
	if a.trace != nil {
		for _, w := range a.trace.Waits {
			add(sample{w.Stack, a.perTraceSecond(w.Time.Seconds()), a.perTraceSecond(float64(max(w.Began, w.Ended)))}, w.Reason, w)
		}
		return waits
	}
	for _, groups := range a.snapshots {
		for _, c := range groups {
			// A goroutine profile has no states, but a goroutine that waits has parked.
			if c.state != "" || c.stack.Has("runtime.gopark", "sync.runtime_", "internal/sync.runtime_", "internal/poll.runtime_pollWait", "time.Sleep") {
				add(sample{stack: c.stack, amount: c.amount / float64(len(a.snapshots))}, c.state, &tracedigest.Wait{})
			}
		}
	}
	return waits
}

// delays reads a mutex or a block profile, in seconds.
func delays(p *evidence.Profile) sampleSet { return samplesOf(p, "delay", "contentions", 1e-9) }

// mainWaits returns a site's waits of its largest kind. One call may wait in several ways, such as for a connection and
// then for a response.
func mainWaits(s *site[wait]) []wait {
	return filter(s.items, func(w wait) bool { return w.kind == s.items[0].kind })
}

// countWaits adds up one of the trace's counts over a site. The functions below select the count.
func countWaits(s *site[wait], of func(*tracedigest.Wait) int) float64 {
	return sum(mainWaits(s), func(w wait) int { return of(w.traced) })
}

func began(w *tracedigest.Wait) int      { return w.Began }
func ended(w *tracedigest.Wait) int      { return w.Ended }
func finished(w *tracedigest.Wait) int   { return w.Finished }
func byPeer(w *tracedigest.Wait) int     { return w.ByPeer }
func byReceiver(w *tracedigest.Wait) int { return w.ByReceiver }
func byRuntime(w *tracedigest.Wait) int  { return w.ByRuntime }

// arrivals is how many goroutines come to a site in a second.
func arrivals(s *site[wait]) float64 { return toSamples(mainWaits(s)).count() }

// meanWait returns a site's mean wait in seconds, or 0 without a trace.
func meanWait(s *site[wait]) float64 { return ratio(s.amount, arrivals(s)) }

// activeGoroutines returns the mean number of goroutines that are running or runnable.
func (a *analysis) activeGoroutines() float64 {
	if t := a.trace; t != nil {
		return a.perTraceSecond((t.Running + t.Runnable + t.InSyscall).Seconds())
	}
	ready := filter(slices.Concat(a.snapshots...), func(c goroutineGroup) bool { return strings.HasPrefix(c.state, "runn") })
	return max(a.usage.cores, ratio(toSamples(ready).total(), float64(len(a.snapshots))))
}

// waitCost converts a share of waiting into a Finding.Cost. The busier the CPU, the less removing the wait would gain.
func (a *analysis) waitCost(share float64) float64 { return share * (1 - 0.6*a.usage.busy) }

const activeTime = "the time that goroutines spend on work or waiting within it"

// describeWait is the first sentence of a finding about waiting.
func (a *analysis) describeWait(s *site[wait]) string {
	text := figure.Number(s.amount) + " goroutines wait for " + string(s.items[0].kind) + " at " + s.String()
	if s.count > 0 {
		text = "On average " + text + ": " + figure.Number(arrivals(s)) + " waits a second, of " + figure.Milliseconds(1000*meanWait(s)) + " each"
	}
	if a.usage.known {
		text += ", while the service uses " + a.coresUsed()
	}
	return text + "."
}

// waker is the line that ends most of a site's waits.
func (a *analysis) waker(s *site[wait]) callstack.Frame { return a.blamedLine(s.items[0].traced.Waker) }
