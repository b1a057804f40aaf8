package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// The functions that run only when a lock is contended.
var (
	acquiring = []string{"internal/sync.(*Mutex).lockSlow", "sync.(*Mutex).lockSlow", "sync.runtime_SemacquireRWMutex"}
	releasing = []string{"internal/sync.(*Mutex).unlockSlow", "sync.(*Mutex).unlockSlow", "sync.(*RWMutex).rUnlockSlow"}
)

// lockContention finds the locks that goroutines queue or spin for. It needs no mutex profile.
func (a *analysis) lockContention() []*candidate {
	if found := a.lockQueues(); found != nil {
		return found
	}
	if found := a.lockContentionInProfile(); found != nil {
		return found
	}
	return a.lockSpinning()
}

const leastSpinning = 0.18

// spinning is the share of CPU time that contention itself takes.
func (a *analysis) spinning() float64 {
	return a.cpu.shareUnder(slices.Concat(acquiring, releasing)...)
}

// lockSpinning is for a lock that is held so briefly that the cost is CPU time, and not waiting.
func (a *analysis) lockSpinning() []*candidate {
	share, s := a.spinning(), a.heaviest(a.cpu.under(acquiring...))
	if a.cpu.total() < 2*minCPU || !a.working() || share < leastSpinning || s.amount == 0 {
		return nil
	}
	c := &candidate{Finding: s.finding(LockContention), measure: a.cpu}
	c.Share, c.ShareOf, c.Cost, c.Advice = share, "CPU time", share, a.lockAdvice(s.stack)
	c.Evidence = fmt.Sprintf("Spinning for locks, parking at them and waking their waiters take %s of the CPU time, most of it at %s.", figure.Percent(share), s)
	c.explains = explainsCPUOf(c.Frame)
	return []*candidate{c}
}

func (a *analysis) lockQueues() (found []*candidate) {
	waits := filter(a.waits, func(w wait) bool { return w.kind == onLock })
	waiting := weigh(waits).total()
	whole := waiting + a.active() + sum(a.queues(), func(s *site[wait]) float64 { return s.amount })
	leastWaiting := 0.5
	if a.trace == nil {
		leastWaiting = 3
	}
	if waiting < leastWaiting || waiting < 0.25*whole {
		return nil
	}
	sites := sitesOf(&a.program, waits)
	if own := filter(sites, (*site[wait]).changeable); len(own) > 0 && own[0].amount >= 0.2*waiting {
		sites = own // a library's goroutines queue at the same lock as its callers
	}
	for _, s := range sites {
		if s.amount < 0.2*waiting && found != nil {
			break
		}
		// A holder that loses its processor gathers a queue at any lock, so a busy service has to show more.
		if a.saturated() && (!a.serialises(s.Function) || waiting < 0.5*whole && a.coresHolding(s) < 0.6) {
			continue
		}
		c := &candidate{Finding: s.finding(LockContention), measure: weigh(waits)}
		c.Share, c.ShareOf, c.Cost = s.amount/whole, activeTime, a.waitCost(s.amount/whole)
		c.Evidence, c.Advice = a.describeWait(s), a.lockAdvice(s.stack)
		if holder := a.holder(s); holder.Function != "" {
			c.Evidence += fmt.Sprintf(" The lock is released at %s.", holder)
			c.relate("released at", holder, 0)
		}
		if a.trace == nil && len(a.crowds) == 1 {
			c.doubt(oneMoment)
		}
		// Those who wait for the goroutines in this queue wait for the lock too, and the work under it is no news.
		c.explains = func(other *candidate) bool {
			return other.is(Blocked) || other.is(CPU) && sameFunction(other.Stack, callstack.Stack{c.Frame})
		}
		found = append(found, c)
	}
	return found
}

// serialises asks of a service whose processors are all taken whether the lock is still at fault. It is not if
// the function that takes it runs on several at once, as under a sharded lock, unless they only spin.
func (a *analysis) serialises(function string) bool {
	if a.usage.procs == 1 {
		return false
	}
	inside := filter(a.cpu, func(sample sample) bool {
		return slices.ContainsFunc(sample.stack, func(f callstack.Frame) bool { return f.Function == function })
	})
	return a.spinning() >= leastSpinning || a.processorsIn(inside) < 1.4
}

// coresHolding is how many processors run the lines from a Lock to its Unlock. It is 0 unless one function has both.
func (a *analysis) coresHolding(s *site[wait]) float64 {
	unlock := a.holder(s)
	if unlock.Function != s.Function {
		return 0
	}
	between := filter(a.cpu, func(sample sample) bool {
		return slices.ContainsFunc(sample.stack, func(f callstack.Frame) bool {
			return f.Function == s.Function && s.Line < f.Line && f.Line <= unlock.Line
		})
	})
	return a.processorsIn(between)
}

// processorsIn goes by wall time, which holds on a crowded machine.
func (a *analysis) processorsIn(part measure) float64 {
	return ratio(part.total(), a.cpu.total()) * a.usage.busy * float64(a.usage.procs)
}

func (a *analysis) holder(s *site[wait]) callstack.Frame {
	if a.trace != nil {
		return a.waker(s)
	}
	return a.heaviest(delays(a.Mutex)).Frame
}

// lockAdvice goes by whose lock it is: the first caller outside package sync.
func (a *analysis) lockAdvice(stack callstack.Stack) string {
	var owner callstack.Frame
	for _, owner = range stack {
		if !owner.In("sync.", "internal/sync.", "runtime.") {
			break
		}
	}
	switch {
	case owner.In("net/http.(*Transport).", "net/http.(*persistConn).", "net/http.(*http2Client", "net/http.(*http2client",
		"net/http/internal/http2.(*Client", "net/http/internal/http2.(*client", "golang.org/x/net/http2.(*Client"):
		return "The lock is in the http.Transport that the callers share. Use httppool.New(), which spreads them over several."
	case owner.In("google.golang.org/grpc"):
		return "The lock is in the gRPC connection that the callers share. Use grpcpool.New in place of grpc.NewClient."
	case owner.In("log.", "log/slog."):
		return "The lock is the logger's, held while a line is written. Log less on this path, or give the logger a buffered writer."
	case owner.In("math/rand."):
		return "The lock guards one random source. Use the functions of math/rand/v2, which take none."
	case owner.In("internal/poll."):
		return "The goroutines take turns at one file or socket. Gather their writes in a buffer, or open more connections."
	case stack.Has("sync.(*RWMutex).RLock"):
		return "Readers queue behind a writer. Build the new value outside the lock and publish it with an atomic.Pointer, or shard the lock by key."
	case a.program.Author(owner) != callstack.Own:
		return fmt.Sprintf("The lock is taken in %s. Shard it: give groups of callers an instance each.", owner.Name())
	}
	return "Shard the lock, with one for each group of keys, and move I/O and computing out from under it. " +
		"For a counter use sync/atomic. More workers or cores will not help."
}
