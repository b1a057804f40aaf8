package loadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/check"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/report"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

var errHalted = errors.New("the target stopped working, so the run is incomplete")

// Run makes the runs that o asks for, and judges each by its checks. If progress is a terminal, it gets the
// live view. The end of ctx ends the work, with what was done so far. A target that cannot be reached
// gives both a result and an error.
func (o *Options) Run(ctx context.Context, subject *Subject, progress io.Writer) (*result.Sweep, error) {
	plans, limits, err := o.prepare(subject)
	if err != nil {
		return nil, exit.BadInput(err)
	}
	s := &series{subject: subject, limits: limits, progress: progress, startAt: o.StartAt}
	if o.FindMax {
		err = s.findMax(ctx, plans[0])
		return result.NewSweep(s.runs...), err
	}
	for i, plan := range plans {
		if len(plans) > 1 {
			s.step = fmt.Sprintf("run %d of %d", i+1, len(plans))
		}
		// An interruption between two runs ends the next at once, which marks the sweep as partial.
		_, err = s.run(ctx, plan)
		if err != nil || s.runs[i].Partial {
			break
		}
	}
	return result.NewSweep(s.runs...), err
}

// Check finds whatever is wrong with the options alone, before a subject is prepared.
func (o *Options) Check() error {
	_, _, err := o.prepare()
	return exit.BadInput(cmp.Or(err, o.Output.Check()))
}

func (o *Options) prepare(subjects ...*Subject) ([]generator.Plan, []check.Limit, error) {
	load := o.Load
	if o.FindMax {
		load.Rate = cmp.Or(load.Rate, firstTriedRate)
		load.Duration = cmp.Or(load.Duration, defaultTryDuration)
	}
	plans, err := load.plans(subjects...)
	err = cmp.Or(err, o.validate())
	if err != nil {
		return nil, nil, err
	}
	for i := range plans {
		plans[i].Shard = o.Shard
	}
	limits, err := check.Parse(o.Checks)
	if err == nil && len(subjects) > 0 && !subjects[0].About.Scenario {
		err = check.WithoutSteps(limits)
	}
	if o.FindMax {
		limits = check.ForSearch(limits)
	}
	return plans, limits, err
}

// Execute is Run for a command: it prints and saves the result, and returns an error for package exit
// if the outcome is bad.
func (o *Options) Execute(ctx context.Context, subject *Subject, stdout, stderr io.Writer) error {
	if err := o.Check(); err != nil {
		return err
	}
	sweep, err := o.Run(ctx, subject, stderr)
	if sweep == nil || len(sweep.Runs) == 0 {
		return err
	}
	document := sweep.Document()
	if o.FindMax {
		document = sweep
	}
	if err == nil && ctx.Err() != nil && sweep.Runs[0].Requests == 0 {
		err = errors.New("interrupted before any request was measured")
	}
	if err != nil && !errors.Is(err, errHalted) && len(sweep.Runs) == 1 { // nothing was measured, so no earlier file is replaced
		if o.JSON {
			return errors.Join(err, result.WriteJSON(stdout, document))
		}
		return err
	}
	err = errors.Join(err, o.Write(stdout, document))
	if err != nil {
		return err
	}
	return o.Verdict(sweep, subject)
}

// Verdict returns an error if the outcome is bad. For a check that did not pass it is exit.ErrReported.
func (o *Options) Verdict(sweep *result.Sweep, subject *Subject) error {
	var succeeded uint64
	passed := true
	for _, run := range sweep.Runs {
		succeeded += run.Succeeded
		passed = passed && result.Passed(run.Checks)
	}
	switch {
	case succeeded == 0:
		if subject.Explain != nil {
			if err := subject.Explain(sweep.Runs[0]); err != nil {
				return err
			}
		}
		return errors.New("no request succeeded")
	case o.FindMax && sweep.SearchOutcome() == result.Missed:
		return errors.New("no rate kept every check")
	case o.FindMax && sweep.Partial():
		return errors.New("the search was cut short, so it could not tell the highest rate")
	case o.FindMax && sweep.SearchOutcome() == result.Inconclusive:
		return errors.New("the search could not tell whether any rate keeps every check")
	case !o.FindMax && !passed:
		return exit.ErrReported
	}
	return nil
}

// A series is runs on one subject, one after another.
type series struct {
	subject  *Subject
	limits   []check.Limit
	progress io.Writer
	// step tells the live view where the series stands.
	step    string
	startAt time.Time
	used    uint64
	runs    []*result.Run
}

func (s *series) run(ctx context.Context, plan generator.Plan) (*generator.Report, error) {
	plan.Used = s.used
	plan.StartAt = s.startAt
	s.startAt = time.Time{}
	var watch func(result.Snapshot)
	if live := report.NewLive(s.progress, plan.Settings(s.subject.About)); live.Visible() {
		defer live.Clear()
		live.Step = s.step
		watch = live.Update
		if s.subject.About.Scenario {
			live.Starting()
		}
	}
	done, err := generator.Run(ctx, plan, s.subject.Protocol, s.subject.About, watch)
	if done == nil {
		return nil, err
	}
	s.used = done.Used
	s.runs = append(s.runs, done.Run)
	done.Checks = check.Run(s.limits, done.Run)
	if done.Halted && done.Succeeded > 0 {
		return done, errHalted
	}
	return done, err
}
