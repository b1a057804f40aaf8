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
	notWaiting waitKind = ""
	onLock     waitKind = "a lock"
	onSQLPool  waitKind = "a connection from the database/sql pool"
	onHTTPPool waitKind = "a connection from the http.Transport"
	onBackend  waitKind = "a backend's reply"
	onSlot     waitKind = "a semaphore"
	onSend     waitKind = "room in a channel"
	onReceive  waitKind = "a value from a channel"
	onSelect   waitKind = "a select"
	onCond     waitKind = "a sync.Cond"
	onGroup    waitKind = "a sync.WaitGroup"
	onSleep    waitKind = "a time.Sleep"
	onNetwork  waitKind = "the network"
)

// waitKinds is tried in order, from the most telling function to the least. A dump hides the runtime's frames,
// and gives a state in their place.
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
	{onSlot, "", []string{"golang.org/x/sync/semaphore.(*Weighted).Acquire"}},
	{onCond, "", []string{"sync.(*Cond).Wait"}},
	{onGroup, "", []string{"sync.(*WaitGroup).Wait"}},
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

// A wait is the blocking at one stack. Its amount is how many goroutines wait there on average, and its count
// how many begin to each second, where that is known. By Little's law the quotient is the mean wait.
type wait struct {
	sample
	kind waitKind
	// turns is what the trace saw of it, or all zeros.
	turns *tracedigest.Wait
}

// gatherWaits takes the best source there is. Goroutine snapshots are a coarse sample of what a trace records.
func (a *analysis) gatherWaits() (waits []wait) {
	add := func(s sample, state string, turns *tracedigest.Wait) {
		if kind := waitKindOf(s.stack, state); kind != notWaiting && !s.stack.Profiling() {
			waits = append(waits, wait{s, kind, turns})
		}
	}
	if a.trace != nil {
		for _, w := range a.trace.Waits {
			add(sample{w.Stack, a.perTraceSecond(w.Time.Seconds()), a.perTraceSecond(float64(max(w.Began, w.Ended)))}, w.Reason, w)
		}
		return waits
	}
	for _, crowds := range a.crowds {
		for _, c := range crowds {
			// A goroutine profile has no states, but a goroutine that waits has parked.
			if c.state != "" || c.stack.Has("runtime.gopark", "sync.runtime_", "internal/sync.runtime_", "internal/poll.runtime_pollWait", "time.Sleep") {
				add(sample{stack: c.stack, amount: c.amount / float64(len(a.crowds))}, c.state, &tracedigest.Wait{})
			}
		}
	}
	return waits
}

// delays reads a mutex or a block profile, in seconds.
func delays(p *evidence.Profile) measure { return measureOf(p, "delay", "contentions", 1e-9) }

// mainWaits are those of a site's costliest kind. One call may wait in several ways in turn, such as for a
// connection and then for a reply.
func mainWaits(s *site[wait]) []wait {
	return filter(s.items, func(w wait) bool { return w.kind == s.items[0].kind })
}

// turns adds up one of the trace's counts over a site.
func turns(s *site[wait], of func(*tracedigest.Wait) int) float64 {
	return sum(mainWaits(s), func(w wait) int { return of(w.turns) })
}

func began(w *tracedigest.Wait) int      { return w.Began }
func ended(w *tracedigest.Wait) int      { return w.Ended }
func finished(w *tracedigest.Wait) int   { return w.Finished }
func byPeer(w *tracedigest.Wait) int     { return w.ByPeer }
func byReceiver(w *tracedigest.Wait) int { return w.ByReceiver }
func byRuntime(w *tracedigest.Wait) int  { return w.ByRuntime }

// arrivals is how many goroutines come to a site in a second.
func arrivals(s *site[wait]) float64 { return weigh(mainWaits(s)).count() }

// meanWait is in seconds, and 0 without a trace.
func meanWait(s *site[wait]) float64 { return ratio(s.amount, arrivals(s)) }

// active is how many goroutines on average run, or are ready to.
func (a *analysis) active() float64 {
	if t := a.trace; t != nil {
		return a.perTraceSecond((t.Running + t.Runnable + t.InSyscall).Seconds())
	}
	ready := filter(slices.Concat(a.crowds...), func(c crowd) bool { return strings.HasPrefix(c.state, "runn") })
	return max(a.usage.cores, ratio(weigh(ready).total(), float64(len(a.crowds))))
}

// waitCost is what a share of waiting is worth: the less CPU is left, the less an end to it would gain.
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
func (a *analysis) waker(s *site[wait]) callstack.Frame { return a.blame(s.items[0].turns.Waker) }
