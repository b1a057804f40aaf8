package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// leastLeak is the least growth in goroutines that counts.
const leastLeak = 8

// A family is the goroutines that one go statement starts to run one function. Those in a request handler are a
// family apart from the server's idle connections.
type family struct {
	creator   callstack.Frame
	entry     string
	inHandler bool
}

func (c crowd) family() family { return family{c.creator, c.stack.Entry(), c.stack.InHandler()} }

func familiesOf(crowds []crowd) (order []family, members map[family][]crowd) {
	members = map[family][]crowd{}
	for _, c := range crowds {
		if members[c.family()] == nil {
			order = append(order, c.family())
		}
		members[c.family()] = append(members[c.family()], c)
	}
	return order, members
}

// A leak is goroutines that pile up. Its amount is how many there are.
type leak struct {
	sample
	state string
	// start is the stack of the go statement, as far as it is known.
	start  callstack.Stack
	growth string
	// old is how many have waited a minute or more, and leaked how many the runtime has proved can never wake.
	old, leaked int
}

// goroutineLeak finds goroutines that keep starting and never end. A pool of idle workers is large but steady,
// and a queue turns over.
func (a *analysis) goroutineLeak() (found []*candidate) {
	var leaks []leak
	switch {
	case len(a.crowds) > 1:
		leaks = a.leaksBetweenSnapshots()
	case a.trace != nil:
		leaks = a.leaksInTrace()
	case len(a.crowds) == 1:
		leaks = a.leaksInSnapshot()
	}
	leaks = append(leaks, a.provenLeaks(leaks)...)
	for i, l := range leaks {
		if a.blame(l.stack).Function == "" {
			leaks[i].stack = slices.Concat(l.stack, l.start) // a library's goroutine is the fault of whoever caused it
		}
	}
	whole := max(weigh(a.lastCrowds()).total(), weigh(leaks).total())
	for _, s := range sitesOf(&a.program, leaks) {
		l := s.items[0]
		c := &candidate{Finding: s.finding(GoroutineLeak), measure: weigh(leaks)}
		// A leak costs little now and the whole process in the end, so it ranks high whatever its size.
		c.Share = s.amount / whole
		c.ShareOf = "goroutines"
		c.Cost = 0.6 + 0.35*s.amount/whole
		c.Evidence = fmt.Sprintf("%s goroutines wait for %s at %s: %s.", figure.Number(s.amount), l.awaited(), s, l.growth)
		if start := a.blame(l.start); start.Function != "" {
			c.Evidence += fmt.Sprintf(" They start at %s.", start)
			c.relate("started at", start, 0)
		}
		c.Advice = leakAdvice(l)
		if l.old > 0 {
			c.Evidence += fmt.Sprintf(" %s have waited for a minute or more.", figure.Count(uint64(l.old)))
		}
		if l.isProven() {
			c.Evidence += " Nothing can wake them."
		} else {
			c.doubt(l.describeDoubt())
			c.Advice = "If they do not end, " + strings.ToLower(c.Advice[:1]) + c.Advice[1:]
		}
		c.explains = func(other *candidate) bool {
			// Their stacks, and all that they hold, are live memory that the collector must scan.
			return other.is(Blocked, LockContention) && other.Frame == c.Frame || other.is(StackGrowth, GC) ||
				other.is(Blocked) && sameFunction(other.Stack, l.start) ||
				other.is(HeapGrowth, Allocation) && (sameFunction(other.Stack, l.start) || other.Stack.Entry() == l.stack.Entry() || other.Stack.Has("runtime.newproc", "runtime.malg"))
		}
		found = append(found, c)
	}
	return found
}

// provenLeaks are those that need no growth to be sure, and that are not among the known.
func (a *analysis) provenLeaks(known []leak) (leaks []leak) {
	listed := map[string]bool{}
	for _, l := range known {
		listed[l.stack.Entry()] = true
	}
	for _, c := range a.lastCrowds() {
		if c.leaked >= leastLeak && !listed[c.stack.Entry()] {
			leaks = append(leaks, leakOf([]crowd{c}, "the runtime reports them as leaked"))
		}
	}
	return leaks
}

