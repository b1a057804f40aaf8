package scenario

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

// longestThink keeps sums of think times from overflowing.
const longestThink = 90 * 24 * time.Hour

// A User is one run of a scenario's function. Its exported methods are those of load.User.
type User struct {
	seat *seat
	// turns carries the start of each iteration, and is closed when no more will come.
	turns chan struct{}
	done  chan struct{}

	// The rest is shared by the loop, the user's goroutine and any that it starts.
	mutex     sync.Mutex
	ctx       context.Context
	cancel    context.CancelCauseFunc
	client    *http.Client
	transport *http.Transport
	iteration uint64
	// waited is how late the iteration began, until its first step takes that over.
	waited  time.Duration
	thought time.Duration
	failure *failure // the iteration's first
	open    []*step
	ended   []result.StepSample
}

func newUser(s *seat) *User {
	u := &User{seat: s, turns: make(chan struct{}, 1), done: make(chan struct{})}
	u.ctx, u.cancel = context.WithCancelCause(context.Background())
	return u
}

func (u *User) live() {
	f := &failure{cause: causeError, err: errGoexit}
	defer func() {
		if value := recover(); value != nil {
			panicked := newPanicError(value)
			u.seat.protocol.keep(panicked)
			f = &failure{cause: causePanic, err: panicked, unanswered: true}
		}
		u.interrupt(errRunOver)
		u.closeConnections()
		u.tell(func(s *seat) { s.left(f) })
		close(u.done)
	}()
	err := u.seat.protocol.Script(u)
	f = u.firstFailure()
	if f == nil && err != nil {
		f = explain(causeError, err)
	}
}

// tell runs news on the loop, unless the seat has gone to another user by then.
func (u *User) tell(news func(*seat)) {
	u.seat.loop.Post(func() {
		if u.seat.user == u {
			news(u.seat)
		}
	})
}

func (u *User) firstFailure() *failure {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	return u.failure
}

// Next ends an iteration and waits for another.
func (u *User) Next() bool {
	f := u.firstFailure()
	u.tell(func(s *seat) { s.arrived(f) })
	_, more := <-u.turns
	return more
}

// begin lets a user that waits in Next go on.
func (u *User) begin(call *generator.Call, failed *failure) {
	u.renewContext()
	u.mutex.Lock()
	u.iteration, u.waited, u.failure = call.Number, call.Waited(), failed
	u.mutex.Unlock()
	u.turns <- struct{}{}
}

// renewContext makes a context only after one has ended, so that an iteration costs none.
func (u *User) renewContext() {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.ctx.Err() != nil {
		u.ctx, u.cancel = context.WithCancelCause(context.Background())
	}
}

func (u *User) await(deadline time.Time) (returned bool) {
	select {
	case <-u.done:
		return true
	default:
	}
	select {
	case <-u.done:
		return true
	case <-time.After(time.Until(deadline)):
		return false
	}
}

// Context ends when the iteration is given up.
func (u *User) Context() context.Context {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	return u.ctx
}

// ID is the seat's number.
func (u *User) ID() int { return u.seat.lane.Number() }

// Iteration is the call's number.
func (u *User) Iteration() uint64 {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	return u.iteration
}

// Think waits, off the clock.
func (u *User) Think(d time.Duration) {
	ctx := u.Context()
	d = min(d, longestThink)
	if d <= 0 || ctx.Err() != nil {
		return
	}
	began := time.Now()
	u.tell(func(s *seat) { s.paused(d) })
	if !wait.For(ctx, d) {
		return
	}
	slept := time.Since(began)
	u.mutex.Lock()
	u.thought += slept
	u.mutex.Unlock()
	u.tell(func(s *seat) { s.paused(slept - d) })
}
