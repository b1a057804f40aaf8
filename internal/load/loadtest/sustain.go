package loadtest

import (
	"context"

	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// CheckSteady finds what would keep Sustain from holding the load still. The subjects may be left out.
func (l *Load) CheckSteady(subjects ...*Subject) error {
	_, err := l.steadyPlan(subjects...)
	return err
}

func (l *Load) steadyPlan(subjects ...*Subject) (generator.Plan, error) {
	plans, err := l.plans(subjects...)
	switch {
	case err != nil:
		return generator.Plan{}, exit.BadInput(err)
	case len(plans) > 1:
		return generator.Plan{}, exit.BadInputf("the load must hold still, so -c and -m take one value each")
	}
	plans[0].Duration = maxDuration
	return plans[0], nil
}

// Sustain sends the load for an observer until ctx ends, or the target proves not to work.
func (l *Load) Sustain(ctx context.Context, subject *Subject, observer generator.Observer) (*generator.Report, error) {
	plan, err := l.steadyPlan(subject)
	if err != nil {
		return nil, err
	}
	plan.Observer = observer
	return generator.Run(ctx, plan, subject.Protocol, subject.About, nil)
}
