package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// The functions that run only when a lock is contended.
var (
	lockSlowPaths   = []string{"internal/sync.(*Mutex).lockSlow", "sync.(*Mutex).lockSlow", "sync.runtime_SemacquireRWMutex"}
	unlockSlowPaths = []string{"internal/sync.(*Mutex).unlockSlow", "sync.(*Mutex).unlockSlow", "sync.(*RWMutex).rUnlockSlow"}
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

const minSpinningShare = 0.18

// spinningShare is the share of CPU time that contention itself takes.
func (a *analysis) spinningShare() float64 {
	return a.cpu.shareUnder(slices.Concat(lockSlowPaths, unlockSlowPaths)...)
}

// lockSpinning finds a lock that is held so briefly that contention costs CPU time, and not waiting.
func (a *analysis) lockSpinning() []*candidate {
	share, s := a.spinningShare(), a.topSite(a.cpu.under(lockSlowPaths...))
	if a.cpu.total() < 2*minCPU || !a.usesEnoughCPU() || share < minSpinningShare || s.amount == 0 {
		return nil
	}
	c := &candidate{Finding: s.finding(LockContention), samples: a.cpu}
	c.Share, c.ShareOf = share, "CPU time"
	c.Cost = share
	c.Advice = a.lockAdvice(s.stack)
	c.Evidence = fmt.Sprintf("Spinning for locks, parking at them and waking their waiters take %s of the CPU time, most of it at %s.", figure.Percent(share), s)
	c.explains = explainsCPUOf(c.Frame)
	return []*candidate{c}
}

func (a *analysis) lockQueues() (found []*candidate) {
	waits := filter(a.waits, func(w wait) bool { return w.kind == onLock })
	waiting := toSamples(waits).total()
	whole := waiting + a.activeGoroutines() + sum(a.queues(), func(s *site[wait]) float64 { return s.amount })
	minWaiting := 0.5
	if a.trace == nil {
		minWaiting = 3
	}
	if waiting < minWaiting || waiting < 0.25*whole {
		return nil
	}
	sites := sitesOf(&a.program, waits)
	if own := filter(sites, (*site[wait]).outsideStdlib); len(own) > 0 && own[0].amount >= 0.2*waiting {
		sites = own // a library's goroutines queue at the same lock as its callers
	}
	for _, s := range sites {
		if s.amount < 0.2*waiting && found != nil {
			break
		}
		// On a saturated service any lock gets a queue when its holder is preempted, so more evidence is required.
		if a.isSaturated() && (!a.lockSerialises(s.Function) || waiting < 0.5*whole && a.coresHolding(s) < 0.6) {
			continue
		}
		c := &candidate{Finding: s.finding(LockContention), samples: toSamples(waits)}
		c.Share, c.ShareOf = s.amount/whole, activeTime
		c.Cost = a.waitCost(c.Share)
		c.Evidence, c.Advice = a.describeWait(s), a.lockAdvice(s.stack)
		if holder := a.holder(s); holder.Function != "" {
			c.Evidence += fmt.Sprintf(" The lock is released at %s.", holder)
			c.addRelated("released at", holder, 0)
		}
		if a.trace == nil && len(a.snapshots) == 1 {
			c.markTentative(singleSnapshotCaveat)
		}
		// The lock explains waits for the goroutines in its queue, and hot code in the function that takes it.
		c.explains = func(other *candidate) bool {
			return other.is(Blocked) || other.is(CPU) && sameFunction(other.Stack, callstack.Stack{c.Frame})
		}
		found = append(found, c)
	}
	return found
}

// lockSerialises reports whether a lock limits a service whose processors are all busy. It does not if the function that takes
// it runs on several processors at once, as with a sharded lock, unless they only spin.
func (a *analysis) lockSerialises(function string) bool {
	if a.usage.procs == 1 {
		return false
	}
	inside := filter(a.cpu, func(sample sample) bool {
		return slices.ContainsFunc(sample.stack, func(f callstack.Frame) bool { return f.Function == function })
	})
	return a.spinningShare() >= minSpinningShare || a.processorsIn(inside) < 1.4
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

// processorsIn returns how many processors run a part of the CPU profile. It uses wall time, so that other load on the
// machine does not lower it.
func (a *analysis) processorsIn(part sampleSet) float64 {
	return ratio(part.total(), a.cpu.total()) * a.usage.busy * float64(a.usage.procs)
}

func (a *analysis) holder(s *site[wait]) callstack.Frame {
	if a.trace != nil {
		return a.waker(s)
	}
	return a.topSite(delays(a.Mutex)).Frame
}

// lockAdvice picks advice by the lock's owner, which is the first caller outside package sync.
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
