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
	maxNameLength = 100
	// maxUnrecordedSteps bounds the memory of an iteration with very many steps.
	maxUnrecordedSteps = 256
)

// A step is one call of Step that has not ended.
type step struct {
	name      string
	began     time.Time
	thinkTime time.Duration // the user's total at the start
	failure   *failure
}

func clipName(name string) string {
	if len(name) > maxNameLength {
		return printable.Clip(name, maxNameLength)
	}
	return cmp.Or(name, "(no name)")
}

// Step times do, and counts its outcome.
func (u *User) Step(name string, do func(context.Context) error) error {
	s := &step{name: clipName(name)}
	u.mutex.Lock()
	ctx := u.ctx
	if ctx.Err() != nil {
		u.mutex.Unlock()
		return fmt.Errorf("%s: %w", s.name, context.Cause(ctx))
	}
	s.began = time.Now().Add(-u.waited)
	s.thinkTime = u.thinkTime
	u.waited = 0
	u.open = append(u.open, s)
	u.mutex.Unlock()

	f := stepPanicked
	defer func() { u.end(s, f) }()
	err := do(ctx)
	f = nil
	if err != nil {
		err = fmt.Errorf("%s: %w", s.name, err)
		f = classify("step: "+s.name, err)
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
	if i < 0 { // interrupt has already ended it
		return
	}
	u.open = slices.Delete(u.open, i, i+1)
	s.failure = cmp.Or(s.failure, f)
	u.failure = cmp.Or(u.failure, f)
	u.addSample(s)
	if len(u.ended) == maxUnrecordedSteps {
		u.post((*userSlot).record)
	}
}

// addSample queues a step that has ended. The caller holds the mutex.
func (u *User) addSample(s *step) {
	u.ended = append(u.ended, result.StepSample{
		Name: s.name, Latency: time.Since(s.began) - (u.thinkTime - s.thinkTime),
		Failed: s.failure != nil, Unanswered: s.failure != nil && s.failure.unanswered,
	})
}

// Check fails the iteration and the latest open step, unless ok.
func (u *User) Check(name string, ok bool) bool {
	if ok {
		return true
	}
	name = clipName(name)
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
			u.addSample(s)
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
