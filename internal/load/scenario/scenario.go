// Package scenario runs Go functions as the virtual users of a load run. Each user is a goroutine, to
// which a lane of the generator hands one iteration at a time.
package scenario

import (
	"net/http"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

const (
	// maxGracePeriod is how long a user has to come back to Next once its context has ended.
	maxGracePeriod = 250 * time.Millisecond
	// maxCleanupTime is how long the end of a run waits for the cleanup that users do after their last iteration.
	maxCleanupTime = 5 * time.Second

	stuckWarning = "a user did not return when its context ended, and was left behind; pass the context to whatever waits"
)

// A Protocol is a scenario as a generator.GoroutineProtocol. It serves one run at a time.
type Protocol struct {
	// Script is the life of one user.
	Script func(*User) error
	// Transport is cloned for each user.
	Transport *http.Transport

	slots []*userSlot

	mutex      sync.Mutex
	firstPanic *panicError
}

// Attach implements generator.Protocol.
func (p *Protocol) Attach(l *loop.Loop) func(*generator.Lane) generator.Client {
	return func(lane *generator.Lane) generator.Client {
		s := &userSlot{protocol: p, loop: l, lane: lane}
		s.waitTimer.Init(l, s.onWaitTimeout)
		p.slots = append(p.slots, s)
		return s
	}
}

// Conclude implements generator.GoroutineProtocol.
func (p *Protocol) Conclude(run *result.Run) {
	if !p.stopUsers() {
		run.Warn(stuckWarning)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.firstPanic != nil {
		run.PanicStack = p.firstPanic.stack
		if run.Errors[causePanic] == 0 {
			run.Warn("a user panicked outside the measured iterations: " + result.Sample(p.firstPanic))
		}
	}
	p.slots = nil
	p.firstPanic = nil
}

// stopUsers ends every user's loop, and reports whether all returned in time.
func (p *Protocol) stopUsers() bool {
	began, all := time.Now(), true
	for _, s := range p.slots {
		if s.user == nil {
			continue
		}
		if s.state == ready {
			s.user.renewContext()
		} else {
			s.user.interrupt(errRunOver)
		}
		close(s.user.starts)
	}
	for _, s := range p.slots {
		if s.user != nil && s.state == ready {
			s.user.await(began.Add(min(s.lane.Timeout(), maxCleanupTime)))
		}
	}
	for _, s := range p.slots {
		if s.user != nil {
			s.user.interrupt(errRunOver)
		}
	}
	last := time.Now().Add(maxGracePeriod)
	for _, s := range p.slots {
		if s.user == nil {
			continue
		}
		returned := s.user.await(last)
		all = all && returned
	}
	return all
}

func (p *Protocol) recordPanic(panicked *panicError) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.firstPanic == nil {
		p.firstPanic = panicked
	}
}
