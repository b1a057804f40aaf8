package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// minLeakedGoroutines is the smallest growth in goroutines that is reported.
const minLeakedGoroutines = 8

// A goroutineClass is the goroutines that one go statement starts to run one function. Those that are in a request handler are
// kept apart from the server's idle connections.
type goroutineClass struct {
	creator   callstack.Frame
	entry     string
	inHandler bool
}

func (c goroutineGroup) class() goroutineClass {
	return goroutineClass{c.creator, c.stack.Entry(), c.stack.InHandler()}
}

func groupByClass(groups []goroutineGroup) (order []goroutineClass, members map[goroutineClass][]goroutineGroup) {
	members = map[goroutineClass][]goroutineGroup{}
	for _, c := range groups {
		if members[c.class()] == nil {
			order = append(order, c.class())
		}
		members[c.class()] = append(members[c.class()], c)
	}
	return order, members
}

// A leak is goroutines that accumulate. Its amount is their number.
type leak struct {
	sample
	state string
	// start is the stack of the go statement, as far as it is known.
	start  callstack.Stack
	growth string
	// longWaiters is how many have waited a minute or more, and leaked how many the runtime has proved can never wake.
	longWaiters, leaked int
}

// goroutineLeak finds goroutines that keep starting and never end. It must not report a pool of idle workers, which is
// large but steady, or a queue, whose members come and go.
func (a *analysis) goroutineLeak() (found []*candidate) {
	var leaks []leak
	switch {
	case len(a.snapshots) > 1:
		leaks = a.leaksBetweenSnapshots()
	case a.trace != nil:
		leaks = a.leaksInTrace()
	case len(a.snapshots) == 1:
		leaks = a.leaksInSnapshot()
	}
	leaks = append(leaks, a.provenLeaks(leaks)...)
	for i, l := range leaks {
		if a.blamedLine(l.stack).Function == "" {
			leaks[i].stack = slices.Concat(l.stack, l.start) // a library's goroutine is the fault of whoever caused it
		}
	}
	whole := max(toSamples(a.lastSnapshot()).total(), toSamples(leaks).total())
	for _, s := range sitesOf(&a.program, leaks) {
		l := s.items[0]
		c := &candidate{Finding: s.finding(GoroutineLeak), samples: toSamples(leaks)}
		// A leak costs little now and the whole process in the end, so it ranks high whatever its size.
		c.Share = s.amount / whole
		c.ShareOf = "goroutines"
		c.Cost = 0.6 + 0.35*s.amount/whole
		c.Evidence = fmt.Sprintf("%s goroutines wait for %s at %s: %s.", figure.Number(s.amount), l.waitKind(), s, l.growth)
		if start := a.blamedLine(l.start); start.Function != "" {
			c.Evidence += fmt.Sprintf(" They start at %s.", start)
			c.addRelated("started at", start, 0)
		}
		c.Advice = leakAdvice(l)
		if l.longWaiters > 0 {
			c.Evidence += fmt.Sprintf(" %s have waited for a minute or more.", figure.Count(uint64(l.longWaiters)))
		}
		if l.isProven() {
			c.Evidence += " Nothing can wake them."
		} else {
			c.markTentative(l.caveat())
			c.Advice = "If they do not end, " + strings.ToLower(c.Advice[:1]) + c.Advice[1:]
		}
		c.explains = func(other *candidate) bool { return l.explains(c.Frame, other) }
		found = append(found, c)
	}
	return found
}

// explains reports whether another finding is a symptom of a leak whose goroutines wait at a line.
func (l leak) explains(at callstack.Frame, other *candidate) bool {
	switch other.Kind {
	case Blocked:
		return other.Frame == at || sameFunction(other.Stack, l.start)
	case LockContention:
		return other.Frame == at
	case StackGrowth, GC:
		return true // their stacks, and all that they hold, are live memory that the collector must scan
	case HeapGrowth, Allocation:
		return sameFunction(other.Stack, l.start) || other.Stack.Entry() == l.stack.Entry() || other.Stack.Has("runtime.newproc", "runtime.malg")
	default:
		return false
	}
}

// provenLeaks returns the goroutines that the runtime itself marks as leaked, unless known has them already.
func (a *analysis) provenLeaks(known []leak) (leaks []leak) {
	listed := map[string]bool{}
	for _, l := range known {
		listed[l.stack.Entry()] = true
	}
	for _, c := range a.lastSnapshot() {
		if c.leaked >= minLeakedGoroutines && !listed[c.stack.Entry()] {
			leaks = append(leaks, leakOf([]goroutineGroup{c}, "the runtime reports them as leaked"))
		}
	}
	return leaks
}

