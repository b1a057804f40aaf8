package scenario

import (
	"context"
	"fmt"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// A state is the last state that a slot's user reported to the loop.
type state int

const (
	starting state = iota // before its first Next
	ready                 // waiting in Next
	running               // in the iteration of the slot's call
	overdue               // in an iteration that was given up
)

// A userSlot is a lane's generator.Client. It lives on the loop, and outlasts any one user: one that
// returns, panics or gets stuck is replaced by a new one.
type userSlot struct {
	protocol *Protocol
	loop     *loop.Loop
	lane     *generator.Lane

	user  *User // nil until one is needed
	state state
	// call is being run, or waits for the user to be ready.
	call       *generator.Call
	connecting bool
	// setupFailure is what failed before a new user reached Next. It is a failure of the call that the user was made for.
	setupFailure *failure
	// waitTimer bounds the waits that no call's timeout covers: for the first start, and for an overdue user.
	waitTimer loop.Timer
	startBy   loop.Time
}

func (s *userSlot) Connect() {
	s.connecting = true
	s.startBy = s.loop.ReadClock().Add(s.lane.Timeout())
	s.waitTimer.SetAt(s.startBy)
	s.advance()
}

func (s *userSlot) Send(call *generator.Call) {
	s.call = call
	s.advance()
}

func (s *userSlot) Cancel(call *generator.Call) {
	if s.user != nil && s.state != overdue {
		cause := errRunOver
		if call.TimedOut() {
			cause = context.DeadlineExceeded
		}
		s.abandonIteration(cause)
	}
	s.call = nil
}

func (s *userSlot) advance() {
	switch {
	case s.call == nil && !s.connecting:
	case s.user == nil:
		s.user = newUser(s)
		s.state = starting
		go s.user.run()
	case s.state == ready:
		s.state = running
		s.user.begin(s.call, s.setupFailure)
		s.setupFailure = nil
	}
}

func (s *userSlot) abandonIteration(cause error) {
	s.user.interrupt(cause)
	s.record()
	s.state = overdue
	s.waitTimer.Set(min(s.lane.Timeout()/2, maxGracePeriod))
}

func (s *userSlot) onWaitTimeout() {
	if s.connecting {
		s.abandonIteration(context.DeadlineExceeded)
		s.connected(&failure{cause: result.CauseTimeout, err: fmt.Errorf("it did not reach Next within %s", figure.Duration(s.lane.Timeout()))})
		return
	}
	s.lane.Warn(stuckWarning)
	close(s.user.starts)
	s.user = nil
	s.advance()
}

// record counts the steps that have ended. Those of a first start count whatever the warm-up, as they come only once.
func (s *userSlot) record() {
	inMeasuredCall := s.state != overdue && s.call != nil && s.call.Measured()
	counts := s.connecting || inMeasuredCall
	s.user.drain(func(sample result.StepSample) {
		if counts {
			s.lane.Step(sample)
		}
	})
}

func (s *userSlot) connected(f *failure) {
	s.connecting = false
	if f == nil {
		s.lane.Connected(nil)
		return
	}
	s.lane.Warn("a user could not start (" + f.cause + ")")
	s.lane.Connected(f.connectError())
}

// onNext handles the user's call of Next.
func (s *userSlot) onNext(f *failure) {
	was := s.state
	s.waitTimer.Stop()
	s.record()
	s.state = ready
	switch {
	case s.connecting:
		if f != nil {
			s.lane.Warn("a user went on after a failure before its first iteration (" + f.cause + ")")
		}
		s.connected(nil)
	case was == running:
		s.finish(f)
	case was == starting:
		s.setupFailure = f
		s.advance()
	default:
		s.advance()
	}
}

// onReturn handles the end of the user's function.
func (s *userSlot) onReturn(f *failure) {
	s.waitTimer.Stop()
	s.record()
	s.user = nil
	if s.state == starting && f == nil {
		f = &failure{cause: causeError, err: errNoLoop}
	}
	switch {
	case s.connecting:
		s.connected(f)
	case s.state == overdue || s.call == nil:
		s.advance()
	default:
		s.finish(f)
	}
}

func (s *userSlot) finish(f *failure) {
	call := s.call
	s.call = nil
	call.Finish(f.outcome())
}

func (s *userSlot) onPause(d time.Duration) {
	s.record()
	switch {
	case s.connecting:
		s.startBy = s.startBy.Add(d)
		s.waitTimer.SetAt(s.startBy)
	case s.state != overdue && s.call != nil:
		s.call.Pause(d)
	}
}
