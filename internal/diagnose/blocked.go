package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// blocked finds where work stands still for something other than a lock or the CPU.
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
	waiting := weigh(all).total()
	whole := waiting + a.active()
	least := 0.5
	if a.trace == nil {
		least = 4
	}
	if a.saturated() || waiting < least || waiting < 0.6*whole {
		return nil
	}
	for _, s := range queues {
		if s.amount < 0.2*waiting && found != nil {
			break
		}
		c := &candidate{Finding: s.finding(Blocked), measure: weigh(all)}
		c.Share, c.ShareOf, c.Cost = s.amount/whole, activeTime, a.waitCost(s.amount/whole)
		if a.usualWait(s) > usualInQueue {
			c.Cost = min(c.Cost, 0.5) // slow service adds latency, but unlike a queue it caps no rate
		}
		c.Evidence, c.Advice = a.describeWait(s), blockedAdvice(s)
		if a.Load != nil && a.Load.Succeeded > 0 {
			c.Evidence += fmt.Sprintf(" A request of the load takes %s on average.", figure.Milliseconds(a.Load.Latency.Mean))
		}
		if a.trace == nil && len(a.crowds) == 1 {
			c.doubt(oneMoment)
		}
		c.relate("woken from", a.waker(s), 0)
		found = append(found, c)
	}
	return found
}

const oneMoment = "That is one moment, which may be a burst. An execution trace would settle it."

// queues are the sites at which work waits, as against those at which a goroutine waits for work.
func (a *analysis) queues() []*site[wait] {
	sites := sitesOf(&a.program, filter(a.waits, func(w wait) bool { return w.kind != onLock }))
	servers := a.connectionServers()
	return filter(sites, func(s *site[wait]) bool {
		switch {
		case !s.changeable() && !s.stack.Has("net/http/httputil."), s.count > 0 && meanWait(s) < a.usualWait(s):
			return false
		case s.stack.AwaitsMessage():
			return false
		case s.stack.InHandler() || slices.Contains(servers, s.stack.Entry()):
			return a.holdsUpRequests(s)
		}
		return a.holdsUpWorkers(s)
	})
}

// The mean waits, in seconds, below which a site is not slow. Standing in a queue is a loss however short, where
// being served has to take some time.
const usualInQueue, usualForCall, usualForJob = 0.001, 0.008, 0.015

func (a *analysis) usualWait(s *site[wait]) float64 {
	switch kind := s.items[0].kind; {
	case kind == onBackend && !s.stack.Has("time.Sleep"), kind == onNetwork:
		return usualForCall
	case kind == onBackend, kind == onGroup, turns(s, byRuntime) > turns(s, ended)/2, !callsOut(s) && a.wakersIdle(s):
		return usualForJob
	}
	return usualInQueue
}

// wakersIdle reports whether the goroutines that answer a site have time to spare, so that nothing queues for them.
func (a *analysis) wakersIdle(s *site[wait]) bool {
	entry := s.items[0].turns.Waker.Entry()
	if a.idleByEntry == nil {
		a.idleByEntry = map[string]float64{}
		for _, w := range a.waits {
			if mayBeIdle(w.kind) && w.turns.ByRuntime <= w.turns.Ended/2 {
				a.idleByEntry[w.stack.Entry()] += w.amount
			}
		}
	}
	return entry != s.stack.Entry() && a.idleByEntry[entry] >= 1
}

// callsItself reports whether a site's backend may well be this process, whose handlers then tell the story.
func (a *analysis) callsItself(s *site[wait]) bool {
	inHandlers := filter(a.waits, func(w wait) bool { return w.stack.InHandler() })
	return weigh(inHandlers).total() >= 0.7*s.amount || a.perTraceSecond(a.requestsServed()) >= 0.7*arrivals(s)
}

