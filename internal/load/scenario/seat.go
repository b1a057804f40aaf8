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

// A state is where a seat's user is, as far as the loop has heard.
type state int

const (
	starting state = iota // before its first Next
	ready                 // waiting in Next
	running               // in the iteration of the seat's call
	overdue               // in an iteration that was given up
)

// A seat is a lane's generator.Client. It lives on the loop, and outlasts any one user: one that
// returns, panics or gets stuck makes way for a new one.
type seat struct {
	protocol *Protocol
	loop     *loop.Loop
	lane     *generator.Lane

	user  *User // nil until one is needed
	state state
	// call is being run, or waits for the user to be ready.
	call       *generator.Call
	connecting bool
	// setUp is what failed before a new user reached Next. It is a failure of the call that the user was made for.
	setUp *failure
	// patience bounds the waits that no call's timeout does: the first start, and an overdue user.
	patience loop.Timer
	startBy  loop.Time
}

func (s *seat) Connect() {
	s.connecting, s.startBy = true, s.loop.Precise().Add(s.lane.Timeout())
	s.patience.SetAt(s.startBy)
	s.advance()
}

func (s *seat) Send(call *generator.Call) {
	s.call = call
	s.advance()
}

func (s *seat) Cancel(call *generator.Call) {
	if s.user != nil && s.state != overdue {
		cause := errRunOver
		if call.TimedOut() {
			cause = context.DeadlineExceeded
		}
		s.giveUp(cause)
	}
	s.call = nil
}

func (s *seat) advance() {
	switch {
	case s.call == nil && !s.connecting:
	case s.user == nil:
		s.user, s.state = newUser(s), starting
		go s.user.live()
	case s.state == ready:
		s.state = running
		s.user.begin(s.call, s.setUp)
		s.setUp = nil
	}
}

func (s *seat) giveUp(cause error) {
	s.user.interrupt(cause)
	s.record()
	s.state = overdue
	s.patience.Set(min(s.lane.Timeout()/2, longestGrace))
}

func (s *seat) losePatience() {
	if s.connecting {
		s.giveUp(context.DeadlineExceeded)
		s.connected(&failure{cause: result.CauseTimeout, err: fmt.Errorf("it did not reach Next within %s", figure.Duration(s.lane.Timeout()))})
		return
	}
	s.lane.Warn(stuckWarning)
	close(s.user.turns)
	s.user = nil
	s.advance()
}

// record counts the steps that have ended. Those of a first start count whatever the warm-up, as they come only once.
func (s *seat) record() {
	counts := s.connecting || s.state != overdue && s.call != nil && s.call.Measured()
	s.user.drain(func(sample result.StepSample) {
		if counts {
			s.lane.Step(sample)
		}
	})
}

func (s *seat) connected(f *failure) {
	s.connecting = false
	if f == nil {
		s.lane.Connected(nil)
		return
	}
	s.lane.Warn("a user could not start (" + f.cause + ")")
	s.lane.Connected(f.refusal())
}

// arrived hears that the user called Next.
func (s *seat) arrived(f *failure) {
	was := s.state
	s.patience.Stop()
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
		s.setUp = f
		s.advance()
	default:
		s.advance()
	}
}

// left hears that the user's function has ended.
func (s *seat) left(f *failure) {
	s.patience.Stop()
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

func (s *seat) finish(f *failure) {
	call := s.call
	s.call = nil
	call.Finish(f.outcome())
}

func (s *seat) paused(d time.Duration) {
	s.record()
	switch {
	case s.connecting:
		s.startBy = s.startBy.Add(d)
		s.patience.SetAt(s.startBy)
	case s.state != overdue && s.call != nil:
		s.call.Pause(d)
	}
}
