package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// profiledWaits is the waiting that the block and mutex profiles record, in seconds. Without a trace, both lock contention and
// other blocking are judged from it, as shares of one total.
type profiledWaits struct {
	atLocks, elsewhere sampleSet
	// locksFrom is the block profile, which has the lines that wait, or the mutex profile, which has those that unlock.
	locksFrom *evidence.Profile
}

const blockedTime = "the time that work spent blocked"

func (s profiledWaits) total() float64 { return s.atLocks.total() + s.elsewhere.total() }

func (a *analysis) readProfiledWaits() profiledWaits {
	blocks := delays(a.Block)
	s := profiledWaits{locksFrom: a.Block, elsewhere: filter(blocks, delaysWork)}
	s.atLocks = filter(blocks, func(s sample) bool { return waitKindOf(s.stack, "") == onLock })
	if s.atLocks.total() == 0 {
		s.atLocks, s.locksFrom = delays(a.Mutex).under("sync."), a.Mutex
	}
	return s
}

// delaysWork reports whether a sample is work that is delayed. An idle worker and a long poll are not.
func delaysWork(s sample) bool {
	const longPoll = 5 // seconds
	switch kind := waitKindOf(s.stack, ""); kind {
	case notWaiting, onLock:
		return false
	case onSend, onSQLPool, onHTTPPool, onSemaphore:
		return true
	default:
		return s.stack.InHandler() && (!mayBeIdle(kind) || ratio(s.amount, s.count) < longPoll)
	}
}

// mayBeIdle reports whether idle goroutines also wait in this way.
func mayBeIdle(kind waitKind) bool {
	return slices.Contains([]waitKind{onReceive, onSelect, onCond}, kind)
}

func (a *analysis) blockedInProfile() (found []*candidate) {
	m, whole := a.profiled.elsewhere, a.profiled.total()
	if m.total() == 0 || a.isSaturated() {
		return nil
	}
	minSeconds := max(0.5, 0.5*a.Block.Window.Duration.Seconds(), 0.2*whole)
	sites := sitesOf(&a.program, m)
	if m.total() < minSeconds {
		return nil
	}
	for _, s := range filter(sites, func(s *site[sample]) bool {
		return s.outsideStdlib() || s.stack.Has("database/sql.", "net/http/httputil.")
	}) {
		if s.amount < 0.2*m.total() && (found != nil || s.amount < 0.05*m.total()) {
			break
		}
		kind := waitKindOf(s.stack, "")
		c := &candidate{Finding: s.finding(Blocked), samples: m}
		c.Share, c.ShareOf = s.amount/whole, blockedTime
		c.Cost = a.waitCost(s.amount / (whole + a.cpu.total()))
		c.Advice = adviceForWait(kind)
		c.Evidence = fmt.Sprintf("Goroutines waited for %s at %s %s times, for %s each.",
			kind, s, figure.Number(s.count), figure.Milliseconds(1000*ratio(s.amount, s.count)))
		if mayBeIdle(kind) {
			c.markTentative("A long poll waits in the same way. An execution trace would settle it.")
		}
		found = append(found, c)
	}
	return found
}

func (a *analysis) lockContentionInProfile() (found []*candidate) {
	m, source, whole := a.profiled.atLocks, a.profiled.locksFrom, a.profiled.total()
	if m.total() == 0 || m.total() < max(0.1, 0.25*source.Window.Duration.Seconds(), 0.25*whole) {
		return nil
	}
	relation, shareOf := "at", blockedTime
	if source == a.Mutex {
		relation = "for the lock that is released at"
	}
	if a.Block == nil {
		shareOf = "the time spent waiting for locks"
	}
	for _, s := range sitesOf(&a.program, m) {
		if s.amount < 0.2*m.total() && found != nil {
			break
		}
		if a.isSaturated() && !a.lockSerialises(s.Function) {
			continue
		}
		c := &candidate{Finding: s.finding(LockContention), samples: m}
		c.Share, c.ShareOf = s.amount/whole, shareOf
		c.Advice = a.lockAdvice(s.stack)
		c.Cost = a.waitCost(s.amount / (whole + a.cpu.total()))
		c.Evidence = fmt.Sprintf("Goroutines waited %s times, for %s in all, %s %s.",
			figure.Number(s.count), figure.Milliseconds(1000*s.amount), relation, s)
		if source.Window.Duration == 0 {
			c.markTentative("The profile does not say over how long that was, so it may be little. One taken with ?seconds=10 would settle it.")
		}
		found = append(found, c)
	}
	return found
}
