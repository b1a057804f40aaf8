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

// maxThinkTime keeps sums of think times from overflowing.
const maxThinkTime = 90 * 24 * time.Hour

// A User is one run of a scenario's function. Its exported methods are those of load.User.
type User struct {
	slot *userSlot
	// starts carries the start of each iteration, and is closed when no more will come.
	starts chan struct{}
	done   chan struct{}

	// The rest is shared by the loop, the user's goroutine and any that it starts.
	mutex     sync.Mutex
	ctx       context.Context
	cancel    context.CancelCauseFunc
	client    *http.Client
	transport *http.Transport
	iteration uint64
	// waited is how late the iteration began, until its first step takes that over.
	waited    time.Duration
	thinkTime time.Duration
	failure   *failure // the iteration's first
	open      []*step
	ended     []result.StepSample
}

func newUser(s *userSlot) *User {
	u := &User{slot: s, starts: make(chan struct{}, 1), done: make(chan struct{})}
	u.ctx, u.cancel = context.WithCancelCause(context.Background())
	return u
}

func (u *User) run() {
	f := &failure{cause: causeError, err: errGoexit}
	defer func() {
		if value := recover(); value != nil {
			panicked := newPanicError(value)
			u.slot.protocol.recordPanic(panicked)
			f = &failure{cause: causePanic, err: panicked, unanswered: true}
		}
		u.interrupt(errRunOver)
		u.closeConnections()
		u.post(func(s *userSlot) { s.onReturn(f) })
		close(u.done)
	}()
	err := u.slot.protocol.Script(u)
	f = u.firstFailure()
	if f == nil && err != nil {
		f = classify(causeError, err)
	}
}

// post runs event on the loop, unless another user has the slot by then.
func (u *User) post(event func(*userSlot)) {
	u.slot.loop.Post(func() {
		if u.slot.user == u {
			event(u.slot)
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
	u.post(func(s *userSlot) { s.onNext(f) })
	_, more := <-u.starts
	return more
}

// begin lets a user that waits in Next go on.
func (u *User) begin(call *generator.Call, failed *failure) {
	u.renewContext()
	u.mutex.Lock()
	u.iteration = call.Number
	u.waited = call.Waited()
	u.failure = failed
	u.mutex.Unlock()
	u.starts <- struct{}{}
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

// ID is the slot's number.
func (u *User) ID() int { return u.slot.lane.Number() }

// Iteration is the call's number.
func (u *User) Iteration() uint64 {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	return u.iteration
}

// Think waits for a time that does not count as latency.
func (u *User) Think(d time.Duration) {
	ctx := u.Context()
	d = min(d, maxThinkTime)
	if d <= 0 || ctx.Err() != nil {
		return
	}
	began := time.Now()
	u.post(func(s *userSlot) { s.onPause(d) })
	if !wait.For(ctx, d) {
		return
	}
	slept := time.Since(began)
	u.mutex.Lock()
	u.thinkTime += slept
	u.mutex.Unlock()
	u.post(func(s *userSlot) { s.onPause(slept - d) })
}
