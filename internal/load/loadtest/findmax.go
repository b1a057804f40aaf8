package loadtest

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/check"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	firstTriedRate = 100
	// searchPrecision is the ratio of the lowest missed rate to the highest kept one at which a search ends.
	searchPrecision = 1.05
	maxTries        = 24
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
		return min(rate*growth, maxRate)
	case s.kept == 0 && rate <= 1, s.kept > 0 && s.missed <= s.kept*searchPrecision:
		return 0
	case !kept && reached > s.kept*searchPrecision && reached*searchPrecision < rate:
		return max(rounded(reached), min(1, rate/2)) // no higher rate can be sent, let alone kept
	case s.kept == 0:
		return max(rounded(rate/growth), 1)
	}
	return rounded(math.Sqrt(s.kept * s.missed))
}

// rounded rounds to three significant digits.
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
	asked := plan.Duration
	for try := 1; try <= maxTries && plan.Rate > 0; try++ {
		s.step = fmt.Sprintf("try %d", try)
		if bounds.kept > 0 {
			s.step += ", " + figure.Number(bounds.kept) + "/s kept so far"
		}
		plan.Duration = tryLength(asked, plan.Rate, check.MinLatencies(s.limits))
		done, err := s.run(ctx, plan)
		if err != nil || done.Partial {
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
		// A higher rate brings the latencies that a check may still lack.
		plan.Rate = bounds.next(plan.Rate, reached, onlyLackTime(done.Checks))
	}
	return nil
}

// tryLength lengthens a try at a low rate until its percentiles exist, unless that would take very long.
func tryLength(asked time.Duration, rate float64, latencies uint64) time.Duration {
	const margin, maxFactor = 1.1, 10
	needed := margin * float64(latencies) / rate
	if needed > maxFactor*asked.Seconds() {
		return asked
	}
	return max(asked, time.Duration(needed*float64(time.Second)))
}

// onlyLackTime reports whether every check passed, or lacks nothing but more data.
func onlyLackTime(checks []result.Check) bool {
	return !slices.ContainsFunc(checks, func(c result.Check) bool { return !c.Passed && c.NeedsSeconds == 0 })
}
