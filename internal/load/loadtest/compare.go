package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/load/check"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	// fewestJudged pairs still give an interval.
	fewestJudged = 4
	// hopeless is how long a side may go without its first success.
	hopeless = 3 * time.Second
	// mostRounds is how many times the duration is spent on checks that stay inconclusive.
	mostRounds = 3
)

// Compare loads two subjects in alternating slices, and judges them by limits. The load's duration, or number of
// requests, is that of each. A duration is repeated while more time may settle an inconclusive check.
func (l *Load) Compare(ctx context.Context, first, second *Subject, limits []check.Limit, progress io.Writer) (*result.Comparison, error) {
	plans, err := l.plans(first, second)
	switch {
	case err != nil:
		return nil, exit.BadInput(err)
	case len(plans) > 1:
		return nil, exit.BadInputf("compare holds the load still, so -c and -m take one value each")
	case l.Ramp > 0:
		return nil, exit.BadInputf("compare holds the load still, so it takes no --ramp; use --warmup")
	}
	whole := plans[0]
	whole.ProbeStalls = whole.Rate == 0 && len(limits) > 0
	sides := [2]*series{{subject: first, progress: progress}, {subject: second, progress: progress}}
	for round := 1; ; round++ {
		finished, err := alternate(ctx, sides, sliced(whole, rand.Float64), time.Duration(round)*whole.Duration)
		if err != nil {
			return nil, err
		}
		c := result.CompareSlices(sides[0].runs, sides[1].runs)
		if c.First.Partial && c.First.Requests+c.Second.Requests == 0 {
			return nil, errors.New("interrupted before anything was measured")
		}
		c.Checks = check.Comparison(limits, c)
		if finished && round < mostRounds && whole.Requests == 0 && timeMaySettle(c.Checks) {
			whole.Warmup = 0
			continue
		}
		if round > 1 {
			c.Warnings = append(c.Warnings, fmt.Sprintf("a check was inconclusive after %s, so each side was loaded for longer", figure.Duration(whole.Duration)))
		}
		return c, nil
	}
}

// alternate sends each slice to both sides, and reports whether it got to the last. The sides have so far been
// promised duration each.
func alternate(ctx context.Context, sides [2]*series, slices []generator.Plan, duration time.Duration) (finished bool, err error) {
	before := len(sides[0].runs)
	for pair, slice := range slices {
		if enough(duration, sides) {
			return false, nil
		}
		partial := false
		for _, side := range sides {
			side.step = fmt.Sprintf("slice %d of %d", before+pair+1, before+len(slices))
			// One server may be both sides, and must not see a counter's values twice.
			side.used = max(sides[0].used, sides[1].used)
			done, err := side.run(ctx, slice)
			if err != nil {
				return false, err
			}
			partial = partial || done.Partial
			// A fixed rate's last reply may come well before the next request is due.
			wait.For(ctx, time.Until(done.Start.Add(done.Duration())))
		}
		if partial {
			return false, nil
		}
	}
	return true, nil
}

// timeMaySettle reports whether a longer run could change the exit code.
func timeMaySettle(checks []result.Check) bool {
	return result.OutcomeOf(checks) == result.Inconclusive && onlyLackTime(checks)
}

// enough ends a comparison that slow replies draw out, since each slice waits for its last one.
func enough(duration time.Duration, sides [2]*series) bool {
	var total time.Duration
	for _, side := range sides {
		var spent time.Duration
		var succeeded uint64
		for _, run := range side.runs {
			spent, succeeded = spent+max(run.Duration(), time.Duration(run.Latency.Max*float64(time.Millisecond))), succeeded+run.Succeeded
		}
		total += spent
		if succeeded == 0 && spent > hopeless {
			return true
		}
	}
	return duration > 0 && total > 3*duration && len(sides[0].runs) >= fewestJudged
}
