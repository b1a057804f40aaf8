package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

const (
	longestName = 100
	// mostUnrecorded bounds the memory of an iteration with very many steps.
	mostUnrecorded = 256
)

// A step is one call of Step that has not ended.
type step struct {
	name    string
	began   time.Time
	thought time.Duration // the user's total at the start
	failure *failure
}

func bounded(name string) string {
	if len(name) > longestName {
		return printable.Clip(name, longestName)
	}
	return cmp.Or(name, "(no name)")
}

// Step times do, and counts its outcome.
func (u *User) Step(name string, do func(context.Context) error) error {
	s := &step{name: bounded(name)}
	u.mutex.Lock()
	ctx := u.ctx
	if ctx.Err() != nil {
		u.mutex.Unlock()
		return fmt.Errorf("%s: %w", s.name, context.Cause(ctx))
	}
	s.began = time.Now().Add(-u.waited)
	s.thought = u.thought
	u.waited = 0
	u.open = append(u.open, s)
	u.mutex.Unlock()

	f := unwound
	defer func() { u.end(s, f) }()
	err := do(ctx)
	f = nil
	if err != nil {
		err = fmt.Errorf("%s: %w", s.name, err)
		f = explain("step: "+s.name, err)
	} else if failed := u.failureOf(s); failed != nil {
		err = fmt.Errorf("%s: %w", s.name, failed.err)
	}
	return err
}

func (u *User) failureOf(s *step) *failure {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	return s.failure
}

func (u *User) end(s *step, f *failure) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	i := slices.Index(u.open, s)
	if i < 0 { // it was given up
		return
	}
	u.open = slices.Delete(u.open, i, i+1)
	s.failure, u.failure = cmp.Or(s.failure, f), cmp.Or(u.failure, f)
	u.note(s)
	if len(u.ended) == mostUnrecorded {
		u.tell((*seat).record)
	}
}

// note needs the mutex.
func (u *User) note(s *step) {
	u.ended = append(u.ended, result.StepSample{
		Name: s.name, Latency: time.Since(s.began) - (u.thought - s.thought),
		Failed: s.failure != nil, Unanswered: s.failure != nil && s.failure.unanswered,
	})
}

// Check fails the iteration and the latest open step, unless ok.
func (u *User) Check(name string, ok bool) bool {
	if ok {
		return true
	}
	name = bounded(name)
	f := &failure{cause: "check: " + name, err: fmt.Errorf("the check %q failed", name)}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.failure = cmp.Or(u.failure, f)
	if len(u.open) > 0 {
		s := u.open[len(u.open)-1]
		s.failure = cmp.Or(s.failure, f)
	}
	return false
}

// interrupt ends the user's context. The open steps count as failed if the cause is the timeout, and else not at all.
func (u *User) interrupt(cause error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if errors.Is(cause, context.DeadlineExceeded) {
		for _, s := range u.open {
			s.failure = &failure{cause: result.CauseTimeout, err: cause}
			u.note(s)
		}
	}
	u.open = nil
	u.cancel(cause)
}

func (u *User) drain(take func(result.StepSample)) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	for _, sample := range u.ended {
		take(sample)
	}
	u.ended = u.ended[:0]
}