// connectionServers are the functions that an accept loop starts.
func (a *analysis) connectionServers() (entries []string) {
	var acceptors []string
	for _, w := range a.waits {
		if w.stack.Has("internal/poll.(*FD).Accept") {
			if i := slices.IndexFunc(w.stack, func(f callstack.Frame) bool { return !f.In("internal/", "net.", "runtime.", "crypto/tls.") }); i >= 0 {
				acceptors = append(acceptors, w.stack[i].Function)
			}
		}
	}
	for _, c := range a.lastCrowds() {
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

// callsOut reports whether the wait can only be part of some work.
func callsOut(s *site[wait]) bool {
	return slices.Contains([]waitKind{onSQLPool, onHTTPPool, onBackend, onSlot}, s.items[0].kind)
}

// holdsUpRequests tells a slow request from a long poll, a stream, or a connection that awaits its next request.
func (a *analysis) holdsUpRequests(s *site[wait]) bool {
	kind, n := s.items[0].kind, turns(s, ended)
	switch {
	case kind == onNetwork && !s.stack.InHandler():
		return false
	case a.trace == nil:
		return callsOut(s) || kind == onSend || kind == onSleep || a.holdsUpLoad(s)
	case n >= 4 && turns(s, finished) < n/4:
		return false // the handler goes round and round
	case callsOut(s), n > 0 && turns(s, byPeer)+turns(s, byReceiver) > n/2:
		return true
	case a.Load != nil:
		return a.holdsUpLoad(s)
	}
	// What is left waits for a timer or an event. A long poll does so for longer, and beside faster requests.
	limit := 0.25
	if kind == onSleep || kind == onNetwork {
		limit = 2
	}
	return n > 0 && meanWait(s) < limit && (meanWait(s) < 0.1 || turns(s, began) >= 0.05*a.requestsServed())
}

// holdsUpLoad reports whether the waits can be those of the load's requests, and a fair part of their time.
func (a *analysis) holdsUpLoad(s *site[wait]) bool {
	switch {
	case a.Load == nil:
		return false
	case a.Load.Succeeded == 0:
		return true
	}
	inFlight := a.Load.Rate * a.Load.Latency.Mean / 1000
	return s.count > 0 && meanWait(s) <= 1.5*a.Load.Latency.P99/1000 && s.amount >= 0.2*inFlight
}

// requestsServed counts the HTTP/1 replies in the trace.
func (a *analysis) requestsServed() float64 {
	return a.callsUnder("net/http.(*response).finishRequest")
}

// holdsUpWorkers is for goroutines that serve no connection. Most of their waits are for the next job or tick.
func (a *analysis) holdsUpWorkers(s *site[wait]) bool {
	kind, n := s.items[0].kind, turns(s, ended)
	switch {
	case a.trace == nil:
		return callsOut(s) && kind != onBackend
	case n == 0 || turns(s, began) == 0, a.Load != nil && !a.holdsUpLoad(s):
		return false
	case kind == onBackend:
		watch := meanWait(s) >= 1
		return s.amount >= 2 && !watch && (s.stack.Has("database/sql.") || !a.callsItself(s))
	case callsOut(s):
		return true
	case kind == onGroup || kind == onSleep || kind == onNetwork:
		return false
	}
	// Peers that wake each other share something scarce. A receiver wakes a sender whose queue was full, but one
	// sender alone may be a generator that keeps ahead of demand.
	return s.amount >= 1.5 && (kind == onSend || turns(s, byPeer)+turns(s, byReceiver) > n/2)
}

func blockedAdvice(s *site[wait]) string {
	kind := s.items[0].kind
	if kind == onSelect || kind == onReceive || kind == onSend || kind == onCond {
		switch n := turns(s, ended); {
		case turns(s, byPeer) > n/2:
			kind = onSlot
		case turns(s, byRuntime) > n/2:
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
	case onSlot:
		return "Callers take turns at something of which there are too few. Raise the size of the semaphore, channel or pool, or hold each slot for less time."
	case onSleep:
		return "The request waits for a timer. Shorten or remove the delay, or wait for the event itself in place of polling for it."
	case onGroup:
		return "The request waits for the slowest goroutine that it started. Speed that one up, or give it a deadline."
	}
	return "The goroutines on the other side do not keep up. Run more of them, or shorten what each does for one item. A larger buffer only moves the queue."
}