// isProven reports whether the runtime says that the goroutines can never wake.
func (l leak) isProven() bool {
	return float64(l.leaked) >= l.amount/2 || strings.HasSuffix(l.state, "(nil chan)") || strings.HasSuffix(l.state, "(no cases)")
}

func (l leak) caveat() string {
	const again = "To settle it, diagnose again later, or for longer than they should live: their number levels off unless they leak."
	switch l.waitKind() {
	case onSleep:
		return "They will wake, and may then end. " + again
	case onSend, onReceive, onSelect, onCond, onWaitGroup, onLock:
		return "They may yet end. " + again + " From Go 1.27, a dump from /debug/pprof/goroutineleak?debug=2 proves many leaks."
	}
	return "They may yet end. " + again
}

// sameFunction reports whether a stack passes through the function that holds a statement.
func sameFunction(stack, statement callstack.Stack) bool {
	return len(statement) > 0 && slices.ContainsFunc(stack, func(f callstack.Frame) bool { return f.Function == statement[0].Function })
}

func (l leak) waitKind() waitKind {
	if kind := waitKindOf(l.stack, l.state); kind != notWaiting {
		return kind
	}
	return "a processor"
}

func leakOf(members []goroutineGroup, growth string) leak {
	largest := slices.MaxFunc(members, func(x, y goroutineGroup) int { return int(x.amount - y.amount) })
	l := leak{sample: sample{stack: largest.stack, amount: toSamples(members).total()}, state: largest.state, growth: growth}
	for _, c := range members {
		l.longWaiters += c.longWaiters
		l.leaked += c.leaked
	}
	if largest.creator.Function != "" {
		l.start = callstack.Stack{largest.creator}
	}
	return l
}

func (a *analysis) leaksBetweenSnapshots() (leaks []leak) {
	_, before := groupByClass(a.snapshots[0])
	order, after := groupByClass(a.lastSnapshot())
	sizes := a.classSizes()
	for _, f := range order {
		countBefore, countAfter := toSamples(before[f]).total(), toSamples(after[f]).total()
		if countAfter-countBefore < minLeakedGoroutines || !keptGrowing(sizes, f) {
			if l := leakOf(after[f], "none of them moved during the run"); countBefore >= 100 && countAfter >= countBefore && a.isAbandonedSend(l) {
				leaks = append(leaks, l)
			}
			continue
		}
		l := leakOf(after[f], fmt.Sprintf("%s more than at the start of the run", figure.Number(countAfter-countBefore)))
		// Some goroutines of the first snapshot were simply at work. In a leak they are few, compared with the growth.
		exited := countExited(before[f], after[f])
		if exited > 0.25*max(countBefore, countAfter-countBefore) || a.isMovingQueue(l) {
			continue
		}
		idleConnection := !f.inHandler && l.stack.Reads() && !l.stack.Has("net/http.(*persistConn).")
		if idleConnection && a.blamedLine(l.stack).Function == "" {
			continue // it is for the client to close
		}
		l.start = a.startOf(f, l)
		if l.waitKind() != "a processor" {
			leaks = append(leaks, l)
		}
	}
	return leaks
}

// countExited counts the goroutines of the first snapshot that the last one lacks.
func countExited(before, after []goroutineGroup) (n float64) {
	present := map[int64]bool{}
	for _, c := range after {
		for _, id := range c.ids {
			present[id] = true
		}
	}
	for _, c := range before {
		n += float64(len(filter(c.ids, func(id int64) bool { return !present[id] })))
	}
	return n
}

