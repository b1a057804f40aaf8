package loadtest

import (
	"context"
	"fmt"
	"math"

	"github.com/fullbore-go/fullbore/internal/figure"
	"github.com/fullbore-go/fullbore/internal/generator"
	"github.com/fullbore-go/fullbore/internal/result"
)

const (
	firstTriedRate = 100
	// closeEnough is how far apart the highest kept rate and the lowest missed one may end.
	closeEnough = 1.05
	mostTries   = 24
)

// A search narrows in on the highest rate that keeps the checks.
type search struct {
	kept, missed float64 // zero until one is found
}

// next takes what a rate gave, and returns the rate to try after it, or zero at the end. reached is the
// rate at which requests really left.
func (s *search) next(rate, reached float64, kept bool) float64 {
	const growth = 4
	if kept {
		s.kept = rate
	} else {
		s.missed = rate
	}
	switch {
	case s.missed == 0:
		return min(rate*growth, highestRate)
	case s.kept == 0 && rate <= 1, s.kept > 0 && s.missed <= s.kept*closeEnough:
		return 0
	case !kept && reached > s.kept*closeEnough && reached*closeEnough < rate:
		return max(rounded(reached), min(1, rate/2)) // no higher rate can be sent, let alone kept
	case s.kept == 0:
		return max(rounded(rate/growth), 1)
	}
	return rounded(math.Sqrt(s.kept * s.missed))
}

// rounded keeps three digits.
func rounded(rate float64) float64 {
	scale := math.Pow(10, 2-math.Floor(math.Log10(rate)))
	if scale < 1 {
		unit := math.Round(1 / scale)
		return math.Round(rate/unit) * unit
	}
	return math.Round(rate*scale) / scale
}

func (s *series) findMax(ctx context.Context, plan generator.Plan) error {
	var bounds search
	for try := 1; try <= mostTries && plan.Rate > 0 && ctx.Err() == nil; try++ {
		if s.step = fmt.Sprintf("try %d", try); bounds.kept > 0 {
			s.step += ", " + figure.Number(bounds.kept) + "/s kept so far"
		}
		done, err := s.run(ctx, plan)
		if err != nil {
			return err
		}
		if done.Succeeded == 0 && bounds.kept == 0 && done.Errors[result.CauseTimeout] == 0 {
			return nil // the request itself is wrong, and no lower rate would mend that
		}
		if done.Succeeded == 0 && result.Passed(done.Checks) {
			done.Checks = append(done.Checks, result.Check{Expression: "succeeded>0", Actual: "0"})
		}
		reached := plan.Rate
		if done.RateMissed {
			reached = done.SendRate
		}
		plan.Rate = bounds.next(plan.Rate, reached, result.Passed(done.Checks))
	}
	return nil
}