// isProven reports whether the runtime says that the goroutines can never wake.
func (l leak) isProven() bool {
	return float64(l.leaked) >= l.amount/2 || strings.HasSuffix(l.state, "(nil chan)") || strings.HasSuffix(l.state, "(no cases)")
}

func (l leak) describeDoubt() string {
	const again = "To settle it, diagnose again later, or for longer than they should live: their number levels off unless they leak."
	switch l.awaited() {
	case onSleep:
		return "They will wake, and may then end. " + again
	case onSend, onReceive, onSelect, onCond, onGroup, onLock:
		return "They may yet end. " + again + " From Go 1.27, a dump from /debug/pprof/goroutineleak?debug=2 proves many leaks."
	}
	return "They may yet end. " + again
}

func sameFunction(stack, statement callstack.Stack) bool {
	return len(statement) > 0 && slices.ContainsFunc(stack, func(f callstack.Frame) bool { return f.Function == statement[0].Function })
}

func (l leak) awaited() waitKind {
	if kind := waitKindOf(l.stack, l.state); kind != notWaiting {
		return kind
	}
	return "a processor"
}

func leakOf(members []crowd, growth string) leak {
	most := slices.MaxFunc(members, func(x, y crowd) int { return int(x.amount - y.amount) })
	l := leak{sample: sample{stack: most.stack, amount: weigh(members).total()}, state: most.state, growth: growth}
	for _, c := range members {
		l.old += c.old
		l.leaked += c.leaked
	}
	if most.creator.Function != "" {
		l.start = callstack.Stack{most.creator}
	}
	return l
}

func (a *analysis) leaksBetweenSnapshots() (leaks []leak) {
	_, before := familiesOf(a.crowds[0])
	order, after := familiesOf(a.lastCrowds())
	sizes := a.familySizes()
	for _, f := range order {
		was, is := weigh(before[f]).total(), weigh(after[f]).total()
		if is-was < leastLeak || !keptGrowing(sizes, f) {
			if l := leakOf(after[f], "none of them moved during the run"); was >= 100 && is >= was && a.abandoned(l) {
				leaks = append(leaks, l)
			}
			continue
		}
		l := leakOf(after[f], fmt.Sprintf("%s more than at the start of the run", figure.Number(is-was)))
		// Some of the early ones may have been at work. In a leak they are few beside the growth.
		if left := departed(before[f], after[f]); left > 0.25*was && left > 0.25*(is-was) || a.turnsOver(l) {
			continue
		}
		idleConnection := !f.inHandler && l.stack.Reads() && !l.stack.Has("net/http.(*persistConn).")
		if idleConnection && a.blame(l.stack).Function == "" {
			continue // it is for the client to close
		}
		l.start = a.startOf(f, l)
		if l.awaited() != "a processor" {
			leaks = append(leaks, l)
		}
	}
	return leaks
}

