package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/callstack"
	"github.com/fullbore-go/fullbore/internal/figure"
	"github.com/fullbore-go/fullbore/internal/tracedigest"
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
		c.Share, c.ShareOf, c.Cost = s.amount/whole, "goroutines", 0.6+0.35*s.amount/whole
		c.Evidence = fmt.Sprintf("%s goroutines wait for %s at %s: %s.", figure.Number(s.amount), l.awaited(), s, l.growth)
		if start := a.blame(l.start); start.Function != "" {
			c.Evidence += fmt.Sprintf(" They start at %s.", start)
			c.relate("started at", start, 0)
		}
		c.Advice = leakAdvice(l)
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
	if most.creator.Function != "" {
		l.start = callstack.Stack{most.creator}
	}
	return l
}

func (a *analysis) leaksBetweenSnapshots() (leaks []leak) {
	_, before := familiesOf(a.crowds[0])
	order, after := familiesOf(a.lastCrowds())
	for _, f := range order {
		was, is := weigh(before[f]).total(), weigh(after[f]).total()
		if is-was < leastLeak || !a.keptGrowing(f) {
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
		if idleConnection := !f.inHandler && l.stack.Reads() && !l.stack.Has("net/http.(*persistConn)."); idleConnection && a.blame(l.stack).Function == "" {
			continue // it is for the client to close
		}
		if l.start = a.startOf(f, l); l.awaited() != "a processor" {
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

// keptGrowing tells a leak from the one step up that comes with new clients, or with a pool that fills.
func (a *analysis) keptGrowing(f family) bool {
	var counts []float64
	for _, p := range a.Goroutines {
		members := filter(goroutinesOf(p), func(s sample) bool { return s.stack.Entry() == f.entry && s.stack.InHandler() == f.inHandler })
		counts = append(counts, members.total())
	}
	if len(counts) < 3 {
		return true
	}
	first, middle, last := counts[0], counts[len(counts)/2], counts[len(counts)-1]
	return min(middle-first, last-middle) >= 0.1*(last-first) && last > first
}

// abandoned is for a leak that no request feeds just now. Senders that nobody serves are never an idle pool.
func (a *analysis) abandoned(l leak) bool {
	return l.awaited() == onSend && a.trace != nil && sum(a.waitsAt(l), func(w wait) int { return w.turns.Began + w.turns.Ended }) == 0
}

func (a *analysis) waitsAt(l leak) []wait {
	at := a.blame(l.stack)
	return filter(a.waits, func(w wait) bool { return at.Function != "" && a.blame(w.stack) == at })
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
		l := leak{sample{stack: w.stack, amount: float64(n)}, w.turns.Reason, start, "they started throughout the trace, and none has ended"}
		if !a.turnsOver(l) {
			leaks = append(leaks, l)
		}
	}
	return leaks
}

// leaksInSnapshot cannot see growth. It takes a crowd of senders that nobody serves, or one beyond any pool.
func (a *analysis) leaksInSnapshot() (leaks []leak) {
	for _, c := range a.lastCrowds() {
		kind := waitKindOf(c.stack, c.state)
		if !slices.Contains([]waitKind{onSend, onReceive, onSelect, onCond, onGroup}, kind) || c.amount < 100 || c.stack.InHandler() && c.old == 0 {
			continue
		}
		atStartUp := c.creator.Function == "main.main"
		if a.blame(c.stack).Function != "" && !atStartUp && (kind == onSend || a.scattered(c.ids) || c.amount >= 1000) {
			leaks = append(leaks, leakOf([]crowd{c}, "one snapshot cannot show growth, so take another to be sure"))
		}
	}
	return leaks
}

// scattered reports whether many goroutines came and went between the first of these and the last. The workers of
// a pool start together.
func (a *analysis) scattered(ids []int64) bool {
	if len(ids) == 0 {
		return false
	}
	first, last := ids[0], ids[len(ids)-1]
	living := sum(a.lastCrowds(), func(c crowd) int {
		return len(filter(c.ids, func(id int64) bool { return first <= id && id <= last }))
	})
	return float64(last-first) > 1.5*living
}

func leakAdvice(l leak) string {
	switch {
	case l.stack.Has("net/http.(*persistConn)."):
		return "Each is a connection of an http.Transport that stays open. Close every response body, and share one Transport in place of making one for each request."
	case l.awaited() == onSend:
		return "Nobody is left to receive. Give the channel a buffer of one, or send in a select that also waits for ctx.Done()."
	case l.awaited() == onNetwork:
		return "The peer never answers or closes. Set a deadline on the connection, and close it when its work is done."
	case l.awaited() == onLock:
		return "The lock is never released. Look for a return or a panic between Lock and Unlock, and use defer."
	}
	return "Give each goroutine a way out: wait in a select with the request's ctx.Done(), and cancel the context or close the channel on every path."
}