// classSizes counts the goroutines in the first, the middle and the last goroutine profile, which know no creators.
func (a *analysis) classSizes() (sizes []map[goroutineClass]float64) {
	n := len(a.Goroutines)
	if n < 3 {
		return nil
	}
	for _, i := range []int{0, n / 2, n - 1} {
		size := map[goroutineClass]float64{}
		for _, s := range goroutinesOf(a.Goroutines[i]) {
			size[goroutineGroup{sample: s}.class()] += s.amount
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// keptGrowing reports whether a class grew in both halves of the run. New clients, or a pool that fills, cause only one step.
func keptGrowing(sizes []map[goroutineClass]float64, f goroutineClass) bool {
	if sizes == nil {
		return true
	}
	f.creator = callstack.Frame{}
	first, middle, last := sizes[0][f], sizes[1][f], sizes[2][f]
	return min(middle-first, last-middle) >= 0.1*(last-first) && last > first
}

// isAbandonedSend reports whether goroutines are blocked in a send, and none came or left during the trace. That is a leak
// even without growth, since idle workers do not wait to send.
func (a *analysis) isAbandonedSend(l leak) bool {
	return l.waitKind() == onSend && a.trace != nil && sum(a.waitsAt(l), func(w wait) int { return w.traced.Began + w.traced.Ended }) == 0
}

func (a *analysis) waitsAt(l leak) []wait {
	at := a.blamedLine(l.stack)
	if a.trace == nil || at.Function == "" {
		return nil
	}
	return filter(a.waits, func(w wait) bool { return a.blamedLine(w.stack) == at })
}

// isMovingQueue reports whether the trace saw the goroutines at a stack being woken and finishing, as in a queue.
func (a *analysis) isMovingQueue(l leak) bool {
	same := a.waitsAt(l)
	woken := sum(same, func(w wait) int { return w.traced.ByPeer + w.traced.ByReceiver })
	return woken >= minLeakedGoroutines && woken >= 0.1*sum(same, func(w wait) int { return w.traced.Began }) &&
		sum(same, func(w wait) int { return w.traced.Finished }) >= woken/2
}

func alive(s *tracedigest.Spawn) int { return s.Alive[0] + s.Alive[1] + s.Alive[2] + s.Alive[3] }

// startOf returns the stack of a class's go statement. A trace has its callers too, which a dump lacks.
func (a *analysis) startOf(f goroutineClass, l leak) callstack.Stack {
	if a.trace == nil {
		return l.start
	}
	matching := filter(a.waits, func(w wait) bool {
		return len(w.traced.Origin) > 0 && w.stack.Entry() == f.entry && (l.start == nil || w.traced.Origin[0].Line == f.creator.Line)
	})
	if len(matching) > 0 {
		return slices.MaxFunc(matching, byOpen).traced.Origin
	}
	return l.start
}

func byOpen(x, y wait) int { return x.traced.Open - y.traced.Open }

func (a *analysis) leaksInTrace() (leaks []leak) {
	for _, s := range a.trace.Spawns {
		n := alive(s)
		if n < minLeakedGoroutines || 10*slices.Min(s.Alive[:]) < n || 2*(a.trace.Created-a.trace.Exited) < n {
			continue
		}
		start := slices.Concat(s.Stack, s.Origin)
		matching := filter(a.waits, func(w wait) bool { return w.traced.Open > 0 && slices.Equal(w.traced.Origin, start) })
		if len(matching) == 0 {
			continue
		}
		w := slices.MaxFunc(matching, byOpen)
		l := leak{sample: sample{stack: w.stack, amount: float64(n)}, state: w.traced.Reason, start: start, growth: "they started throughout the trace, and had not ended by its end"}
		if !a.isMovingQueue(l) {
			leaks = append(leaks, l)
		}
	}
	return leaks
}

// leaksInSnapshot works from one snapshot, which shows no growth. It reports large groups that are unlikely to be a pool.
func (a *analysis) leaksInSnapshot() (leaks []leak) {
	var living []int64
	for _, c := range a.lastSnapshot() {
		living = append(living, c.ids...)
	}
	slices.Sort(living)
	for _, c := range a.lastSnapshot() {
		kind := waitKindOf(c.stack, c.state)
		if c.amount < 100 || !slices.Contains([]waitKind{onSend, onReceive, onSelect, onCond, onWaitGroup}, kind) {
			continue
		}
		recentRequests := c.stack.InHandler() && c.longWaiters == 0
		if recentRequests || c.stack.AwaitsMessage() { // an open stream is for the client to close
			continue
		}
		atStartUp := c.creator.Function == "main.main"
		unlikePool := kind == onSend || startedOverTime(c.ids, living) || c.amount >= 1000
		if a.blamedLine(c.stack).Function != "" && !atStartUp && unlikePool {
			leaks = append(leaks, leakOf([]goroutineGroup{c}, "that many in one snapshot are unlikely to be a pool"))
		}
	}
	return leaks
}

// startedOverTime reports whether many goroutines came and went between the first of these and the last. The workers of
// a pool start together.
func startedOverTime(ids, living []int64) bool {
	if len(ids) == 0 {
		return false
	}
	first, last := ids[0], ids[len(ids)-1]
	from, _ := slices.BinarySearch(living, first)
	to, _ := slices.BinarySearch(living, last)
	return float64(last-first) > 1.5*float64(to-from+1)
}

func leakAdvice(l leak) string {
	switch {
	case l.stack.Has("net/http.(*persistConn)."):
		return "Close every response body, and share one http.Transport in place of making one for each request. Each of these goroutines holds a connection."
	case l.waitKind() == onSend:
		return "Give the channel a buffer of one, or send in a select that also waits for ctx.Done()."
	case l.waitKind() == onNetwork:
		return "Set a deadline on the connection, and close it when its work is done."
	case l.waitKind() == onLock:
		return "Look for a return or a panic between Lock and Unlock, and use defer."
	}
	return "Give each goroutine a way out: wait in a select with the request's ctx.Done(), and cancel the context or close the channel on every path."
}