// departed counts the goroutines of the first snapshot that the last one lacks.
func departed(before, after []crowd) (n float64) {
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

// familySizes counts the goroutines in the first, the middle and the last goroutine profile, which know no creators.
func (a *analysis) familySizes() (sizes []map[family]float64) {
	n := len(a.Goroutines)
	if n < 3 {
		return nil
	}
	for _, i := range []int{0, n / 2, n - 1} {
		size := map[family]float64{}
		for _, s := range goroutinesOf(a.Goroutines[i]) {
			size[crowd{sample: s}.family()] += s.amount
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// keptGrowing tells a leak from the one step up that comes with new clients, or with a pool that fills.
func keptGrowing(sizes []map[family]float64, f family) bool {
	if sizes == nil {
		return true
	}
	f.creator = callstack.Frame{}
	first, middle, last := sizes[0][f], sizes[1][f], sizes[2][f]
	return min(middle-first, last-middle) >= 0.1*(last-first) && last > first
}

// abandoned is for a leak that no request feeds just now. Senders that nobody serves are never an idle pool.
func (a *analysis) abandoned(l leak) bool {
	return l.awaited() == onSend && a.trace != nil && sum(a.waitsAt(l), func(w wait) int { return w.turns.Began + w.turns.Ended }) == 0
}

func (a *analysis) waitsAt(l leak) []wait {
	at := a.blame(l.stack)
	if a.trace == nil || at.Function == "" {
		return nil
	}
	return filter(a.waits, func(w wait) bool { return a.blame(w.stack) == at })
}

// turnsOver reports whether the trace saw the goroutines at a stack hand on to one another, as in a queue.
func (a *analysis) turnsOver(l leak) bool {
	same := a.waitsAt(l)
	handed := sum(same, func(w wait) int { return w.turns.ByPeer + w.turns.ByReceiver })
	return handed >= leastLeak && handed >= 0.1*sum(same, func(w wait) int { return w.turns.Began }) &&
		sum(same, func(w wait) int { return w.turns.Finished }) >= handed/2
}

func alive(s *tracedigest.Spawn) int { return s.Alive[0] + s.Alive[1] + s.Alive[2] + s.Alive[3] }

// startOf finds a family's go statement. The trace has its callers too, which a dump lacks.
func (a *analysis) startOf(f family, l leak) callstack.Stack {
	if a.trace == nil {
		return l.start
	}
	theirs := filter(a.waits, func(w wait) bool {
		return len(w.turns.Origin) > 0 && w.stack.Entry() == f.entry && (l.start == nil || w.turns.Origin[0].Line == f.creator.Line)
	})
	if len(theirs) > 0 {
		return slices.MaxFunc(theirs, byOpen).turns.Origin
	}
	return l.start
}

func byOpen(x, y wait) int { return x.turns.Open - y.turns.Open }

func (a *analysis) leaksInTrace() (leaks []leak) {
	for _, s := range a.trace.Spawns {
		n := alive(s)
		if n < leastLeak || 10*slices.Min(s.Alive[:]) < n || 2*(a.trace.Created-a.trace.Exited) < n {
			continue
		}
		start := slices.Concat(s.Stack, s.Origin)
		theirs := filter(a.waits, func(w wait) bool { return w.turns.Open > 0 && slices.Equal(w.turns.Origin, start) })
		if len(theirs) == 0 {
			continue
		}
		w := slices.MaxFunc(theirs, byOpen)
		l := leak{sample: sample{stack: w.stack, amount: float64(n)}, state: w.turns.Reason, start: start, growth: "they started throughout the trace, and had not ended by its end"}
		if !a.turnsOver(l) {
			leaks = append(leaks, l)
		}
	}
	return leaks
}

// leaksInSnapshot cannot see growth. It takes a crowd of senders that nobody serves, or one beyond any pool.
func (a *analysis) leaksInSnapshot() (leaks []leak) {
	var living []int64
	for _, c := range a.lastCrowds() {
		living = append(living, c.ids...)
	}
	slices.Sort(living)
	for _, c := range a.lastCrowds() {
		kind := waitKindOf(c.stack, c.state)
		if !slices.Contains([]waitKind{onSend, onReceive, onSelect, onCond, onGroup}, kind) || c.amount < 100 || c.stack.InHandler() && c.old == 0 {
			continue
		}
		if c.stack.AwaitsMessage() { // it is for the client to close its stream
			continue
		}
		atStartUp := c.creator.Function == "main.main"
		if a.blame(c.stack).Function != "" && !atStartUp && (kind == onSend || scattered(c.ids, living) || c.amount >= 1000) {
			leaks = append(leaks, leakOf([]crowd{c}, "that many in one snapshot are unlikely to be a pool"))
		}
	}
	return leaks
}

// scattered reports whether many goroutines came and went between the first of these and the last. The workers of
// a pool start together.
func scattered(ids, living []int64) bool {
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
	case l.awaited() == onSend:
		return "Give the channel a buffer of one, or send in a select that also waits for ctx.Done()."
	case l.awaited() == onNetwork:
		return "Set a deadline on the connection, and close it when its work is done."
	case l.awaited() == onLock:
		return "Look for a return or a panic between Lock and Unlock, and use defer."
	}
	return "Give each goroutine a way out: wait in a select with the request's ctx.Done(), and cancel the context or close the channel on every path."
}
