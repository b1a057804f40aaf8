package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// blocked finds where work waits for something other than a lock or the CPU.
func (a *analysis) blocked() []*candidate {
	if found := a.blockedInWaits(); found != nil {
		return found
	}
	return a.blockedInProfile()
}

func (a *analysis) blockedInWaits() (found []*candidate) {
	queues := a.queues()
	var all []wait
	for _, s := range queues {
		all = append(all, s.items...)
	}
	waiting := toSamples(all).total()
	whole := waiting + a.activeGoroutines()
	minWaiting := 0.5
	if a.trace == nil {
		minWaiting = 4
	}
	if a.isSaturated() || waiting < minWaiting || waiting < 0.6*whole {
		return nil
	}
	for _, s := range queues {
		if s.amount < 0.2*waiting && found != nil {
			break
		}
		c := &candidate{Finding: s.finding(Blocked), samples: toSamples(all)}
		c.Share, c.ShareOf = s.amount/whole, activeTime
		c.Cost = a.waitCost(c.Share)
		if a.slowWaitThreshold(s) > slowQueueWait {
			c.Cost = min(c.Cost, 0.5) // a slow backend adds latency, but unlike a queue it does not cap the rate
		}
		c.Evidence, c.Advice = a.describeWait(s), blockedAdvice(s)
		if a.Load != nil && a.Load.Succeeded > 0 {
			c.Evidence += fmt.Sprintf(" A request of the load takes %s on average.", figure.Milliseconds(a.Load.Latency.Mean))
		}
		if a.trace == nil && len(a.snapshots) == 1 {
			c.markTentative(singleSnapshotCaveat)
		}
		c.addRelated("woken from", a.waker(s), 0)
		found = append(found, c)
	}
	return found
}

const singleSnapshotCaveat = "That is one moment, which may be a burst. An execution trace would settle it."

// queues returns the sites at which work waits. It leaves out those at which an idle goroutine waits for work.
func (a *analysis) queues() []*site[wait] {
	sites := sitesOf(&a.program, filter(a.waits, func(w wait) bool { return w.kind != onLock }))
	servers := a.connectionServers()
	return filter(sites, func(s *site[wait]) bool {
		switch {
		case !s.outsideStdlib() && !s.stack.Has("net/http/httputil."), s.count > 0 && meanWait(s) < a.slowWaitThreshold(s):
			return false
		case s.stack.AwaitsMessage():
			return false
		case s.stack.InHandler() || slices.Contains(servers, s.stack.Entry()):
			return a.delaysRequests(s)
		}
		return a.delaysWorkers(s)
	})
}

// These are the mean waits, in seconds, above which a site counts as slow. Any time in a queue is lost, so its threshold
// is lowest. A call to a backend or a job is expected to take some time.
const slowQueueWait, slowCallWait, slowJobWait = 0.001, 0.008, 0.015

// slowWaitThreshold picks the threshold that fits what a site waits for.
func (a *analysis) slowWaitThreshold(s *site[wait]) float64 {
	kind := s.items[0].kind
	wokenByRuntime := countWaits(s, byRuntime) > countWaits(s, ended)/2
	switch {
	case kind == onBackend && !s.stack.Has("time.Sleep"), kind == onNetwork:
		return slowCallWait
	case kind == onBackend, kind == onWaitGroup, wokenByRuntime:
		return slowJobWait
	case !waitsForResource(s) && a.wakersIdle(s):
		return slowJobWait
	}
	return slowQueueWait
}

// wakersIdle reports whether the goroutines that end a site's waits are sometimes idle, so that no queue forms for them.
func (a *analysis) wakersIdle(s *site[wait]) bool {
	entry := s.items[0].traced.Waker.Entry()
	if a.idleByEntry == nil {
		a.idleByEntry = map[string]float64{}
		for _, w := range a.waits {
			if mayBeIdle(w.kind) && w.traced.ByRuntime <= w.traced.Ended/2 {
				a.idleByEntry[w.stack.Entry()] += w.amount
			}
		}
	}
	return entry != s.stack.Entry() && a.idleByEntry[entry] >= 1
}

// callsItself reports whether a site's backend is probably this same process. Its handlers then show the real cause.
func (a *analysis) callsItself(s *site[wait]) bool {
	inHandlers := filter(a.waits, func(w wait) bool { return w.stack.InHandler() })
	return toSamples(inHandlers).total() >= 0.7*s.amount || a.perTraceSecond(a.requestsServed()) >= 0.7*arrivals(s)
}

// connectionServers returns the entry functions of the goroutines that a hand-written accept loop starts for connections.
func (a *analysis) connectionServers() (entries []string) {
	var acceptors []string
	for _, w := range a.waits {
		if w.stack.Has("internal/poll.(*FD).Accept") {
			if i := slices.IndexFunc(w.stack, func(f callstack.Frame) bool { return !f.In("internal/", "net.", "runtime.", "crypto/tls.") }); i >= 0 {
				acceptors = append(acceptors, w.stack[i].Function)
			}
		}
	}
	for _, c := range a.lastSnapshot() {
		if slices.Contains(acceptors, c.creator.Function) && !c.creator.In("net/http.", "google.golang.org/grpc.") {
			// The function with the accept loop may start workers too, but those do not touch the network.
			entry := c.stack.Entry()
			if !slices.Contains(entries, entry) && a.readsSocket(entry) {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func (a *analysis) readsSocket(entry string) bool {
	for _, call := range a.syscalls() {
		if call.Stack.Reads() && call.Stack.Entry() == entry {
			return true
		}
	}
	return false
}

// waitsForResource reports whether a site waits for a pool, a semaphore or a backend. An idle goroutine never does.
func waitsForResource(s *site[wait]) bool {
	return slices.Contains([]waitKind{onSQLPool, onHTTPPool, onBackend, onSemaphore}, s.items[0].kind)
}

// delaysRequests reports whether a wait in a handler delays requests. A long poll, a stream, and a connection that waits
// for its next request do not.
func (a *analysis) delaysRequests(s *site[wait]) bool {
	kind, n := s.items[0].kind, countWaits(s, ended)
	switch {
	case kind == onNetwork && !s.stack.InHandler():
		return false
	case a.trace == nil:
		return waitsForResource(s) || kind == onSend || kind == onSleep || a.delaysLoad(s)
	case n >= 4 && countWaits(s, finished) < n/4:
		return false // the handler loops, as that of a stream does
	case waitsForResource(s), n > 0 && countWaits(s, byPeer)+countWaits(s, byReceiver) > n/2:
		return true
	case a.Load != nil:
		return a.delaysLoad(s)
	}
	// What is left waits for a timer or an event. A long poll does so for longer, and beside faster requests.
	limit := 0.25
	if kind == onSleep || kind == onNetwork {
		limit = 2
	}
	return n > 0 && meanWait(s) < limit && (meanWait(s) < 0.1 || countWaits(s, began) >= 0.05*a.requestsServed())
}

// delaysLoad reports whether the waits fit within the load's latency, and account for a large part of it.
func (a *analysis) delaysLoad(s *site[wait]) bool {
	switch {
	case a.Load == nil:
		return false
	case a.Load.Succeeded == 0:
		return true
	}
	inFlight := a.Load.Rate * a.Load.Latency.Mean / 1000
	return s.count > 0 && meanWait(s) <= 1.5*a.Load.Latency.P99/1000 && s.amount >= 0.2*inFlight
}

// requestsServed counts the HTTP/1 responses in the trace.
func (a *analysis) requestsServed() float64 {
	return a.callsUnder("net/http.(*response).finishRequest")
}

// delaysWorkers reports whether a wait outside any handler delays work. Most such waits are only for the next job or tick.
func (a *analysis) delaysWorkers(s *site[wait]) bool {
	kind, n := s.items[0].kind, countWaits(s, ended)
	switch {
	case a.trace == nil:
		return waitsForResource(s) && kind != onBackend
	case n == 0 || countWaits(s, began) == 0, a.Load != nil && !a.delaysLoad(s):
		return false
	case kind == onBackend:
		watch := meanWait(s) >= 1
		return s.amount >= 2 && !watch && (s.stack.Has("database/sql.") || !a.callsItself(s))
	case waitsForResource(s):
		return true
	case kind == onWaitGroup || kind == onSleep || kind == onNetwork:
		return false
	}
	// Goroutines of one function that wake each other compete for a scarce resource. A sender that a receiver wakes had
	// a full channel. One such sender is no fault, since it may be a producer that keeps ahead of demand.
	return s.amount >= 1.5 && (kind == onSend || countWaits(s, byPeer)+countWaits(s, byReceiver) > n/2)
}

func blockedAdvice(s *site[wait]) string {
	kind := s.items[0].kind
	if kind == onSelect || kind == onReceive || kind == onSend || kind == onCond {
		n := countWaits(s, ended)
		switch {
		case countWaits(s, byPeer) > n/2:
			kind = onSemaphore
		case countWaits(s, byRuntime) > n/2:
			kind = onSleep
		}
	}
	return adviceForWait(kind)
}

func adviceForWait(kind waitKind) string {
	switch kind {
	case onSQLPool:
		return "Raise SetMaxOpenConns, and SetMaxIdleConns with it, as far as the database allows. " +
			"Close rows and end transactions early, so that each request holds its connection for less time."
	case onHTTPPool:
		return "Raise the Transport's MaxConnsPerHost, and MaxIdleConnsPerHost with it, or use httppool.New()."
	case onBackend, onNetwork:
		return "The time goes to the other side, so diagnose that next. " +
			"Here, cache its replies, make independent calls at the same time, or batch them."
	case onSemaphore:
		return "Callers take turns at something of which there are too few. Raise the size of the semaphore, channel or pool, or hold each slot for less time."
	case onSleep:
		return "The request waits for a timer. Shorten or remove the delay, or wait for the event itself in place of polling for it."
	case onWaitGroup:
		return "The request waits for the slowest goroutine that it started. Speed that one up, or give it a deadline."
	}
	return "The goroutines on the other side do not keep up. Run more of them, or shorten what each does for one item. A larger buffer only moves the queue."
}
